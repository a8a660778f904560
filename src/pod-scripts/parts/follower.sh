# shellcheck shell=sh disable=SC2034,SC2086
# run in every pod but the leader's. While it has a link and no ranks to end, it only waits for its pipe.
HEARTBEAT_SECONDS=5
# Kubernetes takes 350 s to evict the pods of a lost node, and its Job controller then backs off for up to 600 s.
LOST_LEADER_SECONDS=1200
# A word PID,PIPE for each link.
links='' last_link=- former='' begun=''
last_words='. A leader that has succeeded is never made again, so this pod may have come too late.'

follow() {
  say "serving; $leader runs the command"
  heard=$now join_at=$((now + 5))
  until [ -n "$stopping" ] || [ "$verb" = 'done' ]; do
    [ -z "$server_ended" ] || leave 1 "$SERVER_ENDED"
    # The image's own sshd would not end a silent link.
    if ! is_led || [ -e $state/other-sshd ]; then await_leader; fi
    next_event
  done
  if [ "$verb" = 'done' ]; then finish; else stop_following; fi
}

# Only the link that brought the last order counts. Others may have been cut with no word.
is_led() { case $links in *" $last_link,"*) ;; *) return 1 ;; esac; }

# Sets wait_for. A leader that has not failed by itself takes longer to be replaced.
read_wait() {
  read_settings
  wait_for=$patience
  if [ "${WAIT_IS_SET:-no}${JOBSSH_WAIT_SECONDS:-}" = no ] && [ -n "$verb" ] && [ "$verb ${haste:-}" != 'failed now' ]; then
    wait_for=$((patience > LOST_LEADER_SECONDS ? patience : LOST_LEADER_SECONDS))
  fi
}

await_leader() {
  read_wait
  left=$((heard + wait_for + 1 - now))
  [ $left -gt 0 ] || give_up
  if [ -n "$is_last" ] && [ -z "$verb" ]; then
    [ "$now" -lt $join_at ] || { if_possible join; join_at=$((now + 10)); }
    left=$((join_at - now < left ? join_at - now : left))
  fi
  wake_in $((left * 100))
}

# After a scale, the leader's hostfile lags by up to a minute. So the last host of a task tells it of them all.
join() {
  JOBSSH_WAIT_SECONDS=0 timeout 60 ssh -T -o ConnectTimeout=10 "$leader" "$live/link --join" <$live/hostfile >/dev/null 2>&1 3>&- &
}

give_up() {
  verb=failed gave_up=yes
  clear_work grace
  carry_out
  while [ -n "$goal" ] && [ "$now" -le $((clear_by + LEFTOVER_SECONDS)) ]; do next_event; done
  leave 1 "no word from $leader for ${wait_for}s (jobssh.dev/wait-timeout); giving up$last_words"
}

heed() {
  case ${1:-} in
    attach) attach "$2" "$3" "$4" "$5" ;;
    detach) detach "$2" ;;
    order) shift && take_order "$@" ;;
    record) shift && keep_record "$*" ;;
    lost) if_possible end_logins "$2" "$3" "$4" ;;
    end-hold) tell end-hold ;;
  esac
}

# attach PID LEADER ADDRESS PIPE
attach() {
  links="$links $1,$4" address=$3
  if [ "$2" = "$boss" ]; then
    [ "$verb" != survey ] || tell_facts
    report
  fi
}

detach() {
  others=''
  for link in $links; do [ "${link%%,*}" = "$1" ] || others="$others $link"; done
  links=$others
  # A leader that was heard at its last heartbeat has been there until now.
  [ $((now - heard)) -gt $((HEARTBEAT_SECONDS + 1)) ] || heard=$now
}

# take_order PID LEADER SERIAL VERB ARGUMENT...: a leader's name starts with the time of its start, and the latest wins.
take_order() {
  through=$1
  shift
  if [ "$1" != "$boss" ]; then
    if is_superseded "$1"; then tell superseded "$1"; return; fi
    change_leader "$1"
  fi
  shift
  [ "$1" -lt "$boss_serial" ] || heard=$now last_link=$through
  [ "$1" -gt "$boss_serial" ] || return 0
  case $2 in
    warn) say "$leader is stopping; sending the ranks SIGTERM" ;;
    hold) say "the job is held; $leader's log says until when" ;;
    failed) announce_failure "$@" ;;
    done) say "the command succeeded" && forget_records ;;
  esac
  obey "$@"
}

# A leader that only seems older, by its node's clock, is obeyed once the last one has gone.
is_superseded() {
  if [ "$boss" = - ] || [ "${1%%.*}" -gt "${boss%%.*}" ]; then return 1; fi
  is_among "$former" "$1" || { is_led && [ "${1%%.*}" -lt "${boss%%.*}" ]; }
}

announce_failure() {
  verb=$2 haste=$3
  shift 3
  last_words=". Its last words: $*"
  read_wait
  say "the attempt has failed; waiting ${wait_for}s for a retry (jobssh.dev/wait-timeout)"
}

# A leader that vanished has left no record of its attempt.
change_leader() {
  if [ -n "$begun" ] && ! has_record $((starts - 1)); then
    case $verb in warn | release) fate=stopped ;; *) fate=lost ;; esac
    keep_record "$begun ended=$((heard + epoch)) status=- cause=$fate host=$leader next=again"
  fi
  former="$former $boss" boss=$1 boss_serial=0 obeyed=0 last_words=''
  each_record tell record
}

# The container's end would cut the links through it, so it waits for the leader to close them.
finish() {
  read_settings
  deadline=$((now + patience))
  while is_led && [ -z "$stopping" ] && [ "$now" -lt $deadline ]; do
    wake_in $((patience * 100))
    next_event
  done
  leave 0
}

# The kubelet kills the pod when its grace period is over, so there is no limit here. If the leader is stopping too,
# the shells wait for the ranks of all hosts: a launcher takes a shell's death for a reason to kill those.
stop_following() {
  say "told to stop; waiting for the ranks to end"
  # With no goal, an order counts as carried out, and a leader that is stopping would not wait for these ranks.
  case $verb in warn | release) goal=$verb ;; *) goal='' ;; esac
  clear_by=''
  report
  until wind_down warn && ! { is_led && [ "$verb" = warn ]; } && wind_down release; do
    wake_in 10
    next_event
  done
  drain_output
  leave "$stopping" stopped
}

# Gives the launcher's processes a moment to pass on the ranks' last lines. Then they are killed, before they can
# report a status that run has withheld.
drain_output() {
  for _ in 1 2 3 4 5 6 7 8; do
    find_work
    if_possible sleep 0.1
    [ -n "$work" ] || break
  done
  send KILL $work
}
