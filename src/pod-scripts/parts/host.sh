# shellcheck shell=sh disable=SC2034,SC2086
# What every pod's run does with the leader's orders, the leader's own too. An order says what is wanted now, and the
# answer names the last one that has been carried out.
#   prepare ATTEMPT COUNT RANKS HASTE   end what earlier attempts left, and set the variables for this one
#   work ATTEMPT COUNT RANKS BEGAN      the command is running
#   survey [stalled]                    it has failed: say what is known here, and touch nothing
#   hold UNTIL                          go on touching nothing
#   warn, release                       the leader is stopping: end the ranks, and then their shells
#   failed HASTE TEXT                   end the work, and wait for another leader
#   done                                the command has succeeded
# With a HASTE of `grace`, ranks get the pod's grace period. Otherwise they get LEFTOVER_SECONDS.
boss=- boss_serial=0 verb='' obeyed=0 goal='' clear_by='' ending='' awaited='' waves='' failed_logins='' ooms=0

# obey SERIAL VERB ARGUMENT...
obey() {
  boss_serial=$1 verb=$2
  shift 2
  case $verb in
    prepare) write_variables "$@" && clear_work "$4" ;;
    work) write_variables "$@" && begin_attempt "$1" "$4" ;;
    survey) tell_facts "$@" ;;
    warn | release) [ "$goal" = clear ] || goal=$verb ;;
    failed) clear_work "$1" ;;
  esac
  carry_out
}

# Takes the next step of the order, and answers once it is carried out.
carry_out() {
  if [ -n "$goal" ]; then
    if ! wind_down "$goal" $clear_by; then wake_in 10 && return; fi
    goal='' clear_by=''
  fi
  [ "$obeyed" != "$boss_serial" ] || return 0
  obeyed=$boss_serial
  [ "$verb" != prepare ] || { count_ooms && ooms=$oom_count failed_logins=''; }
  report
}

clear_work() {
  [ -z "$clear_by" ] || return 0
  # A pod that is stopping has its grace period, whatever the leader's haste.
  [ -z "$stopping" ] || [ "$own_host" = "$leader" ] || return 0
  # In a leader that has started nothing, the only login is its own trial of its sshd.
  [ "$own_host" != "$leader" ] || [ -n "${keeper:-}" ] || return 0
  find_work
  [ -n "$work$ending" ] || return 0
  if [ -n "$work" ] && [ -z "$stopping" ]; then
    list_some $work_names
    say "ending what the last attempt left running: $listed"
  fi
  read_grace
  [ "$1" = grace ] || grace=$LEFTOVER_SECONDS
  goal=clear clear_by=$((now + grace + 1))
}

# write_variables ATTEMPT COUNT RANKS: the leader's counts hold, since this pod's hostfile may lag behind a scale.
write_variables() {
  variables="JOBSSH_HOST=$own_host JOBSSH_FIRST=$first_host JOBSSH_COUNT=$2 JOBSSH_RANKS=$3 JOBSSH_ATTEMPT=$1"
  [ -z "$own_index" ] || variables="$variables JOBSSH_INDEX=$own_index JOBSSH_SLOTS=$own_slots"
  [ "$variables" != "${written:-}" ] || return 0
  written=$variables
  printf '%s\n' $variables >"$state/run/variables"
}

begin_attempt() {
  count_starts $(($1 + 1))
  begun="attempt=$1 began=$2"
}

tell_facts() {
  count_ooms
  [ "$oom_count" = "$ooms" ] || tell fact memory "$own_host"
  [ -z "$failed_logins" ] || tell fact login "$own_host" $failed_logins
  if [ "${1:-}" = stalled ]; then describe_ranks && tell fact doing "$own_host" "${doing:-no rank is running}"; fi
}

# Sets oom_count, the processes of this container that the kernel has killed for lack of memory.
count_ooms() {
  oom_count=0
  for counters in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ ! -r $counters ] || while read -r counter number; do
      [ "$counter" != oom_kill ] || oom_count=$number
    done <$counters
  done
}

# tell WORD...: news for the leader.
tell() {
  if [ "$own_host" = "$leader" ]; then hear "$@" && return; fi
  for link in $links; do
    [ ! -p "${link##*,}" ] || printf '%s\n' "$*" 1<>"${link##*,}"
  done
}

report() { tell host "$own_host" "$identity" "${address:--}" "${stopping:-no}" "$boss" "$obeyed" "$starts"; }
