// OpenSSH's programs share one file, since each would otherwise hold its own copy of libcrypto and libc. The name by
// which that file is started picks the program.
#define _GNU_SOURCE
#include <errno.h>
#include <string.h>

typedef int program(int argc, char **argv);
program main_of_ssh, main_of_sshd, main_of_scp, main_of_sftp, main_of_sftp_server, main_of_ssh_keygen;
// From OpenSSH 9.8 on, sshd is several programs.
__attribute__((weak)) program main_of_sshd_session, main_of_sshd_auth;

static const struct {
  const char *name;
  program *start;
} others[] = {
    {"sshd", main_of_sshd}, {"sshd-session", main_of_sshd_session}, {"sshd-auth", main_of_sshd_auth},
    {"scp", main_of_scp},   {"sftp", main_of_sftp},                 {"sftp-server", main_of_sftp_server},
    {"ssh-keygen", main_of_ssh_keygen},
};

// Any other name is ssh's, since before-login starts it as /proc/PID/exe.
int main(int argc, char **argv) {
  for (unsigned i = 0; i < sizeof others / sizeof *others; i++)
    if (others[i].start && strcmp(others[i].name, program_invocation_short_name) == 0) return others[i].start(argc, argv);
  return main_of_ssh(argc, argv);
}
