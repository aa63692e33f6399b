/* What a machine needs to join a tenant with private nodes. */
#pragma once

#include "kube/session.h"

struct join_info {
    const char *server, *ca_pem, *ca_hash, *token;
    const json_t *settings;
};

/* All but the token. */
bool join_info_read(struct session *session, struct join_info *info, struct err *err);
/* Makes a bootstrap token in the tenant. NULL on failure. */
const char *join_token_create(struct session *session, int64_t ttl, struct err *err);
