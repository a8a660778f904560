#!/bin/sh
# run COMMAND [ARG...]: the command of every pod of a job. Each pod serves logins, the leader runs COMMAND once every
# host accepts one, and all pods end with it.

. parts/become.sh
. parts/base.sh
. parts/usage.sh
. parts/hosts.sh
. parts/account.sh
. parts/notes.sh
. parts/scratch.sh
. parts/login-path.sh
. parts/tree.sh
. parts/processes.sh
. parts/ranks.sh
. parts/orders.sh
. parts/leader.sh
. parts/follower.sh

nap() { sleep 0.1 2>/dev/null || sleep 1; }

# A sleep that a signal ends.
pause() {
  [ -z "$stopping$woken" ] || return 0
  { sleep "$1" 2>/dev/null || sleep 1; } &
  wait $!
}

check_server() {
  kill -0 "$server" 2>/dev/null || [ -n "$stopping" ] || fail "this pod's sshd has ended; its last lines above say why."
}

# Sets variables, for the command and the logins.
list_variables() {
  variables="JOBSSH_RUN=$state JOBSSH_HOST=$own_host JOBSSH_COUNT=$count" index=0
  for name in $hosts; do
    [ $index != 0 ] || variables="$variables JOBSSH_FIRST=$name"
    [ "$name" != "$own_host" ] || variables="$variables JOBSSH_INDEX=$index"
    index=$((index + 1))
  done
}

# The file names the leader, and after it the pods that run this script and are not in the hostfile.
read_roles() {
  { read -r leader && read -r unlisted; } <$live/roles
  [ $count -gt 0 ] ||
    fail "the hostfile is empty, so there is no leader or nothing to lead. Set completionMode: Indexed."
}

# /dev/shm outlives a container, so it may hold an earlier one's state.
open_state() {
  rm -rf "/dev/shm/$state_name" "/tmp/$state_name" 2>/dev/null
  make_scratch "$state_name"
  state=$scratch
  # Root's sshd lets in a leader that is another user.
  [ "$uid" != 0 ] || chmod 1777 "$state"
  [ "$own_host" != "$leader" ] || true >"$state/leader"
  echo >"$state/obeyed"
  echo $$ >"$state/pid"
}

# A login finds this container's run by their common mount namespace, whatever its sshd does to the environment.
state_name=$(readlink /proc/self/ns/mnt)
state_name=${state_name#*\[}
state_name=jobssh-run-${state_name%\]}

if [ "${1:-}" = --jobssh-order ]; then
  shift
  state=/dev/shm/$state_name
  [ -d "$state" ] || state=/tmp/$state_name
  take_order "$@"
  exit 0
fi

[ "${1:-}" != -- ] || shift
[ $# -gt 0 ] || { usage >&2; exit 2; }
stopping='' woken='' warned='' command='' poll=2
trap 'stopping=143' TERM
trap 'stopping=130' INT
trap 'woken=yes' USR1
need_tools ssh cat chmod grep mkdir readlink rm sleep
read_hosts
read_own_host
read_roles
open_state
list_variables
# With no waiting at all, the pods could not even wait for their own sshd.
patience=$((limit > 0 ? limit : 60))

# The log is the command's, so sshd says only what goes wrong. With certificates it is also the record of who logged in.
level=ERROR
[ ! -e "$live/$KEY-cert.pub" ] || level=INFO
become "$variables" '' $live/serve -o LogLevel=$level &
server=$!
trap 'kill "$server" 2>/dev/null' EXIT
if [ "$own_host" = "$leader" ]; then lead "$@"; else follow; fi
