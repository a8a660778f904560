#!/bin/sh
# prepare OUT SSH_DIR [HOME]: an init container runs this with the image and the user of the containers that will mount
# OUT. HOME is a volume that they have and it has not.
# Files of a Secret belong to root and take the pod's fsGroup; ssh and sshd need copies that are this user's alone.
set -eu
out=$1 ssh_dir=$2 live=/etc/jobssh
# shellcheck source=/dev/null
. $live/settings
uid=$(id -u)

rm -rf "$out"
umask 022
mkdir -p "$out/keys" "$out/ssh"
# The image's own files stay visible, and its config and authorized_keys follow the job's.
case $ssh_dir in */.ssh) cp -RLp "$ssh_dir/." "$out/ssh/" 2>/dev/null || true ;; esac
chmod 755 "$out/keys"
chmod 700 "$out/ssh"
# write MODE TARGET FILE...
write() {
  mode=$1 target=$2
  shift 2
  rm -f "$target"
  (umask 077 && { cat "$@" 2>/dev/null || true; } >"$target")
  chmod "$mode" "$target"
}
for file in "$KEY" "$KEY.pub" "$KEY-cert.pub" ssh_host_ecdsa_key ssh_host_ecdsa_key.pub known_hosts authorized_keys; do
  [ -e "$live/$file" ] || continue
  case $file in "$KEY" | *_key) mode=600 ;; *) mode=644 ;; esac
  write "$mode" "$out/keys/$file" "$live/$file"
  case $file in "$KEY"*) write "$mode" "$out/ssh/$file" "$live/$file" ;; esac
done
write 644 "$out/ssh/config" $live/config "$ssh_dir/config"
write 644 "$out/ssh/authorized_keys" $live/authorized_keys "$ssh_dir/authorized_keys"

# A stock sshd that is not root can use neither PAM nor the image's host keys and pid file.
write 644 "$out/sshd_drop_in" $live/sshd_config
[ "$uid" = 0 ] ||
  printf '%s\n' 'HostKey /etc/jobssh-keys/ssh_host_ecdsa_key' 'PidFile none' 'UsePAM no' >>"$out/sshd_drop_in"
# These two serve images whose configs include no drop-in directory.
write 644 "$out/ssh_config" $live/config /etc/ssh/ssh_config
write 644 "$out/sshd_config" "$out/sshd_drop_in" /etc/ssh/sshd_config
if grep -qi '^Include.*ssh_config\.d' "$out/ssh_config"; then write 644 "$out/ssh_config" /etc/ssh/ssh_config; fi
if grep -qi '^Include.*sshd_config\.d' "$out/sshd_config"; then write 644 "$out/sshd_config" /etc/ssh/sshd_config; fi

# ssh needs the uid in passwd, and a login needs a shell and a home that exists.
home=${HOME:-/}
[ -d "$home" ] && [ -x "$home" ] || home=/
home=${3:-$home}
found=
{
  [ ! -r /etc/passwd ] || while IFS=: read -r name password id group comment dir shell || [ -n "$name" ]; do
    if [ "$id" = "$uid" ]; then
      found=yes
      case $password in '!'*) password='*' ;; esac
      case $shell in */nologin | */false) shell=/bin/sh ;; esac
      case $ssh_dir in "$dir"/*) ;; *) [ -d "$dir" ] || dir=$home ;; esac
    elif [ "$uid" = 0 ] && [ "$ssh_dir" = "$dir/.ssh" ]; then
      # The container starts as root and then becomes the user whose directory this is.
      chown -R "$id" "$out/ssh" "$out/keys/$KEY" 2>/dev/null || true
    fi
    printf '%s\n' "$name:$password:$id:$group:$comment:$dir:$shell"
  done </etc/passwd
  if [ -z "$found" ]; then
    case $ssh_dir in /root/*) ;; /?*/.ssh) home=${ssh_dir%/.ssh} ;; esac
    printf '%s\n' "jobssh:*:$uid:$(id -g)::$home:/bin/sh"
  fi
} >"$out/passwd"
