# shellcheck shell=sh disable=SC2046,SC2086
# run in the leader's pod.
STAND_INS=8
REPORT_SECONDS=30

# tell ORDER STAND_INS HOST...
tell() {
  order=$1 stand_ins=$2
  shift 2
  fan_out "$@"
}

# The pods that take orders: the hosts, and those that run this script and are not in the hostfile.
followers() { without "$own_host" $hosts $unlisted; }

# Only the last round and those that name the missing hosts go round a missing head, which keeps the logins few.
await_hosts() {
  say "waiting for $count host(s) to accept a login, for ${patience}s at most"
  read_clock
  deadline=$((now + patience)) report_at=$((now + REPORT_SECONDS))
  while :; do
    read_hosts
    detours=0
    [ "$now" -lt $deadline ] && [ "$now" -lt $report_at ] || detours=$STAND_INS
    began=$now
    missing=$(without "$(start_round | answered ok)" $hosts)
    [ -n "$missing" ] || return 0
    check_on_self
    if [ "$began" -ge $deadline ]; then return 1; fi
    if [ "$began" -ge $report_at ]; then
      report_at=$((began + REPORT_SECONDS))
      say "still waiting for $(some_of $missing)"
    fi
    pause 1
    read_clock
  done
}

# Each round asks every host, so one that was replaced meanwhile is not taken for ready.
start_round() {
  case "$hosts " in *" $own_host "*) tell start 0 "$own_host" & ;; esac
  tell start $detours $(followers)
  wait
}

check_on_self() {
  [ -z "$stopping" ] || stop_leading
  check_server
}

run_command() {
  note hostfile
  say "all hosts accept a login; starting $1"
  while sleep $((patience / 3 < 60 ? patience / 3 + 1 : 60)); do tell alive $STAND_INS $(followers); done >/dev/null 2>&1 &
  heartbeat=$!
  # A shell would otherwise give a background command no input.
  exec 4<&0
  become "$variables" '' "$@" <&4 4<&- &
  command=$!
  # A signal cuts wait short.
  until [ -n "$stopping" ] || { wait $command; status=$?; ! kill -0 $command 2>/dev/null; }; do :; done
  kill $heartbeat
  [ -z "$stopping" ] || stop_leading
}

# A worker that is being replaced at this moment would otherwise wait for a leader that has gone.
dismiss_followers() {
  read_clock
  deadline=$((now + patience)) report_at=$((now + 5))
  set -- $(followers)
  while set -- $(without "$(tell 'done' $STAND_INS "$@" | answered ok)" "$@"); [ $# -gt 0 ]; do
    read_clock
    if [ "$now" -ge $deadline ] || [ -n "$stopping" ]; then
      say "could not tell $(some_of "$@") that the job is done"
      return
    fi
    if [ "$now" -ge $report_at ]; then
      report_at=$((now + REPORT_SECONDS))
      say "waiting to tell $(some_of "$@") that the job is done"
    fi
    pause 1
  done
}

# No rank can go on without its launcher, so those in every pod get this pod's grace period.
stop_leading() {
  say "told to stop; waiting for the ranks in every pod to end"
  true >"$state/stopping"
  while :; do
    wind_down && saving= || saving=$own_host
    [ -n "$saving$(tell term $STAND_INS $(followers) | answered busy)" ] || break
    nap
  done
  let_output_drain
  give_up $stopping "stopped"
}

# give_up STATUS MESSAGE
give_up() {
  say "$2"
  tell failed $STAND_INS $(followers) >/dev/null
  exit "$1"
}

lead() {
  read -r attempt </proc/sys/kernel/random/uuid
  if ! await_hosts; then
    set -- $missing
    $live/check "$1" >&2
    give_up 1 "after ${patience}s (jobssh.dev/wait-timeout), $# host(s) are not ready: $(some_of "$@")"
  fi
  check_on_self
  run_command "$@"
  [ "$status" = 0 ] || give_up "$status" "$1 failed with status $status; the other pods stay for a retry"
  say "$1 succeeded"
  dismiss_followers
  exit 0
}
