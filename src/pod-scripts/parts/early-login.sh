# shellcheck shell=sh
# An entrypoint's sshd accepts logins before serve ends it. They lack the container's surroundings, and the next one may
# be refused, so they do not show that the host is ready.

# Whether this login came through an sshd that is about to give way. One that is still there after half of wait-timeout
# is taken to stay.
is_early_login() {
  ! is_served || return
  find_run || { is_server_to_come && read_process 1; } || return
  read_clock
  [ $((now - process_born / 100)) -lt $((limit / 2)) ]
}

# Whether serve has left the image's sshd in its place, or this login descends from serve's listener or its --stdio.
is_served() {
  if read -r other_sshd other_born <"$state/other-sshd" && read_process "$other_sshd"; then
    [ "$process_born" != "$other_born" ] || return 0
  fi
  process_parent=$PPID
  while read_process "$process_parent"; do
    read_arguments "$process_id"
    case $process_name:$process_arguments in sshd:*-f*/proc/*/fd/* | *"$live"/serve--stdio*) return 0 ;; esac
  done
  return 1
} 2>/dev/null

# An entrypoint that keeps its sshd in the foreground never gets to its arguments. In the midst of an exec it has none.
is_server_to_come() {
  words=$(tr '\0\n' '\n ' </proc/1/cmdline) || return
  [ -z "$words" ] || printf '%s\n' "$words" | grep -qx -e "$live/run" -e "$live/serve" || return
  ! cat /proc/[0-9]*/cmdline | tr '\0' ' ' | sed 's|sshd -D -e -f /proc/||g' | grep -q 'sshd -[D]'
} 2>/dev/null
