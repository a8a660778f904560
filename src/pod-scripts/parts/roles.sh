# shellcheck shell=sh disable=SC2034
# What part a process plays in a job, which decides whether it gets SIGTERM, and when.
SHELLS='sh bash dash ash ksh mksh zsh csh tcsh fish'
FILTERS='tee cat grep egrep sed awk gawk mawk ts logger head tail tr cut sort uniq gzip zcat zstd xz pv yes'

# classify PID sets role, or fails if the process has ended:
#   carrier   a launcher, sshd or login. It would answer SIGTERM by killing its ranks, and it carries their output.
#   ours      another of jobssh's scripts. Its children are its own plumbing, but for one that it has marked as a rank.
#   filter    a part of a pipeline, which ends with its input
#   shell     a shell, or a script that one runs
#   program   anything else
classify() {
  read_process "$1" && read_arguments "$1" || return
  case $process_arguments in
    *sh"$live"/login*) role=carrier ;;
    *sh"$live/$process_name"*) role=ours ;;
    *)
      if is_carrier; then role=carrier
      elif is_shell; then role=shell
      elif is_among "$FILTERS" "$process_name" && { has_own_pipe "$1" 0 || has_own_pipe "$1" 1; }; then role=filter
      else role=program
      fi
      ;;
  esac
}

# Debian calls its launchers mpirun.mpich and the like.
is_carrier() {
  is_among "sshd sshd-session sshd-auth $LAUNCHERS $MPI_DAEMONS $LAUNCHER_PARTS" "${process_name%%.*}" &&
    case $process_name in *.sh | *.py) false ;; esac && return 0
  case $process_name in python*) ;; *) return 1 ;; esac
  # horovodrun starts each rank or login from a process of Python's multiprocessing.
  case $process_arguments in *'from multiprocessing.'*)
    { read -r parent_name <"/proc/$process_parent/comm"; } 2>/dev/null && [ "$parent_name" = horovodrun ] && return 0
    ;;
  esac
  for module in $LAUNCHER_MODULES; do
    case $process_arguments in *"-m$module"*) return 0 ;; esac
  done
  return 1
}

# A script's process has the script's name, and its interpreter as the first argument. /usr/bin/shuf is no script.
is_shell() {
  ! is_among "$SHELLS" "$process_name" || return 0
  interpreter=${process_arguments%%sh*}sh
  case $process_arguments in "${interpreter%/*}/$process_name"*) return 1 ;; esac
  case $interpreter in /*) is_among "$SHELLS" "${interpreter##*/}" && [ -f "$interpreter" ] ;; *) return 1 ;; esac
}

# has_own_pipe PID DESCRIPTOR: whether that is a pipe, and not the one that its parent has.
# shellcheck disable=SC3013
has_own_pipe() { [ -p "/proc/$1/fd/$2" ] && ! [ "/proc/$1/fd/$2" -ef "/proc/$process_parent/fd/$2" ]; }

# is_fed_by 'PID...' PID: whether it reads what one of those writes.
# shellcheck disable=SC3013
is_fed_by() {
  [ -p "/proc/$2/fd/0" ] || return
  for writer in $1; do
    if [ "/proc/$writer/fd/1" -ef "/proc/$2/fd/0" ]; then return 0; fi
  done
  return 1
}

# The children of jobssh's own scripts call this before they become the user's command. It sets rank_pid.
mark_as_rank() {
  read -r rank_pid _ </proc/self/stat
  true >"$state/rank-$rank_pid"
} 2>/dev/null
