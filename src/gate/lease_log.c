#include "gate/lease_log.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <string.h>

/* For a client to open its next watch, and for a bookmark to come. */
#define KEPT_FOR (15 * SECOND)

enum {
    MAX_BYTES = 256 << 10
};

static void drop_oldest(struct lease_log *log)
{
    struct lease_change *oldest = STAILQ_FIRST(&log->changes);

    STAILQ_REMOVE_HEAD(&log->changes, link);
    log->since = oldest->revision;
    log->bytes -= oldest->size;
    free(oldest);
}

void lease_log_start(struct lease_log *log, int64_t revision)
{
    while (!STAILQ_EMPTY(&log->changes))
        drop_oldest(log);
    STAILQ_INIT(&log->changes);
    log->since = revision;
}

static size_t kept_size(struct span value)
{
    return value.len <= LEASE_MAX_SIZE ? value.len : 0;
}

static struct span keep(char **room, struct span value)
{
    struct span kept = {value.start ? *room : NULL, kept_size(value)};

    if (value.start)
        *room = mempcpy(*room, value.start, kept.len);
    return kept;
}

void lease_log_add(struct lease_log *log, const struct lease_change *change)
{
    size_t name_size = strlen(change->namespace) + 1;
    size_t size = sizeof *change + kept_size(change->before) + kept_size(change->after) + name_size;
    struct lease_change *copy = xmalloc(size);
    char *room = (char *)(copy + 1);

    *copy = *change;
    copy->size = size;
    copy->before = keep(&room, change->before);
    copy->after = keep(&room, change->after);
    copy->namespace = memcpy(room, change->namespace, name_size);
    STAILQ_INSERT_TAIL(&log->changes, copy, link);
    log->bytes += size;
    while (log->bytes > MAX_BYTES || STAILQ_FIRST(&log->changes)->at < change->at - KEPT_FOR)
        drop_oldest(log);
}
