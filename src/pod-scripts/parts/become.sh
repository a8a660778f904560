# shellcheck shell=sh
# become COMMAND [ARG...]: replaces a background subshell with the user's command. A shell has what it starts in the
# background ignore SIGINT and SIGQUIT, and dash cannot undo that.
become() {
  trap - INT QUIT
  PATH=$login_path
  if [ "${1#*=}" = "$1" ] && /usr/bin/env --default-signal=INT true 2>/dev/null; then
    exec /usr/bin/env --default-signal=INT,QUIT -- "$@"
  fi
  exec "$@"
}
