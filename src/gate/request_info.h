/* What a request asks for, if it is of a sort that can be answered asleep. Anything that the API
 * server might read differently is REQUEST_OTHER. */
#pragma once

#include "gate/http/message.h"

enum request_kind {
    REQUEST_OTHER,
    REQUEST_HEALTH, /* also /version */
    REQUEST_DISCOVERY,
    REQUEST_METRICS,
    REQUEST_LEASE_READ,
    REQUEST_LEASE_WRITE,
    REQUEST_WATCH,
};

/* In scratch memory. What a request lacks is NULL or 0. */
struct request_info {
    enum request_kind kind;
    const char *verb; /* as authorization has it */
    const char *path;
    const char *group, *version, *plural, *namespace, *name;
    /* The parameters that stay the same when it is repeated, each after a '&', still escaped. */
    const char *query;

    /* Of a watch. */
    int64_t revision;  /* 0 if it does not go on from one */
    const char *start; /* the parameters that say where it starts, likewise */
    int64_t timeout;
    bool wants_bookmarks;
};

struct request_info request_info(const struct message *request);
