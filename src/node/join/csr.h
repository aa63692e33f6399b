/* Gets one certificate for a new key, through a CertificateSigningRequest. It outlasts a server
 * that is away, and waits for approval as long as it takes. */
#pragma once

#include "kube/client.h"

struct csr;

struct csr_options {
    struct kube_client *client;
    const char *node;
    const json_t *addresses; /* for a serving certificate; NULL for a client's */
    const char *path;        /* of the file that gets the certificate and its key */
    /* Once, in a scratch scope, after the request is freed: that file's text, or a failure. */
    void (*on_done)(void *arg, const char *pem, const char *failure);
    void *arg;
};

struct csr *csr_start(const struct csr_options *options);
/* No callback follows. NULL is fine. */
void csr_cancel(struct csr *csr);
