# shellcheck shell=sh disable=SC2034,SC2086
# Ends ranks so that they can save their work. The topmost program gets one SIGTERM and its children get none. The
# shells above it are paused meanwhile, so that no script goes on as if its rank had finished, and get theirs afterwards.

# find_ranks 'PID...' [pause]: looks at those processes and what is below them. Sets ranks; waves, the lists of those
# that get SIGTERM later, innermost first and with commas in them; filters; and under_daemon, a child of each MPI daemon.
find_ranks() {
  ranks='' waves='' filters='' under_daemon='' generation=$1 plumbing=''
  while [ -n "$generation$plumbing" ]; do
    sort_generation
    [ -z "${2:-}" ] || send STOP $shells
    [ -z "$wave" ] || waves="${wave#,} $waves"
    # A shell that is paused starts nothing more, so this scan has all its children.
    scan_processes
    for daemon in $daemons; do
      find_children "$daemon"
      under_daemon="$under_daemon ${children##* }"
    done
    find_children "$ours" && plumbing=$children
    find_children "$carriers $shells" && generation=$children
  done
}

# Sorts one generation into ranks, shells, carriers, daemons, ours and this generation's wave.
sort_generation() {
  shells='' carriers='' daemons='' ours='' wave='' working=''
  for pid in $plumbing; do
    classify "$pid" || continue
    if [ "$role" = carrier ] || [ -e "$state/rank-$pid" ]; then generation="$generation $pid"; else ours="$ours $pid"; fi
  done
  for pid in $generation; do
    classify_work "$pid" || continue
    case $role in
      ours) ours="$ours $pid" ;;
      carrier) carriers="$carriers $pid" ;;
    esac
    ! is_among "$MPI_DAEMONS" "$process_name" || daemons="$daemons $pid"
    if [ "$role" = filter ]; then filters="$filters $pid"; else working="$working $pid"; fi
  done
  for pid in $working; do
    classify "$pid" || continue
    case $role in ours | carrier) continue ;; esac
    # Like a filter, it carries a rank's output. If it does not end with its input, it is signalled after that rank.
    if is_fed_by "$working" "$pid"; then wave=$wave,$pid
    elif [ "$role" = shell ]; then
      shells="$shells $pid" wave=$wave,$pid
      # A filter that writes to a paused shell could never finish.
      ! is_fed_by "$filters" "$pid" || filters=''
    else ranks="$ranks $pid"
    fi
  done
}

# As classify, but it fails for the logins that carry run's orders, which are no part of the work.
classify_work() { classify "$1" && ! is_among "${link_sessions:-}" "$process_session"; }

# warn PID...: one SIGTERM each, also if `each` and `run` both end them. A second could cut a handler short.
warn() {
  awaited=$*
  for pid; do
    read_process "$pid" || continue
    terminate_once
    send CONT "$pid"
  done
}

# For the process that was read last.
terminate_once() {
  [ -e "$state/warned-$process_id-$process_born" ] || send TERM "$process_id"
  { true >"$state/warned-$process_id-$process_born"; } 2>/dev/null
}

# Open MPI wakes the processes of a job that it aborts. So a shell that has come to a halt gets its SIGTERM at once, and
# the kernel holds it until the shell is woken, by whomever.
warn_paused() {
  IFS=', '
  set -- $waves
  unset IFS
  for pid; do
    if read_process "$pid" && [ "$process_state" = T ]; then terminate_once; fi
  done
}

# Whether a filter whose input has ended is still at work, as xz is on a checkpoint that a rank has just written.
# shellcheck disable=SC3013
is_any_flushing() {
  for filter in $filters; do
    { read_process "$filter" && has_own_pipe "$filter" 0; } || continue
    for descriptor in /proc/[0-9]*/fd/*; do
      case $descriptor in */fd/0) ;; *) [ ! "$descriptor" -ef "/proc/$filter/fd/0" ] || continue 2 ;; esac
    done
    return 0
  done
  return 1
}

# Signals the next wave, or fails if there is none.
warn_next_wave() {
  set -- $waves
  [ $# -gt 0 ] || return
  waves=${waves#*"$1" }
  IFS=,
  set -- $1
  unset IFS
  warn "$@"
}
