#!/bin/sh
# check [HOST...]: tries one login to each host (default: the hostfile's) and says why it fails. It does not wait.
# check --server: says why this pod might refuse connections.
# Each line is "HOST: ok" or "HOST: CAUSE: DETAIL. Fix: ...". Exit status: 0 if all is well, else 1.
# shellcheck source=/dev/null
. /etc/jobssh/settings
export JOBSSH_WAIT_SECONDS=0
status=0
problem() { echo "$host: $1: $2. Fix: $3."; status=1; }
stop() { problem "$@"; exit 1; }

case ${1:-} in -h | --help) sed -n '2,4s/^# //p' "$0" && exit ;; esac
host="this pod"
if [ "${1:-}" = --server ]; then
  PATH=$PATH:/usr/sbin:/usr/local/sbin:/sbin command -v sshd >/dev/null ||
    stop "no sshd" "its image has no sshd" "install openssh-server in the image and run /etc/jobssh/serve"
  ports=$(sed -n 's/^ *[0-9]*: [0-9A-F]*:\([0-9A-F]*\) [0-9A-F:]* 0A .*/0x\1/p' /proc/net/tcp /proc/net/tcp6 2>/dev/null |
    sort -u | head -n 8 | xargs -r printf ' %d')
  echo "$host: listens on${ports:- no port}"
  exit 0
fi
uid=$(id -u)
as_user="set runAsUser, or set jobssh.dev/ssh-dir to this user's ~/.ssh"
command -v ssh >/dev/null || stop "no ssh client" "ssh is not on the PATH" "install openssh-client in the image"
id -un >/dev/null 2>&1 || stop "unknown uid" "uid $uid is not in /etc/passwd" "$as_user"
key=/etc/jobssh-keys/$KEY
[ "$RENEWED" = no ] || key=/etc/jobssh/$KEY
[ -r "$key" ] || stop "wrong file modes" "uid $uid cannot read $key" "$as_user"

# shellcheck disable=SC2046
[ $# -gt 0 ] || set -- $(sed 's/[ :].*//' /etc/jobssh/hostfile)
[ $# -gt 0 ] || stop "no hosts" "the hostfile is empty" "name a host or a pod's address: /etc/jobssh/check HOST"

for host; do
  if log=$(ssh -n -v -o BatchMode=yes -o ConnectTimeout=5 -o ConnectionAttempts=1 -- "$host" true 2>&1); then
    echo "$host: ok"
    continue
  fi
  log=$(echo "$log" | tr -d '\r')
  errors=$(echo "$log" | grep -v -e '^debug' -e '^OpenSSH' -e '^Transferred' -e '^Bytes per' -e '^Authenticated')
  last=$(echo "$errors" | tail -n 1 | sed 's/^ssh: //; s/\.$//')
  config=$(ssh -G -- "$host" 2>/dev/null)
  port=$(echo "$config" | sed -n 's/^port //p')
  case $errors in
    *"Bad owner or permissions"*) problem "wrong file modes" "$last" "let only its owner write to that file" ;;
    *"Could not resolve"*)
      problem "name not resolved" "$last" "check that the pod runs, that its subdomain's headless Service exists and selects it, and that the pod is ready if that Service publishes only ready pods" ;;
    *"Connection refused"*)
      problem "port refused" "no sshd listens on port $port" "run /etc/jobssh/serve in that pod, or set jobssh.dev/port to its sshd's port" ;;
    *"timed out"* | *"No route"* | *unreachable*)
      problem "no answer" "$last" "check that the pod is running and that no NetworkPolicy blocks port $port" ;;
    *"no matching"*)
      problem "no algorithm in common" "${last#*: }" "allow one of these in the client, or the client's in the server; the job's host key is ecdsa-sha2-nistp256" ;;
    *)
      case $config in *"identityfile /etc/jobssh"*) ;; *)
        problem "not a peer" "ssh uses none of the job's settings for it" "use a name from /etc/jobssh/hostfile, or set jobssh.dev/ssh-dir to this user's ~/.ssh"
        continue ;;
      esac
      case $log in
        *"Host key verification failed"*)
          problem "wrong host key" "it does not hold this job's host key" "run /etc/jobssh/serve there, or restart the pods if the job's keys were replaced" ;;
        *"UNPROTECTED PRIVATE KEY"*)
          problem "wrong file modes" "others can read $key" "put fsGroup in the pod template, so that jobssh makes a private copy" ;;
        *"no mutual signature"* | *"not in PubkeyAccepted"*)
          problem "no algorithm in common" "the client or the server does not allow the job's key type" "set another jobssh.dev/key-type" ;;
        *"Permission denied"*)
          ends=$(TZ=UTC ssh-keygen -L -f "$key-cert.pub" 2>/dev/null | sed -n 's/.*Valid: from .* to //p')
          if [ -n "$ends" ] && [ "$(echo "$ends" | tr -dc 0-9)" -le "$(date -u +%Y%m%d%H%M%S)" ]; then
            problem "certificate expired" "this pod's key ended at ${ends}Z" "get the jobssh controller running and serving this namespace; it then issues a new key"
          else
            problem "key refused" "its sshd does not accept the job's key for user $(id -un)" "run /etc/jobssh/serve there as the same user; sshd's log has the reason"
          fi ;;
        *) problem "login failed" "$last" "see the log of that pod's sshd" ;;
      esac ;;
  esac
done
exit $status
