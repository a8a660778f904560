# shellcheck shell=sh disable=SC2034
# The container's own small volume, which no job script clears or fills, and the way to reach its `run`.
state=/etc/jobssh-state
events=$state/run/events

# post WORD...: gives run an event. A pipe that is opened both ways never blocks the writer for lack of a reader.
post() { [ ! -p $events ] || printf '%s\n' "$*" 1<>$events; } 2>/dev/null

# Sets grace to the seconds that a rank gets to save its work: the pod's grace period, and at least ten.
read_grace() {
  { read -r grace <$live/grace; } 2>/dev/null
  [ "${grace:-0}" -gt 10 ] || grace=10
}
