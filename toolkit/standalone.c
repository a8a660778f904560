// Linked into every program of the toolkit. A static program still loads code from the image that it runs in when
// that image's settings say so, and code made for another libc crashes it. These calls turn each such route off.
#include <nss.h>
#include <openssl/crypto.h>

// Only the programs that use libcrypto have it.
#pragma weak OPENSSL_init_crypto

__attribute__((constructor)) static void ignore_the_image(void) {
  // "files" and "dns" are part of libc itself. Any other name in nsswitch.conf is a module.
  static const char *const from_files[] = {"passwd",   "group",    "initgroups", "shadow",
                                           "netgroup", "networks", "protocols",  "services"};
  for (unsigned i = 0; i < sizeof from_files / sizeof *from_files; i++) __nss_configure_lookup(from_files[i], "files");
  __nss_configure_lookup("hosts", "files dns");

  // openssl.cnf can name providers and engines.
  if (OPENSSL_init_crypto) OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

// A locale can name a gconv module. The linker's --wrap sends calls of setlocale here.
char *__wrap_setlocale(int category, const char *locale) { return "C"; }
