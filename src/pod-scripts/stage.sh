#!/bin/sh
# stage before | after STATUS: run's leader calls these in a job of `jobssh submit`. The first unpacks the upload into
# JOBSSH_UPLOAD on every host, and the second waits until JOBSSH_DOWNLOAD has been fetched.
# stage release: lets the job end with no download.

. parts/base.sh
. parts/usage.sh

# Each host keeps the upload here as it came, since the command may change its own copy.
depot=/etc/jobssh-stage
upload=$depot/upload
patience=$((limit > 0 ? limit : 60))

nap() { sleep 0.2 2>/dev/null || sleep 1; }
set_state() { echo "$*" >$depot/state.new && mv -f $depot/state.new $depot/state; }

# await WHAT FILE...: until one of the files is there. The time starts again whenever a copy shows that it moves.
await() {
  what=$1 told=''
  shift
  read_clock
  since=$now
  while [ $((now - since)) -lt $patience ]; do
    for file; do [ ! -e "$file" ] || return 0; done
    [ ! -e $depot/busy ] || { rm -f $depot/busy && since=$now; }
    [ -n "$told" ] || [ $((now - since)) -lt 15 ] || { say "waiting up to ${patience}s for $what"; told=yes; }
    nap
    read_clock
  done
  return 1
}

await_upload() {
  lost='no host has the upload any more, since all pods that had it were replaced. Submit the job again.'
  [ "${JOBSSH_ATTEMPT:-0}" = 0 ] || fail "$lost"
  set_state upload
  await "the upload, which jobssh submit --attach --upload DIR sends" $upload $depot/lost ||
    fail "no host has the upload, and none came within ${patience}s (jobssh.dev/wait-timeout). Submit the job again."
  [ -d $upload ] || fail "$lost"
  set_state spreading
  is_fresh=yes
}

deliver() {
  stock=$($live/each $live/stage stock) || fail 'cannot ask every host whether it has the upload.'
  holder=$(printf '%s\n' "$stock" | sed -n 's/: upload-kept$//p' | head -n 1)
  case $stock in *upload-missing*)
    [ -n "$holder" ] || await_upload
    if [ -d $upload ]; then $live/spread $upload; else ssh -n "$holder" $live/spread $upload; fi || exit 1
    ;;
  esac
  $live/each $live/stage unpack || exit 1
}

# A host that has the files keeps what an earlier attempt has made of them.
unpack() {
  [ ! -e $depot/unpacked ] || return 0
  set --
  for entry in "$upload"/* "$upload"/.[!.]* "$upload"/..?*; do
    if [ -e "$entry" ] || [ -L "$entry" ]; then set -- "$@" "$entry"; fi
    [ $# -lt 200 ] || { cp -a "$@" "$JOBSSH_UPLOAD/" || exit 1; set --; }
  done
  [ $# = 0 ] || cp -a "$@" "$JOBSSH_UPLOAD/" || exit 1
  true >$depot/unpacked
}

# watch_state KNOWN: prints the state once it is another, or after a minute. `jobssh submit` asks again.
watch_state() {
  read_clock
  until=$((now + 60)) state=$1
  while [ "$now" -lt $until ]; do
    [ ! -e $depot/state ] || read -r state <$depot/state
    [ "$state" = "$1" ] || break
    if [ "$state" = running ]; then sleep 1; else nap; fi
    read_clock
  done
  echo "$state"
}

[ $# -gt 0 ] || { usage >&2; exit 2; }
[ -w $depot ] || fail "JOBSSH_UPLOAD and JOBSSH_DOWNLOAD need an emptyDir at $depot, as jobssh submit --dry-run shows."
case $1 in
  before)
    is_fresh=''
    # The volume outlives a container that is restarted.
    ! grep -qs ^download $depot/state || rm -f $depot/release
    [ -z "${JOBSSH_UPLOAD:-}" ] || deliver
    set_state running
    # Whoever has sent the upload should hear that it is whole, before a quick command ends this pod.
    [ -z "$is_fresh" ] || { patience=3 && await '' $depot/heard; } || true
    ;;
  after)
    [ -n "${JOBSSH_DOWNLOAD:-}" ] || exit 0
    set_state download "$2" "$(date +%s)"
    await "the download of $JOBSSH_DOWNLOAD, which jobssh submit --attach makes" $depot/release ||
      fail "nobody fetched $JOBSSH_DOWNLOAD within ${patience}s (jobssh.dev/wait-timeout), so it is lost with the pods."
    ;;
  stock) if [ -d $upload ]; then echo upload-kept; else echo upload-missing; fi ;;
  unpack) unpack ;;
  watch) watch_state "${2:-}" && { [ "$state" != running ] || true >$depot/heard; } ;;
  busy | lost | release) true >"$depot/$1" ;;
  *) usage >&2 && exit 2 ;;
esac
