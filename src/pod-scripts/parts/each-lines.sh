# shellcheck shell=sh
# All hosts' output comes back through one stream, as lines of the form "MARK KIND INDEX:HOST TEXT". KIND is 1 or 2 for
# a line of that descriptor, 1+ or 2+ for a part of a long one, and "status" for the command's end.
MARK=jobssh-each
# A pipe keeps writes of up to 4,096 bytes whole.
PART=3000

# mark KIND INDEX:HOST: marks each line of standard input.
mark() {
  LC_ALL=C
  while IFS= read -r text || [ -n "$text" ]; do
    while [ ${#text} -gt $PART ]; do
      part=$(printf "%.${PART}s" "$text")
      printf '%s\n' "$MARK $1+ $2 $part"
      text=${text#"$part"}
    done
    printf '%s\n' "$MARK $1 $2 $text"
  done
}

# pass_on INDEX:HOST: what ssh or a login shell says is that host's error output. Fails if no marked line came.
pass_on() {
  LC_ALL=C reached=1
  while IFS= read -r text || [ -n "$text" ]; do
    case $text in
      "$MARK "*) reached=0 && printf '%s\n' "$text" ;;
      ?*) printf '%s\n' "$MARK 2 $1 $text" ;;
    esac
  done
  return $reached
}

# Prints each line under its host's name, and sets status_INDEX.
print_lines() {
  LC_ALL=C
  while IFS= read -r text; do
    text=${text#"$MARK "}
    kind=${text%% *} text=${text#* }
    host=${text%% *} text=${text#* }
    index=${host%%:*} host=${host#*:}
    case $index in '' | *[!0-9]*) continue ;; esac
    case $kind in
      status) eval "status_$index=\$text" ;;
      [12]+) eval "begun_${kind%+}_$index=\${begun_${kind%+}_$index:-}\$text" ;;
      [12])
        eval "text=\${begun_${kind}_$index:-}\$text begun_${kind}_$index="
        printf '%s: %s\n' "$host" "$text" >&"$kind"
        ;;
    esac
  done
}
