#include "controllers/lib/history.h"

#include "base/int.h"
#include "controllers/lib/template.h"

enum {
    MAX_OWNER_NAME = 223
};

const json_t *history_template(const json_t *revision)
{
    return js_get(revision, "data.spec.template");
}

static int by_number(const json_t *a, const json_t *b, void *arg UNUSED)
{
    int order = int_compare(js_int(a, "revision"), js_int(b, "revision"));

    return order ? order : int_compare(obj_created(a), obj_created(b));
}

/* Upstream compares `data` byte for byte, so it holds the template just as the server spells it. */
static json_t *revision_new(const json_t *owner, const char *hash_label, int64_t number)
{
    json_t *revision = obj_new(&RES_CONTROLLER_REVISIONS, obj_namespace(owner), NULL);

    js_set(revision, "data.spec.template", js_copy(js_get(owner, "spec.template")));
    js_set_str(revision, "data.spec.template.$patch", "replace");

    const char *hash = template_hash(js_dump_like_go(js_get(revision, "data")),
                                     js_int(owner, "status.collisionCount"));
    js_set_str(revision, "metadata.name", template_name(obj_name(owner), MAX_OWNER_NAME, hash));
    js_set(revision, "metadata.labels", js_copy(js_get(owner, "spec.template.metadata.labels")));
    js_copy_fields(revision, owner, "metadata.annotations");
    obj_set_label(revision, hash_label, hash);
    obj_set_controller(revision, owner);
    js_set_int(revision, "revision", number);
    return revision;
}

static void create(struct plan *plan, const struct controller_ref_manager *refs,
                   const json_t *owner, const json_t *revision)
{
    json_t *desired = json_object();

    if (!cache_has(refs->children, obj_key(revision))) {
        plan_create(plan, refs->children, revision, .subject = owner);
        return;
    }
    js_set_int(desired, "status.collisionCount", js_int(owner, "status.collisionCount") + 1);
    plan_update(plan, refs->owners, owner, desired, .subresource = "status",
                .owned = "status.collisionCount");
}

bool history_load(struct history *history, struct plan *plan,
                  const struct controller_ref_manager *refs, const json_t *owner,
                  const char *hash_label)
{
    const json_t *keys = controller_ref_claim(plan, refs, owner);
    int64_t next = 1;

    if (!keys)
        return false;
    *history = (struct history){refs->children, owner, json_array()};
    JS_EACH (key, keys)
        json_array_append(history->revisions, cache_get(refs->children, js_str(key, "")));
    js_sort(history->revisions, by_number, NULL);
    JS_EACH (revision, history->revisions) {
        if (template_equal(history_template(revision), js_get(owner, "spec.template")))
            history->latest = revision;
        else
            next = int_min(js_int(revision, "revision"), INT64_MAX - 1) + 1;
    }
    if (obj_deleting(owner))
        return history->latest != NULL;
    if (!history->latest) {
        create(plan, refs, owner, revision_new(owner, hash_label, next));
        return false;
    }
    return js_int(history->latest, "revision") >= next ||
           !plan_update(plan, refs->children, history->latest,
                        json_pack("{sI}", "revision", (json_int_t)next), .owned = "revision",
                        .subject = owner);
}

void history_trim(struct plan *plan, const struct history *history, int64_t count,
                  bool (*is_live)(const json_t *revision, const void *arg), const void *arg)
{
    JS_EACH (revision, history->revisions) {
        if (count <= 0 || revision == history->latest || is_live(revision, arg))
            continue;
        if (!obj_deleting(revision))
            plan_delete(plan, history->cache, revision, .subject = history->owner,
                        .optional = true);
        count--;
    }
}
