/* Which requests can do without the API server, and their answers. */
#pragma once

#include "gate/lease_watch.h"
#include "gate/state.h"

/* A call's request as it stands now, in scratch memory. */
struct routine {
    struct call *call;
    struct request_info info;
    struct credential credential;
    const char *key;                       /* of its precedent; NULL if it can have none */
    const struct lease_watch *lease_watch; /* or NULL */
};

struct routine routine_of(struct call *call);
/* Of a watch: whether it can be told all that has changed without the API server. */
bool routine_is_current(const struct routine *routine);

/* Why it needs the API server whatever its precedent, as a constant; or NULL. */
const char *routine_exception(const struct routine *routine);
/* Why the running API server's answer is no precedent, likewise. */
const char *routine_objection(const struct routine *routine);
/* When a request can first be asked whose precedent is in force. */
int64_t routine_earliest(const struct routine *routine);
/* NULL unless it is in force. */
const struct precedent *routine_precedent(const struct routine *routine);

/* Fills in the reply, or for a watch its head, or starts a renewal that will. False if the API
 * server is needed. */
bool routine_answer(const struct routine *routine);
