# shellcheck shell=sh
# mend_ssh makes sure that ssh works here, for this script and for the commands that it starts. Where the image's does
# not, a stand-in comes first on their PATH. It fails, with the cause, if nothing helps. It needs account.sh
# and stand-ins.sh.
mend_ssh() {
  find_ssh_faults "$container_path:/usr/bin:/bin:$toolkit/bin"
  mended=/etc/jobssh-state/bin-$uid
  [ -n "$image_ssh" ] && [ "$image_ssh" != "$mended/ssh" ] || return 0
  if [ -n "$ssh_complaint" ]; then
    [ -x $toolkit/bin/ssh ] || {
      say "$image_ssh does not start: $(printf %s "$ssh_complaint" | tr '\r\n' '  '). Fix: $ADD_TOOLKIT, which brings another, or correct LD_LIBRARY_PATH."
      return 1
    }
    image_ssh=$toolkit/bin/ssh
  fi
  refused=$(refused_config)
  [ -n "$ssh_complaint$shell_fault$refused" ] || return 0
  make_own_directory 755 "$mended" || return 1
  write_stand_ins "$mended" "$image_ssh" "${refused:+-F $mended/.config}"
  [ -z "$refused" ] || { cat $live/config "$refused"; printf '\nHost *\n'; cat /etc/ssh/ssh_config; } >"$mended/.config" 2>/dev/null
  PATH=$mended:$PATH login_path=$mended:${login_path:-$container_path}
}

# fsGroup makes every file of a home volume group-writable, and ssh then refuses ~/.ssh/config. The user's own file gets
# the mode that ssh demands. This prints the name of one that cannot be changed.
refused_config() {
  read_account
  set -- "$user_home/.ssh/config"
  is_refused "$1" || return 0
  chmod go-w "$1" 2>/dev/null
  ! is_refused "$1" || printf '%s\n' "$1"
}

is_refused() {
  [ -e "$1" ] || return 1
  case $(SHELL=/bin/sh "$image_ssh" -G jobssh.invalid 2>&1) in *"Bad owner or permissions on $1"*) ;; *) return 1 ;; esac
}
