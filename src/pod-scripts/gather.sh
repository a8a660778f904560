#!/bin/sh
# gather PATH DIR: copies PATH from every host of the hostfile to DIR/HOST/<last part of PATH>, with what tar keeps.
# It pulls from 16 hosts at once, or JOBSSH_FAN_OUT. If a host fails, it still copies the others, and then names it.

. parts/base.sh
. parts/usage.sh
. parts/hosts.sh
. parts/tree.sh
. parts/processes.sh
. parts/copy.sh
. parts/copy-place.sh

# Prints a mark, if there is something to copy, and then the copy.
offer() {
  read -r own_host
  source=$(cat) && source=${source%/}
  [ -e "$source" ] || [ -L "$source" ] || fail "$own_host has no $source."
  echo $MARK
  pack "$own_host" "$source"
}

# ask HOST: this pod's own share needs no login, and so no sshd.
ask() {
  printf '%s\n' "$1" "$source/" | if [ "$1" = "$own_host" ]; then offer; else login "$1" gather "$deadline"; fi
}

# store HOST: takes what `offer` printed, and prints "MARK HOST" once it is in its place.
store() {
  until_mark >/dev/null || return
  name=${source##*/}
  if trouble=$({
    mkdir "$stage/$1" && unpack "$stage/$1" && mkdir -p "$into/$1" && place "$stage/$1/$name" "$into/$1/$name"
  } 2>&1); then
    echo "$MARK $1"
  else
    explain "$own_host" "$1's $source" "$trouble"
  fi
  remove_stage "$stage/$1"
}

# fan_out makes the groups. The hosts of one group take turns.
visit() {
  for host; do ask "$host" | store "$host"; done
  return 0
}

# This host comes first, before DIR has files that its own copy might take in.
pull() {
  case " $* " in *" $own_host "*) visit "$own_host" ;; esac
  # shellcheck disable=SC2046
  fan_out $(without "$own_host" "$@")
}

gather() {
  # shellcheck disable=SC2046
  set -- $(pull "$@" | missing "$@")
  [ $# = 0 ] || fail "$source did not come from $# host(s): $(some_of "$@")"
}

[ "${1:-}" != --jobssh-task ] || { greet; need_copy_tools; offer; exit; }
[ "${1:-}" != -- ] || shift
if [ $# != 2 ] || [ -z "$2" ]; then usage >&2 && exit 2; fi
need_tools ssh
need_copy_tools
source=$(absolute "$1") || exit 2
source=${source%/}
case $2 in /*) into=$2 ;; *) into=$PWD/$2 ;; esac
read_hosts
read_own_host
[ $count -gt 0 ] || fail "the hostfile is empty. Set completionMode: Indexed."
read_clock
deadline=$((now + limit)) stand_ins=0
make_stage "$into" || { explain "$own_host" "$into" "$stage" && exit 1; }
trap 'remove_stage "$stage"' EXIT
# shellcheck disable=SC2086
interruptible gather $hosts
