# shellcheck shell=sh
# What this user has just learned about its peers. A note is an empty file in the directory of a two-second slot, and
# counts in that slot and the next. Where notes cannot be written, logins only take longer.
read_uid
notes=/etc/jobssh-state/notes-$uid

is_noted() { [ -e "$notes/$((now / 2))/$1" ] || [ -e "$notes/$((now / 2 - 1))/$1" ]; }

# Sets slot to the present slot's directory. Other users share the volume, so it must be our own.
# shellcheck disable=SC3067
open_slot() {
  slot=$notes/$((now / 2))
  [ -e "$notes" ] || mkdir -m 700 "$notes" "$slot"
  [ -d "$slot" ] || {
    [ -O "$notes" ] && [ ! -L "$notes" ] || return
    set --
    for old in "$notes"/[0-9]*; do
      [ ! -d "$old" ] || [ "${old##*/}" -ge $((now / 2 - 1)) ] || set -- "$@" "$old"
    done
    [ $# = 0 ] || rm -rf "$@"
    mkdir -p "$slot"
  }
  [ -O "$slot" ]
} 2>/dev/null

# That a host has answered is kept for good, under its short name or its address.
answer_file() { case $1 in *[!0-9.]*) answer=$notes/answered-${1%%.*} ;; *) answer=$notes/answered-$1 ;; esac; }
has_answered() { answer_file "$1" && [ -e "$answer" ]; }
# shellcheck disable=SC3067
note_answer() { has_answered "$1" || { [ -O "$notes" ] && [ ! -L "$notes" ] && true >"$answer"; }; } 2>/dev/null

note() { read_clock; open_slot && true >"$slot/$1"; } 2>/dev/null
