# shellcheck shell=sh disable=SC2034,SC2086
# What the leader does in every state: it hears the hosts, repeats its order, and notices losses and scales.
REPORT_SECONDS=30
heartbeat_at=0 lost_hosts='' noticed='' superseded='' attempt_is_on=''

# Waits for one event, a second at most.
watch() {
  wake_in 100
  next_event
  check_silence
  [ "$now" -ge $heartbeat_at ] || [ -n "${join_is_whole:-}" ] || return 0
  heartbeat_at=$((now + (patience < 3 * HEARTBEAT_SECONDS ? 1 : HEARTBEAT_SECONDS)))
  read_settings
  if command eval update_roster; then roster_changed=yes; fi
  send_down order $standing_order
  announce_losses
}

hear() {
  news=${1:-}
  [ $# = 0 ] || shift
  case $news in
    host) hear_host "$@" ;;
    down) hear_down "$1" ;;
    fact) hear_fact "$@" ;;
    record) has_record "${1#*=}" || keep_record "$*" ;;
    notice) is_among "$noticed" "$1" || { noticed="$noticed $1" && shift && say "$*"; } ;;
    started) command=$1 ;;
    ended) [ "$1" != "$child" ] || status=$2 command='' ;;
    blame) blame="$* $((now + epoch))" ;;
    reached) reached_self=yes ;;
    superseded) [ "$1" != "$boss" ] || superseded=yes ;;
    end-hold) held_until=0 ;;
    join) read_entry "$1" && [ "$part" != gone ] || is_among "$joined" "$1" || joined="$joined $1" newcomers=yes ;;
    joined) join_is_whole=${newcomers:-} newcomers='' ;;
  esac
}

# note_loss CAUSE NAME: the first loss in an attempt is where its trouble began.
note_loss() {
  [ -n "$attempt_is_on" ] && ! is_among "$losses" "$2" || return 0
  [ -n "$losses" ] || loss_cause=$1 loss_host=$2
  losses="$losses $2"
  [ -n "$stopping" ] || { word_loss "$1" "$2" && say "$loss_words"; }
}

# word_loss CAUSE NAME sets loss_words.
word_loss() { if [ "$1" = stopped ]; then loss_words="$2 was told to stop"; else loss_words="$2 was lost"; fi; }

# For a minute, since a host that was reached through the lost one has no link at first.
announce_losses() {
  recent=''
  for lost in $lost_hosts; do
    IFS=,
    set -- $lost
    unset IFS
    send_down lost "$1" "$2" $((now - $3))
    if_possible end_logins "$1" "$2" $((now - $3))
    [ "$now" -gt $(($4 + 60)) ] || recent="$recent $lost"
  done
  lost_hosts=$recent
}

must_stop() { [ -n "$stopping$superseded$server_ended" ]; }

# await_answers FIRST_REPORT BEFORE AFTER [CONDITION]: until all have answered, CONDITION holds, or wait-timeout has
# passed. Meanwhile it names the pods that it waits for, between those two texts.
await_answers() {
  deadline=$((now + patience)) report_at=$((now + $1))
  until [ $unanswered = 0 ] || must_stop || "${4:-false}" || [ "$now" -ge $deadline ]; do
    if [ "$now" -ge $report_at ]; then find_missing && say "$2$missing$3" && report_at=$((now + REPORT_SECONDS)); fi
    watch
  done
}

# await_linked [SECONDS]: for the hosts that can be reached. Those behind a host that has just ended get a new link soon.
await_linked() {
  deadline=$((now + ${1:-999999})) look_at=0
  until [ $unanswered = 0 ] || [ "$now" -ge $deadline ]; do
    if [ "$now" -ge $look_at ]; then
      look_at=$((now + 1))
      find_missing
      [ $busy != 0 ] || [ "$now" -le $((last_down + 2)) ] || return 0
    fi
    watch
  done
}
