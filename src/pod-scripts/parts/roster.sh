# shellcheck shell=sh disable=SC2034,SC2046,SC2086
# What the leader knows of the job's pods. Each has a file, so that news costs the same however many there are:
#   PART IDENTITY ADDRESS ANSWERED DOWN_SINCE
# PART is `host` for one in the hostfile, `other` for one that only has to be told of the job's end, or `gone`.
# ANSWERED is the serial number of the last order that it has carried out. DOWN_SINCE is - while it has a link.
roster=$state/run/roster
serial=0 audience='' unanswered=0 pods='' joined='' stoppers='' last_down=0 silent_since=''

read_entry() {
  case $1 in '' | */*) return 1 ;; esac
  read -r part known_as known_at answered down_since <"$roster/$1"
} 2>/dev/null

# While a host's file in `up` is not empty, a login to it does not first look whether it answers.
write_entry() {
  echo "$part $known_as $known_at $answered $down_since" >"$roster/$1"
  if [ "$down_since" = - ] && [ "$part" = host ]; then echo; fi >"$state/run/up/$1"
}

# Reads the job's pods again, and succeeds if they have changed. Holding the hostfile open tells a new one from it.
# shellcheck disable=SC3013
update_roster() {
  if [ $live/hostfile -ef /proc/self/fd/6 ] && [ -z "${join_is_whole:-}" ]; then return 1; fi
  # A host that a scale has removed stays one until its ranks have saved their work.
  ! is_any_stopping || return
  { command exec 6<$live/hostfile && { read -r _ && read -r others; } <$live/roles; } 2>/dev/null || return
  read_hosts
  if [ "$hosts:$others" != "${listed_last:-}" ]; then joined=''; elif [ -z "${join_is_whole:-}" ]; then return 1; fi
  listed_last=$hosts:$others join_is_whole='' pods_before=$pods
  read_place
  for pod in $pods_before; do read_entry "$pod" && part=was-$part && write_entry "$pod"; done
  pods=$(enrol host $hosts && enrol other $own_host $others $joined)
  for pod in $pods_before; do
    read_entry "$pod"
    case $part in was-*) ;; *) continue ;; esac
    if [ "$part" = was-host ] && [ "$known_as" != - ]; then
      note_loss stopped "$pod"
      # It is never heard of again, so its logins could otherwise hang for ever.
      lose "$pod"
    fi
    part=gone
    write_entry "$pod"
  done
  grow_tree
  count_unanswered
}

# enrol PART NAME...: prints those that have no part yet. All links are about to be made anew.
enrol() {
  new_part=$1
  shift
  for pod; do
    read_entry "$pod" || part=gone known_as=- known_at=- answered=0 down_since=-
    case $part in host | other) continue ;; esac
    part=$new_part
    [ "$down_since" != - ] || [ "$pod" = "$own_host" ] || down_since=$now
    write_entry "$pod"
    printf ' %s' "$pod"
  done
}

grow_tree() {
  kill_trees ${branch_pids:-}
  silent_since=${silent_since:-$now}
  open_branches $state/run/branch $(without "$own_host" $pods) 1<>$events 6<&-
}

# order AUDIENCE VERB ARGUMENT...: all pods get it. Those whose part is in AUDIENCE must answer.
order() {
  serial=$((serial + 1)) audience=$1
  shift
  standing_order="$boss $serial $*"
  send_down order $standing_order
  count_unanswered
  obey $serial "$@"
}

owes_answer() { [ "$answered" != $serial ] && is_among "$audience" "$part"; }

count_unanswered() {
  unanswered=0
  for pod in $pods; do
    if read_entry "$pod" && owes_answer; then unanswered=$((unanswered + 1)); fi
  done
}

# Sets missing to the first twenty pods that owe an answer, for a message, and busy to how many of them have a link.
find_missing() {
  missing='' missing_count=0 busy=0
  for pod in $pods; do
    { read_entry "$pod" && owes_answer; } || continue
    missing_count=$((missing_count + 1))
    [ $missing_count -gt 20 ] || missing="$missing $pod"
    [ "$down_since" != - ] || busy=$((busy + 1))
  done
  missing=${missing# }
  [ $missing_count -le 20 ] || missing="$missing and $((missing_count - 20)) more"
}

# set_answered SERIAL, for the entry that was read last.
set_answered() {
  ! owes_answer || unanswered=$((unanswered - 1))
  answered=$1
  ! owes_answer || unanswered=$((unanswered + 1))
}

# hear_host NAME IDENTITY ADDRESS STOPPING LEADER SERIAL STARTS
hear_host() {
  read_entry "$1" || return 0
  [ "$known_as" = - ] || [ "$known_as" = "$2" ] || lose "$1"
  if [ "$4" != no ] && [ "$part" = host ]; then
    note_loss stopped "$1"
    is_among "$stoppers" "$1,$2" || stoppers="$stoppers $1,$2"
  fi
  known_as=$2 known_at=$3 down_since=-
  # It is the replacement of a pod that is stopping that must be ready, or know of the success.
  if is_among 'prepare done' "$verb" && [ "$4" != no ]; then set_answered 0
  elif [ "$5" = "$boss" ]; then set_answered "$6"
  # A host that has a new leader reports once it has ended the old ranks, which is all that a stopping leader waits for.
  elif [ -n "$stopping" ]; then set_answered $serial
  fi
  write_entry "$1"
  count_starts "$7"
}

# A host that was ready no longer is. What it has answered to any other order still holds.
hear_down() {
  read_entry "$1" && [ "$down_since" = - ] || return 0
  [ "$verb" != prepare ] || set_answered 0
  down_since=$now last_down=$now silent_since=${silent_since:-$now}
  write_entry "$1"
}

# lose NAME, for the entry that was read last: it has been replaced, or silent for too long.
lose() {
  [ "$part" != host ] || note_loss lost "$1"
  [ "$down_since" != - ] || down_since=$now
  lost_hosts="$lost_hosts $1,$known_at,$down_since,$now" known_as=- heartbeat_at=0
}

check_silence() {
  [ -n "$silent_since" ] && [ "$now" -ge $((silent_since + patience)) ] || return 0
  silent_since=''
  for pod in $pods; do
    if ! read_entry "$pod" || [ "$down_since" = - ] || [ "$known_as" = - ]; then continue; fi
    if [ "$now" -ge $((down_since + patience)) ]; then lose "$pod" && write_entry "$pod"
    elif [ "$down_since" -le "${silent_since:-$now}" ]; then silent_since=$down_since
    fi
  done
}

# For hosts that have been asked for wait-timeout, and have no link.
lose_unanswered() {
  for pod in $pods; do
    if read_entry "$pod" && owes_answer && [ "$down_since" != - ]; then lose "$pod" && write_entry "$pod"; fi
  done
}

# Whether a host that has been told to stop still has its link.
is_any_stopping() {
  for stopper in $stoppers; do
    if read_entry "${stopper%,*}" && [ "$known_as $down_since" = "${stopper#*,} -" ]; then return 0; fi
  done
  stoppers=''
  return 1
}
