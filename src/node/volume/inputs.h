/* What volumes need from the API server by request: tokens, and the volumes behind claims. */
#pragma once

#include "node/node.h"

struct volume_inputs {
    struct node *node;
    const json_t *pod;
    const json_t *tokens, *bound; /* those at hand, as in pod/facts.h */
    /* They may be called after the planner has returned, while its plan lasts. */
    void (*on_token)(const struct volume_inputs *inputs, const char *key, const char *token);
    /* With the PersistentVolume, or else a problem. */
    void (*on_claim)(struct plan *plan, const struct volume_inputs *inputs, const char *volume,
                     json_t *bound, const char *problem);
};

/* Asks for those that are missing or old. `inputs` is in the plan's scratch memory. */
void volume_inputs_plan_tokens(struct plan *plan, const struct volume_inputs *inputs,
                               const json_t *volume);
void volume_inputs_plan_claim(struct plan *plan, const struct volume_inputs *inputs,
                              const json_t *volume);

/* Of the TokenRequest for a pod, and for an {audience, expirationSeconds}. */
const char *volume_token_path(const json_t *pod);
json_t *volume_token_request(const json_t *pod, const json_t *source);
int64_t volume_token_seconds(const json_t *source);
/* At 80% of the life that was asked for or granted, and within a day. 0 if it is no token. */
int64_t volume_token_renewal(const char *token, int64_t requested_seconds);
