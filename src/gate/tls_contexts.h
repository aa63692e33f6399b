/* The gate's two sides of TLS. */
#pragma once

#include "base/err.h"

#include <openssl/ssl.h>

/* Each of the last two holds a certificate and its key. */
struct tls_files {
    const char *authority; /* of clients, and of the API server */
    const char *serving, *front_proxy;
};

struct tls_contexts {
    SSL_CTX *server; /* lets a client with a bad certificate in, to be refused by the API server */
    SSL_CTX *plain, *front_proxy;
};

/* Replaces those that it holds, or on a failure keeps them. Connections keep their own. */
bool tls_contexts_load(struct tls_contexts *contexts, const struct tls_files *files,
                       struct err *err);
void tls_contexts_free(struct tls_contexts *contexts);
