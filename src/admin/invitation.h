/* What a machine needs to join a tenant with private nodes. */
#pragma once

#include "kube/session.h"

struct invitation {
    const char *server, *ca_pem, *ca_hash, *token;
    const json_t *settings;
};

/* All but the token. */
bool invitation_read(struct session *session, struct invitation *invitation, struct err *err);
/* Makes a bootstrap token in the tenant. NULL on failure. */
const char *invitation_token(struct session *session, int64_t ttl, struct err *err);
