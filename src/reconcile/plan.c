#include "reconcile/plan.h"

#include "base/digest.h"
#include "reconcile/internal.h"

#include <inttypes.h>
#include <string.h>

enum {
    GENERATED_SUFFIX = 5,
    MAX_GENERATED_PREFIX = 58,
    MAX_EVENT_MESSAGE = 1024,
    EVENT_BURST = 25
};

/* So that a planner that keeps asking for a time in the past cannot spin. */
#define OVERDUE_DELAY (SECOND / 10)

static const char *object_id(const struct cache *cache, const char *key, const char *subresource)
{
    return scratch_printf("%s %s %s%s%s", cache_cluster(cache)->name, cache_resource(cache)->plural,
                          key, subresource ? "/" : "", subresource ? subresource : "");
}

struct action *action_add(struct plan *plan, enum verb verb, struct cache *cache, const char *key,
                          const struct action_options *options)
{
    struct run *run = plan->run;
    struct action *action = SCRATCH_NEW(struct action, *run->insert_at, run, verb, *options,
                                        .cache = cache, .key = key);

    *run->insert_at = action;
    run->insert_at = &action->next;
    if (cache) {
        action->cluster = cache_cluster(cache);
        action->id = object_id(cache, key, options->subresource);
        action->path =
            resource_path(cache_resource(cache), key_namespace(key),
                          verb == VERB_CREATE ? "" : key_name(key), options->subresource);
    }
    return action;
}

void plan_create_with(struct plan *plan, struct cache *cache, const json_t *object,
                      const struct action_options *options)
{
    const char *prefix =
        *obj_name(object) ? NULL
                          : text_cut(js_str(object, "metadata.generateName"), MAX_GENERATED_PREFIX);
    const char *key = prefix ? key_join(obj_namespace(object), prefix) : obj_key(object);
    struct action *action = action_add(plan, VERB_CREATE, cache, key, options);

    action->method = "POST";
    action->desired = object;
    action->body = json_copy((json_t *)object);
    action->prefix = prefix;
    if (options->dry_run) {
        action->path = scratch_printf("%s?dryRun=All", action->path);
        action->id = scratch_printf("dry run of %s", action->id);
    }
}

void action_choose_name(struct action *action)
{
    static const char letters[] = "bcdfghjklmnpqrstvwxz2456789";
    char suffix[GENERATED_SUFFIX + 1] = "";

    for (size_t i = 0; i < GENERATED_SUFFIX; i++)
        suffix[i] = letters[random_below(strlen(letters))];
    action->key = scratch_printf("%s%s", action->key, suffix);
    js_set(action->body, "metadata", js_copy(js_get(action->body, "metadata")));
    js_set_str(action->body, "metadata.name", key_name(action->key));
}

struct action *action_add_on(struct plan *plan, enum verb verb, struct cache *cache,
                             const json_t *current, const struct action_options *options)
{
    struct action *action = action_add(plan, verb, cache, obj_key(current), options);

    action->current = current;
    action->uid = obj_uid(current);
    if (!options->subject && action->cluster == plan->run->executor->tenant)
        action->options.subject = current;
    return action;
}

void plan_delete_with(struct plan *plan, struct cache *cache, const json_t *current,
                      const struct action_options *options)
{
    struct action *action = action_add_on(plan, VERB_DELETE, cache, current, options);

    action->method = "DELETE";
    action->id = scratch_printf("deletion of %s", action->id);
    action->body = options->delete_options ? js_copy(options->delete_options) : json_object();
    js_set_str(action->body, "preconditions.uid", action->uid);
}

void plan_post_with(struct plan *plan, struct cache *cache, const json_t *current,
                    const json_t *body, const struct action_options *options)
{
    struct action *action = action_add_on(plan, VERB_POST, cache, current, options);

    action->method = "POST";
    action->body = (json_t *)body;
}

void plan_request_with(struct plan *plan, struct cluster *cluster, const char *method,
                       const char *path, const json_t *body, const struct action_options *options)
{
    struct action *action = action_add(plan, VERB_REQUEST, NULL, NULL, options);

    action->cluster = cluster;
    action->method = method;
    action->path = path;
    action->body = (json_t *)body;
    action->id = scratch_printf("%s %s %s", method, cluster->name, path);
}

void plan_confirm_gone(struct plan *plan, struct cache *cache, const char *key, const char *uid)
{
    struct action *action = action_add(plan, VERB_CONFIRM_GONE, cache, key, ACTION_OPTIONS(0));

    action->uid = uid;
    action->id = scratch_printf("read of %s", action->id);
}

void plan_confirm_current_with(struct plan *plan, struct cache *cache, const json_t *current,
                               const struct action_options *options)
{
    struct action *action = action_add_on(plan, VERB_CONFIRM_CURRENT, cache, current, options);

    action->id = scratch_printf("read of %s", action->id);
}

void plan_operate(struct plan *plan, const struct operation *operation, void *target,
                  const json_t *details)
{
    struct action *action =
        action_add(plan, VERB_OPERATE, NULL, NULL, ACTION_OPTIONS(.reason = "Failed"));

    action->operation = operation;
    action->target = target;
    action->body = (json_t *)details;
    action->id = operation->name;
}

void plan_refuse(struct plan *plan, const char *message)
{
    plan->run->refusal = message;
}

const char *plan_refusal(const struct plan *plan, const struct cache *cache, const char *key,
                         const char *subresource)
{
    const struct backoff *backoff =
        backoff_find(*plan->run->backoffs, object_id(cache, key, subresource));

    return backoff && backoff->refusal ? scratch_strdup(backoff->refusal) : NULL;
}

const char *plan_any_refusal(const struct plan *plan)
{
    const struct backoff *backoff = backoff_refused(*plan->run->backoffs);

    return backoff ? scratch_strdup(backoff->refusal) : NULL;
}

static json_t *failure_of(const struct backoff *backoff)
{
    return backoff ? js_parse_text(backoff->failure) : NULL;
}

json_t *plan_last_failure(const struct plan *plan, const struct cache *cache, const char *key)
{
    return failure_of(backoff_find(*plan->run->backoffs, object_id(cache, key, NULL)));
}

json_t *plan_any_failure(const struct plan *plan)
{
    const struct backoff *refused = backoff_refused(*plan->run->backoffs);

    return failure_of(refused ? refused : *plan->run->backoffs);
}

static struct action *add_event(struct plan *plan, const json_t *subject, const char *type,
                                const char *reason, const char *message, uint64_t serial)
{
    const char *namespace = *obj_namespace(subject) ? obj_namespace(subject) : "default";
    const char *reconciler = plan->run->source;
    const char *now = clock_format(plan->now), *source = text_next(&reconciler, '/');
    struct action *action =
        action_add(plan, VERB_EVENT, NULL, NULL, ACTION_OPTIONS(.optional = true, .silent = true));
    const char *name = scratch_printf(
        "%s.%016" PRIx64, strlen(obj_name(subject)) < 236 ? obj_name(subject) : "event", serial);

    action->cluster = plan->run->executor->tenant;
    action->method = "POST";
    action->path = resource_path(&RES_EVENTS, namespace, NULL, NULL);
    action->id = scratch_printf("event %s on %s", reason, obj_key(subject));
    action->uid = obj_uid(subject);
    action->body = obj_new(&RES_EVENTS, namespace, name);
    json_object_update(action->body,
                       json_pack("{so ss ss so ss ss si s{ss} ss}", "involvedObject",
                                 obj_reference(subject), "type", type, "reason", reason, "message",
                                 js_string(text_cut(message, MAX_EVENT_MESSAGE)), "firstTimestamp",
                                 now, "lastTimestamp", now, "count", 1, "source", "component",
                                 source, "reportingComponent", source));
    js_set(action->body, "involvedObject.fieldPath", js_get(subject, "fieldPath"));
    return action;
}

static bool spend_event(const struct plan *plan, const json_t *subject, const char *reason)
{
    uint64_t owner = digest_number(obj_uid(subject), reason, NULL);
    struct event_budget *budget = &plan->run->executor->event_budgets[owner % EVENT_BUDGETS];

    if (budget->owner != owner || budget->full_at < plan->now)
        *budget = (struct event_budget){owner, plan->now};
    if (budget->full_at - plan->now > (EVENT_BURST - 1) * MINUTE)
        return false;
    budget->full_at += MINUTE;
    return true;
}

void plan_event(struct plan *plan, const json_t *subject, const char *type, const char *reason,
                const char *fmt, ...)
{
    /* Events of one second are listed by name, so the names rise. */
    uint64_t *serial = &plan->run->executor->last_event_serial;
    uint64_t now = (uint64_t)plan->now * 1000000 + random_below(1000);
    va_list args;

    if (!spend_event(plan, subject, reason))
        return;
    *serial = now > *serial ? now : *serial + 1;
    va_start(args, fmt);
    struct action *next =
        add_event(plan, subject, type, reason, scratch_vprintf(fmt, args), *serial)->next;
    va_end(args);
    /* The Events of a batch go together too. */
    if (next && next->verb == VERB_EVENT && !next->is_report)
        next->options.alongside = true;
}

static void add_event_once(struct plan *plan, const json_t *subject, const char *type,
                           const char *reason, const char *message)
{
    struct executor *executor = plan->run->executor;
    uint64_t mark = digest_number(obj_uid(subject), reason, message, NULL);

    if (!server_rewrites_has_mark(executor->rewrites, executor->tenant, obj_uid(subject), mark))
        add_event(plan, subject, type, reason, message, mark)->mark = mark;
}

void plan_warn(struct plan *plan, const json_t *subject, const char *reason, const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    add_event_once(plan, subject, "Warning", reason, scratch_vprintf(fmt, args));
    va_end(args);
}

void plan_inform(struct plan *plan, const json_t *subject, const char *reason, const char *message)
{
    add_event_once(plan, subject, "Normal", reason, message);
}

void plan_note_dropped(struct plan *plan, const struct cache *cache, const char *field)
{
    server_rewrites_add_dropped(plan->run->executor->rewrites, cache_cluster(cache),
                                scratch_printf("%s %s", cache_resource(cache)->plural, field));
}

void run_again_in(struct run *run, int64_t delay)
{
    if (delay < run->again_in)
        run->again_in = delay;
}

void plan_without_lead(struct plan *plan)
{
    plan->run->needs_no_lead = true;
}

void plan_remaining(struct plan *plan, size_t count)
{
    plan->run->remaining = count;
}

void plan_stay_awake(struct plan *plan)
{
    plan->run->stays_awake = true;
}

bool plan_is_due(struct plan *plan, int64_t time)
{
    if (time > plan->now && time != INT64_MAX)
        plan_again_at(plan, time);
    return time <= plan->now;
}

void plan_again_at(struct plan *plan, int64_t time)
{
    run_again_in(plan->run, time > plan->now ? time - plan->now : OVERDUE_DELAY);
}
