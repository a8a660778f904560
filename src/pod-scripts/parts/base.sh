# shellcheck shell=sh disable=SC2034
# What every script starts with.
live=/etc/jobssh keys=/etc/jobssh-keys toolkit=/etc/jobssh-toolkit
# shellcheck source=/dev/null
. $live/settings
limit=${JOBSSH_WAIT_SECONDS:-$WAIT_SECONDS}
# Our own tools come from the toolkit where there is one, but the image's OpenSSH goes before the toolkit's.
container_path=$PATH
PATH=$toolkit/tools:$PATH:/usr/bin:/bin:$toolkit/bin

say() { printf 'jobssh %s: %s\n' "${0##*/}" "$*" >&2; }
fail() { say "$@"; exit 1; }

# Sets now, in seconds, without starting a process.
read_clock() { read -r now _ </proc/uptime; now=${now%.*}; }
