# shellcheck shell=sh disable=SC2034,SC2086
# accepts SETTING: whether the sshd starts with this setting.
accepts() { "$sshd" -t -f /dev/null -h $keys/ssh_host_ecdsa_key -o "$1" >/dev/null 2>&1; }

# As root, sshd drops into a chroot as another user, which takes the capabilities of bits 6, 7 and 18.
has_capabilities() {
  while read -r field bits; do
    [ "$field" != CapEff: ] || return $(((0x${bits#???????????} & 0x400c0) != 0x400c0))
  done </proc/self/status
}

# Sets sshd: the image's if that starts, else the toolkit's. Failing that, it sets cause, detail and fix.
find_sshd() {
  if [ "$uid" = 0 ]; then
    has_capabilities || {
      cause='no capabilities' detail='as root, sshd needs the capabilities SETUID, SETGID and SYS_CHROOT'
      fix='add them under securityContext.capabilities.add, or set a non-root runAsUser'
      return 1
    }
    [ -d /run/sshd ] || mkdir -p /run/sshd 2>/dev/null
  fi
  cause='no sshd' detail='this image has no sshd' fix="$ADD_TOOLKIT, or install openssh-server in the image"
  image_sshd=$(PATH=$container_path:/usr/sbin:/usr/local/sbin:/sbin:/usr/bin command -v sshd)
  for sshd in "$image_sshd" $toolkit/bin/sshd; do
    [ -x "$sshd" ] || continue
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
