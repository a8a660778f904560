#!/bin/sh
# is-peer ADDRESS PORT: ssh runs this for a private address and for localhost, which may or may not be the job's.

. parts/base.sh
. parts/account.sh
address=$1 port=$2

# On any other port, localhost is a tunnel or a server of the user's own.
is_job_port() {
  [ "$port" != 22 ] || return 0
  while read -r keyword value; do
    [ "$keyword $value" != "Port $port" ] || return 0
  done <$live/sshd_config
  return 1
}

# Prints the keys that a known_hosts file has for this address. A line for every host says nothing about it.
listed_keys() {
  [ -s "$1" ] || return 0
  if [ "$port" = 22 ]; then name=$address; else name="[$address]:$port"; fi
  ssh-keygen -F "$name" -f "$1" 2>/dev/null | grep -v -e '^#' -e '^\(@[a-z-]* \)\{0,1\}\* '
}

case $address in localhost | 127.0.0.1 | ::1) is_job_port; exit ;; esac

read_account
listed=$(for file in "$user_home/.ssh/known_hosts" "$user_home/.ssh/known_hosts2" /etc/ssh/ssh_known_hosts; do
  listed_keys "$file"
done)
# Scripts often ssh-keyscan their peers, so an address that is listed with the job's own host key is one of them.
read -r _ job_key _ <$live/ssh_host_ecdsa_key.pub
case $listed in '' | *"$job_key"*) exit 0 ;; *) exit 1 ;; esac
