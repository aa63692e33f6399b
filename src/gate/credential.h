/* Who a client says it is. The gate verifies a certificate, and the API server a token. */
#pragma once

#include "gate/changes.h"
#include "gate/http/message.h"

#include <openssl/ssl.h>

enum {
    /* From this minor version on, the API server reads a UID from a certificate. */
    CERTIFICATE_UID_SINCE = 33
};

/* Zeroed if the client showed none. */
struct client_certificate {
    bool is_shown;
    /* The rest only if it was verified. */
    char *user, *digest;
    char *headers; /* the front proxy's, as lines of HTTP/1.1 */
    int64_t expires;
};

/* After a handshake. `minor` is the API server's, which decides what it reads from one. */
struct client_certificate client_certificate_read(const SSL *tls, int minor);
void client_certificate_free(struct client_certificate *certificate);
bool client_certificate_is_valid(const struct client_certificate *certificate, int64_t now);

enum {
    CREDENTIAL_MAX_OBJECTS = 2
};

/* In scratch memory. A token's claims mean something only once the API server has accepted it. */
struct credential {
    const char *id;   /* a digest of all in the request that bears on who it is from */
    const char *user; /* "" if it is not known */
    bool is_anonymous, is_service_account, impersonates;
    /* Nothing decides its validity but the time and `objects`, and it has not expired. */
    bool is_local;
    struct credential_object {
        struct scope scope;
        const char *name; /* NULL ends the list */
    } objects[CREDENTIAL_MAX_OBJECTS + 1];
    /* Of a token that is bound to a pod; NULL otherwise. */
    const char *pod_key, *pod_uid;
    int64_t issued_at; /* in seconds */
};

/* `issuer` is that of the tenant's own tokens. */
struct credential credential_of(const struct client_certificate *certificate,
                                const struct message *request, const char *issuer, int64_t now);

/* The head of a request as the API server is to get it, up to its framing headers, in scratch
 * memory. It belongs on a connection with the front proxy's certificate if, and only if,
 * `client_certificate_is_valid`. `without` is a header to leave out, or "". */
const char *credential_forward(const struct client_certificate *certificate,
                               const struct message *request, const char *target,
                               const char *without, int64_t now);
