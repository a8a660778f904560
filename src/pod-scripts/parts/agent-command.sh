#!/etc/jobssh/agent
# shellcheck shell=sh
# The kernel hands this file's name to the agent. The next line is for a caller that hands the file to a shell.
exec /etc/jobssh/agent "$0" "$@"
