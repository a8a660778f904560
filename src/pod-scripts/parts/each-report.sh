# shellcheck shell=sh
# What the caller of `each` sees, and its status.

report() {
  trap '' PIPE
  first_status='' first_host='' first_at=0 is_clear_first=yes
  # When nobody reads any more, the commands are ended.
  print_lines take_result || { kill -s ALRM $$; cat >/dev/null; return 141; }
  worst=0 index=0
  for host in $hosts; do
    status=
    [ ! -e "$dir/result-$index" ] || read -r status <"$dir/result-$index"
    index=$((index + 1))
    [ "$status" != 0 ] || continue
    if [ -z "$fail_fast" ] || [ "$host" = "${first_host:-$host}" ]; then
      if [ -n "$status" ]; then say "$host: failed with status $status"
      else say "$host: no result: it was not reached, or its connection was lost"
      fi
      worst=$((${status:-255} > worst ? ${status:-255} : worst))
    fi
  done
  # run names this host if its command fails in the same way.
  [ -z "$first_status" ] || [ "$worst" = 255 ] || [ -z "$is_clear_first" ] || post blame "$first_host" "$worst"
  return $worst
}

# take_result INDEX HOST [STATUS]
take_result() {
  [ ! -e "$dir/result-$1" ] || return 0
  echo "$3" >"$dir/result-$1"
  [ "$3" != 0 ] || return 0
  read_clock
  if [ -z "$first_status" ]; then
    first_status=${3:-255} first_host=$2 first_at=$now
    [ -z "$fail_fast" ] || kill -s ALRM $$
  # One rank's failure often fails its peers at once, and they may end sooner than it does.
  elif [ $((now - first_at)) -le 2 ]; then
    case $fail_fast$3 in yes143 | yes) ;; *) is_clear_first= ;; esac
  fi
}
