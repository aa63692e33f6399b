/* From the bytes of a query to the bytes of its answer. */
#pragma once

#include "dns/forward.h"
#include "dns/table.h"

enum {
    DNS_MAX_QUERY = 1024
};

struct dns_sources {
    const struct dns_table *table;
    const struct dns_settings *settings;
    struct dns_forwarder *forwarder;
};

/* `done` comes once, perhaps before this returns. Its `answer` is empty if none is due. */
void dns_answer(const struct dns_sources *sources, struct span bytes, bool over_tcp,
                void (*done)(void *arg, struct span answer), void *arg);
