# shellcheck shell=sh
# run in every pod but the leader's.

follow() {
  say "serving; $leader runs the command"
  read_clock
  last_heard=$now seen=
  while :; do
    woken=
    [ -z "$stopping" ] || stop_following
    check_server
    if { read -r order attempt session <"$state/order"; } 2>/dev/null; then obey; fi
    check_on_leader
    pause "$poll"
  done
}

obey() {
  if [ "$seen" != "$order $attempt" ]; then
    seen="$order $attempt" obeyed=
    case $order in
      term) say "$leader is stopping; sending the ranks SIGTERM" ;;
      failed) say "the attempt has failed; waiting ${patience}s for a retry (jobssh.dev/wait-timeout)" ;;
      done) leave ;;
    esac
  fi
  [ -z "$obeyed" ] || return 0
  poll=0.2
  if [ "$order" = term ]; then wind_down || return 0; else end_work || return 0; warned=; fi
  obeyed=$seen poll=2
  echo "$obeyed" >"$state/obeyed"
}

# The container's end would cut off the answer to the leader, so it waits until that login has been closed.
leave() {
  say "the command succeeded"
  read_clock
  deadline=$((now + 5))
  while [ -e "/proc/$session" ] && [ "$now" -lt $deadline ]; do nap; read_clock; done
  exit 0
}

# Silence alone could be a broken branch of the tree, so the leader is asked before a running job is given up.
check_on_leader() {
  if { read -r heard <"$state/heard"; } 2>/dev/null && [ "$heard" -gt "$last_heard" ]; then last_heard=$heard; fi
  read_clock
  [ $((now - last_heard)) -ge "$patience" ] || return 0
  for _ in 1 2 3; do
    last_heard=$now
    [ -z "$(order=ask attempt=- stand_ins=0 tried=1 && visit "$leader" | answered ok)" ] || return 0
    pause 1
  done
  [ "$(cat "$state/heard" 2>/dev/null)" = "${heard:-}" ] && [ -z "$stopping" ] || return 0
  say "no word from $leader for ${patience}s (jobssh.dev/wait-timeout); giving up"
  end_work
  exit 1
}

# The kubelet kills the pod when its grace period is over, so there is no limit here.
stop_following() {
  say "told to stop; waiting for the ranks to end"
  true >"$state/stopping"
  until wind_down; do nap; nap; done
  let_output_drain
  say "stopped"
  exit "$stopping"
}
