# shellcheck shell=sh disable=SC2034,SC2086
# run's one source of news is its pipe. Signals, the command's end, the links and the timer all write lines to it.
alarm='' stopping=''

# Waits for one event and takes note of it. What is particular to the leader or to a worker is in `hear` and `heed`.
next_event() {
  read -r event <&3 || event=''
  read_clock
  set -f
  set -- ${event#"$VERSION "}
  set +f
  case ${1:-} in
    # dash remembers every background job until it has been listed.
    tick) [ "$2" != "$alarm" ] || alarm=''; jobs >/dev/null ;;
    signal) take_signal "$2" ;;
    login-failed) failed_logins="$2 $((now + epoch))" ;;
    server-ended) server_ended=yes ;;
    *) if [ "$own_host" = "$leader" ]; then hear "$@"; else heed "$@"; fi ;;
  esac
  # Under a flood of news, the ranks are still looked at only now and then.
  if [ -z "$alarm" ] || [ "${1:-}" = tick ]; then carry_out; fi
}

take_signal() {
  case $1 in
    TERM) stopping=${stopping:-143} ;;
    INT) stopping=${stopping:-130} ;;
    *) [ -z "${command:-}" ] || send "$1" "$command" ;;
  esac
}

# wake_in HUNDREDTHS: makes sure of an event by then. If no process can be started, it comes at once.
wake_in() {
  read -r uptime _ </proc/uptime
  due=$((${uptime%.*} * 100 + 1${uptime#*.} - 100 + $1))
  [ -z "$alarm" ] || [ "$alarm" -gt $due ] || return 0
  alarm=$due
  if_possible start_alarm "$(($1 / 100)).$(($1 / 10 % 10))" || post tick $alarm
}

start_alarm() {
  {
    trap '' HUP INT TERM USR1 USR2
    trap 'post tick $alarm' EXIT
    sleep "$1" || sleep 1
  } </dev/null >/dev/null 2>&1 3>&- 4>&- 8>&- &
}

# Sets patience. With no waiting at all, the pods could not even wait for their own sshd.
read_settings() {
  # shellcheck source=/dev/null
  command . $live/settings 2>/dev/null
  patience=${JOBSSH_WAIT_SECONDS:-$WAIT_SECONDS}
  patience=$((patience > 0 ? patience : 60))
}

# leave STATUS [MESSAGE]: the message is the last line of the log, and of the container's termination message.
leave() {
  if [ $$ != 1 ]; then
    scan_processes
    find_children "$supervisor"
    kill_trees $children
  fi
  [ -z "${2:-}" ] || say "$2"
  tell_kubelet say_cause "$@"
  exit "$1"
}

# The kubelet cuts a message at its end, and `jobssh status` reads the records there if it may not read logs.
say_cause() {
  [ "$1" != 0 ] || return 0
  [ "$own_host" != "$leader" ] || print_last_records
  say "$2"
}
