#include "admin/preview.h"

#include "spec/objects.h"

/* Each value that is no mapping, by its path. */
static void flatten(json_t *flat, const char *path, json_t *value)
{
    if (!json_is_object(value))
        json_object_set(flat, path, value);
    JS_EACH_KEY (key, member, value)
        flatten(flat, scratch_printf("%s%s%s", path, *path ? "." : "", key), member);
}

static const char *shown(const json_t *value)
{
    if (!value)
        return "(not set)";
    return *js_str(value, "") ? js_str(value, "") : js_dump(value);
}

static const char *pod_of(const char *name, const json_t *settings)
{
    return js_dump(objects_pod(name, settings));
}

void preview_changes(const struct tenant_lookup *found, const json_t *settings)
{
    json_t *before = json_object(), *after = json_object();
    bool changes = false;

    if (!found->config_map)
        return;
    /* As they are stored, so that a default of this release shows as the change that it is. */
    flatten(before, "", objects_stored_settings(found->config_map));
    flatten(after, "", js_copy(settings));
    JS_EACH (item, js_keys(js_union(before, after))) {
        const char *key = js_str(item, "");
        const char *was = shown(json_object_get(before, key));
        const char *next = shown(json_object_get(after, key));

        if (text_eq(was, next))
            continue;
        if (!changes)
            session_progress("changes to the settings of tenant %s:", found->name);
        session_progress("  %s: %s -> %s", key, was, next);
        changes = true;
    }
    if (!changes)
        session_progress("no setting of tenant %s changes", found->name);
    else if (settings_pod_count(settings) &&
             !text_eq(pod_of(found->name, found->settings), pod_of(found->name, settings)))
        session_progress("that replaces its pod, while its workloads keep running");
}
