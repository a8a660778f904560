#!/bin/sh
# link NAME FAN: the far end of a login that run's leader holds. It hands the orders on standard input to this host's
# run and to the hosts below it, and prints their news. For a host that has only an sshd, it answers by itself.
# link --join: tells this pod's run of the hosts on standard input.
# link --try: succeeds if this login shows that the host is ready.

. parts/base.sh
. parts/state.sh
. parts/processes.sh
. parts/identity.sh
. parts/branches.sh
. parts/early-login.sh

# Its pipe closes however the link ends, so this is also what cleans up.
pass_on_reports() {
  trap '' PIPE
  while IFS= read -r report; do printf '%s\n' "$VERSION $report"; done 2>/dev/null
  post detach $$
  rm -f "$files" "$files".*
  kill -s KILL 0
}

# take_order LEADER SERIAL VERB ARGUMENT...
take_order() {
  [ "$2" -ge "$serial" ] || return 0
  send_down order "$@"
  if find_run; then
    [ "$attached" = "$identity" ] || { post attach $$ "$1" "$address" "$files" && compare_paths; }
    attached=$identity
    post order $$ "$@"
  elif [ "$2" != "$serial" ] && [ -z "$attached" ]; then
    [ "$serial" != 0 ] || compare_paths
    # Nothing here notes a login's failure, so the trouble may have begun on this host.
    [ "$3" != survey ] || echo "$VERSION fact login $own_host -"
    read_identity 1
    echo "$VERSION host $own_host $identity $address no $1 $2 0"
  fi
  serial=$2
}

# This script is a login, so it has the PATH that the image's start-up files leave.
compare_paths() {
  { read -r run_path <$state/run/path || read -r run_path <$state/serve-path; } 2>/dev/null && [ "$run_path" != "$container_path" ] || return 0
  for program in python python3 mpirun mpiexec; do
    { find_on "$run_path" $program && expected=$found && find_on "$container_path" $program; } || continue
    [ "$found" != "$expected" ] || continue
    echo "$VERSION notice path over SSH, $program is $found on $own_host, and not $expected as for the command." \
      'A start-up file such as ~/.bashrc changes PATH. To skip those files, set jobssh.dev/startup-files: skip.'
    return
  done
}

# find_on PATH PROGRAM: sets found to its place. /bin is often a link to /usr/bin.
# shellcheck disable=SC3013
find_on() {
  rest=$1:
  while [ -n "$rest" ]; do
    found=${rest%%:*}/$2 rest=${rest#*:}
    if [ "${found%/*}" -ef /usr/bin ]; then found=/usr/bin/$2; fi
    if [ -x "$found" ] && [ ! -d "$found" ]; then return 0; fi
  done
  return 1
}

if [ "$1" = --join ]; then
  while IFS=' :' read -r name _; do post join "$name"; done
  post joined
  exit 0
fi

if [ "$1" = --try ]; then ! is_early_login; exit; fi
if is_early_login; then
  printf '\n%s\n' "$VERSION notice entrypoint $1 has its entrypoint's sshd; waiting for run or serve to take its place"
  exit 1
fi

own_host=$1 fan=$2 serial=0 attached='' below=''
address=${SSH_CONNECTION% *}
address=${address##* }
address=${address:--}
# Where the volume's root is sticky, run could not write to another user's pipe in it.
if [ -d $state/run/links ]; then files=$state/run/links/$$; else files=$state/link-$$; fi
[ ! -e "$files" ] || rm -f "$files" "$files".*
mkfifo -m 600 "$files" || exit
pass_on_reports <"$files" &
exec 5>"$files"
# A login shell may have printed half a line.
printf '\n%s\n' "$VERSION hello"
while read -r version kind rest; do
  # shellcheck disable=SC2086
  case "$version $kind" in
    "$VERSION member") below="$below $rest" ;;
    "$VERSION members-end") open_branches "$files" $below ;;
    "$VERSION order") take_order $rest ;;
    "$VERSION "*) send_down "$kind" "$rest" && { [ -z "$attached" ] || post "$kind" "$rest"; } ;;
  esac
done
