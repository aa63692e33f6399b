/* Keeps a kubeconfig's credentials fresh: files are read again when they change, and an exec
 * plugin is run again when its answer expires or the server rejects it. */
#pragma once

#include "kube/kubeconfig.h"

#include <sys/queue.h>

/* The credentials of one moment. They never change; what is absent is "". */
struct identity {
    unsigned references;
    char *ca_pem, *cert_pem, *key_pem, *token;
};

struct credentials;

/* Embedded in whoever waits for a plugin. `ready` gets an identity to release, or else a failure.
 */
struct credentials_wait {
    void (*ready)(void *arg, struct identity *identity, const char *failure);
    void *arg;
    struct credentials *credentials;
    TAILQ_ENTRY(credentials_wait) link;
};

/* Both pointers are borrowed for its lifetime. */
struct credentials *credentials_new(const struct kubeconfig *config, const int64_t *plugin_timeout,
                                    struct err *err);
/* Once nobody waits. */
void credentials_free(struct credentials *credentials);

/* An identity to release; or NULL, and then `wait->ready` is called later. */
struct identity *credentials_get(struct credentials *credentials, struct credentials_wait *wait);
void credentials_stop_waiting(struct credentials_wait *wait);
/* After a 401: whether asking again may give something other than `rejected`. */
bool credentials_renew(struct credentials *credentials, const struct identity *rejected);

/* NULL is fine. */
void identity_release(struct identity *identity);
