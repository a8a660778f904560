# shellcheck shell=sh
# For `cluster derive mpi no-ssh`: Open MPI in Debian, with no trace of OpenSSH or pdsh.
dpkg --purge --force-depends openssh-server openssh-sftp-server openssh-client pdsh >/dev/null 2>&1
rm -rf /etc/ssh /run/sshd /root/.ssh
userdel sshd 2>/dev/null || true
