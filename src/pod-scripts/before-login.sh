#!/bin/sh
# before-login HOST PORT: ssh runs this as it reads its config for a peer. It waits until the peer answers.
host=$1 port=$2
# shellcheck source=/dev/null
. /etc/jobssh/settings

# ssh reads a key and its certificate at different moments, so it gets a copy that no replacement can split.
pin_key() {
  version=$(readlink /etc/jobssh/..data)
  mine=/etc/jobssh-issued/$(id -u)
  copy=$mine/v$version
  if [ ! -d "$copy" ]; then
    # Names sort by date. The copy before this one stays, since a login may be using it.
    previous=
    for old in "$mine"/v*; do
      [ "$old" != "$copy" ] || break
      rm -rf "$previous"
      previous=$old
    done
    (umask 077 && mkdir -p "$mine/$$" && cd "/etc/jobssh/$version" &&
      for file in "$KEY" "$KEY.pub" "$KEY-cert.pub"; do cat "$file" >"$mine/$$/$file" || exit; done &&
      mv -T "$mine/$$" "$copy")
    rm -rf "${mine:?}/$$"
    [ -d "$copy" ] || return
  fi
  (umask 022 && printf 'IdentityFile %s\nCertificateFile %s-cert.pub\n' "$copy/$KEY" "$copy/$KEY" >"$mine.$$") &&
    mv -f "$mine.$$" /etc/jobssh-issued/identity
} 2>/dev/null
finish() {
  # The second try is for a volume that was replaced during the first.
  [ "$RENEWED" = no ] || pin_key || pin_key
  exit 0
}

limit=${JOBSSH_WAIT_SECONDS:-$WAIT_SECONDS}
[ "$limit" -gt 0 ] || finish
# A login to this very pod brings its own sshd.
! grep -qsF "Host ${host%%.*} " /etc/jobssh/self || finish
# ssh -G and -O connect to nothing, and with -J the peer is not reached from here.
options=$(tr '\0' ' ' <"/proc/$PPID/cmdline")
case " ${options%%"${host%%.*}"*}" in *" -"[GOJ]* | *" -"[a-zA-Z]"G "*) finish ;; esac

ssh=$(readlink "/proc/$PPID/exe")
case $ssh in */ssh) ;; *) ssh=ssh ;; esac
start=$(date +%s)

# probe HOST PORT SECONDS prints why a login fails. It trusts no host key, so it ends before authentication.
probe() {
  "$ssh" -n -F /dev/null -p "$2" -o BatchMode=yes -o ConnectTimeout="$3" -o StrictHostKeyChecking=yes \
    -o UserKnownHostsFile=/dev/null -o GlobalKnownHostsFile=/dev/null -o KexAlgorithms=ecdh-sha2-nistp256 \
    -- "$1" true 2>&1 | tr -d '\r'
}

# MPICH's and Intel MPI's workers call this pod back by name and try once, so it must be in DNS before they start.
# NAME.SUBDOMAIN is a form that /etc/hosts does not answer.
case $options in *hydra_*proxy*)
  own=$(sed -n 's/^[0-9a-f.:]*[[:space:]]*\([a-z0-9-]*\.[a-z0-9-]*\)\.[a-z0-9-]*\.svc\..*/\1/p' /etc/hosts | head -n 1)
  while [ -n "$own" ] && [ $(($(date +%s) - start)) -lt "$limit" ] && kill -0 "$PPID" 2>/dev/null &&
    probe "$own" 1 1 | grep -q 'Could not resolve'; do
    sleep 1
  done
  ;;
esac

# ssh may read its config twice, and sshd 9.8 penalises many probes, so an outcome is noted for a few seconds.
notes=/dev/shm/jobssh-notes
name=$(printf %s "$host-$port" | tr -c 'a-zA-Z0-9.:-' _)
for slot in $((start / 2)) $((start / 2 - 1)); do
  if [ -e "$notes/$slot/$name" ] || [ -e "$notes/$slot/gave-up-$PPID" ]; then finish; fi
done
note() {
  slot=$(($(date +%s) / 2))
  for old in "$notes"/*; do [ "${old##*/}" -ge $((slot - 1)) ] || rm -rf "$old"; done
  mkdir -p "$notes/$slot" && touch "$notes/$slot/$1"
} 2>/dev/null

told=
# Any answer from an sshd will do.
while :; do
  reason=$(probe "$host" "$port" 3)
  case $reason in
    *"Could not resolve"* | *"connect to host"* | *"timed out"*) ;;
    *) note "$name"; finish ;;
  esac
  waited=$(($(date +%s) - start))
  if [ "$waited" -ge "$limit" ]; then
    echo "jobssh: gave up on $host after ${limit}s (${JOBSSH_WAIT_SECONDS:+JOBSSH_WAIT_SECONDS, not }jobssh.dev/wait-timeout): ${reason#ssh: }" >&2
    note "gave-up-$PPID"
    finish
  fi
  if [ "$waited" -ge 30 ] && [ -z "$told" ]; then
    told=yes
    echo "jobssh: still waiting for $host, for ${limit}s at most: ${reason#ssh: }" >&2
  fi
  kill -0 "$PPID" 2>/dev/null || exit 1
  sleep 1
done
