# shellcheck shell=sh disable=SC2034,SC2086
# The work in this container, which is what the command and the job's logins have started, and how run ends it.
LEFTOVER_SECONDS=10
LAUNCHER_SECONDS=4

# Sets work_roots and link_sessions.
find_roots() {
  scan_processes
  work_roots=${keeper:-} link_sessions='' other_sshd=''
  # serve names an sshd of the image's that it could not end, and then has only its own plumbing below it.
  if [ -s $state/other-sshd ]; then read -r other_sshd _ <$state/other-sshd; else work_roots="$server $work_roots"; fi
  for entry in $processes; do
    read_process "${entry%:*}" || continue
    if [ "$process_name" = link ] && classify "$process_id" && [ "$role" = ours ]; then
      link_sessions="$link_sessions $process_session"
    elif [ "$process_parent ${process_name%%-*}" = "$other_sshd sshd" ]; then
      work_roots="$work_roots $process_id"
    elif is_among "1 $$ $PPID" "$process_parent" && ! is_among "$$ $supervisor" "$process_id" && is_orphaned_work; then
      work_roots="$work_roots $process_id"
    fi
  done
}

# It has run's mark, or has cleared its environment. What `kubectl exec` starts keeps the
# container's environment, and is left alone.
# shellcheck disable=SC3013
is_orphaned_work() {
  environment_has "$process_id" "JOBSSH_RUN=$identity" || {
    [ "$process_born" -gt "$own_birth" ] && { [ $$ = 1 ] || [ "/proc/$process_id/root" -ef / ]; } &&
      ! environment_has "$process_id" KUBERNETES_SERVICE_HOST=
  }
}

# Sets work, work_less_carriers, and work_names with a word PID:NAME for each of its processes.
find_work() {
  find_roots
  find_descendants "$work_roots"
  work='' work_less_carriers='' work_names=''
  for pid in $work_roots $descendants; do
    classify_work "$pid" || continue
    case $role:$process_name in carrier:sshd* | ours:serve | ours:run) continue ;; esac
    [ "$role" = carrier ] || work_less_carriers="$work_less_carriers $pid"
    work="$work $pid" work_names="$work_names $pid:${process_name%%[!A-Za-z0-9_.-]*}"
  done
}

# wind_down GOAL [DEADLINE]: takes the next step, and succeeds once the goal is reached.
#   warn      the ranks have ended
#   release   so have the shells above them
#   clear     so has all else; at the deadline, what is left is killed
wind_down() {
  [ -n "$ending" ] || warn_work
  warn_paused
  if [ -z "${2:-}" ] || [ "$now" -lt "$2" ]; then
    ! any_alive $awaited && ! is_any_flushing || return
    [ "$1" != warn ] || return 0
    ! warn_next_wave || return
  fi
  [ "$1" != clear ] || sweep "$2"
}

warn_work() {
  ending=warned
  # From now on, no login of this container ends with 0.
  true >"$state/run/signalled"
  find_roots
  find_ranks "$work_roots" pause
  [ -z "$stopping${gave_up:-}" ] || withhold_statuses $under_daemon
  warn $ranks
}

# An MPI daemon tells its launcher that a rank has ended well only once that rank's output is closed. So this keeps one
# rank's open until the daemon is killed. Where it cannot, the leader is told not to trust a success.
withhold_statuses() {
  [ $# -gt 0 ] || return 0
  read_process "$1"
  if [ $# = 1 ] && has_own_pipe "$1" 2 && { command exec 8>"/proc/$1/fd/2"; } 2>/dev/null; then return 0; fi
  tell fact unsure "$own_host"
}

sweep() {
  find_work
  if [ -z "$work" ]; then
    ending='' awaited='' waves='' filters=''
    if_possible rm -f "$state/run/signalled" "$state"/warned-* "$state"/rank-*
    return 0
  elif [ "$ending" != swept ]; then
    # A launcher whose ranks have ended is about to end too. SIGTERM in the midst of that fills the log with its crash.
    ending=swept kill_at=$(($1 > now + 1 ? $1 : now + 1)) carriers_until=$((now + LAUNCHER_SECONDS))
    warn $work_less_carriers
    awaited='' waves='' filters=''
  elif [ "$now" -ge "$kill_at" ]; then
    send KILL $work
  elif [ "$now" -ge "$carriers_until" ] && [ -z "$work_less_carriers" ]; then
    send KILL $work
  fi
  return 1
}

# Sets doing: the first few ranks, each with its state and what it waits for in the kernel.
describe_ranks() {
  find_roots
  find_ranks "$work_roots"
  set -- $ranks
  doing='' shown=0
  for pid; do
    [ $shown -lt 4 ] || { doing="$doing, and $(($# - shown)) more" && break; }
    read_process "$pid" || continue
    channel=''
    { read -r channel <"/proc/$pid/wchan"; } 2>/dev/null
    case $process_state in
      R) activity=running ;;
      D) activity='waiting for a device or a file system' ;;
      [Tt]) activity=stopped ;;
      *) activity=sleeping ;;
    esac
    [ "${channel:-0}" = 0 ] || activity="$activity in $channel"
    doing="$doing, ${process_name%%[!A-Za-z0-9_.-]*} (pid $pid) is $activity" shown=$((shown + 1))
  done
  doing=${doing#, }
}
