#include "sync/to_host/route/status.h"

#include "sync/to_host/route/translate.h"

#define CONTROLLER NAMES_DOMAIN "/syncer"

/* With the original's own spelling, which clients compare with its spec. */
static json_t *parent_in_tenant(const struct translation *translation, const json_t *on_host)
{
    JS_EACH (parent, js_get(translation->original, "spec.parentRefs"))
        if (route_parent_of(translation, parent) == PARENT_GRANTED &&
            text_eq(route_target(translation->original, parent),
                    route_target(translation->stored, on_host)) &&
            text_eq(js_str(parent, "sectionName"), js_str(on_host, "sectionName")) &&
            js_int(parent, "port") == js_int(on_host, "port"))
            return parent;
    return NULL;
}

/* The host only sees that such a Service does not exist. */
static void explain_backends(const struct translation *translation, json_t *resolved)
{
    JS_EACH (backend, js_select_all(translation->original, ROUTE_BACKENDS))
        if (js_is(resolved, "status", "False") && !route_may_use(translation, backend)) {
            js_set_str(resolved, "reason", "RefNotPermitted");
            js_set_str(resolved, "message",
                       scratch_printf("no ReferenceGrant allows the Service %s",
                                      text_cut(route_target(translation->original, backend), 320)));
            return;
        }
}

static void add_hosts(const struct translation *translation, json_t *entries)
{
    JS_EACH (entry, js_get(translation_with_status(translation), "status.parents")) {
        json_t *parent = parent_in_tenant(translation, js_get(entry, "parentRef"));

        if (!parent)
            continue;
        js_set(entry, "parentRef", parent);
        JS_EACH (observed, js_select(entry, "conditions[].observedGeneration"))
            translation_carry_generation(translation, observed);
        explain_backends(translation, js_find(js_get(entry, "conditions"), "type", "ResolvedRefs"));
        json_array_append(entries, entry);
    }
}

static const char *refused_since(const struct plan *plan, const json_t *route, const json_t *parent)
{
    JS_EACH (entry, js_filter(js_get(route, "status.parents"), "controllerName", CONTROLLER)) {
        int64_t since =
            js_time(json_array_get(js_get(entry, "conditions"), 0), "lastTransitionTime");

        if (since && json_equal(js_get(entry, "parentRef"), parent))
            return clock_format(since);
    }
    return clock_format(plan->now);
}

static json_t *refusal(const struct plan *plan, const json_t *route, json_t *parent,
                       const char *reason, const char *message)
{
    return json_pack("{so ss s[{ss ss ss so ss sI}]}", "parentRef", parent, "controllerName",
                     CONTROLLER, "conditions", "type", "Accepted", "status", "False", "reason",
                     reason, "message", js_string(message), "lastTransitionTime",
                     refused_since(plan, route, parent), "observedGeneration",
                     (json_int_t)js_int(route, "metadata.generation"));
}

void route_plan_status(struct plan *plan, const struct translation *translation)
{
    const json_t *route = translation->original;
    json_t *entries = json_array(), *desired = js_copy(route);

    JS_EACH (entry, js_get(route, "status.parents"))
        if (!js_is(entry, "controllerName", CONTROLLER) &&
            route_parent_of(translation, js_get(entry, "parentRef")) == PARENT_TENANTS)
            json_array_append(entries, entry);
    add_hosts(translation, entries);
    JS_EACH (parent, js_get(route, "spec.parentRefs")) {
        enum route_parent whose = route_parent_of(translation, parent);

        if (whose == PARENT_UNKNOWN)
            json_array_append(entries, refusal(plan, route, parent, "NoMatchingParent",
                                               route_not_granted(translation, parent)));
        else if (whose == PARENT_GRANTED && translation->why)
            json_array_append(
                entries, refusal(plan, route, parent, "Forbidden",
                                 scratch_printf("%s: %s", translation->field, translation->why)));
    }
    js_set(desired, "status.parents", entries);
    if (json_array_size(entries) || js_len(route, "status.parents"))
        plan_status(plan, translation->to_host->pair.tenant, route, desired, .verbatim = true,
                    .shared = true);
}
