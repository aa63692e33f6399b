/* Finds a name's addresses off the loop. */
#pragma once

#include "net/address.h"

enum {
    LOOKUP_MAX_ADDRESSES = 8
};

struct lookup_result {
    struct address addresses[LOOKUP_MAX_ADDRESSES];
    size_t count;
    const char *failure; /* static; why there are none */
};

struct lookup;

/* `done` is called once, later and in a scratch scope, after the lookup is freed. */
struct lookup *lookup_start(const char *name, uint16_t port,
                            void (*done)(void *arg, const struct lookup_result *result), void *arg);
/* For shutdown: waits for the resolver, and calls nothing. NULL is fine. */
void lookup_abandon(struct lookup *lookup);
