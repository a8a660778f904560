# shellcheck shell=sh disable=SC2034
# The job's hosts, and which of them this pod is.

# Sets hosts and count. They come from the hostfile, which every pod has.
read_hosts() {
  hosts=$(while IFS=' :' read -r name _; do printf ' %s' "$name"; done <"$live/hostfile") || fail "cannot read $live/hostfile."
  # shellcheck disable=SC2086
  set -- $hosts
  count=$#
}

# Sets own_host. A pod has the file only where its host name is not its name in the job.
read_own_host() {
  if [ -e "$live/host" ]; then read -r own_host <"$live/host"; else read -r own_host </proc/sys/kernel/hostname; fi
  own_host=${own_host%%.*}
}

# list_some NAME...: sets listed to the first twenty, for a message.
list_some() {
  listed='' shown=0
  for name; do
    [ "$shown" -lt 20 ] || { listed="$listed and $(($# - shown)) more"; break; }
    listed="$listed $name" shown=$((shown + 1))
  done
  listed=${listed# }
}

some_of() { list_some "$@" && printf %s "$listed"; }

# without NAME HOST...: prints the other hosts.
without() {
  left_out=$1
  shift
  for name; do [ "$name" = "$left_out" ] || printf '%s ' "$name"; done
}
