# shellcheck shell=sh disable=SC2034
# The container's processes, read from /proc, since few images have ps. Nothing here starts a process, so it works in
# a job that has reached its pid limit.

# read_process PID: sets process_id, _name, _state, _parent, _session and _born, or fails if the process has ended.
read_process() {
  read -r process_stat <"/proc/$1/stat" || return
  process_id=${process_stat%% *} process_name=${process_stat#*\(}
  process_name=${process_name%\)*}
  # shellcheck disable=SC2086
  set -- ${process_stat##*\) }
  process_state=$1 process_parent=$2 process_session=$4 process_born=${20}
  [ $# -ge 20 ] && [ "$1" != Z ]
} 2>/dev/null

# read_arguments PID: sets process_arguments, with nothing between them, since a shell drops the zero bytes.
read_arguments() {
  process_arguments=
  read -r process_arguments <"/proc/$1/cmdline" || [ -n "$process_arguments" ]
} 2>/dev/null

# environment_has PID TEXT
environment_has() {
  while IFS= read -r process_text || [ -n "$process_text" ]; do
    case $process_text in *"$2"*) return 0 ;; esac
  done <"/proc/$1/environ"
  return 1
} 2>/dev/null

# Sets processes, a word PID:PARENT for each.
scan_processes() {
  processes=
  for process in /proc/[0-9]*; do
    if read_process "${process#/proc/}"; then processes="$processes $process_id:$process_parent"; fi
  done
}

# find_children 'PID...': sets children, from the last scan.
find_children() {
  children=
  for process in $processes; do
    case " $1 " in *" ${process#*:} "*) children="$children ${process%:*}" ;; esac
  done
}

# find_descendants 'PID...': sets descendants, from the last scan.
find_descendants() {
  descendants='' children=$1
  while find_children "$children"; [ -n "$children" ]; do descendants=$descendants$children; done
}

any_alive() {
  for process; do ! read_process "$process" || return 0; done
  return 1
}

# send SIGNAL PID...
send() { [ $# -lt 2 ] || kill -s "$@" || true; } 2>/dev/null

# kill_trees PID...: they are stopped first, so that none starts another that would be missed.
# shellcheck disable=SC2086
kill_trees() {
  [ $# -gt 0 ] || return 0
  descendants=''
  for _ in 1 2 3 4 5; do
    send STOP "$@" $descendants
    stopped=$descendants
    scan_processes
    find_descendants "$*"
    [ "$descendants" != "$stopped" ] || break
  done
  send KILL "$@" $descendants
}

# status_of PID: waits for a child. A signal that is caught cuts a plain wait short, perhaps at the very end.
status_of() {
  while wait "$1"; child_status=$?; any_alive "$1"; do :; done
  [ $child_status -gt 128 ] || return $child_status
  wait "$1"
  set -- $?
  return $(($1 == 127 ? child_status : $1))
}

# if_possible COMMAND...: a shell that cannot start a process would otherwise exit.
if_possible() { command eval '"$@"' 2>/dev/null; }

# is_among 'WORD...' WORD
is_among() { case " $1 " in *" $2 "*) ;; *) return 1 ;; esac; }
