# shellcheck shell=sh
# ssh reads a key and its certificate at different moments, so it gets a copy that no replacement can split.
pin_key() {
  version=$(readlink $live/..data)
  mine=/etc/jobssh-issued/$uid
  copy=$mine/v$version
  [ -d "$copy" ] || { drop_old_copies; copy_key; } || return
  (umask 022 && printf 'IdentityFile %s\nCertificateFile %s-cert.pub\n' "$copy/$KEY" "$copy/$KEY" >"$mine.$$") &&
    mv -f "$mine.$$" /etc/jobssh-issued/identity
} 2>/dev/null

# Names sort by date. The copy before the new one stays, since a login may be using it.
drop_old_copies() {
  previous=
  for old in "$mine"/v*; do
    [ "$old" != "$copy" ] || break
    rm -rf "$previous"
    previous=$old
  done
}

copy_key() {
  (umask 077 && mkdir -p "$mine/$$" && cd "$live/$version" &&
    for file in "$KEY" "$KEY.pub" "$KEY-cert.pub"; do cat "$file" >"$mine/$$/$file" || exit; done &&
    mv -T "$mine/$$" "$copy")
  rm -rf "${mine:?}/$$"
  [ -d "$copy" ]
}
