# shellcheck shell=sh
# Reaches any number of hosts with few logins from each. The script defines `visit HEAD MEMBER...`, which logs in to
# HEAD, has it fan out to the members, and fails if HEAD was not reached.
fan=${JOBSSH_FAN_OUT:-16}
case $fan in '' | 0* | 1 | *[!0-9]*) fail "JOBSSH_FAN_OUT must be a number from 2 up." ;; esac

# fan_out HOST...: up to $stand_ins members of a group are tried in place of a head that is not reached.
fan_out() (
  size=$((($# + fan - 1) / fan)) group='' members=0 left=$#
  for member; do
    group="$group $member" members=$((members + 1)) left=$((left - 1))
    [ $members = $size ] || [ $left = 0 ] || continue
    # shellcheck disable=SC2086
    reach_group $group &
    group='' members=0
  done
  wait
)

reach_group() {
  tried=0
  until visit "$@"; do
    shift
    tried=$((tried + 1))
    [ $# -gt 0 ] && [ $tried -le "${stand_ins:-0}" ] || return 0
  done
}
