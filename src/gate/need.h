/* A request that needs the API server, as `sublet status` shows it. */
#pragma once

#include "base/json.h"
#include "net/address.h"

/* Its strings are on the heap. */
struct need {
    int64_t at; /* monotonic */
    char *user, *request, *why;
    struct address peer;
};

void need_free(struct need *need);
/* {user, request, why, address, ip, time} */
json_t *need_json(const struct need *need);
