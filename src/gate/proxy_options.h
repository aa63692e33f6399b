/* What the proxy needs from the tenant around it. */
#pragma once

#include "base/json.h"
#include "gate/credential.h"
#include "gate/request_info.h"
#include "gate/tls_contexts.h"
#include "net/address.h"

enum proxy_state {
    PROXY_AWAKE,
    PROXY_ASLEEP,
    PROXY_WAKING,
};

/* Its strings must outlast the proxy. */
struct proxy_options {
    struct tls_files files;
    int minor;          /* of the API server's version */
    const char *issuer; /* of its tokens */
    size_t max_requests;

    /* Without a store, nothing is answered asleep. */
    struct store *store;
    const char *prefix;

    /* Whether the API server serves that API from the store. False while it is not running. */
    bool (*is_stored)(void *arg, const char *group, const char *version);
    /* Whether `objection` knows all that it goes by, which after a wake takes a moment. */
    bool (*is_informed)(void *arg);
    /* Why an answer of the running API server must not be a precedent, or NULL. */
    const char *(*objection)(void *arg, const struct request_info *info,
                             const struct credential *credential);
    /* When the pod's newest token was issued, in seconds; 0 if that is not known. */
    int64_t (*token_issued_at)(void *arg, const char *pod_key, const char *pod_uid);
    /* A request waits for the API server, or a watch has missed a change. */
    void (*wake)(void *arg);
    /* The API server has answered somebody other than a service account. */
    void (*on_user)(void *arg, const struct address *peer);
    void *arg;
};
