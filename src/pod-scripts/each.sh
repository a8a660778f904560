#!/bin/sh
# each COMMAND [ARG...]: runs COMMAND, arguments untouched, on every host of the hostfile at once, in this directory
# where they have it. Each line of output starts with "HOST: ". It fails if any host did, with the highest status.

. parts/become.sh
. parts/base.sh
. parts/usage.sh
. parts/hosts.sh
. parts/login-path.sh
. parts/tree.sh
. parts/processes.sh
. parts/each-lines.sh

# Prints its arguments so that eval gives them back.
quoted() {
  for word; do
    printf " '"
    while [ "${word#*\'}" != "$word" ]; do
      printf '%s' "${word%%\'*}'\\''"
      word=${word#*\'}
    done
    printf "%s'" "$word"
  done
}

# Hosts are INDEX:NAME here. The task goes through standard input, since a login shell may not be a POSIX one.
visit() {
  head=$1
  shift
  read_clock
  printf '%s\n' "$head $*" "$task" |
    JOBSSH_WAIT_SECONDS=$((deadline > now ? deadline - now : 0)) ssh -T -o ServerAliveInterval=15 -o ServerAliveCountMax=8 \
      "${head#*:}" "exec $live/each --jobssh-task" 2>&1 | pass_on "$head"
}

# The task is COUNT FIRST LIMIT FAN DIRECTORY COMMAND [ARG...]. carry_out OWN OTHER...: OWN may be empty.
carry_out() {
  own=$1
  shift
  others=$*
  eval "set -- $task"
  read_clock
  deadline=$((now + $3)) fan=$4 stand_ins=$1
  # shellcheck disable=SC2086
  fan_out $others &
  branches=$!
  [ -z "$own" ] || run_here "$@"
  wait $branches
}

run_here() {
  echo "$MARK started $own "
  status=$({ { {
    launch "$@" </dev/null 3>&- 4>&- 5>&-
    echo $? >&4
  } 2>&1 >&3 | mark 2 "$own" >&5; } 3>&1 | mark 1 "$own" >&5; } 4>&1)
  echo "$MARK status $own $status"
} 5>&1

launch() (
  variables="JOBSSH_HOST=${own#*:} JOBSSH_INDEX=${own%%:*} JOBSSH_COUNT=$1 JOBSSH_FIRST=$2"
  shift 4
  become "$variables" "$@"
)

# sshd leaves a command running when its client has gone. A login is a process group of its own.
end_with_login() {
  while [ -e "/proc/$PPID" ] && [ -e /proc/$$ ]; do sleep 1 || return; done
  [ -e "/proc/$PPID" ] || [ ! -e /proc/$$ ] || kill -s TERM 0
} </dev/null >/dev/null 2>&1

# Ending the logins ends the commands behind them.
interrupt() {
  scan_processes
  for pid in $pids; do
    if [ "$pid" != $$ ] && is_under $$ "$pid"; then kill "$pid" 2>/dev/null; fi
  done
  exit "$1"
}

report() {
  print_lines
  worst=0 index=0
  for host in $hosts; do
    eval "status=\${status_$index:-}"
    case $status in
      0) ;;
      '') say "$host: no result: it was not reached, or its connection was lost" && status=255 ;;
      *) say "$host: failed with status $status" ;;
    esac
    worst=$((status > worst ? status : worst)) index=$((index + 1))
  done
  return $worst
}

if [ "${1:-}" = --jobssh-task ]; then
  need_tools cat sleep
  read -r places
  task=$(cat)
  end_with_login &
  # A login shell may have printed half a line.
  echo
  # shellcheck disable=SC2086
  carry_out $places
  exit 0
fi

[ "${1:-}" != -- ] || shift
[ $# -gt 0 ] || { usage >&2; exit 2; }
need_tools ssh
read_hosts
read_own_host
[ $count -gt 0 ] || fail "the hostfile is empty. Set completionMode: Indexed."
# This pod's own share needs no login, and so no sshd.
own='' others='' index=0 first=${hosts# }
for host in $hosts; do
  if [ "$host" = "$own_host" ]; then own=$index:$host; else others="$others $index:$host"; fi
  index=$((index + 1))
done
task=$(quoted $count "${first%% *}" "$limit" "$fan" "$PWD" "$@")
trap 'interrupt 143' TERM
trap 'interrupt 130' INT
trap 'interrupt 129' HUP
# shellcheck disable=SC2086
carry_out "$own" $others | report &
wait $!
