# shellcheck shell=sh disable=SC2031,SC2086
# Descriptor 7 is a pipe on which nothing ever comes. It closes when `each` is ended, at the first failure under
# --fail-fast, or when the login to this host is lost, and that is the word to stop.

stop_when_told() {
  read -r _ <&7
  true >"$dir/stopped"
  hang_up
  [ -n "$own" ] || return 0
  until [ -s "$dir/rank" ] || [ -e "$dir/finished" ]; do sleep 0.1 || sleep 1; done
  read -r rank <"$dir/rank"
  [ -e "$state/rank-$rank" ] || rank=
  end_rank $rank
}

# Ends the logins that have not started their command.
hang_up() {
  for dialling in "$dir"/dialling-*; do
    if read -r login_pid <"$dialling"; then kill_trees "$login_pid"; fi
  done
}

# A login can block in the image's start-up files.
hang_up_late_logins() {
  pause=$((($1 > 10 ? $1 : 10) + 5))
  while sleep $pause; do hang_up; pause=15; done
}

# Ends the timer by its sleep, which it then reaps. A container's first process may reap nothing.
end_timer() {
  while any_alive "$@"; do
    scan_processes
    find_children "$1"
    send KILL $children
  done
}

# end_rank [PID]: as run ends one, and then whatever it has left behind.
end_rank() {
  read_grace
  read_clock
  kill_at=$((now + grace))
  find_leftovers "$@"
  find_ranks "$*" pause
  warn $ranks
  while await_end $awaited && warn_next_wave; do :; done
  find_leftovers $leftovers
  warn $leftovers
  await_end $leftovers || send KILL $leftovers
}

# find_leftovers PID...: sets leftovers to those, what is below them, and what else holds the command's output open.
# shellcheck disable=SC3013
find_leftovers() {
  scan_processes
  while read -r reader; do
    for entry in $processes; do
      pid=${entry%:*}
      [ "/proc/$pid/fd/1" -ef "/proc/$reader/fd/0" ] || [ "/proc/$pid/fd/2" -ef "/proc/$reader/fd/0" ] || continue
      if classify "$pid" && [ "$role" != ours ]; then set -- "$@" "$pid"; fi
    done
  done <"$dir/readers"
  find_descendants "$*"
  leftovers="$* $descendants"
}

await_end() {
  while any_alive "$@" || is_any_flushing; do
    read_clock
    [ "$now" -lt $kill_at ] || return
    if_possible sleep 0.1
  done
}
