#pragma once

#include "kube/client.h"
#include "support/world.h"

/* world_clock.c */
void world_clock_reset(void);
/* Fires the next timer that is due by `deadline`; with none, moves the clock there. */
bool world_clock_step(int64_t deadline);

/* world_random.c */
void world_random_reset(uint64_t seed);

/* world_store.c */
struct change {
    struct change *next;
    enum side side;
    int64_t version;
    const char *plural, *line;
    const json_t *labels;
};

extern struct change *world_changes;
void world_store_reset(void);
int64_t world_store_version(void);
json_t *world_store_list(enum side side, const char *plural);
/* Fills in `status`, and `reply` or `message`. */
void world_store_serve(struct world_request *request, bool from_sublet);

/* world_wire.c */
extern char world_sides[2];
void world_wire_reset(uint64_t seed);
void world_wire_notify(void);

/* world.c */
void world_trace(const char *fmt, ...) PRINTF_LIKE(1, 2);
void world_note_write(const struct world_request *request);
