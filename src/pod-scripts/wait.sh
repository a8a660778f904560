#!/bin/sh
# wait: returns when every host in the hostfile accepts a login; fails at the job's wait-timeout.
# shellcheck source=/dev/null
. /etc/jobssh/settings
limit=${JOBSSH_WAIT_SECONDS:-$WAIT_SECONDS}
start=$(date +%s)
told=$start

command -v ssh >/dev/null || exec /etc/jobssh/check
pending=$(sed 's/[ :].*//' /etc/jobssh/hostfile)
while :; do
  # Sixteen logins at a time; each prints its host if it fails.
  # shellcheck disable=SC2016
  pending=$(echo "$pending" | JOBSSH_WAIT_SECONDS=0 xargs -r -n 1 -P 16 \
    sh -c 'ssh -n -o ConnectTimeout=5 "$0" true >/dev/null 2>&1 || echo "$0"')
  [ -n "$pending" ] || exit 0
  now=$(date +%s)
  some=$(echo "$pending" | sort | head -n 20 | xargs)
  if [ $((now - start)) -ge "$limit" ]; then
    echo "jobssh wait: after ${limit}s (jobssh.dev/wait-timeout), $(echo "$pending" | wc -l) host(s) accept no login: $some" >&2
    /etc/jobssh/check "${some%% *}" >&2
    exit 1
  fi
  if [ $((now - told)) -ge 30 ]; then
    told=$now
    echo "jobssh wait: still waiting for $some" >&2
  fi
  sleep 1
done
