#!/bin/sh
# serve [SSHD OPTION...]: runs sshd in the foreground, as any user. Each login gets the container's environment and limits.
# serve --stdio [--only-key 'TYPE BASE64']: serves one connection on standard input and output, as ssh's ProxyCommand.
# serve --identity: prints the user's name and the public host key.

. parts/base.sh
. parts/usage.sh
. parts/account.sh
. parts/scratch.sh
. parts/locks.sh
. parts/find-sshd.sh
. parts/login-path.sh
. parts/image-settings.sh
. parts/login-environment.sh

# PAM would let a locked account in too, but it replaces the container's limits with its own. So the container's copy
# of the password file is changed, in place and at the same length, and the other ways serve only where that fails.
open_locked_accounts() {
  locked=$(locked_accounts)
  [ -n "$locked" ] && [ "$sshd" != $toolkit/bin/sshd ] || return 0
  # A guest leaves nothing behind if that can be helped.
  if [ -n "$only_key" ]; then get_past_lock && return 0; locked=$user; fi
  for file in /etc/shadow /etc/passwd; do
    # shellcheck disable=SC2086
    { grep -q '^[^:]*:!' $file && text=$(unlocked $file $locked) && printf '%s\n' "$text" 1<>$file; } 2>/dev/null
  done
  case " $(locked_accounts)" in *" $user "*)
    get_past_lock || say "the account $user is locked, so sshd will refuse it. Unlock it in the image, or $ADD_TOOLKIT."
    ;;
  esac
}

get_past_lock() {
  case " $locked" in *" $user "*) ;; *) return 0 ;; esac
  if [ "$uid" = 0 ] && [ "${image_settings#*usepam }" != "$image_settings" ] && [ -d /etc/pam.d ]; then pam=yes
  elif [ -x $toolkit/bin/sshd ]; then sshd=$toolkit/bin/sshd
  else return 1
  fi
}

# The first value of a setting wins, so this shuts out the job's keys.
guest_settings() {
  printf '%s\n' 'AuthorizedKeysFile none' "AuthorizedKeysCommandUser $user" "AllowUsers $user" \
    "AuthorizedKeysCommand /bin/sh -c \"echo $only_key\""
}

config() {
  [ -z "$only_key" ] || guest_settings
  cat $live/sshd_config
  printf '%s\n' "HostKey $keys/ssh_host_ecdsa_key" 'PidFile none' 'AuthenticationMethods publickey' \
    'PasswordAuthentication no' 'UseDNS no' 'MaxStartups 200' 'PrintMotd no' 'Subsystem sftp internal-sftp'
  [ -z "$pam" ] || echo 'UsePAM yes'
  case $image_settings in *persourcepenalties*) echo 'PerSourcePenalties no' ;; esac
  algorithm_limits
  session_grants
  environment_settings
}

# The environment may hold secrets, so the config is a file with no name. sshd opens it through this shell, also when
# SIGHUP makes it start again.
open_config() {
  make_scratch "jobssh-serve-$uid"
  file=$(mktemp "$scratch/XXXXXX") && exec 3>"$file" && rm "$file" && config >&3 || exit 1
  config_file=/proc/$$/fd/3
}

read_account || fail "uid $uid is not in /etc/passwd. Set runAsUser, or $ADD_TOOLKIT, and jobssh adds it."
[ -r $keys/ssh_host_ecdsa_key ] ||
  fail "uid $uid cannot read the job's keys. Set runAsUser, or set jobssh.dev/ssh-dir to this user's ~/.ssh, or $ADD_TOOLKIT."
need_tools cat grep head mkdir mktemp rm sed tr
only_key='' pam='' server=''
case "${1:-} ${2:-}" in
  '--identity '*) echo "$user" && exec cat $live/ssh_host_ecdsa_key.pub ;;
  '--stdio --only-key')
    only_key=${3:-}
    case $only_key in '' | -* | *[!A-Za-z0-9+/=@.\ -]*) fail "--only-key takes a public key, as 'TYPE BASE64'." ;; esac
    ;;
esac

# As process 1 a shell ignores signals that it has no trap for. Status 0 would tell the job's operator that the work is done.
stop() { [ -z "$server" ] || kill "$server" 2>/dev/null; exit "$1"; }
trap 'stop 143' TERM
trap 'stop 130' INT

find_sshd || fail "$detail. Fix: $fix."
read_image_settings
open_locked_accounts
open_config
if [ "${1:-}" = --stdio ]; then
  "$sshd" -i -q -f "$config_file"
  exit
fi
"$sshd" -D -e -f "$config_file" "$@" &
server=$!
wait "$server"
