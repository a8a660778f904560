# shellcheck shell=sh disable=SC2034
# After a broken connection, the same identity means a hiccup, and another means that the host was replaced.

# read_identity PID: sets identity, which is that process's and no other's in any pod, and pod_mark.
read_identity() {
  pod_mark=
  { read -r pod_mark <$live/pod-uid; } 2>/dev/null
  pod_mark=${pod_mark%%-*}
  read_process "$1" && identity=$pod_mark.$process_born
}

# Sets identity to that of this container's run, or fails if it has none. The volume outlives a container.
find_run() {
  { read -r run_pid run_identity <"$state/run/pid"; } 2>/dev/null && read_identity "$run_pid" && [ "$identity" = "$run_identity" ]
}
