# shellcheck shell=bash disable=SC2034
# Where the test cluster keeps its programs and images between runs.
CACHE=${JOBSSH_CACHE:-/var/tmp/jobssh-cache}
HERE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export PATH=$CACHE/env/bin:$PATH
