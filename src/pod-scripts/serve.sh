#!/bin/sh
# serve [SSHD OPTION...]: runs sshd in the foreground, as any user, with the container's environment for each login.
# serve --stdio: serves one login on standard input and output, as ssh's ProxyCommand.
fail() { echo "jobssh serve: $*" >&2; exit 1; }
keys=/etc/jobssh-keys

sshd=$(PATH=$PATH:/usr/sbin:/usr/local/sbin:/sbin command -v sshd) ||
  fail "this image has no sshd. Install an OpenSSH server in it (openssh-server)."
id -un >/dev/null 2>&1 ||
  fail "uid $(id -u) is not in /etc/passwd. Set runAsUser or jobssh.dev/ssh-dir, and jobssh adds it."
[ -r $keys/ssh_host_ecdsa_key ] ||
  fail "uid $(id -u) cannot read the job's keys. Set runAsUser, or set jobssh.dev/ssh-dir to this user's ~/.ssh."

pam=no
if [ "$(id -u)" = 0 ]; then
  # sshd as root drops into a chroot: bits 6, 7 and 18.
  capabilities=0x$(sed -n 's/^CapEff:.*\(.....\)$/\1/p' /proc/self/status)
  [ "$capabilities" = 0x ] || [ $((capabilities & 0x400c0)) = $((0x400c0)) ] ||
    fail "as root, sshd needs the capabilities SETUID, SETGID and SYS_CHROOT. Add them, or set a non-root runAsUser."
  mkdir -p /run/sshd 2>/dev/null
  # Without PAM, sshd refuses an account whose password is locked, even with a key.
  if grep -qs '^root:!' /etc/shadow; then pam=yes; fi
fi

accepts() { "$sshd" -t -f /dev/null -h $keys/ssh_host_ecdsa_key -o "$1" >/dev/null 2>&1; }

# One SetEnv line (sshd 7.8 and later). It leaves out what belongs to a session, values with line breaks, and
# Kubernetes' service links, of which there can be more than sshd allows.
environment() {
  if accepts 'SetEnv "A=\" b #"'; then quote='s/["\\]/\\&/g'
  elif accepts 'SetEnv A=b'; then quote='/["\\#]/d'
  else
    accepts 'UseDNS no' && echo "jobssh serve: this sshd is older than 7.8, so logins do not get the container's environment." >&2
    return
  fi
  own='USER|LOGNAME|SHELL|PWD|OLDPWD|SHLVL|TERM|_|SSH_[A-Z_]*'
  [ "$(id -u)" != 0 ] || own="$own|HOME"
  tr '\0\n\r' '\n\1\1' <"/proc/$$/environ" | LC_ALL=C sed -E -e '/^[A-Za-z_][A-Za-z0-9_]*=/!d' -e "/$(printf '\001')/d" \
    -e "/^($own)=/d" -e '/^KUBERNETES_/b keep' -e '/^[A-Z0-9_]*_(SERVICE_(HOST|PORT[A-Z0-9_]*)|PORT_[0-9]+_(TC|UD|SCT)P[A-Z_]*)=/d' \
    -e '/^[A-Z0-9_]*_PORT=(tc|ud|sct)p:/d' -e ':keep' -e "$quote" -e 's/.*/ "&"/' | head -n 900 | tr -d '\n' |
    sed 's/^./SetEnv &/'
  echo
}

config() {
  cat /etc/jobssh/sshd_config
  # The image's limits on algorithms, as for FIPS, still hold.
  grep -Ehis '^(Ciphers|MACs|KexAlgorithms|(HostKey|PubkeyAccepted|CASignature)Algorithms|PubkeyAcceptedKeyTypes) ' \
    /etc/ssh/sshd_config.d/*.conf /etc/crypto-policies/back-ends/opensshserver.config /etc/ssh/sshd_config
  printf '%s\n' "HostKey $keys/ssh_host_ecdsa_key" 'PidFile none' 'AuthenticationMethods publickey' \
    'PasswordAuthentication no' 'UseDNS no' 'MaxStartups 200' 'PrintMotd no' 'Subsystem sftp internal-sftp'
  [ $pam = no ] || echo 'UsePAM yes'
  if accepts 'PerSourcePenalties no'; then echo 'PerSourcePenalties no'; fi
  environment
}

# The config goes through a pipe: the environment may hold secrets, and the file system may be read-only.
if [ "${1:-}" = --stdio ]; then
  # sshd closes the files that it inherits, so it opens the pipe through the shell that holds it.
  exec 4<&0
  config | sh -c 'exec 3<&0 <&4; "$0" -i -q -f "/proc/$$/fd/3"; exit' "$sshd"
  exit
fi
# As process 1 a shell ignores signals that it has no trap for.
trap 'kill "$server" 2>/dev/null; exit 0' TERM INT
config | "$sshd" -D -e -f /dev/stdin "$@" &
server=$!
wait "$server"
