# shellcheck shell=sh disable=SC2034,SC2086
# run in the leader's pod. Each state is a function that sets the next one; docs/running.md has their table.
EVERYONE='host other'

lead() {
  boss=$((now + epoch)).$identity retried=0 haste=grace reached_self='' output='' next=gather
  # The name goes into orders and messages, where it must stay plain words on one line.
  program=$(printf %.100s "${1%%[!A-Za-z0-9_./+=@:,\ -]*}")
  # A whole command line that was given as one word may hold a secret, and the name goes into the pod's status.
  command -v "$1" >/dev/null 2>&1 || program=${program%%[ =]*}
  program=${program:-the command}
  forget_news
  update_roster
  if [ -n "$own_index" ]; then reach_self 3>&- 6<&- & else reached_self=yes; fi
  while :; do
    case $next in gather | run | survey | hold) ! must_stop || next=stop ;; esac
    "$next" "$@"
  done
}

# The other hosts will log in here too, by this pod's name in DNS.
reach_self() {
  until JOBSSH_WAIT_SECONDS=0 ssh -n -T -o ControlPath=none "$own_host" "$live/link --try"; do
    sleep 0.5 || sleep 1
  done >/dev/null 2>&1
  post reached
}

# Until every host has a link and has ended what earlier attempts left.
gather() {
  say "waiting for $count host(s) to accept a login, for ${patience}s at most"
  attempt='' status='' began_at=$((now + epoch)) deadline=$((now + patience)) report_at=$((now + REPORT_SECONDS))
  read_grace
  # Ranks that are saving their work have a claim to their grace period.
  last_deadline=$((deadline + grace + LEFTOVER_SECONDS))
  until must_stop; do
    # A host may know of more starts than a new leader does.
    if [ "$attempt" != "$starts" ] || [ -n "${roster_changed:-}" ]; then
      attempt=$starts roster_changed=''
      order host prepare "$attempt" "$count" "$rank_count" "$haste"
      continue
    fi
    if [ $unanswered = 0 ] && [ -n "$reached_self" ]; then
      # The launcher will read the hostfile as it is now.
      if update_roster; then roster_changed=yes && continue; fi
      next=run && return
    fi
    # The wait for a replacement starts when the old pod has ended.
    if [ $((now + patience)) -gt $deadline ] && [ "$now" -lt $last_deadline ] && is_any_stopping; then
      deadline=$((now + patience))
    fi
    if [ "$now" -ge $deadline ] || [ "$now" -ge $report_at ]; then
      find_unready
      if [ "$now" -lt $deadline ]; then say "still waiting for $missing"
      elif [ $busy = $missing_count ] && [ "$now" -lt $last_deadline ]; then deadline=$((now + 1))
      else next=time_out && return
      fi
      report_at=$((now + REPORT_SECONDS))
    fi
    watch
  done
}

find_unready() {
  find_missing
  [ -n "$reached_self" ] || is_among "$missing" "$own_host" ||
    missing="$own_host${missing:+ $missing}" missing_count=$((missing_count + 1))
}

time_out() {
  cause=unready culprit=${missing%% *} status='' ended_at=$((now + epoch))
  verdict="after ${patience}s (jobssh.dev/wait-timeout), $missing_count host(s) are not ready: $missing"
  if [ "$starts" = 0 ] && [ $count -gt 1 ] && [ $missing_count -ge $((count - 1)) ]; then
    say "pods that have succeeded are never made again. If this job's have, an earlier leader was lost at its very end."
  fi
  conclude now check_culprit
  leave 1 "$verdict"
}

check_culprit() { timeout 20 $live/check "$culprit" >&2 3>&-; }

# Until the command ends or stalls. A loss does not end it.
run() {
  forget_news
  attempt_is_on=yes began_at=$((now + epoch)) stage='' output=''
  if [ -n "${JOBSSH_UPLOAD:-}${JOBSSH_DOWNLOAD:-}" ]; then
    stage='the upload'
    await_child $live/stage before || return
    [ "$status" = 0 ] || { ended_at=$((now + epoch)) next=survey && return; }
    stage=''
  fi
  each_record send_down record
  order '' work "$attempt" "$count" "$rank_count" "$began_at"
  if [ "$attempt" = 0 ]; then again=''; else again=" (attempt $attempt)"; fi
  say "all hosts accept a login; starting $program$again"
  [ "${STALL_SECONDS:-0}" = 0 ] || watch_output
  await_child "$@" || return
  ended_at=$((now + epoch))
  if [ "$status" = 0 ] && ! hides_losses; then next=judge; else next=survey; fi
}

# await_child COMMAND [ARG...]: sets status, or fails if the leader must stop.
await_child() {
  start_child "$@"
  until [ -n "$status" ]; do
    ! must_stop || return
    if has_stalled; then stalled=yes status=$STALLED child=$((child + 1)) output='' && break; fi
    watch
  done
  output=''
}

# A host that is killed takes the command with it before its link is missed. So every host is asked before the verdict.
survey() {
  [ -z "$stalled" ] || say "$program has stalled, with no output for ${STALL_SECONDS}s. The hosts' ranks:"
  order host survey ${stalled:+stalled}
  await_answers 5 "$program has ended; waiting to hear from " '' is_explained
  is_explained || must_stop || lose_unanswered
  must_stop || next=judge
}

is_explained() { [ -n "$losses" ]; }

# The only place that decides between success, another start and failure.
judge() {
  attempt_is_on=''
  if [ "$status" = 0 ] && { [ -z "$losses" ] || ! hides_losses; }; then next=dismiss && return; fi
  find_cause "${stage:-$program}"
  if [ -n "$losses" ]; then
    start_again again grace 'starting again once all hosts are back'
  elif [ -n "$stage" ]; then
    cause=upload next=fail_job verdict='the upload did not reach every host'
  elif [ $retried -lt "${RETRIES:-0}" ]; then
    retried=$((retried + 1))
    start_again retry now "retry $retried of $RETRIES (jobssh.dev/retries)"
  else
    failure=$status
    download || return
    status=$failure next=hold
  fi
}

# start_again NEXT HASTE TEXT
start_again() {
  haste=$2 next=gather
  write_record "$1"
  print_record "$entry"
  say "$verdict; $3"
}

# Sets status to that of the wait for the download, or fails if the leader must stop.
download() {
  [ -n "${JOBSSH_UPLOAD:-}${JOBSSH_DOWNLOAD:-}" ] || return 0
  await_child $live/stage after "$status" || { next=stop && return 1; }
}

# Until the time is up, or someone ends the hold. Nothing is touched.
hold() {
  next=fail_job
  [ "${HOLD_SECONDS:-0}" -gt 0 ] || return 0
  held_until=$((now + epoch + HOLD_SECONDS))
  write_record held "until=$held_until"
  order '' hold
  print_record "$entry"
  say "$verdict. The job is held until $(date -u -d "@$held_until" '+%Y-%m-%d %H:%M:%S') UTC (jobssh.dev/hold)." \
    "To end the hold, run this in any of its pods: $live/run --end-hold"
  until must_stop || [ $((now + epoch)) -ge "$held_until" ] || [ "${HOLD_SECONDS:-0}" = 0 ]; do watch; done
}

fail_job() {
  conclude now
  leave "$((status == 0 ? 1 : status))" "$verdict; the other pods wait in case the job is retried"
}

# conclude HASTE [COMMAND]: tells the hosts that this leader has failed, and waits until they have ended their work.
conclude() {
  write_record exit
  order "$EVERYONE" failed "$1" "$verdict"
  read_grace
  await_linked $((grace + LEFTOVER_SECONDS))
  print_last_records
  ${2:-}
}

# Until every pod knows of the success. One that is being replaced would otherwise wait for a leader that has gone.
dismiss() {
  cause='done' culprit=-
  say "$program succeeded"
  download || return
  if [ "$status" != 0 ]; then cause=upload verdict='nobody fetched the results' next=fail_job && return; fi
  [ -z "$records" ] || write_record exit
  order "$EVERYONE" 'done'
  await_answers 5 'waiting to tell ' ' that the job is done'
  await_linked 5
  [ $unanswered = 0 ] || { find_missing && say "could not tell $missing that the job is done"; }
  print_last_records
  forget_records
  leave 0
}

# No rank can go on without its launcher, so those of every host get this pod's grace period.
stop() {
  if [ -n "$stopping" ]; then verdict=stopped why='told to stop'
  elif [ -n "$superseded" ]; then verdict='another pod has taken over as the leader' why=$verdict
  else verdict=$SERVER_ENDED why="this pod's sshd has ended"
  fi
  say "$why; waiting for the ranks in every pod to end"
  # The command may have ended by itself, as when the loss of a host fails the whole job.
  own_status=$status
  [ -z "${stage:-}" ] || own_status=''
  # Only a pod that is told to stop is killed in the end.
  read_grace
  if [ -n "$stopping" ]; then allowed=''; else allowed=$grace; fi
  [ -z "$goal" ] || [ -z "$stopping" ] || goal='' clear_by=''
  for step in warn release; do
    order "$EVERYONE" $step
    await_linked $allowed
  done
  drain_output
  cause=stopped culprit=$own_host status=$own_status ended_at=$((now + epoch))
  [ -z "$attempt_is_on" ] || write_record exit
  order "$EVERYONE" failed grace "$own_host: $verdict"
  await_linked 2
  print_last_records
  leave "${stopping:-1}" "$verdict"
}
