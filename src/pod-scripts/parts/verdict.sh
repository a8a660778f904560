# shellcheck shell=sh disable=SC2034,SC2086
# From the command's status and the hosts' news to the cause of a failure. It names a host only where it knows one.
STALLED=124
MAX_HOSTS_SHOWN=20

forget_news() {
  losses='' loss_cause='' loss_host='' stalled='' unsure='' short_of_memory='' blame='' login_failures='' described=''
}

# hear_fact KIND NAME [TEXT]
hear_fact() {
  kind=$1 about=$2
  shift 2
  case $kind in
    memory) short_of_memory=${short_of_memory:-$about} ;;
    unsure) unsure=yes ;;
    login) is_among "$login_failures" "$about,$1" || login_failures="$login_failures $about,$1" ;;
    doing)
      is_among "$described" "$about" && return
      described="$described $about"
      set -- "$about: $*" $described
      [ $# -gt $((MAX_HOSTS_SHOWN + 1)) ] || say "  $1"
      ;;
  esac
}

# Whether the command's 0 may hide a rank that did not finish. Intel MPI's launcher exits with 0 when it loses a host
# whose ranks the others do not wait for.
hides_losses() { [ -n "$unsure${I_MPI_HYDRA_HOST_FILE:-}" ]; }

# find_cause PROGRAM: sets cause, culprit (- if unknown) and verdict, which says it in words.
find_cause() {
  verdict="$1 failed with status $status" cause=failed culprit=-
  [ "$status" != 0 ] || verdict="$1 ended before its ranks had finished"
  [ -z "$stalled" ] || verdict="$1 stalled: it printed nothing for ${STALL_SECONDS}s (jobssh.dev/stall-timeout)"
  if [ -n "$losses" ]; then
    word_loss "$loss_cause" "$loss_host"
    cause=$loss_cause culprit=$loss_host verdict="$loss_words, and $verdict"
  elif [ -n "$short_of_memory" ]; then
    cause=memory culprit=$short_of_memory verdict="$short_of_memory ran out of memory, and $verdict"
  elif [ -n "$stalled" ]; then
    cause=stalled
  else
    find_culprit "$1"
    [ "$culprit" = - ] || verdict="$verdict, which began on $culprit"
  fi
}

# `each` says where it failed. Where every rank is a login, so does the one login that failed. An MPI daemon's status
# says nothing about its own host.
find_culprit() {
  set -- "${1##*/}" $blame
  if [ $# = 4 ] && [ "$3" = "$status" ] && [ $((ended_at - $4)) -le 2 ]; then culprit=$2
  elif is_among 'ssh pdsh deepspeed' "$1" && set -- $login_failures && [ "$# ${1#*,}" = "1 $status" ]; then culprit=${1%,*}
  elif [ "$hosts" = " $own_host" ]; then culprit=$own_host
  fi
}

# write_record NEXT [FIELD]: for the log, and for every host.
write_record() {
  entry="attempt=$attempt began=$began_at ended=$ended_at status=${status:--} cause=$cause host=$culprit next=$*"
  keep_record "$entry"
  send_down record "$entry"
}

# The end of the log is what outlives the pod, so the last few records stand there again.
print_last_records() {
  skipped=-5
  each_record count_record
  each_record print_unless_skipped
}
count_record() { skipped=$((skipped + 1)); }
print_unless_skipped() { if [ $skipped -gt 0 ]; then skipped=$((skipped - 1)); else print_record "$1"; fi; }
