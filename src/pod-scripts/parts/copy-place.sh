# shellcheck shell=sh
# How a copy that has arrived in a hidden directory gets to its place.

# make_stage DIRECTORY: sets stage to a new hidden directory in it, or fails and sets it to why. The loader may print
# a harmless error for every program, as about a stale LD_PRELOAD.
make_stage() {
  stage=$({ mkdir -p "$1" && made=$(mktemp -d "$1/$STAGE.XXXXXX") && printf %s "$MARK$made"; } 2>&1) || return
  stage=${stage#*"$MARK"}
}

remove_stage() { rm -rf "$1" 2>/dev/null || { chmod -R u+rwX "$1" && rm -rf "$1"; }; }

# place FROM TO: moves a file or directory. A directory that is there already keeps the files that only it has.
place() (
  if [ -L "$1" ] || [ ! -d "$1" ]; then
    [ -L "$2" ] || [ ! -d "$2" ] || { echo "$2 is a directory" >&2 && exit 1; }
    exec mv -f "$1" "${2%/*}/"
  fi
  # Nothing can be moved out of a read-only directory, and nor can the directory itself.
  mode=$(stat -c %a "$1") time=$(stat -c %Y "$1")
  chmod u+rwx "$1"
  if [ -d "$2" ]; then
    chmod u+rwx "$2" 2>/dev/null
    merge "$1" "$2" || exit
  else
    rm -f "$2" && mv "$1" "${2%/*}/" || exit
  fi
  # A volume's top directory may be someone else's.
  { chmod "$mode" "$2" && touch -d "@$time" "$2"; } 2>/dev/null || true
)

# merge FROM TO: moves the entries of one directory into another, the files a hundred at a time.
merge() (
  from=$1 to=$2
  set --
  for entry in "$from"/* "$from"/.[!.]* "$from"/..?*; do
    if [ -d "$entry" ] && [ ! -L "$entry" ]; then
      place "$entry" "$to/${entry##*/}" || exit
    elif [ -e "$entry" ] || [ -L "$entry" ]; then
      set -- "$@" "$entry"
    fi
    [ $# -lt 100 ] || { mv -f "$@" "$to/" && set --; } || exit
  done
  [ $# = 0 ] || mv -f "$@" "$to/"
)
