#include "reconcile/limits.h"

#include "contract/names.h"
#include "kube/quantity.h"
#include "reconcile/internal.h"

#include <inttypes.h>

enum {
    /* A label or a condition must still reach a copy when the rest is full, so changes of this many
     * bytes have a further part of the limit to themselves. */
    SMALL_GROWTH = 1024,
    SMALL_GROWTH_PARTS = 10,
};

/* Both figures include the writes that are on their way. */
struct tally {
    struct tally *next;
    struct limits *limits;
    struct cache *cache;
    struct limit limit;
    int64_t count;
};

struct limits {
    const char *tenant;
    struct limit limit;
    int64_t bytes;
    struct tally *tallies;
};

static void add_object(struct tally *tally, struct span object, int sign)
{
    struct span label = scan_field(scan_get(object, "metadata.labels"), LABEL_TENANT);

    if (label.len && text_eq(scan_str(label, ""), tally->limits->tenant)) {
        tally->count += sign;
        tally->limits->bytes += sign * (int64_t)object.len;
    }
}

static void on_change(void *tally, struct cache_event *event)
{
    add_object(tally, event->before, -1);
    add_object(tally, event->after, 1);
}

static int64_t size_of(const json_t *object)
{
    return (int64_t)json_dumpb(object, NULL, 0, JSON_COMPACT);
}

static int64_t growth_of(const struct action *action)
{
    SCRATCH;

    if (action->verb == VERB_CREATE)
        return size_of(action->body);
    return size_of(js_merge_patch(action->current, action->body)) - size_of(action->current);
}

static bool has_room(const struct limits *limits, const struct action *action, int64_t growth)
{
    int64_t most = limits->limit.most;

    if (action->verb == VERB_UPDATE && growth <= SMALL_GROWTH) {
        /* Such as a token that is renewed. Its size is not the tenant's to raise. */
        if (obj_annotation(action->current, ANNOTATION_ROLE))
            return true;
        most += most / SMALL_GROWTH_PARTS;
    }
    return !most || growth <= 0 || limits->bytes + growth <= most;
}

static struct tally *find_tally(const struct action *action)
{
    const struct limits *limits = action->run->executor->limits;
    struct tally *tally = limits ? limits->tallies : NULL;

    while (tally && tally->cache != action->cache)
        tally = tally->next;
    return tally;
}

const char *limits_reserve(struct action *action)
{
    bool is_create = action->verb == VERB_CREATE;
    struct tally *tally = is_create || action->verb == VERB_UPDATE ? find_tally(action) : NULL;

    if (!tally || !action->options.subject)
        return NULL;

    struct limits *limits = tally->limits;
    int64_t growth = growth_of(action);
    if (is_create && tally->limit.most && tally->count >= tally->limit.most)
        return scratch_printf("this cluster has reached its limit of %" PRId64 " %s on the host; "
                              "delete some, or have the host's administrator raise %s",
                              tally->limit.most, cache_resource(tally->cache)->plural,
                              tally->limit.setting);
    if (!has_room(limits, action, growth))
        return scratch_printf(
            "this cluster's objects on the host would pass their limit of %s in "
            "all; delete or shrink some, or have the host's administrator raise %s",
            quantity_from_units(limits->limit.most, QUANTITY_BINARY), limits->limit.setting);
    action->reserved_in = tally;
    action->reserved_bytes = growth > 0 ? growth : 0;
    limits->bytes += action->reserved_bytes;
    tally->count += is_create;
    return NULL;
}

void limits_release(struct action *action)
{
    struct tally *tally = action->reserved_in;

    if (!tally)
        return;
    tally->limits->bytes -= action->reserved_bytes;
    tally->count -= action->verb == VERB_CREATE;
    action->reserved_in = NULL;
}

static void stop(void *limits)
{
    for (struct tally *tally = ((struct limits *)limits)->tallies; tally; tally = tally->next)
        cache_unsubscribe(tally->cache, tally);
}

void limits_start(struct executor *executor, const char *tenant, struct limit bytes)
{
    executor->limits = executor_alloc(executor, sizeof *executor->limits);
    *executor->limits = (struct limits){tenant, bytes};
    executor_on_free(executor, stop, executor->limits);
}

void limits_add(struct executor *executor, struct cache *cache, struct limit count)
{
    struct limits *limits = executor->limits;
    struct tally *tally = executor_alloc(executor, sizeof *tally);

    *tally = (struct tally){limits->tallies, limits, cache, count};
    limits->tallies = tally;
    cache_subscribe(cache, (struct cache_listener){on_change, NULL, tally});
}
