#include "kube/catalog.h"

#include "base/log.h"
#include "kube/client.h"
#include "net/loop.h"

#include <string.h>

#define AGGREGATED "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
#define FIRST_DELAY (SECOND / 10)

/* The server updates its answer some time after it reports a change, so one read is not enough. */
enum {
    FOLLOW_UPS = 4
};

/* A server that is starting answers before it knows its CRDs, hence the first. */
static const char *const steps[] = {(PATH_IS_USABLE), "/api", "/apis"};

struct kind_set {
    struct arena memory;
    const struct kind *kinds;
    struct map by_id, by_kind;
    json_t *broken;
};

struct catalog {
    struct cluster *cluster;
    struct cache *sources[2];
    struct kind_set published, draft;
    size_t step;
    struct kube_call *call;
    struct timer next;
    unsigned reads;          /* since the last cause for one */
    bool wanted, is_current; /* a read that has yet to begin is wanted */
    void (*on_change)(void *arg);
    void *arg;
};

static void kind_set_free(struct kind_set *set)
{
    map_clear(&set->by_id, NULL);
    map_clear(&set->by_kind, NULL);
    arena_free(&set->memory);
    *set = (struct kind_set){0};
}

static const char *kind_key(const char *api_version, const char *kind)
{
    return key_join(key_namespace(api_version), kind);
}

/* Versions come best first, so the first of a name stays. */
static void kind_set_add(struct kind_set *set, struct kind found)
{
    const char *key = kind_key(found.resource.api_version, found.resource.kind);

    if (map_get(&set->by_id, found.id))
        return;

    SCRATCH_IN(&set->memory);
    struct kind *kind = scratch_memdup(&found, sizeof found);
    kind->next = set->kinds;
    kind->id = scratch_strdup(found.id);
    kind->resource.api_version = scratch_strdup(found.resource.api_version);
    kind->resource.kind = scratch_strdup(found.resource.kind);
    kind->resource.plural = scratch_strdup(found.resource.plural);
    set->kinds = kind;
    map_put(&set->by_id, kind->id, kind);
    if (!map_get(&set->by_kind, key))
        map_put(&set->by_kind, key, kind);
}

static void read_resource(struct kind_set *set, const char *api_version, struct span entry)
{
    SCRATCH;
    const char *plural = scan_str(entry, "resource"), *group = key_namespace(api_version);
    const json_t *verbs = scan_tree(entry, "verbs");
    struct kind kind = {
        .resource = {api_version, scan_str(entry, "responseKind.kind"), plural,
                     text_eq(scan_str(entry, "scope"), "Namespaced")},
        .id = *group ? scratch_printf("%s.%s", plural, group) : plural,
        .can_watch = js_find(verbs, "", "watch") != NULL,
        .can_delete_collection = js_find(verbs, "", "deletecollection") != NULL,
    };

    if (*plural && !strchr(plural, '/') && js_find(verbs, "", "list") &&
        js_find(verbs, "", "delete"))
        kind_set_add(set, kind);
}

static void note_broken(struct catalog *catalog, const char *api_version)
{
    for (const struct kind *old = catalog->published.kinds; old; old = old->next)
        if (text_eq(old->resource.api_version, api_version))
            kind_set_add(&catalog->draft, *old);

    SCRATCH_IN(&catalog->draft.memory);
    if (!catalog->draft.broken)
        catalog->draft.broken = json_array();
    js_add_str(catalog->draft.broken, api_version);
}

static void read_group(struct catalog *catalog, struct span group)
{
    SCRATCH;
    struct span versions = scan_get(group, "versions");

    for (struct span version = {0}; scan_next_item(versions, &version);) {
        const char *api_version =
            key_join(scan_str(group, "metadata.name"), scan_str(version, "version"));
        struct span resources = scan_get(version, "resources");

        if (text_eq(scan_str(version, "freshness"), "Stale"))
            note_broken(catalog, api_version);
        else
            for (struct span entry = {0}; scan_next_item(resources, &entry);)
                read_resource(&catalog->draft, api_version, entry);
    }
}

static bool kind_sets_equal(const struct kind_set *a, const struct kind_set *b)
{
    for (const struct kind *kind = a->kinds; kind; kind = kind->next) {
        const struct kind *other = map_get(&b->by_id, kind->id);

        if (!other || !resource_equal(&kind->resource, &other->resource) ||
            kind->can_watch != other->can_watch)
            return false;
    }
    return a->by_id.count == b->by_id.count && text_eq(js_dump(a->broken), js_dump(b->broken));
}

static void publish(struct catalog *catalog)
{
    js_sort_by(catalog->draft.broken, "");
    catalog->is_current = !catalog->wanted;
    if (kind_sets_equal(&catalog->draft, &catalog->published))
        return;
    kind_set_free(&catalog->published);
    catalog->published = catalog->draft;
    catalog->draft = (struct kind_set){0};
    catalog->on_change(catalog->arg);
}

static void end_read(struct catalog *catalog, bool failed)
{
    unsigned earlier = catalog->reads++;

    kind_set_free(&catalog->draft);
    catalog->step = 0;
    if (catalog->wanted)
        timer_start(&catalog->next, FIRST_DELAY);
    else if (failed)
        timer_start(&catalog->next, clock_backoff(earlier, FIRST_DELAY, 10 * SECOND));
    else if (earlier < FOLLOW_UPS || catalog->published.broken)
        timer_start(&catalog->next, clock_backoff(earlier, 5 * FIRST_DELAY, MINUTE));
}

static void send_step(void *arg);

static void on_reply(void *arg, const struct kube_reply *reply)
{
    struct catalog *catalog = arg;
    struct span groups = scan_get(reply->body, "items");

    catalog->call = NULL;
    if (!kube_ok(reply) || (catalog->step && scan_is_cut_short(groups))) {
        log_write(catalog->reads == 8 ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG,
                  "cannot read the %s's kinds: %s: %s", catalog->cluster->name,
                  steps[catalog->step], kube_ok(reply) ? "the reply is malformed" : reply->message);
        end_read(catalog, true);
        return;
    }
    for (struct span group = {0}; scan_next_item(groups, &group);)
        read_group(catalog, group);
    if (++catalog->step < COUNT(steps)) {
        send_step(catalog);
        return;
    }
    publish(catalog);
    end_read(catalog, false);
}

static void send_step(void *arg)
{
    struct catalog *catalog = arg;

    if (!catalog->step)
        catalog->wanted = false;
    catalog->call = kube_send(catalog->cluster->client,
                              &(struct kube_request){.path = steps[catalog->step],
                                                     .accept = catalog->step ? AGGREGATED : NULL,
                                                     .on_done = on_reply,
                                                     .arg = catalog});
}

void catalog_refresh(struct catalog *catalog)
{
    if (!catalog->call && !catalog->wanted)
        timer_start(&catalog->next, FIRST_DELAY);
    catalog->wanted = true;
    catalog->is_current = false;
}

static void on_cause(void *arg)
{
    struct catalog *catalog = arg;

    catalog->reads = 0;
    catalog_refresh(catalog);
}

static void on_source(void *arg, struct cache_event *event UNUSED)
{
    on_cause(arg);
}

struct catalog *catalog_new(struct cluster *cluster, void (*on_change)(void *arg), void *arg)
{
    struct catalog *catalog = NEW(struct catalog);
    const struct cache_options skeleton = {.skeleton = true};

    *catalog = (struct catalog){
        .cluster = cluster,
        .sources = {cluster_cache_with(cluster, &RES_CRDS, skeleton),
                    cluster_cache_with(cluster, &RES_API_SERVICES, skeleton)},
        .next = {send_step, catalog},
        .on_change = on_change,
        .arg = arg,
    };
    for (size_t i = 0; i < COUNT(catalog->sources); i++)
        cache_subscribe(catalog->sources[i], (struct cache_listener){on_source, NULL, catalog});
    discovery_subscribe(cluster->discovery, on_cause, catalog);
    on_cause(catalog);
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < COUNT(catalog->sources); i++)
        cache_unsubscribe(catalog->sources[i], catalog);
    discovery_unsubscribe(catalog->cluster->discovery, catalog);
    if (catalog->call)
        kube_cancel(catalog->call);
    timer_stop(&catalog->next);
    kind_set_free(&catalog->published);
    kind_set_free(&catalog->draft);
    free(catalog);
}

const struct kind *catalog_kinds(const struct catalog *catalog)
{
    return catalog->published.kinds;
}

const struct kind *catalog_get(const struct catalog *catalog, const char *id)
{
    return map_get(&catalog->published.by_id, id);
}

const struct kind *catalog_find(const struct catalog *catalog, const char *api_version,
                                const char *kind)
{
    return map_get(&catalog->published.by_kind, kind_key(api_version, kind));
}

const json_t *catalog_broken(const struct catalog *catalog)
{
    return catalog->published.broken;
}

bool catalog_is_current(const struct catalog *catalog)
{
    return catalog->is_current;
}

bool catalog_reads(const struct catalog *catalog, const struct cache *cache)
{
    return cache == catalog->sources[0] || cache == catalog->sources[1];
}
