/* Signs pods' tokens with the API server's key, which spares it a request for each pod of a burst.
 * The API server stays the authority on what a token says: the signer only repeats, for other pods,
 * a token from the last minute whose header and claims it could have made exactly. It signs nothing
 * while an admission webhook or policy applies to token requests. */
#pragma once

#include "reconcile/reconciler.h"

struct token_signer;

/* Lasts as long as the executor. `minor` is that of the tenant's Kubernetes version. */
struct token_signer *token_signer_new(struct executor *executor, struct cluster *tenant, int minor,
                                      const char *key_pem);

/* In both, `signer` may be NULL, and `source` is a `serviceAccountToken` of the pod's volumes. */

/* `token` is the API server's answer for them. */
void token_signer_learn(struct token_signer *signer, const json_t *pod, const json_t *source,
                        const char *token, int64_t now);
/* In scratch memory. NULL if the API server must be asked. */
const char *token_signer_sign(struct token_signer *signer, const json_t *pod, const json_t *source,
                              int64_t now);
