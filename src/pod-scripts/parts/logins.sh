# shellcheck shell=sh
LANES=16

# accepting HOST...: prints each host that accepts a login now, trying sixteen at a time.
accepting() (
  lane=0
  while [ $lane -lt $LANES ] && [ $lane -lt $# ]; do
    try_lane $lane "$@" &
    lane=$((lane + 1))
  done
  wait
)

try_lane() {
  own_lane=$1 turn=0
  shift
  for host; do
    if [ $((turn % LANES)) = "$own_lane" ] && JOBSSH_WAIT_SECONDS=0 ssh -n -o ConnectTimeout=5 "$host" true >/dev/null 2>&1; then
      printf '%s ' "$host"
    fi
    turn=$((turn + 1))
  done
}
