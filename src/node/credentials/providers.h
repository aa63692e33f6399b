/* Runs the node's image credential providers, and keeps their answers for as long as they allow. */
#pragma once

#include "node/node.h"

struct credential_lookup;

/* Once, later and in a scratch scope, after the lookup is freed. `credentials` is as from
 * `registry_credentials`. A provider that fails adds none, and causes an Event. */
typedef void credentials_fn(void *arg, json_t *credentials);

bool providers_start(struct node *node, struct err *err);
/* Once no lookup is under way. */
void providers_stop(struct node *node);

struct credential_lookup *providers_look_up(struct node *node, const json_t *pod, const char *image,
                                            credentials_fn *done, void *arg);
/* No callback follows. NULL is fine. */
void providers_cancel(struct credential_lookup *lookup);
