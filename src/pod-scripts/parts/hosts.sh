# shellcheck shell=sh disable=SC2034
# The job's hosts, and which of them this pod is.

# Sets hosts and count. They come from the hostfile, which every pod has.
read_hosts() {
  hosts='' count=0
  while IFS=' :' read -r name _; do
    hosts="$hosts $name" count=$((count + 1))
  done <"$live/hostfile" || fail "cannot read $live/hostfile."
}

# Sets own_host. A pod has the file only where its host name is not its name in the job.
read_own_host() {
  if [ -e "$live/host" ]; then read -r own_host <"$live/host"; else read -r own_host </proc/sys/kernel/hostname; fi
  own_host=${own_host%%.*}
}

# some_of NAME...: the first twenty, for a message.
some_of() {
  listed='' shown=0
  for name; do
    [ "$shown" -lt 20 ] || { listed="$listed and $(($# - shown)) more"; break; }
    listed="$listed $name" shown=$((shown + 1))
  done
  printf %s "${listed# }"
}

# without 'NAME...' NAME...: prints those of the names that are not in the first list.
without() {
  taken=" $1 "
  shift
  for name; do
    case $taken in *" $name "*) ;; *) printf '%s ' "$name" ;; esac
  done
}
