# shellcheck shell=sh disable=SC2034
# This pod's place in the job.

# Sets count, rank_count and first_host; for a pod in the hostfile own_index and own_slots, and is_last if it is the
# last of its task.
read_place() {
  count=0 rank_count=0 first_host='' own_index='' own_slots='' is_last=''
  while IFS=' :' read -r name slots _; do
    slots=${slots#slots=}
    case $slots in '' | *[!0-9]*) slots=1 ;; esac
    if [ "$name" = "$own_host" ]; then own_index=$count own_slots=$slots is_last=yes
    elif [ "${name%-*}" = "${own_host%-*}" ]; then is_last=''
    fi
    first_host=${first_host:-$name} count=$((count + 1)) rank_count=$((rank_count + slots))
  done <"$live/hostfile"
}
