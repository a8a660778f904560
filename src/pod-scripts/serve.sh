#!/bin/sh
# serve [SSHD OPTION...]: runs sshd in the foreground, as any user. Each login gets the container's environment and limits.
# serve --stdio [--only-key 'TYPE BASE64']: serves one connection on standard input and output, as ssh's ProxyCommand.
# serve --identity: prints the user's name and the public host key.

. parts/become.sh
. parts/base.sh
. parts/usage.sh
. parts/account.sh
read_uid
. parts/held.sh
. parts/locks.sh
. parts/find-sshd.sh
. parts/login-path.sh
. parts/image-settings.sh
. parts/login-environment.sh
. parts/stand-ins.sh
. parts/ssh-client.sh
. parts/other-sshd.sh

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

# Plain root's authorized_keys is read-only, so a key can only be added to the second file, if the image has none.
job_settings() {
  second=$user_home/.ssh/authorized_keys2
  if [ -e $keys/sshd_config ]; then cat $keys/sshd_config
  elif [ "$user_home" != /root ] || [ -e "$second" ]; then cat $live/sshd_config
  else sed "/^AuthorizedKeysFile/s|\$| $second|" $live/sshd_config
  fi
}

config() {
  [ -z "$only_key" ] || guest_settings
  job_settings
  printf '%s\n' "HostKey $keys/ssh_host_ecdsa_key" 'PidFile none' 'AuthenticationMethods publickey' \
    'PasswordAuthentication no' 'UseDNS no' 'MaxStartups 200' 'PrintMotd no' 'Subsystem sftp internal-sftp'
  [ -z "$pam" ] || echo 'UsePAM yes'
  case $image_settings in *persourcepenalties*) echo 'PerSourcePenalties no' ;; esac
  algorithm_limits
  session_grants
  if [ -n "$only_files" ]; then echo 'ForceCommand internal-sftp'; else login_settings "$outside"; fi
}

# The config names the held file, so it is itself a file with no name. sshd opens it through this shell, also when
# SIGHUP makes it start again.
open_config() {
  file=$(mktemp "$held_dir/config.XXXXXX") && exec 3>"$file" && rm "$file" && config >&3 || exit 1
  config_file=/proc/$$/fd/3
}

read_account || fail "uid $uid is not in /etc/passwd. Set runAsUser, or $ADD_TOOLKIT, and jobssh adds it."
[ -r $keys/ssh_host_ecdsa_key ] ||
  fail "uid $uid cannot read the job's keys. Set runAsUser, or set jobssh.dev/ssh-dir to this user's ~/.ssh, or $ADD_TOOLKIT."
need_tools cat chmod grep head id mkdir mktemp mv rm sed tr
only_key='' only_files='' outside='' pam='' server=''
case "${1:-} ${2:-}" in
  '--identity '*) echo "$user" && exec cat $live/ssh_host_ecdsa_key.pub ;;
  '--stdio --only-key')
    only_key=${3:-}
    case $only_key in '' | -* | *[!A-Za-z0-9+/=@.\ -]*) fail "--only-key takes a public key, as 'TYPE BASE64'." ;; esac
    ;;
  '--stdio --only-files') only_files=yes ;;
esac

# As process 1 a shell ignores signals that it has no trap for. Status 0 would tell the job's operator that the work is done.
stop() { [ -z "$server" ] || kill "$server" 2>/dev/null; exit "$1"; }
trap 'stop 143' TERM
trap 'stop 130' INT

# One connection gets what the container's serve holds. In a container that has none, it gets what this one got.
serve_one() {
  [ -n "${JOBSSH_RUN:-}" ] || outside=--outside
  find_held || { hold_surroundings own- && trap 'rm -f "$held"' EXIT; }
  open_config
  "$sshd" -i -q -f "$config_file"
}

# An entrypoint's sshd may take the port at any moment before this one has it, so a failure gets a second look.
serve_all() {
  # The launcher's copy of the hostfile is as old as the pod, and this container may have been started again.
  [ ! -w /etc/jobssh-launcher/hostfile ] || cat $live/hostfile >/etc/jobssh-launcher/hostfile
  mend_ssh || true
  warn_of_terminals
  # For a leader's link, which compares a login's with it.
  { printf '%s\n' "$login_path" >/etc/jobssh-state/serve-path; } 2>/dev/null
  hold_surroundings ''
  open_config
  make_way "$@"
  listen "$@" || { status=$?; make_way "$@" && [ -n "$made_way" ] || exit $status; listen "$@"; }
}

listen() {
  become "$sshd" -D -e -f "$config_file" "$@" &
  server=$!
  wait "$server"
}

find_sshd || fail "$detail. Fix: $fix."
read_image_settings
open_locked_accounts
open_held_dir
if [ "${1:-}" = --stdio ]; then serve_one; else serve_all "$@"; fi
