#include "sync/from_host/object.h"

#include "base/buf.h"
#include "kube/well_known.h"
#include "reconcile/diff.h"
#include "sync/copy.h"

#include <string.h>

#define ANNOTATION_SHOWN_AS NAMES_DOMAIN "/shown-as"
#define ANNOTATION_SOURCE NAMES_DOMAIN "/source"

json_t *from_host_new(const struct from_host_target *target, const char *key, const char *source)
{
    json_t *shown = obj_new(cache_resource(target->cache), key_namespace(key), key_name(key));

    obj_set_label(shown, LABEL_FROM_HOST, target->role);
    obj_set_annotation(shown, ANNOTATION_SHOWN_AS, key);
    obj_set_annotation(shown, ANNOTATION_SOURCE, source);
    return shown;
}

const char *from_host_content(const json_t *object)
{
    AUTO_BUF struct buf fields = {0};

    JS_EACH_KEY (key, value, object)
        if (!text_among(key, "apiVersion kind metadata status") && !strpbrk(key, " ."))
            buf_printf(&fields, "%s ", key);
    return buf_scratch(&fields);
}

/* These would tell the tenant's tools and controllers that the object is theirs. */
static bool stays_on_host(const char *key)
{
    return names_is_reserved(key) || text_starts(key, "kubectl.kubernetes.io/") ||
           text_starts(key, "meta.helm.sh/") || text_starts(key, "argocd.argoproj.io/") ||
           text_starts(key, "kubernetes.io/service-account.");
}

json_t *from_host_copy(const struct from_host_target *target, const char *key, const json_t *object)
{
    json_t *shown = from_host_new(target, key, obj_key(object));

    JS_EACH_KEY (label, value, js_get(object, "metadata.labels"))
        if (!stays_on_host(label))
            obj_set_label(shown, label, js_str(value, ""));
    JS_EACH_KEY (annotation, value, js_get(object, "metadata.annotations"))
        if (!stays_on_host(annotation))
            obj_set_annotation(shown, annotation, js_str(value, ""));
    js_copy_fields(shown, object, from_host_content(object));
    js_copy_fields(shown, object, "status");
    if (js_is(shown, "type", TOKEN_SECRET_TYPE))
        js_set_str(shown, "type", "Opaque");
    return shown;
}

const char *from_host_source(const json_t *object, const char *role)
{
    return text_eq(obj_label(object, LABEL_FROM_HOST), role) &&
                   text_eq(obj_annotation(object, ANNOTATION_SHOWN_AS), obj_key(object))
               ? obj_annotation(object, ANNOTATION_SOURCE)
               : NULL;
}

static bool is_marked(struct span object)
{
    struct span labels = scan_get(object, "metadata.labels");

    return labels.len && memmem(labels.start, labels.len, LABEL_FROM_HOST, strlen(LABEL_FROM_HOST));
}

bool from_host_in_event(const struct cache_event *event)
{
    return is_marked(event->after) || is_marked(event->before);
}

static bool must_be_replaced(const struct from_host_target *target, const json_t *current,
                             const json_t *wanted)
{
    const char *paths = target->fixed;

    if (js_bool(current, "immutable"))
        paths = "data binaryData type immutable";
    for (const char *path; (path = text_next(&paths, ' '));)
        if (!diff_equal(js_get(current, path), js_get(wanted, path)))
            return true;
    return false;
}

static bool has_room(const struct syncer *syncer, const char *key)
{
    const json_t *namespace = cache_get(syncer->namespaces, key_namespace(key));

    return !*key_namespace(key) || (namespace && !obj_deleting(namespace));
}

static void plan_change(struct plan *plan, const struct from_host_target *target,
                        const json_t *current, json_t *wanted)
{
    json_t *desired = js_copy(current), *both = json_copy((json_t *)current);

    json_object_update(both, wanted);

    const char *owned =
        scratch_printf("%s%s", from_host_content(both), target->has_status ? "" : "status");
    js_copy_fields(desired, wanted, owned);
    copy_merge_metadata(desired, wanted);
    plan_update(plan, target->cache, current, desired, .verbatim = true,
                .owned = scratch_printf(COPY_METADATA " %s", owned));
    if (target->has_status && js_get(wanted, "status"))
        plan_status(plan, target->cache, current, wanted, .verbatim = true);
}

void from_host_plan(struct plan *plan, const struct syncer *syncer,
                    const struct from_host_target *target, const char *key, json_t *wanted)
{
    const json_t *current = cache_get(target->cache, key);

    if (current && !from_host_source(current, target->role)) {
        if (wanted)
            plan_warn(plan, current, "HidesHostObject",
                      "The host's %s would be shown under this name, but this one is in the way",
                      js_str(current, "kind"));
    } else if (obj_deleting(current)) {
        return;
    } else if (current && (!wanted || must_be_replaced(target, current, wanted))) {
        plan_delete(plan, target->cache, current);
    } else if (current) {
        plan_change(plan, target, current, wanted);
    } else if (wanted && has_room(syncer, key)) {
        copy_record_keys(wanted);
        plan_create(plan, target->cache, wanted, .owned = from_host_content(wanted),
                    .overlaid = COPY_METADATA);
    }
}
