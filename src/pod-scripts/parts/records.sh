# shellcheck shell=sh disable=SC2034
# How the attempts ended. Every host keeps the records, so they outlive a leader. `jobssh status` reads them.
MAX_RECORDS=20
NEWLINE='
'

# A restarted container goes on from where it was.
read_records() {
  records='' starts=0
  [ ! -s $state/starts ] || read -r starts <$state/starts
  [ ! -s $state/attempts ] || while read -r record; do records=$records$record$NEWLINE; done <$state/attempts
}

# keep_record TEXT: replaces an earlier record of the same attempt.
keep_record() {
  older=$records records='' kept=1
  while [ -n "$older" ]; do
    record=${older%%"$NEWLINE"*} older=${older#*"$NEWLINE"}
    [ "${record%% *}" = "${1%% *}" ] || records=$records$record$NEWLINE kept=$((kept + 1))
  done
  [ $kept -le $MAX_RECORDS ] || records=${records#*"$NEWLINE"}
  records=$records$1$NEWLINE
  printf %s "$records" >$state/attempts
}

has_record() { case $NEWLINE$records in *"${NEWLINE}attempt=$1 "*) ;; *) return 1 ;; esac; }

# each_record COMMAND...: calls it with each record as its last argument, the oldest first.
each_record() {
  unsent=$records
  while [ -n "$unsent" ]; do
    "$@" "${unsent%%"$NEWLINE"*}"
    unsent=${unsent#*"$NEWLINE"}
  done
}

# The pod's mark tells these lines from the job's own output.
print_record() { say "record $pod_mark $1"; }

# count_starts NUMBER: the command has been started at least that often.
count_starts() {
  [ "$1" -gt "$starts" ] || return
  starts=$1
  echo "$starts" >$state/starts
}

# After a success, a later `run` in this container starts from 0.
forget_records() { true >$state/attempts && true >$state/starts; }
