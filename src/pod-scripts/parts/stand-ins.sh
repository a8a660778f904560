# shellcheck shell=sh
# Some habits of an image stop every ssh: a library that it cannot load, or a SHELL that cannot run the config's hook.

# find_ssh_faults PATH sets image_ssh, ssh_complaint if that cannot start, and shell_fault.
find_ssh_faults() {
  image_ssh=$(PATH=$1 command -v ssh) || image_ssh=''
  ssh_complaint='' shell_fault=''
  case $image_ssh in /*) ssh_complaint=$("$image_ssh" -V 2>&1) && ssh_complaint='' ;; *) image_ssh='' ;; esac
  case ${SHELL-/bin/sh} in
    */nologin | */false | [!/]* | '') shell_fault=yes ;;
    *) [ -x "${SHELL-/bin/sh}" ] || shell_fault=yes ;;
  esac
  # This may be a stand-in already.
  [ -z "$shell_fault" ] || ! grep -qsx 'export SHELL=/bin/sh' "$image_ssh" || shell_fault=''
}

# write_stand_ins DIRECTORY SSH [OPTION]: writes an ssh, and an scp and sftp that use it and not the one built into them.
# shellcheck disable=SC2016
write_stand_ins() (
  [ -x $toolkit/tools/sh ] && first="#!$toolkit/tools/sh" || first='#!/bin/sh'
  printf '%s\n' "$first" "${shell_fault:+export SHELL=/bin/sh}" "exec '$2' ${3:+$3 }\"\$@\"" >"$1/ssh"
  for program in scp sftp; do
    [ ! -x "${2%/*}/$program" ] ||
      printf '%s\n' "$first" "exec '${2%/*}/$program'"' -S "${0%/*}/ssh" "$@"' >"$1/$program"
  done
  chmod 755 "$1"/*
)
