#!/bin/sh
# discover: prints HOST:SLOTS for each host of the hostfile that accepts a login now, as Horovod's
# --host-discovery-script must. It does not wait.

. parts/base.sh
. parts/usage.sh
. parts/hosts.sh
. parts/logins.sh

need_tools ssh
read_hosts
# shellcheck disable=SC2086
up=" $(accepting $hosts)"
while IFS=' :' read -r host slots; do
  case $up in *" $host "*) echo "$host:${slots#slots=}" ;; esac
done <$live/hostfile
