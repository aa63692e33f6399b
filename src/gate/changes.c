#include "gate/changes.h"

#include "base/text.h"
#include "store/db.h"

#include <string.h>

enum {
    MAX_SCOPES = 4096,
    MAX_LEASES = 128,
};

#define LONG_AGO (INT64_MIN / 2)

/* Revisions. `first` is the first change in that run of the API server, and `before` the one before
 * it. */
struct scope_record {
    int64_t before, first, last, last_at;
    unsigned run;
};

struct lease_record {
    int64_t revision;
    size_t len;
    char value[];
};

/* The kinds that the API server stores under another name. */
static const char *const renamed[][2] = {
    {"controllers/", "replicationcontrollers/"},
    {"ingress/", "ingresses/"},
    {"minions/", "nodes/"},
    {"services/endpoints/", "endpoints/"},
    {"services/specs/", "services/"},
};

void changes_start(struct changes *changes, const char *prefix, int64_t revision)
{
    *changes = (struct changes){xprintf("%s/", prefix), revision, revision, LONG_AGO};
    lease_log_start(&changes->lease_log, revision);
}

static void forget(struct changes *changes, int64_t now)
{
    map_clear(&changes->scopes, free);
    map_clear(&changes->leases, free);
    lease_log_start(&changes->lease_log, changes->revision);
    changes->horizon = changes->revision;
    changes->horizon_at = now;
}

void changes_free(struct changes *changes)
{
    forget(changes, 0);
    free(changes->prefix);
}

static const char *scope_key(struct scope scope)
{
    return scope.namespace ? scratch_printf("%s/%s", scope.plural, scope.namespace) : scope.plural;
}

static void note(struct changes *changes, struct scope scope, int64_t revision, int64_t now)
{
    struct scope_record *record = map_ensure(&changes->scopes, scope_key(scope), sizeof *record);

    if (!record->last || record->run != changes->run) {
        record->before = record->last ? record->last : changes->horizon;
        record->first = revision;
        record->run = changes->run;
    }
    record->last = revision;
    record->last_at = now;
}

static void keep_lease(struct changes *changes, const char *key, const Etcd__KeyValue *kv)
{
    free(map_remove(&changes->leases, key));
    if (!kv->version || !kv->value.len || kv->value.len > LEASE_MAX_SIZE)
        return;
    /* Those in use come back with their next renewal. */
    if (changes->leases.count >= MAX_LEASES)
        map_clear(&changes->leases, free);

    struct lease_record *record = xmalloc(sizeof *record + kv->value.len);
    *record = (struct lease_record){kv->mod_revision, kv->value.len};
    memcpy(record->value, kv->value.data, record->len);
    map_put(&changes->leases, key, record);
}

static struct span value_of(const Etcd__KeyValue *kv)
{
    if (!kv || !kv->version)
        return (struct span){0};
    return (struct span){kv->value.len ? (const char *)kv->value.data : "", kv->value.len};
}

/* A key is PREFIX/[GROUP/]PLURAL/[NAMESPACE/]NAME, and only a group has a dot. */
static bool take_event(struct changes *changes, const Etcd__Event *event, int64_t now)
{
    SCRATCH;
    const Etcd__KeyValue *kv = event->kv;
    const char *key = (const char *)bytes_copy(kv->key).data;

    if (!text_starts(key, changes->prefix))
        return false;

    const char *rest = key + strlen(changes->prefix);
    bool is_lease = text_starts(rest, "leases/");
    if (is_lease)
        keep_lease(changes, key, kv);
    for (size_t i = 0; i < COUNT(renamed); i++)
        if (text_starts(rest, renamed[i][0]))
            rest = scratch_printf("%s%s", renamed[i][1], rest + strlen(renamed[i][0]));

    const char *plural = text_next(&rest, '/');
    if (plural && strchr(plural, '.'))
        plural = text_next(&rest, '/');
    if (!plural)
        return false;
    note(changes, (struct scope){plural}, kv->mod_revision, now);

    const char *namespace = text_next(&rest, '/');
    if (namespace && text_next(&rest, '/'))
        note(changes, (struct scope){plural, namespace}, kv->mod_revision, now);
    if (is_lease && namespace)
        lease_log_add(&changes->lease_log, &(struct lease_change){.revision = kv->mod_revision,
                                                                  now,
                                                                  value_of(event->prev_kv),
                                                                  value_of(kv),
                                                                  namespace});
    return !is_lease;
}

bool changes_take(struct changes *changes, const struct db_history *history, int64_t revision,
                  int64_t now)
{
    bool is_whole = history->from == changes->revision + 1 && history->through == revision;
    bool matters = false;

    changes->revision = revision;
    if (!is_whole || changes->scopes.count >= MAX_SCOPES) {
        forget(changes, now);
        return true;
    }
    for (size_t i = 0; i < history->len; i++)
        matters |= take_event(changes, history->events[i], now);
    return matters;
}

void changes_end_run(struct changes *changes)
{
    changes->run++;
}

int64_t changes_last_time(const struct changes *changes, struct scope scope)
{
    const struct scope_record *record = map_get(&changes->scopes, scope_key(scope));

    return record ? record->last_at : changes->horizon_at;
}

bool changes_none_since(const struct changes *changes, struct scope scope, int64_t revision)
{
    const struct scope_record *record = map_get(&changes->scopes, scope_key(scope));

    return revision >= (record ? record->last : changes->horizon) && revision <= changes->revision;
}

int64_t changes_same_until(const struct changes *changes, struct scope scope, int64_t revision)
{
    const struct scope_record *record = map_get(&changes->scopes, scope_key(scope));

    if (changes_none_since(changes, scope, revision))
        return changes->revision;
    return record && revision >= record->before && revision < record->first ? record->first - 1
                                                                            : revision;
}

const char *changes_lease_key(const struct changes *changes, const char *namespace,
                              const char *name)
{
    return scratch_printf("%sleases/%s/%s", changes->prefix, namespace, name);
}

struct lease changes_lease(const struct changes *changes, const char *key)
{
    const struct lease_record *record = map_get(&changes->leases, key);

    return record ? (struct lease){{record->value, record->len}, record->revision}
                  : (struct lease){0};
}
