#!/bin/sh
# wait: returns when every host in the hostfile accepts a login; fails at the job's wait-timeout.

. parts/base.sh
. parts/usage.sh
. parts/hosts.sh
. parts/account.sh
. parts/notes.sh
. parts/logins.sh
. parts/stand-ins.sh
. parts/ssh-client.sh

need_tools ssh sleep sort timeout
mend_ssh || exit 1
read_hosts
[ $count -gt 0 ] || say "the hostfile is empty, so there is nothing to wait for. Is the job Indexed?"
read_clock
start=$now told=$now patience=3
# shellcheck disable=SC2086
set -- $hosts
while :; do
  # shellcheck disable=SC2046
  set -- $(try_logins $patience "$@" | answered no)
  [ $# -gt 0 ] || break
  read_clock
  if [ $((now - start)) -ge "$limit" ]; then
    say "after ${limit}s (jobssh.dev/wait-timeout), $# host(s) accept no login: $(some_of "$@")"
    timeout 20 $live/check "$1" >&2
    exit 1
  fi
  if [ $((now - told)) -ge 30 ]; then
    told=$now
    say "still waiting for $(some_of "$@")"
  fi
  # A host that is merely slow gets longer as time goes by.
  patience=$((3 + (now - start) / 4))
  patience=$((patience < 60 ? patience : 60))
  sleep 1
done
note hostfile
for host in $hosts; do note_answer "$host"; done
exit 0
