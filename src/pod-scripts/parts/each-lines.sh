# shellcheck shell=sh
# All hosts' output comes back through one stream, as lines of the form "MARK KIND INDEX:HOST |TEXT|". KIND is
#   1, 2        a line of that descriptor, or one drawing of a progress bar
#   1+, 2+      a part of a line
#   started, status, gone    the command's start and end, and the loss of its login
#   end         the last line of a login
MARK=jobssh-each
# A pipe keeps writes of up to 4,096 bytes whole.
PART=3000
BREAK='<jobssh-each-break>'
RETURN=$(printf '\r')

# emit KIND INDEX:HOST [TEXT]
emit() { printf '%s\n' "$MARK $1 $2 |${3:-}|"; }

# A shell reads only whole lines, which a progress bar never prints. This passes on what has come, with a break after it.
in_pieces() {
  read -r reader _ </proc/self/stat
  echo "$reader" >>"$dir/readers"
  until if_possible take_piece && [ "${counts#*0+0 records in}" != "$counts" ]; do echo "$BREAK"; done
} 3>&1
take_piece() { counts=$(LC_ALL=C dd bs="$PART" count=1 2>&1 >&3); }

# mark KIND INDEX:HOST: marks each line of standard input. It reads on when nobody listens, so a rank can still save.
# shellcheck disable=SC2030
mark() {
  trap '' PIPE
  LC_ALL=C begun='' drawn=''
  in_pieces | {
    while IFS= read -r text; do
      case $text in
        "$BREAK") ;;
        *"$RETURN"*"$BREAK") mark_drawings "$1" "$2" "${text%"$BREAK"}" && drawn=yes ;;
        *"$BREAK") emit "$1+" "$2" "${text%"$BREAK"}" && begun=yes ;;
        *"$RETURN"?*) mark_drawings "$1" "$2" "$text" && drawn='' ;;
        # The end of a bar's line, which has been shown already.
        '') { [ -n "$drawn" ] && [ -z "$begun" ]; } || emit "$1" "$2"; begun='' drawn='' ;;
        *) emit "$1" "$2" "$text"; begun='' drawn='' ;;
      esac
    done
    [ -z "$begun" ] || emit "$1" "$2"
  }
} 2>/dev/null

# Several hosts cannot redraw one line, and a container's log shows only whole ones. So each drawing gets its own.
# shellcheck disable=SC2031
mark_drawings() {
  set -f
  IFS=$RETURN
  # shellcheck disable=SC2086
  for drawing in $3; do
    [ -z "$drawing$begun" ] || emit "$1" "$2" "$drawing"
    begun=
  done
  unset IFS
  set +f
}

# pass_on HEAD MEMBER...: what ssh or a login shell says is that host's error output. Fails if no marked line came.
pass_on() {
  LC_ALL=C reached='' whole=''
  while IFS= read -r text || [ -n "$text" ]; do
    case $text in
      "$MARK end "*) whole=yes ;;
      "$MARK "*)
        [ -n "$reached" ] || { reached=yes && true >"$dir/dialling-${1%%:*}"; }
        printf '%s\n' "$text"
        ;;
      ?*) emit 2 "$1" "${text%"$RETURN"}" ;;
    esac
  done
  true >"$dir/dialling-${1%%:*}"
  [ -n "$reached" ] || { emit gone "$1" && return 1; }
  [ -n "$whole" ] || for place; do emit gone "$place"; done
}

# print_lines FUNCTION: prints each line under its host's name, and calls FUNCTION INDEX HOST STATUS at a command's end.
print_lines() {
  LC_ALL=C
  while read -r _ kind place text; do
    index=${place%%:*} host=${place#*:} text=${text#?}
    text=${text%?}
    case $index in '' | *[!0-9]*) continue ;; esac
    case $kind in
      status | gone) "$1" "$index" "$host" "$text" ;;
      [12]+) printf %s "$text" >>"$dir/begun-$index.${kind%+}" ;;
      [12]) print_line "$dir/begun-$index.$kind" >&"$kind" || return ;;
    esac
  done
}

print_line() {
  [ -s "$1" ] || { printf '%s: %s\n' "$host" "$text"; return; }
  printf '%s: ' "$host" && cat "$1" && printf '%s\n' "$text" && true >"$1"
}
