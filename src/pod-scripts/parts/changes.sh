# shellcheck shell=sh disable=SC2034
# How each passes on what its caller has changed in the environment. Values go through pipes, never through arguments.

# These belong to one host or one connection.
without_own_variables() {
  LC_ALL=C sed -E "/^(export|set --) '/!d
    /^export '(SSH_AUTH_SOCK|JOBSSH_(RUN|HOST|INDEX|COUNT|FIRST|SLOTS|RANKS|ATTEMPT|ENVIRONMENT))=/d"
}

# lines_not_in FILE, and FILE's lines that are not among those read.
lines_not_in() { LC_ALL=C grep -avxF -f "$1"; }
lines_only_in() { LC_ALL=C grep -avxF -f - "$1"; }

# Prints the lines that the container started with and this script did not as "-LINE", and the new ones as "+LINE".
# A caller that kubectl exec started never had the entrypoint's exports, so only the names that it adds count.
environment_changes() (
  find_held || exit 0
  current=$(environment_of $$)
  [ -z "${JOBSSH_ENVIRONMENT:-}" ] || printf '%s\n' "$current" | lines_only_in "$held" | without_own_variables | sed 's/^/-/'
  printf '%s\n' "$current" | lines_not_in "$held" | without_own_variables | sed 's/^/+/'
)

# take_changes TEXT: has become make those changes, except to a variable that started with another value on this host.
take_changes() {
  [ -n "$1" ] || return 0
  staying=$(names_that_differ "$1")
  jobssh_before=$(changes_for "$1" "$staying" '+set -- ')$jobssh_newline
  jobssh_after=$(changes_for "$1" "$staying" '-export ' | LC_ALL=C sed "s/^export '\\([^=]*\\)=.*/unset \\1/"
    changes_for "$1" "$staying" '+export ')
}

# Prints the names of this host's variables, less those that it started with as TEXT's sender did.
names_that_differ() (
  find_held || exit 0
  { printf '%s\n' "$1" | LC_ALL=C sed -n 's/^-//p'; echo none; } | lines_only_in "$held" | LC_ALL=C sed "s/^[^']*'//; s/=.*//"
)

# changes_for TEXT NAMES START prints the lines that start so and are about none of those names, less their sign.
changes_for() {
  printf '%s\n' "$1" | while IFS= read -r line; do
    case $line in "$3"*) ;; *) continue ;; esac
    name=${line#*\'} name=${name%%=*}
    case $jobssh_newline$2$jobssh_newline in *"$jobssh_newline$name$jobssh_newline"*) continue ;; esac
    printf '%s\n' "${line#?}"
  done
}
