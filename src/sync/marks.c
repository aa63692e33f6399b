#include "sync/marks.h"

#include "kube/client.h"
#include "sync/copy.h"

#define ANNOTATIONS                                                                                \
    ANNOTATION_FORMAT " " ANNOTATION_NAMESPACE " " ANNOTATION_NAME " " ANNOTATION_ROLE             \
                      " " ANNOTATION_STORE " " ANNOTATION_UID
#define CLOCK_SKEW (5 * SECOND)
#define ASK_AGAIN (5 * SECOND)

struct question {
    const json_t *object;
    void (*then)(struct plan *plan, void *arg, bool by_sublet);
    void *arg;
};

static void on_answer(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct question *question = arg;
    struct span writers = scan_get(reply->body, "metadata.managedFields");
    bool by_sublet = false;

    if (!kube_ok(reply) ||
        !text_eq(scan_str(reply->body, "metadata.uid"), obj_uid(question->object))) {
        plan_again_at(plan, plan->now + ASK_AGAIN);
        return;
    }
    for (struct span writer = {0}; scan_next_item(writers, &writer);)
        by_sublet |= text_eq(scan_str(writer, "manager"), FIELD_MANAGER);
    question->then(plan, question->arg, by_sublet);
}

void marks_ask_maker(struct plan *plan, struct cache *cache, const json_t *object,
                     void (*then)(struct plan *plan, void *arg, bool by_sublet), void *arg)
{
    struct question *question = scratch_alloc(sizeof *question);

    *question = (struct question){object, then, arg};
    plan_request(
        plan, cache_cluster(cache), "GET",
        resource_path(cache_resource(cache), obj_namespace(object), obj_name(object), NULL), NULL,
        .answered = on_answer, .arg = question);
}

bool marks_are_missing(const struct resource *resource, struct span object)
{
    struct span metadata = scan_get(object, "metadata");
    struct span annotations = scan_get(metadata, "annotations");
    /* A Service's copy is made before the Service has a UID, and generated objects have none. */
    bool needs_uid =
        !resource_equal(resource, &RES_SERVICES) && !scan_field(annotations, ANNOTATION_ROLE).len;

    return object.len && (!scan_field(scan_get(metadata, "labels"), LABEL_TENANT).len ||
                          !scan_field(annotations, ANNOTATION_NAMESPACE).len ||
                          !scan_field(annotations, ANNOTATION_NAME).len ||
                          !scan_field(annotations, ANNOTATION_STORE).len ||
                          (needs_uid && !scan_field(annotations, ANNOTATION_UID).len));
}

const json_t *marks_last_seen(struct cache_event *event)
{
    return event->before.len && marks_are_missing(cache_resource(event->cache), event->after)
               ? cache_event_before(event)
               : cache_event_object(event);
}

bool marks_fit(const json_t *copy, const json_t *original)
{
    if (!original || obj_annotation(copy, ANNOTATION_UID))
        return copy_is_of(copy, original);
    return js_time(copy, "metadata.creationTimestamp") + CLOCK_SKEW >=
           js_time(original, "metadata.creationTimestamp");
}

static json_t *with_marks(const struct marks_repair *repair)
{
    json_t *marked = json_object();
    const char *keys = ANNOTATIONS;

    js_copy_fields(marked, repair->copy, "metadata");
    if (!obj_label(marked, LABEL_TENANT))
        obj_set_label(marked, LABEL_TENANT, repair->syncer->name);
    if (!obj_label(marked, LABEL_NAMESPACE))
        obj_set_label(marked, LABEL_NAMESPACE, obj_label(repair->model, LABEL_NAMESPACE));
    for (const char *key; (key = text_next(&keys, ' '));)
        if (!obj_annotation(marked, key) && obj_annotation(repair->model, key))
            obj_set_annotation(marked, key, obj_annotation(repair->model, key));
    return marked;
}

static void on_maker(struct plan *plan, void *arg, bool by_sublet)
{
    const struct marks_repair *repair = arg;

    if (by_sublet &&
        plan_update(plan, repair->cache, repair->copy, with_marks(repair), .owned = COPY_METADATA,
                    .subject = repair->subject, .optional = true) &&
        !plan_refusal(plan, repair->cache, obj_key(repair->copy), NULL))
        return;
    if (repair->otherwise)
        repair->otherwise(plan, repair);
    else
        copy_is_foreign(plan, repair->syncer, repair->copy, repair->subject);
}

static bool lacks_marks(const struct cache *cache, const json_t *copy)
{
    return copy && marks_are_missing(cache_resource(cache), cache_peek(cache, obj_key(copy)));
}

bool marks_plan_repair(struct plan *plan, struct marks_repair repair)
{
    if (!lacks_marks(repair.cache, repair.copy))
        return false;

    const json_t *marked = with_marks(&repair);
    if (copy_is_foreign(plan, repair.syncer, marked, NULL) ||
        json_equal(js_get(marked, "metadata"), js_get(repair.copy, "metadata")))
        return false;

    struct marks_repair *kept = scratch_alloc(sizeof *kept);
    *kept = repair;
    marks_ask_maker(plan, repair.cache, repair.copy, on_maker, kept);
    return true;
}

bool marks_plan_repair_of(struct plan *plan, const struct syncer *syncer, struct cache *cache,
                          const json_t *copy, const json_t *original)
{
    if (!lacks_marks(cache, copy))
        return false;

    const json_t *model =
        marks_fit(copy, original) ? copy_new(syncer, cache_resource(cache), original) : NULL;
    return marks_plan_repair(plan, (struct marks_repair){syncer, cache, copy, model, original});
}
