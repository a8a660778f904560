# shellcheck shell=sh
# A host that vanishes closes no connection. Ending the logins to it is what tells a launcher.

# end_logins NAME ADDRESS SECONDS: those that were connected that long ago. Later ones go to its replacement.
end_logins() (
  read_process self
  before=$((process_born - $3 * 100))
  scan_processes
  for entry in $processes; do
    { read_process "${entry%:*}" && [ "$process_name" = ssh ] && [ "$process_born" -le $before ]; } || continue
    has_socket "$process_id" || continue
    case $(destination_of "$process_id") in "$1" | "$1".* | "$2") end_login ;; esac
  done
  end_stuck_launchers
  end_hung_aborts
)

# The launcher of MPICH and Intel MPI takes no notice of a login's end. It waits for ever on a connection of its own to
# that host, which nothing but its own end can close.
end_login() {
  read_arguments "$process_id"
  send TERM "$process_id"
  login_arguments=$process_arguments
  { classify "$process_parent" && [ "$role" = carrier ]; } || return 0
  case $login_arguments in
    *hydra_*proxy*) send KILL "$process_id" ;;
    *orted* | *prted*) echo "$process_id $process_born $now" >>"$state/run/aborting" ;;
  esac
}

# Open MPI's aborts when a login ends, and can hang in that if it was still starting. One that still has ranks of its
# own, or was asked to survive a loss, is left alone.
end_hung_aborts() {
  [ -s "$state/run/aborting" ] || return 0
  while read -r launcher born since; do
    if [ "$now" -lt $((since + 10)) ] || ! classify "$launcher" || [ "$process_born" != "$born" ]; then continue; fi
    case $process_arguments in *with-ft* | *recover*) continue ;; esac
    find_ranks "$launcher"
    [ -n "$ranks$waves" ] || send KILL "$launcher"
  done <"$state/run/aborting"
}

# MPICH's also waits for ever for a host whose login failed as it started, and leaves that ssh unreaped.
end_stuck_launchers() {
  for process in /proc/[0-9]*; do
    process_state=
    read_process "${process#/proc/}"
    # The last field is the exit status.
    if [ "$process_state $process_name" != 'Z ssh' ] || [ "${process_stat##* }" = 0 ]; then continue; fi
    read_process "$process_parent"
    case $process_name in mpiexec* | mpirun*) send KILL "$process_id" ;; esac
  done
}

# One that has none is still waiting for the host to come up.
has_socket() {
  for descriptor in "/proc/$1/fd/"[3-9]; do [ ! -S "$descriptor" ] || return 0; done
  [ ! -r "/proc/$1/fd/0" ]
}

destination_of() {
  tr '\0\n' '\n ' <"/proc/$1/cmdline" | {
    read -r _
    while read -r word; do
      case $word in
        -[BbcDEeFIiJLlmOoPpQRSWw]?*) ;;
        -*[BbcDEeFIiJLlmOoPpQRSWw]) read -r _ ;;
        -*) ;;
        *) printf %s "${word##*@}" && break ;;
      esac
    done
  }
} 2>/dev/null
