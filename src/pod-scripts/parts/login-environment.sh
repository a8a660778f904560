# shellcheck shell=sh
# The SetEnv lines (sshd 7.8 and later) that give a login the container's environment.

# The environment that this script started with, less values with line breaks, which a config cannot hold.
container_variables() {
  break_mark=$(printf '\001')
  tr '\0\n\r' '\n\1\1' <"/proc/$$/environ" | LC_ALL=C sed -e '/^[A-Za-z_][A-Za-z0-9_]*=/!d' -e "/$break_mark/d"
}

# A namespace can have more service links than sshd allows variables.
without_service_links() {
  suffixes='SERVICE_(HOST|PORT[A-Z0-9_]*)|PORT_[0-9]+_(TC|UD|SCT)P[A-Z_]*'
  LC_ALL=C sed -E -e '/^KUBERNETES_/b' -e "/^[A-Z0-9_]*_($suffixes)=/d" -e '/^[A-Z0-9_]*_PORT=(tc|ud|sct)p:/d'
}

# without_names PATTERN
without_names() { LC_ALL=C sed -E "/^($1)=/d"; }

# What the image's sshd_config sets and the container does not.
image_variables() {
  printf '%s\n' "$image_settings" | while read -r keyword pair; do
    case $keyword:${pair%%=*} in setenv:[0-9]* | setenv:*[!A-Za-z0-9_]*) ;; setenv:?*)
      eval "[ -n \"\${${pair%%=*}+set}\" ]" || printf '%s\n' "$pair"
      ;;
    esac
  done
}

# /etc/profile resets PATH in an interactive login. After it, bash runs PROMPT_COMMAND and other shells read ENV.
# shellcheck disable=SC2016
path_variables() {
  printf '%s\n' "PATH=$login_path" "JOBSSH_PATH=$login_path"
  restore='[ -z "${JOBSSH_PATH-}" ] || case :$PATH: in *":$JOBSSH_PATH:"*) ;; *) PATH=$JOBSSH_PATH:$PATH ;; esac; unset JOBSSH_PATH'
  [ -n "${PROMPT_COMMAND+set}" ] || printf '%s\n' "PROMPT_COMMAND=$restore"
  # shellcheck disable=SC3067
  [ -n "${ENV+set}" ] || ! { [ -O "$scratch" ] && printf '%s\n' "$restore" >"$scratch/path"; } || echo "ENV=$scratch/path"
}

# Turns lines of NAME=VALUE into one setting.
to_setting() {
  LC_ALL=C sed -e "$quote" -e 's/.*/ "&"/' | head -n 900 | tr -d '\n' | sed 's/^./SetEnv &/'
  echo
}

environment_settings() {
  if accepts 'SetEnv "A=\" b #"'; then quote='s/["\\]/\\&/g'
  elif accepts 'SetEnv A=b'; then quote='/["\\#]/d'
  else
    say "this sshd is older than 7.8, so logins do not get the container's environment."
    return 0
  fi
  variables=$(
    path_variables
    container_variables | without_service_links |
      without_names 'PATH|JOBSSH_PATH|USER|LOGNAME|SHELL|PWD|OLDPWD|SHLVL|TERM|_|SSH_[A-Z_]*'
    image_variables
  )
  # Only root's sshd lets other users in, and they keep their own homes.
  if [ "$uid" = 0 ]; then
    printf '%s\n' "$variables" | without_names HOME | to_setting
    echo "Match User $user"
  fi
  printf '%s\n' "$variables" | to_setting
}
