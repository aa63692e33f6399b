#include "gate/leaders.h"

#include "base/clock.h"

/* The slowest elections try twice a minute. */
#define GONE_AFTER MINUTE
/* A kubelet takes up to 90 seconds to replace the file, and client-go a minute to read it. */
#define TOKEN_DELAY (5 * MINUTE)

enum {
    MAX_COUNT = 256
};

static void free_leader(void *arg)
{
    struct leader *leader = arg;

    need_free(&leader->need);
    free(leader->pod_key);
    free(leader);
}

void leaders_clear(struct leaders *leaders)
{
    map_clear(&leaders->by_uid, free_leader);
}

static void drop_gone(struct leaders *leaders)
{
    MAP_EACH (slot, &leaders->by_uid)
        if (clock_monotonic() > ((struct leader *)slot->value)->need.at + GONE_AFTER)
            free_leader(map_remove(&leaders->by_uid, slot->key));
}

struct leader *leaders_find(struct leaders *leaders, const struct credential *credential)
{
    if (!credential->pod_uid)
        return NULL;

    struct leader *leader = map_get(&leaders->by_uid, credential->pod_uid);
    if (leader)
        return leader;
    drop_gone(leaders);
    if (leaders->by_uid.count >= MAX_COUNT)
        return NULL;
    leader = NEW_WITH(struct leader, .pod_key = xstrdup(credential->pod_key));
    map_put(&leaders->by_uid, credential->pod_uid, leader);
    return leader;
}

const struct leader *leaders_outdated(struct leaders *leaders, const struct proxy_options *options)
{
    drop_gone(leaders);
    MAP_EACH (slot, &leaders->by_uid) {
        SCRATCH;
        const struct leader *leader = slot->value;
        int64_t newest = options->token_issued_at(options->arg, leader->pod_key, slot->key);

        if (newest > leader->issued_at && (clock_now() - TOKEN_DELAY) / SECOND < newest)
            return leader;
    }
    return NULL;
}
