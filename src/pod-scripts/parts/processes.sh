# shellcheck shell=sh disable=SC2034
# The container's processes, read from /proc, since few images have ps.

# Sets pids, and for each of them parent_PID, session_PID, born_PID, caught_PID (a mask of signals) and name_PID.
scan_processes() {
  pids=
  for stat in /proc/[0-9]*/stat; do
    { read -r line <"$stat"; } 2>/dev/null || continue
    pid=${line%% *} name=${line#*\(}
    # shellcheck disable=SC2086
    set -- ${line##*\) }
    if [ "$1" = Z ] || [ $# -lt 32 ]; then continue; fi
    pids="$pids $pid"
    eval "parent_$pid=\$2 session_$pid=\$4 born_$pid=\${20} caught_$pid=\${32} name_$pid=\${name%\\)*}"
  done
}

# is_under 'PID...' PID: whether the process is one of those, or descends from one.
is_under() {
  ancestor=$2
  while [ "$ancestor" != 0 ]; do
    case " $1 " in *" $ancestor "*) return 0 ;; esac
    eval "ancestor=\${parent_$ancestor:-0}"
  done
  return 1
}
