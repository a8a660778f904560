# shellcheck shell=sh
# The container's termination message, which whoever may get pods can read. It holds our own words, never the job's output.
# The pod webhook sets the variable for a path of the author's, and to /dev/null where the log is to be the message.
termination_log=${JOBSSH_TERMINATION_LOG:-/dev/termination-log}

# tell_kubelet COMMAND...: what that says becomes the message, unless the job has written one of its own.
tell_kubelet() {
  [ -f "$termination_log" ] && [ -w "$termination_log" ] || return 0
  read -r first_words <"$termination_log" || true
  [ ! -s "$termination_log" ] || case $first_words in "jobssh ${0##*/}: "*) ;; *) return 0 ;; esac
  "$@" 2>"$termination_log" || true
}

fail() {
  say "$@"
  tell_kubelet say "$@"
  exit 1
}
