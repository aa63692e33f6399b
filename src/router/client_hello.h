/* Reads the server name from the first bytes of a TLS connection (RFC 8446 and RFC 6066). */
#pragma once

#include "base/jsonscan.h"

enum {
    /* These many bytes always settle the result. */
    CLIENT_HELLO_MAX_BYTES = 17 << 10
};

enum client_hello_result {
    CLIENT_HELLO_INCOMPLETE,
    CLIENT_HELLO_INVALID,
    CLIENT_HELLO_COMPLETE,
};

/* Once it is complete, `*name` is a DNS name in lower case, in scratch memory; or "" if the client
 * gives none. */
enum client_hello_result client_hello_read(struct span bytes, const char **name);
