#include "sync/from_host/stand_in.h"

#include "contract/own_objects.h"
#include "sync/copy.h"
#include "sync/from_host/classes.h"
#include "sync/to_host/deletion.h"

/* In place of a token: the class has chosen Retain, or the tenant has chosen Delete since. */
#define BY_CLASS "by-class"
#define NOT_RETAINED "no"

static const char *last_uid(const json_t *copy)
{
    const char *uid = obj_annotation(copy, ANNOTATION_UID);

    return uid ? uid : "";
}

static const char *recorded_name(const struct stand_in_kind *kind, const json_t *copy)
{
    const char *name = obj_annotation(copy, ANNOTATION_STAND_IN);

    return name ? name : scratch_printf("%s%s", kind->prefix, last_uid(copy));
}

/* An original may come with a name for it: a clone's does, and one that chose a host's volume. */
const char *stand_in_name(const struct to_host *to_host, const json_t *copy)
{
    const struct stand_ins *all = to_host->stand_ins;
    const char *given = js_str(to_host_original_of(to_host, copy), all->kind->binding);

    if (*given && !obj_annotation(copy, ANNOTATION_STAND_IN) &&
        !cache_index_count(all->copies, given))
        return given;
    return recorded_name(all->kind, copy);
}

/* What an earlier tenant of this name left behind is not this one's to see. */
static bool is_own(const struct to_host *to_host, const json_t *copy)
{
    return copy_origin(to_host->syncer, copy) &&
           !copy_is_foreign(NULL, to_host->syncer, copy, NULL) &&
           (text_eq(obj_annotation(copy, ANNOTATION_STORE), to_host->syncer->store) ||
            to_host_original_of(to_host, copy));
}

json_t *stand_in_copy(const struct to_host *to_host, const char *name)
{
    json_t *copies = cache_index_list(to_host->stand_ins->copies, name);

    JS_EACH (original, cache_index_list(to_host->stand_ins->originals, name))
        json_array_append(copies, to_host_copy_of(to_host, original));
    JS_EACH (copy, copies)
        if (is_own(to_host, copy) && text_eq(stand_in_name(to_host, copy), name))
            return copy;
    return NULL;
}

void stand_in_await(struct plan *plan, const struct translation *translation)
{
    const struct stand_ins *all = translation->to_host->stand_ins;

    if (!*js_str(translation->original, all->kind->binding))
        plan_await(plan, all->reconciler, stand_in_name(all->to_host, translation->stored),
                   translation->original);
}

/* NULL unless the host's side says Retain. */
static const char *host_token(const struct stand_ins *all, const json_t *copy)
{
    const char *token = obj_annotation(copy, ANNOTATION_RETAINED);

    if (token)
        return text_eq(token, NOT_RETAINED) ? NULL : token;

    const char *class = js_str(copy, all->kind->class_name);
    return classes_retains(all->to_host->syncer, all->kind->classes, class) ? BY_CLASS : NULL;
}

static bool retains(const struct stand_ins *all, const json_t *copy, const json_t *current)
{
    const char *token = host_token(all, copy);

    if (!current)
        return token && *js_str(copy, all->kind->binding);
    return !js_is(current, all->kind->policy, "Delete") ||
           (token && !text_eq(token, obj_annotation(current, ANNOTATION_RETAINED)));
}

static bool is_released(const json_t *current, const json_t *copy)
{
    return from_host_source(current, STAND_IN_ROLE) &&
           text_eq(obj_annotation(current, ANNOTATION_RELEASED), last_uid(copy));
}

bool stand_in_is_released(const struct to_host *to_host, const json_t *copy)
{
    return to_host->stand_ins &&
           is_released(cache_get(to_host->stand_ins->target.cache, stand_in_name(to_host, copy)),
                       copy);
}

bool stand_in_plan_keeping(struct plan *plan, const struct to_host *to_host, const json_t *copy,
                           const json_t *subject)
{
    const struct stand_ins *all = to_host->stand_ins;

    if (!all)
        return false;

    const char *name = stand_in_name(to_host, copy);
    const json_t *current = cache_get(all->target.cache, name);
    /* What somebody has made under its name can keep the copy, but cannot give it up. */
    bool keeps = retains(all, copy, current) ||
                 (!from_host_source(current, STAND_IN_ROLE) && retains(all, copy, NULL));

    /* The policy may have been changed just before, and the two watches are in no order. */
    if (current)
        plan_confirm_current(plan, all->target.cache, current);
    if (current && keeps)
        plan_await(plan, all->reconciler, name, subject);
    return keeps;
}

static void plan_record(struct plan *plan, const struct stand_ins *all, const json_t *copy,
                        const json_t *current, const json_t *wanted)
{
    const char *token = obj_annotation(wanted, ANNOTATION_RETAINED);
    json_t *desired = js_copy(copy);

    if (!text_eq(token, host_token(all, copy)))
        obj_set_annotation(desired, ANNOTATION_RETAINED, token ? token : NOT_RETAINED);
    if (!text_eq(obj_name(wanted), recorded_name(all->kind, copy)))
        obj_set_annotation(desired, ANNOTATION_STAND_IN, obj_name(wanted));
    plan_update(plan, all->to_host->pair.host, copy, desired, .owned = "metadata.annotations",
                .subject = current);
}

static void set_policy(const struct stand_ins *all, json_t *wanted, const json_t *copy,
                       const json_t *current, bool keeps)
{
    const char *token = host_token(all, copy);

    if (!token)
        token = obj_annotation(current, ANNOTATION_RETAINED);
    if (!token)
        token = js_str(copy, "metadata.resourceVersion");
    js_set_str(wanted, all->kind->policy, keeps ? "Retain" : "Delete");
    obj_set_annotation(wanted, ANNOTATION_RETAINED, keeps ? token : NULL);
}

/* The stand-in has a token before the copy, and loses it after, so that a tenant who changes the
 * policy in between is not taken for an old store. */
static void plan_wanted(struct plan *plan, const struct stand_ins *all, const json_t *copy,
                        const json_t *current, json_t *wanted)
{
    bool keeps = obj_annotation(wanted, ANNOTATION_RETAINED);
    bool released = obj_annotation(wanted, ANNOTATION_RELEASED);

    if (!current) {
        obj_set_finalizer(wanted, FINALIZER_HOST_COPY, released);
        from_host_plan(plan, all->to_host->syncer, &all->target, obj_name(wanted), wanted);
        return;
    }

    json_t *desired = js_copy(current);
    js_copy_fields(wanted, current, all->kind->driver);
    js_copy_fields(desired, wanted, "spec");
    js_copy_fields(wanted, current, "status.lastPhaseTransitionTime");
    copy_merge_metadata(desired, wanted);
    obj_set_finalizer(desired, FINALIZER_HOST_COPY, released);
    if (!keeps)
        plan_record(plan, all, copy, current, wanted);
    plan_update(plan, all->target.cache, current, desired,
                .owned = COPY_METADATA " metadata.finalizers spec");
    if (keeps)
        plan_record(plan, all, copy, current, wanted);
    if (js_len(wanted, "status"))
        plan_status(plan, all->target.cache, current, wanted, .verbatim = true);
}

static json_t *describe(const struct stand_ins *all, const char *name, const json_t *original,
                        const json_t *copy)
{
    const char *source = js_str(copy, all->kind->binding);
    json_t *wanted = from_host_new(&all->target, name, *source ? source : obj_name(copy));

    all->kind->describe(all->to_host->syncer, wanted, original, copy);
    js_set(wanted, all->kind->reference, obj_reference(original));
    return wanted;
}

static const char *reference_key(const json_t *reference)
{
    return key_join(js_str(reference, "namespace"), js_str(reference, "name"));
}

/* The original that a stand-in names by its UID, if the tenant has it. */
static const json_t *referent(const struct stand_ins *all, const json_t *stand_in)
{
    const json_t *reference = js_get(stand_in, all->kind->reference);
    const json_t *original = cache_get(all->to_host->pair.tenant, reference_key(reference));

    return original && js_is(reference, "uid", obj_uid(original)) ? original : NULL;
}

static json_t *last_original(const struct to_host *to_host, const json_t *copy)
{
    const char *key = copy_origin(to_host->syncer, copy);
    json_t *original = obj_new(to_host->kind.resource, key_namespace(key), key_name(key));

    js_set_str(original, "metadata.uid", last_uid(copy));
    return original;
}

static void confirm_unheld(struct plan *plan, const struct to_host *to_host, const json_t *copy)
{
    plan_confirm_gone(plan, to_host->pair.tenant, copy_origin(to_host->syncer, copy),
                      last_uid(copy));
}

/* Only what the tenant did to a stand-in that was released already counts. */
static bool is_given_up(const struct stand_ins *all, const json_t *copy, const json_t *current)
{
    if (!is_released(current, copy))
        return false;
    return obj_deleting(current) ||
           (!retains(all, copy, current) && js_get(js_get(current, all->kind->reference), "uid") &&
            !referent(all, current));
}

static void plan_released(struct plan *plan, const struct stand_ins *all, const char *name,
                          const json_t *copy, const json_t *current)
{
    const struct stand_in_kind *kind = all->kind;
    json_t *wanted = describe(all, name, last_original(all->to_host, copy), copy);
    json_t *reference = js_get(wanted, kind->reference);
    bool is_new = !is_released(current, copy);

    if (is_new && !deletion_was_seen(all->to_host, copy))
        confirm_unheld(plan, all->to_host, copy);
    if (current)
        js_set(wanted, "spec", js_copy(js_get(current, "spec")));

    bool is_free = !*js_str(js_get(wanted, kind->reference), "uid");
    if (is_free && is_new)
        js_set(wanted, kind->reference, reference);
    if (js_get(wanted, "status.phase"))
        js_set_str(wanted, "status.phase", is_free && !is_new ? "Available" : "Released");
    set_policy(all, wanted, copy, current, is_new || retains(all, copy, current));
    /* One that was deleted while it was bound goes, and is shown anew. */
    if (!obj_deleting(current))
        obj_set_annotation(wanted, ANNOTATION_RELEASED, last_uid(copy));
    plan_wanted(plan, all, copy, current, wanted);
}

/* It stops being released first, or this deletion could pass for the tenant's. A volume's
 * protection lasts as long as it says that it is bound. */
static void plan_removal(struct plan *plan, const struct stand_ins *all, const json_t *current)
{
    json_t *desired = js_copy(current);

    obj_set_annotation(desired, ANNOTATION_RELEASED, NULL);
    obj_set_finalizer(desired, FINALIZER_HOST_COPY, false);
    if (js_is(current, "status.phase", "Bound"))
        js_set_str(desired, "status.phase", "Released");
    plan_update(plan, all->target.cache, current, desired,
                .owned = "metadata.annotations metadata.finalizers");
    plan_update(plan, all->target.cache, current, desired, .subresource = "status",
                .owned = "status.phase");
    if (!obj_deleting(current))
        plan_delete(plan, all->target.cache, current);
}

/* A clone's claim has a stand-in, with the policy that was chosen, before it has a copy. */
static bool awaits_copy(const struct stand_ins *all, const json_t *current)
{
    const json_t *original = referent(all, current);

    return original && !obj_deleting(original) &&
           js_is(original, all->kind->binding, obj_name(current)) &&
           !all->to_host->kind.was_bound(all->to_host->syncer, original);
}

static void plan_unheld(struct plan *plan, const struct stand_ins *all, const char *name,
                        const json_t *copy, const json_t *current)
{
    const struct to_host *to_host = all->to_host;
    bool may_delete = copy_may_delete(to_host->syncer, copy);

    if (may_delete && is_given_up(all, copy, current)) {
        confirm_unheld(plan, to_host, copy);
        plan_confirm_current(plan, all->target.cache, current);
        plan_delete(plan, to_host->pair.host, copy, .subject = current, .if_unchanged = true);
    } else if (!may_delete || !deletion_was_seen(to_host, copy) || is_released(current, copy) ||
               retains(all, copy, current)) {
        plan_released(plan, all, name, copy, current);
    }
}

static void plan_stand_in(struct plan *plan, void *context, const char *name)
{
    const struct stand_ins *all = context;
    const json_t *current = cache_get(all->target.cache, name);
    const json_t *copy = stand_in_copy(all->to_host, name);
    const json_t *original = copy ? to_host_original_of(all->to_host, copy) : NULL;

    if (current && !from_host_source(current, STAND_IN_ROLE)) {
        deletion_plan_without_host(plan, all->target.cache, current);
        from_host_plan(plan, all->to_host->syncer, &all->target, name, copy ? json_object() : NULL);
    } else if (original && !deletion_was_seen(all->to_host, copy)) {
        json_t *wanted = describe(all, name, original, copy);

        set_policy(all, wanted, copy, current, retains(all, copy, current));
        if (current || *js_str(copy, all->kind->binding))
            plan_wanted(plan, all, copy, current, wanted);
    } else if (copy && !obj_deleting(copy)) {
        plan_unheld(plan, all, name, copy, current);
    } else if (current && !awaits_copy(all, current)) {
        plan_removal(plan, all, current);
    }
}

static void index_original(const void *arg, const json_t *original, json_t *values)
{
    const struct stand_in_kind *kind = arg;

    if (*js_str(original, kind->binding))
        json_array_append(values, js_get(original, kind->binding));
}

static void index_copy(const void *kind, const json_t *copy, json_t *values)
{
    if (*last_uid(copy))
        json_array_append(values, js_string(recorded_name(kind, copy)));
}

static void enqueue_for(const struct stand_ins *all, const json_t *original, const json_t *copy)
{
    if (*js_str(original, all->kind->binding))
        reconciler_enqueue(all->reconciler, js_str(original, all->kind->binding));
    if (copy)
        reconciler_enqueue(all->reconciler, recorded_name(all->kind, copy));
}

static void on_original(struct reconciler *reconciler UNUSED, void *context,
                        struct cache_event *event)
{
    const struct stand_ins *all = context;
    const json_t *sides[] = {cache_event_before(event), cache_event_after(event)};

    for (size_t i = 0; i < COUNT(sides); i++)
        if (sides[i])
            enqueue_for(all, sides[i], to_host_copy_of(all->to_host, sides[i]));
}

static void on_copy(struct reconciler *reconciler UNUSED, void *context, struct cache_event *event)
{
    const struct stand_ins *all = context;
    const json_t *sides[] = {cache_event_before(event), cache_event_after(event)};

    for (size_t i = 0; i < COUNT(sides); i++)
        if (copy_origin(all->to_host->syncer, sides[i]))
            enqueue_for(all, to_host_original_of(all->to_host, sides[i]), sides[i]);
}

static void on_class(struct reconciler *reconciler, void *context, struct cache_event *event UNUSED)
{
    reconciler_enqueue_all(reconciler,
                           cache_keys(((struct stand_ins *)context)->target.cache, NULL));
}

static void on_config_map(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    if (text_eq(key_name(event->key), OWN_NAME))
        on_class(reconciler, context, event);
}

static void on_class_for_originals(struct reconciler *reconciler, void *context,
                                   struct cache_event *event UNUSED)
{
    reconciler_enqueue_all(reconciler, cache_keys(((struct to_host *)context)->pair.tenant, NULL));
}

void stand_ins_start(struct to_host *to_host, const struct stand_in_kind *kind)
{
    const struct syncer *syncer = to_host->syncer;
    struct stand_ins *all = executor_alloc(syncer->executor, sizeof *all);
    struct cache *classes = cluster_cache(syncer->host, kind->classes);
    struct cache *config_maps = cluster_cache(syncer->host, &RES_CONFIG_MAPS);

    *all = (struct stand_ins){
        to_host,
        kind,
        {cluster_cache(syncer->tenant, kind->resource), STAND_IN_ROLE, .has_status = true},
        reconciler_new(syncer->executor, "sublet/stand-ins", plan_stand_in, all),
        cache_index_with(to_host->pair.tenant, index_original, kind),
        cache_index_with(to_host->pair.host, index_copy, kind),
    };
    to_host->stand_ins = all;
    reconciler_watch(all->reconciler, all->target.cache, NULL);
    reconciler_watch(all->reconciler, to_host->pair.tenant, on_original);
    reconciler_watch(all->reconciler, to_host->pair.host, on_copy);
    reconciler_watch_optional(all->reconciler, classes, on_class);
    reconciler_watch_optional(to_host->reconciler, classes, on_class_for_originals);
    reconciler_watch(all->reconciler, config_maps, on_config_map);
    reconciler_needs(to_host->reconciler, config_maps);
}
