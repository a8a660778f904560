// What a container has used, read inside it, with either version of cgroups.
import { sh } from '../test/support/pods.js';

/** Defines `cpu`, which prints the container's microseconds of CPU. It starts no process, so it adds next to nothing. */
export const CPU = `cpu() {
  if [ -e /sys/fs/cgroup/cpu.stat ]; then read -r _ used </sys/fs/cgroup/cpu.stat
  else read -r used </sys/fs/cgroup/cpuacct/cpuacct.usage; used=$((used / 1000)); fi
  echo "$used"
}`;

/** Prints three sizes in bytes. The last leaves out the shell that reads it. */
const MEMORY = `cd /sys/fs/cgroup; [ -e memory.current ] && usage=memory.current || { cd memory; usage=memory.usage_in_bytes; }
  read -r used <$usage
  while read -r name bytes; do
    case $name in inactive_file) echo $((used - bytes)) ;; anon | rss) anonymous=$bytes ;; esac
  done <memory.stat
  echo "$anonymous"
  for process in /proc/[0-9]*; do
    [ $process = /proc/$$ ] || while read -r name kib _; do
      [ "$name" != Pss: ] || total=$((total + kib))
    done <$process/smaps_rollup || true
  done 2>/dev/null
  echo $((total * 1024))`;

/** The numbers that a script prints in a pod. */
export async function numbersFrom(pod, script) {
  const { code, stdout, stderr } = await sh(pod, `set -e; ${script}`);
  if (code !== 0) throw new Error(`${pod.metadata.name} exited with ${code}: ${stderr}`);
  return stdout.trim().split(/\s+/).map(Number);
}

/** The milliseconds of CPU that these pods' first containers have used in all. */
export async function cpuOf(pods) {
  const used = await Promise.all(pods.map((pod) => numbersFrom(pod, `${CPU}; cpu`)));
  return used.flat().reduce((sum, microseconds) => sum + microseconds / 1000, 0);
}

/**
 * In MiB. `workingSet` is what kubectl top shows: all that the cgroup is charged for, less its inactive files. A file's
 * pages are charged to the container that first touched them, which for the engine is an init container. `proportional`
 * counts them too: it is each process's resident memory, with shared pages divided among those that share them.
 */
export async function memoryOf(pod) {
  const [workingSet, anonymous, proportional] = (await numbersFrom(pod, MEMORY)).map((bytes) => bytes / 2 ** 20);
  return { workingSet, anonymous, proportional };
}
