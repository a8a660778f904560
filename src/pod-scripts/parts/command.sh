# shellcheck shell=sh disable=SC2034,SC2086
# Starts the leader's children. Each has a keeper, which waits for it and posts its status.
child=0 command='' status='' relays=''

# start_child COMMAND [ARG...]: status is empty until it has ended.
start_child() {
  child=$((child + 1)) status='' command='' keepers=''
  for pid in ${keeper:-}; do ! any_alive "$pid" || keepers="$keepers $pid"; done
  keep_child "$@" 3>&- 6<&- &
  keeper="$keepers $!" relays=''
}

keep_child() {
  # A signal to the whole process group must not lose the status. What is caught here is the default in the child.
  trap : HUP TERM USR1 USR2
  launch_child "$@" &
  status_of $! 2>/dev/null
  result=$?
  # The relays end with their input, unless the command has left something in the background.
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    any_alive $relays || break
    if_possible sleep 0.1
  done
  post ended $child $result
}

launch_child() {
  mark_as_rank
  # Signals are for the author's command alone.
  [ "$1" = $live/stage ] || post started "$rank_pid"
  [ -z "$relays" ] || exec >"$output.1" 2>"$output.2"
  # A shell would otherwise give a background command no input.
  exec <&4 4<&-
  ! owns_its_cores || jobssh_after='unset OMPI_MCA_hwloc_base_binding_policy PRTE_MCA_hwloc_default_binding_policy'
  become "$variables JOBSSH_RUN=$identity" '' ${setsid:+"$setsid"} "$@"
}

# Admission cannot know that, so it has turned Open MPI's binding off. A pod that may use just as many cores as it asked
# for owns them.
owns_its_cores() {
  [ -n "${JOBSSH_OWN_CPUS:-}" ] && [ "${OMPI_MCA_hwloc_base_binding_policy:-}" = none ] &&
    [ "$(unset OMP_NUM_THREADS OMP_THREAD_LIMIT && nproc 2>/dev/null)" = "$JOBSSH_OWN_CPUS" ]
}

# For stall-timeout: the next child's output passes through two named pipes, whose times tell when it last wrote.
watch_output() {
  output=$state/run/output-$child printed_at=$now
  rm -f "$state/run/output-"*
  mkfifo -m 600 "$output.1" "$output.2"
  relay <"$output.1" 3>&- &
  relays=$!
  relay <"$output.2" >&2 3>&- &
  relays="$relays $!"
  echo >"$output.seen"
}

relay() {
  trap '' HUP TERM USR1 USR2
  exec cat
}

# Some shells compare whole seconds, so a pipe that is as new as the last look counts as written to.
# shellcheck disable=SC3013
has_stalled() {
  [ -n "$output" ] && [ "$now" != "${looked_at:-}" ] || return
  [ "$output.seen" -nt "$output.1" ] && [ "$output.seen" -nt "$output.2" ] || printed_at=$now
  echo >"$output.seen"
  looked_at=$now
  [ "${STALL_SECONDS:-0}" -gt 0 ] && [ $((now - printed_at)) -ge "$STALL_SECONDS" ]
}
