#!/bin/sh
# run COMMAND [ARG...]: the command of every pod of a job. Each pod serves logins, the leader runs COMMAND once every
# host accepts one, and all pods end with it.
# run --end-hold: ends the hold of this pod's job.

. parts/become.sh
. parts/base.sh
. parts/termination.sh
. parts/usage.sh
. parts/hosts.sh
. parts/place.sh
. parts/account.sh
. parts/login-path.sh
. parts/stand-ins.sh
. parts/ssh-client.sh
. parts/tree.sh
. parts/state.sh
. parts/processes.sh
. parts/identity.sh
. parts/launchers.sh
. parts/roles.sh
. parts/ranks.sh
. parts/work.sh
. parts/lost-logins.sh
. parts/branches.sh
. parts/records.sh
. parts/events.sh
. parts/host.sh
. parts/follower.sh
. parts/roster.sh
. parts/watch.sh
. parts/command.sh
. parts/verdict.sh
. parts/leader.sh
SERVER_ENDED="this pod's sshd has ended; its log says why."

end_hold() {
  find_run || fail 'this container has no run.'
  read_records
  case ${records%"$NEWLINE"} in *next=held\ until=*[0-9]) ;; *) fail 'the job is not held.' ;; esac
  post end-hold
}

# The volume outlives a container, so it may hold an earlier one's files.
open_state() {
  ! find_run || fail 'this container already has a run. Use it once in each pod.'
  read_identity $$
  [ ! -e $state/run ] || rm -rf $state/run $state/other-sshd $state/warned-* $state/rank-* $state/each-*
  { mkdir -p $state/run/links $state/run/up "$roster" && mkfifo -m 600 $events; } || fail "cannot write to $state."
  # Root's sshd lets in a leader that is another user.
  [ "$uid" != 0 ] || { chmod 1777 $state && chmod 777 $state/run/links && chmod 622 $events; }
  exec 3<>$events 4<&0
  printf '%s\n' "$login_path" >$state/run/path
  echo "$$ $identity" >$state/run/pid
}

warn_of_small_shm() {
  [ -e $live/accelerators ] || return 0
  while read -r _ place _ options _; do
    [ "$place" != /dev/shm ] || shm_options=$options
  done </proc/self/mounts
  case ,${shm_options:-}, in *,size=65536k,*)
    say 'this pod has accelerators and the default 64 MiB of /dev/shm, on which NCCL and DataLoaders crash. Add' \
      'volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 64Gi}}] to the pod, and' \
      'volumeMounts: [{name: shm, mountPath: /dev/shm}] to the container.'
    ;;
  esac
}

keep_server() {
  trap : HUP TERM USR1 USR2
  # The log is the command's, so sshd says only what goes wrong. With certificates it is also the record of who logged in.
  level=ERROR
  [ ! -e "$live/$KEY-cert.pub" ] || level=INFO
  # sshd is an idle worker's clock: it ends a link that has been silent for wait-timeout.
  interval=$((patience < 60 ? 1 : 15))
  (become "JOBSSH_RUN=$identity" '' ${setsid:+"$setsid"} $live/serve -o LogLevel=$level -o ClientAliveInterval=$interval \
    -o ClientAliveCountMax=$((patience / interval + 1)))
  post server-ended
}

supervise() {
  trap : HUP TERM USR1 USR2
  read_process self
  supervisor=$process_id own_birth=$process_born server_ended=''
  read_clock
  epoch=$(($(date +%s) - now))
  read_settings
  read_records
  write_variables "$starts" "$count" "$rank_count"
  keep_server 3>&- 4<&- &
  server=$!
  if [ "$own_host" = "$leader" ]; then lead "$@"; else follow; fi
}

# Only the container's own run speaks for it.
if [ "${1:-}" = --end-hold ] || find_run; then termination_log=/dev/null; fi
case ${1:-} in
  --end-hold) end_hold && exit ;;
  --jobssh-*) fail "the leader has the scripts of another release of jobssh. Restart all of the job's pods." ;;
  --) shift ;;
esac
[ $# -gt 0 ] || { usage >&2; exit 2; }
# As process 1 a shell ignores signals that it has no trap for.
trap 'exit 143' TERM
need_tools ssh cat chmod date mkdir mkfifo rm sleep timeout tr
read_own_host
read_place
read -r leader <$live/roles
[ $count -gt 0 ] || fail "the hostfile is empty, so there is no leader or nothing to lead. Set completionMode: Indexed."
warn_of_small_shm
read_uid
mend_ssh || { tell_kubelet mend_ssh; exit 1; }
open_state
# An init such as dumb-init or `tini -g` signals its whole process group, which must not reach sshd or the command.
setsid=''
[ $$ = 1 ] || [ -t 0 ] || setsid=$(command -v setsid)

# This process only passes signals on and reaps orphans, so the supervisor is never interrupted in the middle of a line.
for signal in TERM INT HUP USR1 USR2; do
  # shellcheck disable=SC2064
  trap "post signal $signal" $signal
done
supervise "$@" &
status_of $!
