# shellcheck shell=sh
# How the leader's orders reach the other pods: down a tree of logins, each of which runs `run --jobssh-order`.
#   start   end what an earlier attempt left      alive    the leader is still there
#   term    the leader is stopping: warn the ranks    failed   end the work and await a retry
#   done    exit with 0                           ask      a worker asks the leader whether it is still there
# A pod answers "ok", or "busy" if the order must be given again.
ANSWER=jobssh-answer
# How long a leader that is stopping holds off its successor after each of its orders.
HOLD_OFF_SECONDS=10

# The login to a group's head stays open, so later orders cost no key exchange. One to a stand-in does not.
visit() {
  head=$1
  shift
  control=none
  [ ! -w "$state" ] || [ "${tried:-0}" != 0 ] || [ "$head" = "$own_host" ] || control=$state/%C
  keep=auto
  [ "$order" != 'done' ] || keep=no
  answers=$(echo "$*" | order_ssh -o ControlMaster=$keep -o ControlPersist=yes "$head" \
    "exec $live/run --jobssh-order $order $attempt $fan $stand_ins $head")
  # The pod waits for this, which shows that its answer has arrived.
  [ "$order" != 'done' ] || [ "$control" = none ] || order_ssh -O exit "$head"
  printf '%s\n' "$answers" | while read -r mark answer name; do
    [ "$mark" != $ANSWER ] || echo "$mark $answer $name"
  done
  case $answers in *"$ANSWER "*) ;; *) return 1 ;; esac
}

order_ssh() {
  JOBSSH_WAIT_SECONDS=0 ssh -T -o ControlPath="$control" -o ConnectTimeout=5 -o ServerAliveInterval=5 \
    -o ServerAliveCountMax=6 "$@" 2>/dev/null
}

# answered ANSWER: prints the hosts that gave it, from the answers on standard input.
answered() {
  while read -r _ answer name; do
    [ "$answer" != "$1" ] || printf '%s ' "$name"
  done
}

# In the login: passes an order on to the hosts on standard input, and hands it to this pod's run.
take_order() {
  order=$1 attempt=$2 fan=$3 stand_ins=$4 own_host=$5
  read -r below
  # A login shell may have printed half a line.
  echo
  # shellcheck disable=SC2086
  fan_out $below &
  # The pod must outlive the logins that go through it.
  [ "$order" != 'done' ] || wait
  if hand_over; then echo "$ANSWER ok $own_host"; else echo "$ANSWER busy $own_host"; fi
  wait
}

hand_over() {
  # A pod that runs serve, or its own sshd, has nobody to tell.
  [ -e "$state/pid" ] || { [ "$order" != ask ]; return; }
  [ ! -e "$state/stopping" ] || return 1
  [ ! -e "$state/leader" ] || return 0
  read_clock
  echo "$now" >"$state/heard"
  { read -r last_order last_attempt _ <"$state/order"; } 2>/dev/null || last_order='' last_attempt=$attempt
  if [ "$order" = start ]; then
    [ "$last_order" != term ] || ! is_held_off || return 1
  elif [ "$order" = alive ] || { [ "$last_attempt" != "$attempt" ] && [ "$order" != 'done' ]; }; then
    # A leader that has been replaced must not end its successor's ranks.
    return 0
  fi
  [ "$order" != term ] || echo "$now" >"$state/held"
  if [ "$last_order $last_attempt" != "$order $attempt" ]; then
    echo "$order $attempt $PPID" >"$state/order" || return 1
    read -r runner <"$state/pid" && kill -s USR1 "$runner" 2>/dev/null
  fi
  case $order in start | term) await_obeyed ;; esac
}

is_held_off() { read -r held <"$state/held" && [ $((now - held)) -lt $HOLD_OFF_SECONDS ]; }

await_obeyed() {
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    read -r obeyed <"$state/obeyed" && [ "$obeyed" = "$order $attempt" ] && return 0
    nap
  done
  return 1
}
