#!/bin/sh
# check [HOST...]: tries one login to each host (default: the hostfile's) and says why it fails. It does not wait.
# check --server: says why this pod might refuse connections.
# Each line is "HOST: ok" or "HOST: CAUSE: DETAIL. Fix: ...". Exit status: 0 if all is well, else 1.

. parts/base.sh
. parts/usage.sh
. parts/hosts.sh
. parts/account.sh
. parts/locks.sh
. parts/find-sshd.sh
. parts/diagnosis.sh

export JOBSSH_WAIT_SECONDS=0
status=0
problem() { printf '%s\n' "$host: $1: $2. Fix: $3."; status=1; }
stop() { problem "$@"; exit 1; }

listening_ports() {
  sed -n 's/^ *[0-9]*: [0-9A-F]*:\([0-9A-F]*\) [0-9A-F:]* 0A .*/0x\1/p' /proc/net/tcp /proc/net/tcp6 2>/dev/null |
    sort -u | head -n 8 | while read -r port; do printf ' %d' "$port"; done
}

check_server() {
  find_sshd || stop "$cause" "$detail" "$fix"
  ports=$(listening_ports)
  echo "$host: listens on${ports:- no port}"
  if is_locked; then problem "account locked" "$LOCKED" "$UNLOCK"; fi
}

check_client() {
  command -v ssh >/dev/null ||
    stop "no ssh client" "ssh is not on the PATH" "$ADD_TOOLKIT, or install openssh-client in the image"
  [ -n "$known" ] || stop "unknown uid" "uid $uid is not in /etc/passwd" "$AS_USER"
  key=$keys/$KEY
  [ "$RENEWED" = no ] || key=$live/$KEY
  [ -r "$key" ] || stop "wrong file modes" "uid $uid cannot read $key" "$AS_USER"
}

host="this pod"
AS_USER="set runAsUser, or set jobssh.dev/ssh-dir to this user's ~/.ssh, or $ADD_TOOLKIT"
for tool in grep head sed sort tail tr; do
  command -v $tool >/dev/null || stop "missing tool" "the image has no $tool" "install it, or $ADD_TOOLKIT"
done
known=yes
read_account || known=
if [ "${1:-}" = --server ]; then
  check_server
  exit $status
fi

check_client
read_hosts
# shellcheck disable=SC2086
[ $# -gt 0 ] || set -- $hosts
[ $# -gt 0 ] || stop "no hosts" "the hostfile is empty" "name a host or a pod's address: /etc/jobssh/check HOST"
for host; do
  if log=$(ssh -n -v -o BatchMode=yes -o ConnectTimeout=5 -o ConnectionAttempts=1 -- "$host" true 2>&1); then
    echo "$host: ok"
  else
    diagnose
  fi
done
exit $status
