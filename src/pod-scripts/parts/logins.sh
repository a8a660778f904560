# shellcheck shell=sh
LANES=16

# try_logins SECONDS LINE...: prints "yes LINE" or "no LINE", in their order, by whether the host that LINE starts with
# accepts a login now. It tries sixteen at a time. The limit covers a login that blocks in a start-up file.
try_logins() {
  seconds=$1 lane=0
  shift
  {
    while [ $lane -lt $LANES ] && [ $lane -lt $# ]; do
      try_lane $lane "$@" &
      lane=$((lane + 1))
    done
    wait
  } | sort -n | while read -r _ answer; do echo "$answer"; done
}

try_lane() {
  own_lane=$1 turn=0
  shift
  for line; do
    if [ $((turn % LANES)) = "$own_lane" ]; then
      if accepts_login "${line%%:*}"; then echo "$turn yes $line"; else echo "$turn no $line"; fi
    fi
    turn=$((turn + 1))
  done
}

accepts_login() {
  JOBSSH_WAIT_SECONDS=0 timeout $((seconds * 3)) ssh -n -o ConnectTimeout="$seconds" "$1" true jobssh
} >/dev/null 2>&1

# answered yes|no: prints the lines with that answer, from those on standard input.
answered() {
  while read -r answer line; do [ "$answer" != "$1" ] || echo "$line"; done
}
