/* From a desired object to the smallest patch, and from the reply to what the server rewrote. */
#include "base/digest.h"
#include "base/metrics.h"
#include "model/condition.h"
#include "reconcile/diff.h"
#include "reconcile/internal.h"
#include "reconcile/reconciler.h"

static const struct metric writes_skipped_metric = {"sublet_writes_skipped_total",
                                                    "Updates not sent, since nothing differed."};

struct comparison {
    struct plan *plan;
    struct executor *executor;
    const struct cache *cache;
    const json_t *stored;
    /* A server treats every status of a built-in kind alike. Anything else may pass through
     * webhooks and defaults that depend on the object, so it teaches only about that object. */
    bool teaches_about_kind;
    bool has_marks, is_tripped, ignore_additions;
    json_t *changes;
};

static struct comparison comparison_new(struct plan *plan, const struct cache *cache,
                                        const json_t *stored, const struct action_options *options)
{
    struct executor *executor = plan->run->executor;

    return (struct comparison){
        plan,
        executor,
        cache,
        stored,
        text_eq(options->subresource, "status") && resource_is_builtin(cache_resource(cache)),
        server_rewrites_has_marks(executor->rewrites, cache_cluster(cache), obj_uid(stored)),
        breaker_is_tripped(&executor->breaker, obj_uid(stored)),
        .changes = json_array(),
    };
}

static uint64_t rewrite_mark(const struct difference *difference)
{
    return digest_number(difference_path(difference), js_dump(difference->want),
                         js_dump(difference->have), NULL);
}

static uint64_t value_hash(const struct difference *difference)
{
    return digest_number(js_dump(difference->want), NULL);
}

/* The field, if its absence here may mean that the server knows no such field. */
static const char *missing_field(const struct comparison *comparison,
                                 const struct difference *difference)
{
    if (!comparison->teaches_about_kind || difference->have || difference_in_map(difference))
        return NULL;
    return difference_field(difference);
}

static bool is_nowhere(const struct comparison *comparison, const char *field)
{
    return !json_array_size(js_select(comparison->stored, field));
}

static bool is_pointless(const struct comparison *comparison, const struct difference *difference)
{
    struct server_rewrites *rewrites = comparison->executor->rewrites;
    const struct cluster *cluster = cache_cluster(comparison->cache);
    const char *field = missing_field(comparison, difference);

    if (field &&
        server_rewrites_is_dropped(
            rewrites, cluster,
            scratch_printf("%s %s", cache_resource(comparison->cache)->plural, field)) &&
        is_nowhere(comparison, field))
        return true;
    return comparison->has_marks && !difference->nested &&
           server_rewrites_has_mark(rewrites, cluster, obj_uid(comparison->stored),
                                    rewrite_mark(difference));
}

static bool leave_out(void *arg, const struct difference *difference)
{
    struct comparison *comparison = arg;

    if (is_pointless(comparison, difference))
        return true;
    if (difference->nested)
        return false;

    const char *path = difference_path(difference);
    uint64_t hash = value_hash(difference);
    int64_t wait = comparison->is_tripped ? breaker_wait(&comparison->executor->breaker,
                                                         obj_uid(comparison->stored), path, hash)
                                          : 0;
    if (wait)
        run_again_in(comparison->plan->run, wait);
    else
        json_array_append(comparison->changes,
                          json_pack("{so so sI}", "path", js_string(path), "field",
                                    js_string(difference_field(difference)), "hash",
                                    (json_int_t)hash));
    return wait > 0;
}

static void keep_transition_times(json_t *desired, const json_t *current, int64_t now)
{
    JS_EACH (condition, js_get(desired, "status.conditions")) {
        const json_t *old = condition_find(current, js_str(condition, "type"));
        json_t *old_time = js_get(old, "lastTransitionTime");
        const json_t *time = js_get(condition, "lastTransitionTime");

        if (old && js_is(old, "status", js_str(condition, "status")))
            js_set(condition, "lastTransitionTime", old_time);
        else if (!time || json_equal(time, old_time))
            js_set_str(condition, "lastTransitionTime", clock_format(now));
    }
}

/* The owned part of `desired`, under the rules that hold for every planner. */
static json_t *owned_part(const struct plan *plan, const json_t *current, const json_t *desired,
                          const struct action_options *options)
{
    json_t *part = json_object();
    const char *set_once = options->set_once;

    js_copy_fields(part, desired, options->owned);
    if (!options->verbatim)
        keep_transition_times(part, current, plan->now);
    for (const char *path; (path = text_next(&set_once, ' '));)
        if (js_get(current, path))
            js_set(part, path, js_get(current, path));
    return part;
}

bool plan_update_with(struct plan *plan, struct cache *cache, const json_t *current,
                      const json_t *desired, const struct action_options *options)
{
    struct comparison comparison = comparison_new(plan, cache, current, options);
    json_t *wanted = owned_part(plan, current, desired, options), *patch = json_object();
    const char *owned = options->owned;

    for (const char *path; (path = text_next(&owned, ' '));) {
        const json_t *have = js_get(current, path);
        const json_t *settled =
            diff_settle(have, js_get(wanted, path), path, leave_out, &comparison);

        if (settled != have)
            js_set(patch, path, diff_merge_patch(have, settled));
    }
    if (!json_object_size(patch)) {
        metrics_add(&writes_skipped_metric, 1, "cluster", cache_cluster(cache)->name, "kind",
                    cache_resource(cache)->kind, NULL);
        return false;
    }

    struct action *action = action_add_on(plan, VERB_UPDATE, cache, current, options);
    bool replace = options->replace || (options->without_null && js_drop_nulls(js_copy(patch)));
    action->method = replace ? "PUT" : "PATCH";
    action->body = replace ? js_merge_patch(current, patch) : patch;
    if (options->without_null) {
        action->body = js_copy(action->body);
        js_drop_nulls(action->body);
    }
    action->desired = wanted;
    action->changes = comparison.changes;
    js_set_str(action->body, "metadata.uid", action->uid);
    js_del(action->body, "metadata.resourceVersion");
    return true;
}

static bool is_zero(const json_t *value)
{
    return json_is_false(value) || (json_is_number(value) && json_number_value(value) == 0) ||
           (json_is_string(value) && !json_string_length(value));
}

static bool learn(void *arg, const struct difference *difference)
{
    struct comparison *comparison = arg;
    const char *field = missing_field(comparison, difference);

    if (comparison->ignore_additions && !difference->want)
        return true;
    /* Servers leave out most zeros, which says nothing about other values of the field. */
    if (field && !is_zero(difference->want) && is_nowhere(comparison, field))
        plan_note_dropped(comparison->plan, comparison->cache, field);
    if (!is_pointless(comparison, difference))
        server_rewrites_add_mark(comparison->executor->rewrites, cache_cluster(comparison->cache),
                                 obj_uid(comparison->stored), rewrite_mark(difference));
    return true;
}

/* What was held back on purpose is missing from the reply, but not by the server's doing. */
static bool learn_unless_paused(void *arg, const struct difference *difference)
{
    const struct comparison *comparison = arg;

    return (comparison->is_tripped &&
            breaker_wait(&comparison->executor->breaker, obj_uid(comparison->stored),
                         difference_path(difference), value_hash(difference))) ||
           learn(arg, difference);
}

static void learn_paths(struct comparison *comparison, const json_t *sent, const char *paths)
{
    for (const char *path; (path = text_next(&paths, ' '));)
        diff_settle(js_get(comparison->stored, path), js_get(sent, path), path, learn_unless_paused,
                    comparison);
}

void executor_set_stamp(struct executor *executor, const char *key,
                        const char *(*stamp)(void *arg, const json_t *object,
                                             const json_t *subject),
                        void *arg)
{
    executor->stamp_key = key;
    executor->stamp = stamp;
    executor->stamp_arg = arg;
}

/* Leaves `object` as it was planned, since a refused write is known again by that. */
static json_t *with_stamp(const struct action *action, const json_t *object)
{
    json_t *stamped = json_copy((json_t *)object);

    js_set(stamped, "metadata", js_copy(js_get(object, "metadata")));
    obj_set_annotation(stamped, action->run->executor->stamp_key, action->stamp);
    return stamped;
}

void update_stamp(struct action *action)
{
    const struct executor *executor = action->run->executor;
    const struct action_options *options = &action->options;

    /* The subject of an admission request is only the client's word. */
    if (!executor->stamp || !options->subject || options->subresource ||
        action->run->needs_no_lead || action->cluster == executor->tenant ||
        (action->verb != VERB_CREATE && action->verb != VERB_UPDATE))
        return;
    action->stamp = executor->stamp(
        executor->stamp_arg, action->current ? action->current : action->body, options->subject);
    if (action->stamp)
        action->body = with_stamp(action, action->body);
}

void update_learn(const struct action *action, const json_t *reply)
{
    const json_t *sent = action->stamp ? with_stamp(action, action->desired) : action->desired;
    struct comparison comparison =
        comparison_new(&action->run->plan, action->cache, reply, &action->options);

    learn_paths(&comparison, sent, action->options.owned);
    comparison.ignore_additions = true;
    learn_paths(&comparison, sent, action->options.overlaid);
}
