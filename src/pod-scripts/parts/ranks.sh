# shellcheck shell=sh
# Finds and ends what the command and the logins have started in this container.
LEFTOVER_SECONDS=10

# having FILE GREP_ARGUMENT...: prints the ids of the processes whose file under /proc matches.
having() {
  file=$1
  shift
  # shellcheck disable=SC2013
  for match in $(grep -lsF "$@" /proc/[0-9]*/"$file"); do
    match=${match#/proc/}
    printf '%s ' "${match%/*}"
  done
}

# A program that has cleared its environment and left its parent. What `kubectl exec` starts keeps the container's.
# shellcheck disable=SC3013,SC2154
is_stray() {
  eval "parent=\$parent_$1 session=\$session_$1 born=\$born_$1 own_session=\$session_$$ served=\${born_$server:-0}"
  [ "$parent" = 1 ] && [ "$session" != "$own_session" ] && [ "$born" -gt "$served" ] &&
    { [ $$ = 1 ] || [ "/proc/$1/root" -ef / ]; } && ! grep -qs KUBERNETES_SERVICE_HOST= "/proc/$1/environ"
}

# Prints PID:NAME for each process of the work. sshd and the logins that carry run's own orders are no part of it.
work() (
  scan_processes
  roots="$server ${command:-} $(having environ -e "JOBSSH_RUN=$state")"
  orders=$(having cmdline -e "$state/" -e --jobssh-order)
  for pid in $pids; do
    if is_stray "$pid"; then roots="$roots $pid"; fi
  done
  for pid in $pids; do
    eval "name=\$name_$pid"
    case $pid:$name in "$server":* | *:sshd | *:sshd-*) continue ;; esac
    if is_under "$roots" "$pid" && ! is_under "$orders" "$pid" && [ -e "/proc/$pid" ]; then
      printf '%s\n' "$pid:${name%%[!A-Za-z0-9_.-]*}"
    fi
  done
)

# A launcher and its daemons answer SIGTERM by killing their ranks within seconds. They, and the filters of a pipeline,
# carry the ranks' output.
ranks() {
  launchers=" $(having cmdline -e deepspeed.launcher. -e torch.distributed.run -e torch.distributed.launch)"
  for process in $(work); do
    case $launchers in *" ${process%:*} "*) continue ;; esac
    case ${process#*:} in
      mpirun* | mpiexec* | orterun | orted | prterun | prte | prted | hydra_* | pmi_proxy) ;;
      deepspeed | horovodrun | torchrun | pt_elastic | accelerate | pdsh | ssh | each | serve | before-login) ;;
      tee | cat | grep | sed | awk | [gm]awk | ts | logger) ;;
      *) printf '%s ' "${process%:*}" ;;
    esac
  done
}

# wrappers PID...: prints those that have children and no handler for SIGTERM, such as `bash train.sh`.
wrappers() (
  scan_processes
  parents=' '
  for pid in $pids; do eval "parents=\$parents\$parent_$pid' '"; done
  for pid; do
    # The mask may have more bits than the shell's numbers, but those of its last sixteen digits are enough for bit 14.
    eval "caught=\${caught_$pid:-0}"
    [ ${#caught} -le 16 ] || caught=1${caught#"${caught%????????????????}"}
    case $parents in *" $pid "*) [ $((caught & 16384)) != 0 ] || printf '%s ' "$pid" ;; esac
  done
)

# send SIGNAL PID[:NAME]...
send() {
  signal=$1
  shift
  for process; do kill -s "$signal" "${process%:*}" 2>/dev/null; done
}

# Call it until it succeeds, which it does when no rank is left. Each gets one SIGTERM, since a second could cut its
# handler short. A wrapper gets its own only afterwards: a launcher takes a wrapper's death for that of its rank.
# shellcheck disable=SC2086
wind_down() {
  left=$(ranks)
  [ -n "$left" ] || return 0
  for pid in $warned; do
    case " $left" in *" $pid "*) return 1 ;; esac
  done
  if [ -n "$warned" ]; then warned=$left; else warned=$(without "$(wrappers $left)" $left); fi
  warned=${warned:-$left}
  send TERM $warned
  return 1
}

# Gives the launcher's processes a moment to pass on the ranks' last lines.
let_output_drain() {
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    [ -n "$(work)" ] || break
    nap
  done
  nap
}

# SIGTERM, and SIGKILL for what outlasts it. It fails if the pod is told to stop first, or a process cannot be ended.
# shellcheck disable=SC2086
end_work() {
  left=$(work)
  [ -n "$left" ] || return 0
  say "ending what the last attempt left running: $(some_of $left)"
  send TERM $left
  read_clock
  kill_at=$((now + LEFTOVER_SECONDS))
  while nap; left=$(work); [ -n "$left" ]; do
    read_clock
    [ -z "$stopping" ] && [ "$now" -lt $((kill_at + LEFTOVER_SECONDS)) ] || return 1
    [ "$now" -lt $kill_at ] || send KILL $left
  done
}
