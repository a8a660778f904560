#!/bin/sh
# spread PATH: copies a file or directory to the same path on every other host of the hostfile, with what tar keeps.
# A directory that a host has already keeps its other files. It fails, and names the hosts, unless all got the copy.

. parts/base.sh
. parts/usage.sh
. parts/hosts.sh
. parts/tree.sh
. parts/processes.sh
. parts/copy.sh
. parts/copy-place.sh

# No host stands in for another, so that none sends the copy more often than the fan-out.
stand_ins=0

# visit HEAD MEMBER...: sends the copy to HEAD, which passes it on. Prints "MARK HOST" for each host that has it.
visit() {
  { printf '%s\n' "$fan $limit $*" "$target" $MARK && pack "$own_host" "$source"; } | login "$1" spread "$deadline" |
    while read -r mark name; do [ "$mark" != $MARK ] || echo "$MARK $name"; done
}

# hand_out SOURCE HOST...
hand_out() {
  source=$1
  shift
  read_clock
  deadline=$((now + limit))
  fan_out "$@"
}

# It passes on what arrived, and not its own directory, which may hold more.
receive() {
  read -r fan limit own_host members
  target=$(until_mark && echo /) || exit
  target=${target%?/}
  # A directory that is there may be a volume, and a rename cannot cross into one.
  if [ -d "$target" ] && [ ! -L "$target" ]; then near=$target; else near=${target%/*}/; fi
  trap 'exit 1' HUP INT PIPE TERM
  make_stage "$near" || { explain "$own_host" "$target" "$stage" && exit 1; }
  trap 'remove_stage "$stage"' EXIT
  arrived=$stage/${target##*/}
  trouble=$(unpack "$stage" 2>&1) || { explain "$own_host" "$target" "$trouble" && exit 1; }
  # shellcheck disable=SC2086
  hand_out "$arrived" $members
  trouble=$(place "$arrived" "$target" 2>&1) || { explain "$own_host" "$target" "$trouble" && exit 1; }
  echo "$MARK $own_host"
}

spread() {
  # shellcheck disable=SC2046
  set -- $(hand_out "$target" "$@" | missing "$@")
  [ $# = 0 ] || fail "$target did not reach $# host(s): $(some_of "$@")"
}

[ "${1:-}" != --jobssh-task ] || { greet; need_copy_tools; receive; exit; }
[ "${1:-}" != -- ] || shift
[ $# = 1 ] || { usage >&2; exit 2; }
need_tools ssh
need_copy_tools
target=$(absolute "$1") || exit 2
target=${target%/}
read_hosts
read_own_host
[ $count -gt 0 ] || fail "the hostfile is empty. Set completionMode: Indexed."
[ -e "$target" ] || [ -L "$target" ] || fail "$own_host has no $target."
# shellcheck disable=SC2046,SC2086
interruptible spread $(without "$own_host" $hosts)
