/* How to reach a server of S3's protocol: AWS's usual variables, from the environment or a Secret.
 */
#pragma once

#include "kube/session.h"

/* In scratch memory. */
struct s3_access {
    const char *origin;   /* for errors, such as "the environment" */
    const char *endpoint; /* NULL for AWS */
    const char *region, *key_id, *secret_key;
    const char *token, *ca_file, *ca_pem; /* or NULL */
};

bool s3_access_from_environment(struct s3_access *access, struct err *err);
/* `secret` is NAMESPACE/NAME, or a name in `namespace`. The environment then does not count. */
bool s3_access_from_secret(struct s3_access *access, struct session *session, const char *namespace,
                           const char *secret, struct err *err);
