# shellcheck shell=sh
# What spread and gather share. A copy travels as a tar archive and a closing mark, which the sender adds only if it has
# read everything: tar itself takes an archive that ends between two files for a whole one. The receiver unpacks into a
# hidden directory, and moves the files to their place only once it has seen the mark.
MARK=jobssh-copy-mark
STAGE=.jobssh-copy
export LC_ALL=C
unset TAR_OPTIONS CDPATH
# The image's tar goes first, since GNU's keeps more than the toolkit's, such as the times of directories.
tar=$(PATH=$container_path:/usr/bin:/bin command -v tar) || tar=tar

need_copy_tools() { need_tools "$tar" cat chmod grep head mkdir mktemp mv rm sh sort stat tail tee timeout touch uniq; }

# Prints the absolute form of a path, which need not exist here, and then a slash to keep any closing line break.
absolute() (
  path=$1
  case $path in /*) ;; *) path=${PWD%/}/$path ;; esac
  while [ "${path%/}" != "$path" ]; do path=${path%/}; done
  case $path in */. | */..) cd -P "$path" && path=$PWD || exit ;; esac
  if [ -z "$1" ] || [ -z "${path#/}" ]; then fail "name a file, or a directory other than /."; fi
  printf '%s/' "$path"
)

# Prints the lines before the mark, and leaves the rest of the input unread.
until_mark() {
  while IFS= read -r line; do
    [ "$line" != $MARK ] || return 0
    printf '%s\n' "$line"
  done
  return 1
}

# login HOST SCRIPT DEADLINE. The task goes through standard input, since a login shell may not be a POSIX one.
login() {
  read_clock
  {
    read -r login_pid _ </proc/self/stat && echo "$login_pid"
    export JOBSSH_WAIT_SECONDS=$(($3 > now ? $3 - now : 0))
    exec ssh -T -o ServerAliveInterval=15 -o ServerAliveCountMax=8 "$(fast_cipher "$1")" "$1" "exec $live/$2 --jobssh-task"
  } | after_greeting "$1"
}

# A task's first words. A login shell may have printed half a line.
greet() { printf '\n%s\n' $MARK; }

# Passes on what follows the greeting. A login can block in the image's start-up files, while sshd still answers.
after_greeting() {
  read -r login_pid
  # The toolkit's leaves an orphan.
  [ -x /usr/bin/timeout ] && timeout=/usr/bin/timeout || timeout=timeout
  # shellcheck disable=SC2016
  $timeout $((limit + 15)) sh -c 'while read -r line; do [ "$line" != "$0" ] || exit 0; done; exit 1' $MARK >/dev/null 2>&1
  case $? in
    0) cat ;;
    1) ;;
    *) say "the login to $1 did not start its command in time." && kill_trees "$login_pid" ;;
  esac
}

# Prints an option that puts AES-GCM first, if the config allows it. Processors run it several times as fast as the default.
fast_cipher() {
  JOBSSH_WAIT_SECONDS=0 ssh -G "$1" </dev/null 2>/dev/null | {
    while read -r keyword ciphers; do
      case $keyword,$ciphers, in [Cc]iphers*,aes128-gcm@openssh.com,*) echo "-caes128-gcm@openssh.com,$ciphers" && exit ;; esac
    done
    echo -T
  }
}

# pack HOST PATH: prints the copy.
pack() (
  [ -e "$2" ] || [ -L "$2" ] || fail "$1 has no $2."
  cd "${2%/*}/" || exit
  name=./${2##*/} literal=
  # GNU tar reads a backslash in a name as an escape.
  case $name in *\\*) ! "$tar" --no-unquote --version >/dev/null 2>&1 || literal=--no-unquote ;; esac
  { trouble=$("$tar" -cf - --numeric-owner --exclude="$STAGE.*" $literal "$name" 2>&1 >&3); } 3>&1
  status=$?
  [ -z "$trouble" ] || say "$1: $(printf '%s\n' "$trouble" | head -n 3)"
  # A log that grows is copied as far as it went.
  if [ $status = 1 ] && ! printf '%s\n' "$trouble" | grep -qv ': file changed as we read it$\|: socket ignored$'; then status=0; fi
  [ $status = 0 ] && printf %s $MARK
)

# unpack DIRECTORY: takes a copy from standard input.
unpack() (
  cd "$1" || exit
  # tar reads past its archive, so the mark is looked for in a second stream. Its last word is tar's success.
  { tee /dev/fd/3 2>/dev/null | { "$tar" -xpf - --numeric-owner >&2 && cat >/dev/null && printf ok; }; } 3>&1 |
    tail -c $((${#MARK} + 2)) | grep -qx "${MARK}ok" || { echo "the copy was cut short" >&2 && false; }
)

# explain HOST PATH TROUBLE: says why HOST could not store PATH.
explain() {
  case $3 in
    *'No space left'* | *'uota exceeded'* | *'Wrote only'* | *'short write'*) say "$1 has no room for $2." ;;
    *) say "$1 could not store $2: $(printf '%s\n' "$3" | head -n 3)" ;;
  esac
}

# missing HOST...: prints those for which standard input has no line "MARK HOST".
missing() {
  {
    while read -r mark name; do [ "$mark" != $MARK ] || echo "$name"; done
    printf '%s\n' "$@"
  } | sort | uniq -u
}

# interruptible COMMAND [ARG...]: a shell acts on a signal only between commands, unless it is waiting.
interruptible() {
  "$@" &
  trap 'kill_trees $!; exit 129' HUP
  trap 'kill_trees $!; exit 130' INT
  trap 'kill_trees $!; exit 143' TERM
  wait $!
}
