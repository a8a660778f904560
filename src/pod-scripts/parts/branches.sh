# shellcheck shell=sh
# The tree of held logins that carries run's orders down and its hosts' news up, a line each. The leader and every
# `link` split their hosts into groups, and keep one login to some member of each, whose `link` does the same.
#
# Down:  member NAME, members-end               the hosts that this link is to reach
#        order LEADER SERIAL VERB ARGUMENT...   what hosts are to do now; it is repeated, so none can miss it
#        lost NAME ADDRESS SECONDS              end the logins to that host
#        record TEXT                            how an attempt ended
# Up:    hello                                  the link is ready for its members
#        host NAME IDENTITY ADDRESS STOPPING LEADER SERIAL STARTS    the last order that this host has carried out
#        down NAME                              its link has ended
#        fact KIND NAME [TEXT], record TEXT, notice TEXT, superseded LEADER, end-hold
VERSION=jobssh-1
branches=0

# open_branches PREFIX HOST...: the news goes to standard output. The branches' files have names that start with PREFIX.
open_branches() {
  branch_files=$1 branches=0 branch_pids='' group='' members=0
  shift
  size=$((($# + fan - 1) / fan)) left=$#
  [ $# -gt 0 ] || return 0
  pipes=''
  while [ $((branches * size)) -lt $# ]; do
    branches=$((branches + 1))
    [ -p "$branch_files.$branches" ] || pipes="$pipes $branch_files.$branches"
  done
  # shellcheck disable=SC2086
  [ -z "$pipes" ] || mkfifo -m 600 $pipes
  branch=0
  for member; do
    group="$group $member" members=$((members + 1)) left=$((left - 1))
    [ $members = $size ] || [ $left = 0 ] || continue
    branch=$((branch + 1))
    true >"$branch_files.$branch.dialling"
    # shellcheck disable=SC2086
    keep_branch "$branch_files.$branch" $group &
    branch_pids="$branch_pids $!" group='' members=0
  done
}

# send_down WORD...: a branch with no login has nobody at its pipe, which then drops the line.
send_down() {
  [ $branches -gt 0 ] || return 0
  [ "$1" != order ] || printf '%s\n' "$*" >"$branch_files.order"
  branch=$branches
  while [ "$branch" -gt 0 ]; do
    printf '%s\n' "$VERSION $*" 1<>"$branch_files.$branch"
    hang_up_if_late "$branch_files.$branch"
    branch=$((branch - 1))
  done
}

# keep_branch PIPE HOST...: when a member cannot be reached the next one stands in, and takes over the search for it.
keep_branch() {
  exec 3>&- 4>&- 5>&-
  trap '' HUP INT TERM USR1 USR2
  # The default key exchange costs ten times as much, and a link carries nothing secret.
  pipe=$1 tries=0 seconds=2 exchange=-oKexAlgorithms=ecdh-sha2-nistp256
  shift
  while :; do
    read_clock
    dialled=$now tries=$((tries + 1))
    if_possible dial "$pipe" "$seconds" "$exchange" "$@"
    outcome=$?
    read_clock
    case $outcome in
      0) tries=0 && for member; do echo "$VERSION down $member"; done ;;
      # A host that answers but is slow gets longer each time. A dead address must not hold up the next look at DNS.
      3) [ $((now - dialled)) -lt $((seconds - 1)) ] || seconds=$((seconds < 60 ? seconds * 2 : seconds)) ;;
      5) exchange='' ;;
    esac
    if [ $# -gt 1 ] && [ $tries -gt 8 ]; then if_possible sleep 0.2
    elif [ $tries -gt 0 ] || [ "$now" = "$dialled" ]; then if_possible sleep 1
    fi
    set -- "$@" "$1"
    shift
  done
}

# dial PIPE SECONDS OPTION HEAD MEMBER...: returns 0 when a link has ended, 4 if HEAD was not reached, 5 if it refuses
# the key exchange, and else 3.
dial() { log_in_for_link "$@" <>"$1" 2>&1 | carry_up "$@"; }

log_in_for_link() {
  read -r dial_pid _ </proc/self/stat
  echo "$dial_pid $((now + 15 * $2))" >"$1.dialling"
  export JOBSSH_WAIT_SECONDS=0
  exec ssh -T ${3:+"$3"} -o ControlPath=none -o ClearAllForwardings=yes -o ConnectTimeout="$2" \
    -o ServerAliveInterval=$(($2 + 1)) -o ServerAliveCountMax=3 "$4" "$live/link $4 $fan"
}

# A login can block in the image's start-up files, and the others of its group would never be tried.
hang_up_if_late() {
  [ -s "$1.dialling" ] && read -r dial_pid dial_deadline <"$1.dialling" || return 0
  read_clock
  [ "$now" -lt "$dial_deadline" ] || { true >"$1.dialling" && send KILL "$dial_pid"; }
}

carry_up() {
  pipe=$1 head=$4 outcome=3
  shift 4
  while IFS= read -r line; do
    case $line in
      "$VERSION hello") outcome=0 && true >"$pipe.dialling" && brief "$@" 1<>"$pipe" ;;
      "$VERSION "*) printf '%s\n' "$line" ;;
      *'connect to host'*) outcome=4 ;;
      *'no matching key exchange'* | *[Kk]ex[Aa]lgorithms*) outcome=5 ;;
      jobssh-[0-9]*' hello' | *"$live/link: "*[Nn]o*)
        echo "$VERSION notice scripts $head has the scripts of another release of jobssh. Restart all of the job's pods."
        ;;
    esac
  done
  true >"$pipe.dialling"
  return $outcome
}

brief() {
  for member; do echo "$VERSION member $member"; done
  echo "$VERSION members-end"
  if read -r line <"$branch_files.order"; then printf '%s\n' "$VERSION $line"; fi 2>/dev/null
}
