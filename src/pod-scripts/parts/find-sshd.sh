# shellcheck shell=sh disable=SC2034,SC2086
# accepts SETTING: whether the sshd starts with this setting.
accepts() { "$sshd" -t -f /dev/null -h $keys/ssh_host_ecdsa_key -o "$1" >/dev/null 2>&1; }

# As root, sshd drops into a chroot as another user, which takes SETGID, SETUID and SYS_CHROOT.
CAPABILITIES_OF_SSHD=0x400c0 AUDIT_WRITE=0x20000000

has_capabilities() {
  while read -r field bits; do
    [ "$field" != CapEff: ] || return $(((0x${bits#????????} & $1) != $1))
  done </proc/self/status
}

# An sshd that is built for Linux's audit log ends a session with a terminal if, as root, it may not write there.
fails_terminals() {
  [ "$uid" = 0 ] && ! has_capabilities $AUDIT_WRITE && grep -qs libaudit "$1" /usr/lib/openssh/sshd-session &&
    [ "$1" != $toolkit/bin/sshd ]
}

warn_of_terminals() {
  ! fails_terminals "$sshd" ||
    say "a login with a terminal will fail, since this image's sshd needs the capability AUDIT_WRITE for it. Add that, or $ADD_TOOLKIT."
}

# On a node in FIPS mode the image's own sshd matters more than a terminal.
yields_to_toolkit() { [ -x $toolkit/bin/sshd ] && fails_terminals "$1" && ! grep -qs 1 /proc/sys/crypto/fips_enabled; }

# Sets sshd: the image's if that starts, else the toolkit's. Failing that, it sets cause, detail and fix.
find_sshd() {
  if [ "$uid" = 0 ]; then
    has_capabilities $CAPABILITIES_OF_SSHD || {
      cause='no capabilities' detail='as root, sshd needs the capabilities SETUID, SETGID and SYS_CHROOT'
      fix='add them under securityContext.capabilities.add, or set a non-root runAsUser'
      return 1
    }
    [ -d /run/sshd ] || mkdir -p /run/sshd 2>/dev/null
  fi
  cause='no sshd' detail='this image has no sshd' fix="$ADD_TOOLKIT, or install openssh-server in the image"
  image_sshd=$(PATH=$container_path:/usr/sbin:/usr/local/sbin:/sbin:/usr/bin command -v sshd)
  for sshd in "$image_sshd" $toolkit/bin/sshd; do
    if [ ! -x "$sshd" ] || yields_to_toolkit "$sshd"; then continue; fi
    complaint=$("$sshd" -t -f /dev/null -h $keys/ssh_host_ecdsa_key 2>&1) && return 0
    complaint=$(printf %s "${complaint##*"$sshd: "}" | tr '\r\n' '  ')
    cause='sshd cannot start' detail="$sshd does not start: ${complaint%% }" fix="$ADD_TOOLKIT, which brings another"
    case $complaint in *"not permitted"*)
      detail="$detail, as when setcap gave it a capability that the container drops"
      fix="$fix, or add that capability"
      ;;
    esac
    [ ! -d $toolkit ] || fix='correct that in the image or the pod'
  done
  return 1
}
