# shellcheck shell=sh
# make_scratch NAME sets scratch to a directory of this user's own. The root file system may be read-only.
# shellcheck disable=SC3067
make_scratch() {
  for scratch in "/dev/shm/$1" "/tmp/$1"; do
    mkdir -m 755 "$scratch" 2>/dev/null
    if [ -O "$scratch" ] && [ ! -L "$scratch" ] && [ -w "$scratch" ]; then return 0; fi
  done
  fail "cannot write to /dev/shm or /tmp. Mount an emptyDir at one of them."
}
