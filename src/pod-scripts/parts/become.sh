# shellcheck shell=sh
# This part comes first: a script's own variables would overwrite those of the container that have the same names.
jobssh_environment=$(export -p)

# become 'NAME=VALUE...' DIRECTORY COMMAND [ARG...]: replaces a subshell with a command, which gets the environment that
# the script started with, and these variables.
become() {
  set -- "$login_path" "$(odd_variables)" "$@"
  command eval "$jobssh_environment" 2>/dev/null
  unset JOBSSH_INDEX
  # shellcheck disable=SC2086,SC2163
  export PATH="$1" $3
  [ -z "$4" ] || cd "$4" 2>/dev/null || true
  jobssh_odd=$2
  shift 4
  # A shell has what it starts in the background ignore these signals, and dash cannot undo that.
  trap - INT QUIT
  if [ "${1#*=}" != "$1" ] || [ ! -x /usr/bin/env ]; then exec "$@"; fi
  set -f
  IFS=$(printf '\n.') IFS=${IFS%.}
  # shellcheck disable=SC2086
  set -- $jobssh_odd "$@"
  /usr/bin/env --default-signal=INT /bin/sh -c : 2>/dev/null || exec /usr/bin/env -- "$@"
  exec /usr/bin/env --default-signal=INT,QUIT -- "$@"
}

# dash drops a variable whose name it cannot use itself, such as my.setting.
odd_variables() {
  tr '\0\n' '\n\1' <"/proc/$$/environ" | grep -a '^[A-Za-z0-9_]*[.-][A-Za-z0-9_.-]*=' | grep -av "$(printf '\001')"
} 2>/dev/null
