#!/bin/sh
# mend-ssh: for the agent. Prints the directory of a stand-in where the image's ssh needs one, or else fails and prints why.

. parts/base.sh
. parts/usage.sh
. parts/account.sh
. parts/stand-ins.sh
. parts/ssh-client.sh

login_path=''
say() { printf '%s\n' "$*"; }
read_uid
mend_ssh || exit 1
[ -z "$login_path" ] || echo "$mended"
