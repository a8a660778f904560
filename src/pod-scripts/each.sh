#!/bin/sh
# each [--fail-fast] COMMAND [ARG...]: runs COMMAND, arguments untouched, on every host of the hostfile at once, in this
# directory where they have it. Each line of output starts with "HOST: ". It fails if any host did, with the highest
# status. With --fail-fast, the first failure ends the command on the other hosts, and its status is each's.

. parts/become.sh
. parts/base.sh
. parts/usage.sh
. parts/hosts.sh
. parts/place.sh
. parts/account.sh
read_uid
. parts/held.sh
. parts/changes.sh
. parts/login-path.sh
. parts/stand-ins.sh
. parts/ssh-client.sh
. parts/tree.sh
. parts/state.sh
. parts/processes.sh
. parts/launchers.sh
. parts/roles.sh
. parts/ranks.sh
. parts/each-lines.sh
. parts/each-ending.sh
. parts/each-report.sh
NEWLINE='
'

# Prints its arguments on one line, so that eval gives them back.
quoted() {
  for word; do
    case $word in
      *[\'"$NEWLINE"]*)
        printf " '"
        printf '%s\n' "$word" | LC_ALL=C sed -e "s/'/'\\\\''/g" -e "\$!s/\$/'\"\$NEWLINE\"'/" | LC_ALL=C tr -d '\n'
        printf "'"
        ;;
      *) printf " '%s'" "$word" ;;
    esac
  done
}

# Hosts are INDEX:NAME here. The task goes through standard input, since a login shell may not be a POSIX one. That
# input then stays open for as long as descriptor 7 does.
visit() {
  [ ! -e "$dir/stopped" ] || return 0
  { read -r feeder _ </proc/self/stat && printf '%s\n' "$feeder" "$*" "$task" && read -r _ <&7; } | {
    read -r feeder
    log_in "$1" 2>&1 | pass_on "$@"
    reached=$?
    send KILL "$feeder"
    exit $reached
  }
} 2>/dev/null

log_in() {
  read -r login_pid _ </proc/self/stat
  echo "$login_pid" >"$dir/dialling-${1%%:*}"
  [ ! -e "$dir/stopped" ] || return 0
  read_clock
  export JOBSSH_WAIT_SECONDS=$((deadline > now ? deadline - now : 0))
  # Silence alone ends nothing before wait-timeout.
  exec ssh -T -o ServerAliveInterval=15 -o ServerAliveCountMax=$((WAIT_SECONDS > 120 ? WAIT_SECONDS / 15 + 1 : 8)) \
    "${1#*:}" "$live/each --jobssh-task"
}

# The task is ID LIMIT FAN COUNT VARIABLES CHANGES DIRECTORY COMMAND [ARG...]. carry_out OWN OTHER...: OWN may be empty.
carry_out() {
  own=$1
  shift
  others=$*
  eval "set -- $task"
  read_clock
  deadline=$((now + $2)) fan=$3 stand_ins=$4 timer=''
  true >"$dir/readers"
  stop_when_told >/dev/null 2>&1 &
  stopper=$!
  if [ -n "$others" ]; then
    hang_up_late_logins "$2" >/dev/null 2>&1 &
    timer=$!
  fi
  # shellcheck disable=SC2086
  fan_out $others &
  branches=$!
  [ -z "$own" ] || run_here "$@"
  wait $branches
  true >"$dir/finished"
  [ -e "$dir/stopped" ] || send KILL $stopper
  # shellcheck disable=SC2086
  end_timer $timer
  wait 2>/dev/null
}

run_here() {
  emit started "$own"
  status=$({ { {
    (launch "$@") </dev/null 3>&- 4>&- 5>&- 7<&-
    echo $? >&4
  } 2>&1 >&3 | mark 2 "$own" >&5; } 3>&1 | mark 1 "$own" >&5; } 4>&1)
  read -r rank <"$dir/rank" && rm -f "$state/rank-$rank"
  # A rank that was told to stop has not finished, whatever it says.
  if [ "$status" = 0 ] && { [ -e $state/run/signalled ] || [ -e "$dir/stopped" ]; }; then status=143; fi
  emit status "$own" "$status"
} 5>&1

launch() {
  mark_as_rank
  echo "$rank_pid" >"$dir/rank"
  own_host=${own#*:}
  # Under run it is known, which spares each host a reading of all the names.
  own_slots=${JOBSSH_SLOTS:-}
  [ -n "$own_slots" ] || read_place
  variables="$5 JOBSSH_HOST=$own_host JOBSSH_INDEX=${own%%:*} JOBSSH_SLOTS=${own_slots:-1}"
  [ -z "$is_login" ] || take_changes "$6"
  shift 6
  become "$variables" "$@"
}

open_directory() {
  dir=$state/each-$1
  mkdir -m 700 "$dir" || fail "cannot write to $state."
  trap 'rm -rf "$dir"' EXIT
}

# shellcheck disable=SC2317
pass_on_signal() {
  "$live/each" "$live/each" --jobssh-signal "$id" "$1" 7<&- 8>&- &
}

is_login=
case ${1:-} in
  --jobssh-task)
    is_login=yes
    need_tools dd mkdir rm sleep
    read -r places && IFS= read -r task || exit
    eval "set -- $task"
    open_directory "$1"
    exec 7<&0
    # It goes on when its login is lost, to end the command.
    trap : PIPE
    # A login shell may have printed half a line.
    echo
    # shellcheck disable=SC2086
    carry_out $places
    emit end -
    exit 0
    ;;
  --jobssh-signal)
    if read -r rank <"$state/each-$2/rank" && [ -e "$state/rank-$rank" ]; then send "$3" "$rank"; fi 2>/dev/null
    exit 0
    ;;
esac

fail_fast=
[ "${1:-}" != --fail-fast ] || { fail_fast=yes && shift; }
[ "${1:-}" != -- ] || shift
[ $# -gt 0 ] || { usage >&2; exit 2; }
need_tools ssh cat dd grep mkdir mkfifo rm sed sleep tr
[ -n "${JOBSSH_RUN:-}" ] || mend_ssh || exit 1
read_hosts
read_own_host
read_place
[ $count -gt 0 ] || fail "the hostfile is empty. Set completionMode: Indexed."
read_process $$
id=$own_host.$$.$process_born
variables="JOBSSH_COUNT=$count JOBSSH_RANKS=$rank_count JOBSSH_FIRST=$first_host"
case ${JOBSSH_ATTEMPT:-} in '' | *[!0-9]*) ;; *) variables="$variables JOBSSH_ATTEMPT=$JOBSSH_ATTEMPT" ;; esac
task=$(quoted "$id" "$limit" "$fan" $count "$variables" "$(environment_changes)" "$PWD" "$@")
open_directory "$id"
mkfifo "$dir/stop" || exit
# shellcheck disable=SC2094
exec 8<>"$dir/stop" 7<"$dir/stop"
interrupted=
# interrupt STATUS: the commands get their time to end, unless a second signal comes.
# shellcheck disable=SC2317
interrupt() {
  [ -z "$interrupted" ] || exit "$1"
  interrupted=$1
  exec 8>&-
}
trap 'interrupt 143' TERM
trap 'interrupt 130' INT
trap 'interrupt 129' HUP
trap 'exec 8>&-' ALRM
trap 'pass_on_signal USR1' USR1
trap 'pass_on_signal USR2' USR2
# This pod's own share needs no login, and so no sshd.
others=$(index=0 && for host in $hosts; do [ "$host" = "$own_host" ] || echo "$index:$host"; index=$((index + 1)); done)
(
  exec 8>&-
  # shellcheck disable=SC2086
  carry_out "${own_index:+$own_index:$own_host}" $others | report
) &
status_of $!
exit "${interrupted:-$?}"
