#!/bin/sh
# keep-path: an interactive login reads this after /etc/profile, which resets PATH, to get the container's back.

if [ -n "${JOBSSH_PATH-}" ]; then
  case :$PATH: in *":$JOBSSH_PATH:"*) ;; *) PATH=$JOBSSH_PATH:$PATH ;; esac
  unset JOBSSH_PATH
fi
