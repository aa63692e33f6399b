/* Reports a tripped breaker: which field, and who else writes it. */
#include "base/log.h"
#include "base/metrics.h"
#include "reconcile/internal.h"
#include "reconcile/plan.h"

#include <string.h>

static const struct metric write_fights_metric = {
    "sublet_write_fights_total", "Times that a field was given up to another writer."};

/* Whether a managedFields tree holds `field`. Its keys may contain dots, so they lead the walk. */
static bool manages(const json_t *fields, const char *field)
{
    field += strspn(field, ".");
    if (!*field)
        return true;
    JS_EACH_KEY (key, inner, fields) {
        const char *step = text_starts(key, "f:") ? key + 2 : "[]";

        if (text_starts(field, step) && strchr(".[", field[strlen(step)]) &&
            manages(inner, field + strlen(step)))
            return true;
    }
    /* An atomic list or struct is owned whole. */
    return json_is_object(fields) && !json_object_size(fields);
}

/* Whoever removes a field owns nothing, so then the latest other writer is the best guess. */
static const char *other_writer(const json_t *object, const char *field)
{
    const char *latest = "unknown";
    int64_t latest_time = 0;

    JS_EACH (entry, js_get(object, "metadata.managedFields")) {
        if (js_is(entry, "manager", "sublet"))
            continue;
        if (js_len(entry, "fieldsV1") && manages(js_get(entry, "fieldsV1"), field))
            return js_str(entry, "manager");
        if (js_time(entry, "time") >= latest_time) {
            latest_time = js_time(entry, "time");
            latest = js_str(entry, "manager");
        }
    }
    return latest;
}

struct write_conflict {
    const struct action *action;
    json_t *changes;
};

static void report(struct plan *plan, void *arg, json_t *object)
{
    const struct write_conflict *conflict = arg;
    const struct action *action = conflict->action;
    const char *kind = cache_resource(action->cache)->kind;

    JS_EACH (change, conflict->changes) {
        const char *field = js_str(change, "field"), *writer = other_writer(object, field);
        const char *message = action_translate(
            action, scratch_printf("%s of %s %s on the %s keeps being changed back by %s; sublet "
                                   "stops writing it for a while",
                                   js_str(change, "path"), kind, key_name(action->key),
                                   action->cluster->name, writer));

        log_warn("%s", message);
        metrics_add(&write_fights_metric, 1, "kind", kind, "field", field, "writer", writer, NULL);
        if (action->options.subject)
            plan_warn(plan, action->options.subject, "WriteConflict", "%s", message);
    }
}

void write_conflict_count(const struct action *action)
{
    JS_EACH (change, action->changes)
        breaker_count(&action->run->executor->breaker, action->uid, js_str(change, "path"),
                      (uint64_t)js_int(change, "hash"));
}

bool write_conflict_check(const struct action *action)
{
    struct write_conflict *conflict = SCRATCH_NEW(struct write_conflict, action, json_array());

    JS_EACH (change, action->changes)
        if (breaker_trip(&action->run->executor->breaker, action->uid, js_str(change, "path"),
                         (uint64_t)js_int(change, "hash")))
            json_array_append(conflict->changes, change);
    if (!json_array_size(conflict->changes))
        return false;

    /* Caches hold no managedFields, so the object is read whole, while the rival's value stands. */
    plan_request(&action->run->plan, action->cluster, "GET", action_object_path(action), NULL,
                 .then = report, .arg = conflict, .silent = true);
    return true;
}
