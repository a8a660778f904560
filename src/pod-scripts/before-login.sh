#!/bin/sh
# before-login HOST PORT: ssh runs this as it reads its config for a peer. It waits until the peer answers.

# Every login pays for this script, so it starts no process that it can do without.
. parts/base.sh
. parts/account.sh
. parts/notes.sh
. parts/own-ssh.sh
. parts/pin-key.sh
host=$1 port=$2
name=$host-$port
FINISHED_SECONDS=30
read_clock
start=$now
limit_from=jobssh.dev/wait-timeout
[ -z "${JOBSSH_WAIT_SECONDS:-}" ] || limit_from="JOBSSH_WAIT_SECONDS, not $limit_from"

finish() {
  # The second try is for a volume that was replaced during the first.
  [ "$RENEWED" = no ] || pin_key || pin_key
  exit 0
}

# A login to this very pod may bring its own sshd.
is_self() {
  case $host in localhost | 127.0.0.1 | ::1) return 0 ;; esac
  [ -e $live/self ] && read -r _ own _ <$live/self && [ "$own" = "${host%%.*}" ]
}

# run knows who is up, ssh may read its config twice, and wait has just logged in to all of the hostfile.
is_settled() {
  [ -s "/etc/jobssh-state/run/up/${host%%.*}" ] || is_noted "up-$name" || is_noted "gave-up-$PPID" ||
    { is_noted hostfile && grep -q "^${host%%.*}[ :]" $live/hostfile; }
}

# A probe gets longer as the wait goes on, for a peer that is merely slow. It ends with the wait.
set_patience() {
  patience=$((3 + (now - start) / 4)) left=$((start + limit - now))
  patience=$((patience > 20 ? 20 : patience))
  patience=$((patience < left ? patience : left > 1 ? left : 1))
}

# Most peers are up, and a bash hears their greeting for much less than an ssh costs. It greets back, or sshd would log
# an error. Its flags keep it from reading the image's start-up files.
# shellcheck disable=SC2016
greets() {
  set_patience
  # The toolkit's timeout leaves an orphan, which a container's first process may never reap.
  [ -x /usr/bin/timeout ] && timeout=/usr/bin/timeout || timeout=timeout
  LC_ALL=C $timeout "$patience" bash --norc -pc 'exec <>"/dev/tcp/$0/$1" && read -r line && [ "${line::4}" = SSH- ] &&
    printf "SSH-2.0-jobssh\r\n" >&0' "$host" "$port"
} 2>/dev/null

# probe HOST PORT succeeds if there is nothing to wait for, and else sets reason. It trusts no host key, so it ends
# before authentication. A mesh's proxy accepts a connection for a port that is closed, so only a greeting counts.
probe() {
  set_patience
  log=$(bare_ssh -p "$2" -o ConnectTimeout=$patience -o UserKnownHostsFile=/dev/null -o KexAlgorithms=ecdh-sha2-nistp256 -- "$1")
  case $log in
    *"Remote protocol version"*) return 0 ;;
    *"Could not resolve"* | *"Connecting to"*) ;;
    *) return 0 ;;
  esac
  reason=$(printf '%s\n' "$log" | sed -n '/^debug/d; s/^ssh: //; s/^exe: //; s/[^[:print:]]//g; p' | tail -n 1)
  return 1
}

# MPICH's and Intel MPI's workers call this pod back by name and try once, so it must be in DNS before they start.
# NAME.SUBDOMAIN is a form that /etc/hosts does not answer.
await_own_name() {
  own=$(sed -n 's/^[0-9a-f.:]*[[:space:]]*\([a-z0-9-]*\.[a-z0-9-]*\)\.[a-z0-9-]*\.svc\..*/\1/p' /etc/hosts | head -n 1)
  while [ -n "$own" ] && [ $((now - start)) -lt "$limit" ] && ! probe "$own" 1; do
    case $reason in *"Could not resolve"*) sleep 1 || break ;; *) break ;; esac
    read_clock
  done
}

tell_apart() { options=$(tr '\0' ' ' <"/proc/$PPID/cmdline"); }

# ssh -G and -O connect to nothing, and with -J the peer is not reached from here.
connects_from_here() {
  case " ${options%%"${host%%.*}"*}" in *" -"[GOJ]* | *" -"[a-zA-Z]"G "*) return 1 ;; esac
}

# pdsh passes its default of ten seconds unasked.
is_under_pdsh() {
  read -r _ _ _ caller _ <"/proc/$PPID/stat" && read -r caller <"/proc/$caller/comm" && [ "${caller%.bin}" = pdsh ]
} 2>/dev/null

# A ConnectTimeout on the command line says how long the caller wants to wait.
heed_caller_timeout() {
  asked=${options#*[Cc][Oo][Nn][Nn][Ee][Cc][Tt][Tt][Ii][Mm][Ee][Oo][Uu][Tt][ =]}
  [ "$asked" != "$options" ] || return 0
  seconds=${asked%%[!0-9]*}
  case $seconds in '' | 0*) return 0 ;; esac
  [ "$seconds" != 10 ] || ! is_under_pdsh || return 0
  case ${asked#"$seconds"} in [Mm]*) seconds=$((seconds * 60)) ;; [HhDdWw]*) return 0 ;; esac
  [ "$seconds" -ge "$limit" ] || limit=$seconds limit_from=ConnectTimeout
}

# A host that has answered and is now gone has most likely finished, and scripts poll one to learn just that. run keeps
# its hosts until the job ends, so it knows that they come back.
heed_earlier_answer() {
  [ "${WAIT_IS_SET:-no}${JOBSSH_WAIT_SECONDS:-}" = no ] && [ "$limit" -gt $FINISHED_SECONDS ] && has_answered "$host" || return 0
  [ -p /etc/jobssh-state/run/events ] && grep -q "^${host%%.*}[ :]" $live/hostfile && return 0
  limit=$FINISHED_SECONDS limit_from='it has answered before; set jobssh.dev/wait-timeout to wait longer'
}

# sshd 9.8 and later shuts out an address that probes it often, so the logins to one peer share a probe each second.
is_my_turn() {
  open_slot || return 0
  set -C
  true >"$slot/probe-$name-$now"
  taken=$?
  set +C
  return $taken
} 2>/dev/null

# Only ssh can say why a peer is not up, and an image may have no bash. A time-out is 124, or busybox's 143.
is_up() {
  [ -n "$looked" ] || { looked=yes; greets; case $? in 0) return 0 ;; 124 | 143) return 1 ;; esac; }
  probe "$host" "$port"
}

await_peer() {
  reason='it does not answer' told='' looked=''
  until is_settled; do
    pause=0.1
    if is_my_turn || [ $((now - start)) -ge "$limit" ]; then
      is_up && { note "up-$name"; note_answer "$host"; return; }
      pause=1
      read_clock
      [ $((now - start)) -lt "$limit" ] || { give_up; return; }
    fi
    if [ $((now - start)) -ge 30 ] && [ -z "$told" ]; then
      told=yes
      echo "jobssh: still waiting for $host, for ${limit}s at most: $reason" >&2
    fi
    kill -0 "$PPID" 2>/dev/null || exit 1
    sleep $pause 2>/dev/null || sleep 1 || return
    read_clock
  done
}

give_up() {
  echo "jobssh: gave up on $host after ${limit}s ($limit_from): $reason" >&2
  note "gave-up-$PPID"
}

case $host in *[!a-zA-Z0-9.:_-]*) finish ;; esac
if [ "$limit" -le 0 ] || is_self; then finish; fi
# read drops the bytes between the arguments, which does no harm here.
read -r options <"/proc/$PPID/cmdline"
case $options in *hydra_*proxy*) await_own_name ;; esac
! is_settled || finish
# Few command lines have such an option, and only those are worth a process to tell their arguments apart.
case ${options%%"${host%%.*}"*} in *[GOJ]*) tell_apart; connects_from_here || finish ;; esac
case $options in *[Tt][Ii][Mm][Ee][Oo][Uu][Tt]*) tell_apart; heed_caller_timeout ;; esac
heed_earlier_answer
await_peer
finish
