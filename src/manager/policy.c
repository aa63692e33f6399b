#include "manager/policy.h"

#include "config/manifests.h"
#include "spec/hostname_patterns.h"
#include "spec/settings.h"

#include <string.h>

#define GATEWAYS_KEY "config.isolation.gateways"

struct question {
    const struct policy *policy;
    const char *namespace;
    const json_t *hostnames, *gateways; /* the tenant's */
    const struct config_row *schema;
    struct err *err;
};

static bool is_within(const char *path, const char *key)
{
    return text_eq(key, "*") || (text_starts(path, key) && strchr(".[", path[strlen(key)]));
}

bool policy_is_setting(const char *key)
{
    const struct config_row *row = settings_schema();

    while (row->path && !is_within(row->path, key))
        row++;
    return row->path != NULL;
}

bool policy_check_allowed(const char *allowed, struct err *err)
{
    for (const char *entry; (entry = text_next(&allowed, ','));)
        if (!policy_is_setting(strchr(entry, '/') ? strchr(entry, '/') + 1 : entry))
            return err_set(err, ERR_USAGE,
                           "--allow: \"%s\" is no setting; give keys such as pod.tolerations, or "
                           "NAMESPACE/KEY",
                           entry);
    return true;
}

static bool is_allowed(const struct question *question, const char *path)
{
    const char *allowed = question->policy->allowed ? question->policy->allowed : "";
    const char *scope = scratch_printf("%s/", question->namespace);

    for (const char *entry; (entry = text_next(&allowed, ','));) {
        const char *key = entry + (text_starts(entry, scope) ? strlen(scope) : 0);

        if (text_eq(key, "*") || (text_eq(key, path) && policy_is_setting(path)))
            return true;
    }
    return false;
}

static bool narrows(const json_t *defaults, const char *keys)
{
    for (const char *key; keys && (key = text_next(&keys, ' '));)
        if (js_get(defaults, key))
            return true;
    return false;
}

static bool is_open(const struct question *question, const char *path)
{
    for (const struct config_row *row = question->schema; row->path; row++)
        if (settings_row_opens(row, path))
            return !narrows(question->policy->defaults, row->closed_by);
    return false;
}

static bool stays_at_home(const struct question *question, const json_t *secrets)
{
    JS_EACH (secret, secrets)
        if (js_get(secret, "namespace") && !js_is(secret, "namespace", question->namespace))
            return false;
    return true;
}

/* The tenant's API may have the names and Gateways that its workloads may have. */
static bool is_granted(const struct question *question, const char *path, const json_t *value)
{
    const json_t *defaults = question->policy->defaults;

    if (text_eq(path, "expose.tlsRoute.gateway"))
        return js_contains(question->gateways, "", js_str(value, ""));
    return ((text_eq(path, "expose.ingress.host") && !narrows(defaults, "config.sync.ingresses")) ||
            (text_eq(path, "expose.tlsRoute.host") &&
             !narrows(defaults, "config.sync.tlsRoutes"))) &&
           hostname_patterns_cover(question->hostnames, js_str(value, ""));
}

static const char *qualifier(const char *path)
{
    if (text_among(path, "expose.ingress.host expose.tlsRoute.host"))
        return " outside the tenant's " HOSTNAMES_KEY;
    if (text_eq(path, "expose.tlsRoute.gateway"))
        return " outside the tenant's " GATEWAYS_KEY;
    return text_eq(path, "publish.secrets") ? " in another namespace" : "";
}

static bool admits(const struct question *question, const char *path, const char *parent,
                   const json_t *value, const json_t *preset, const json_t *granted)
{
    if (is_open(question, path) || is_allowed(question, path) ||
        (text_eq(path, "publish.secrets") && stays_at_home(question, value)) ||
        (text_eq(parent, MANIFESTS_KEY) && !preset && !granted) ||
        is_granted(question, path, value))
        return true;
    if (!json_is_object(value))
        return json_equal(value, preset) || json_equal(value, granted) ||
               err_set(question->err, ERR_INVALID,
                       "spec.%s%s needs the administrator's leave: remove it, or have the manager "
                       "run with --allow=%s/%s",
                       path, qualifier(path), question->namespace,
                       policy_is_setting(path) ? path : parent);
    JS_EACH (name, js_keys(value)) {
        const char *step = js_str(name, "");
        const char *inner = scratch_printf("%s%s%s", path, *path ? "." : "", step);

        if (!admits(question, inner, path, json_object_get(value, step),
                    json_object_get(preset, step), json_object_get(granted, step)))
            return false;
    }
    return true;
}

bool policy_check_editable(const struct policy *policy, const char *path, struct err *err)
{
    const char *keys = policy->editable;
    json_t *listed = json_array();

    if (!keys)
        return true;
    for (const char *key; (key = text_next(&keys, ','));) {
        if (is_within(path, key))
            return true;
        js_add_str(listed, key);
    }
    return err_set(err, ERR_INVALID, "the template %s fixes %s; it lets you change %s",
                   policy->template, text_cut(path, 200),
                   js_len(listed, "") ? js_join(listed, ", ") : "nothing");
}

static bool stays_editable(const struct policy *policy, const char *path, const json_t *value,
                           const json_t *preset, const json_t *granted, struct err *err)
{
    if (!json_is_object(value))
        return json_equal(value, preset) || json_equal(value, granted) ||
               policy_check_editable(policy, path, err);
    JS_EACH (name, js_keys(value)) {
        const char *step = js_str(name, "");

        if (!stays_editable(policy, scratch_printf("%s%s%s", path, *path ? "." : "", step),
                            json_object_get(value, step), json_object_get(preset, step),
                            json_object_get(granted, step), err))
            return false;
    }
    return true;
}

bool policy_admits(const struct policy *policy, const char *namespace, const json_t *given,
                   const json_t *granted, struct err *err)
{
    /* The author's own lists are judged like any other setting. */
    const json_t *hostnames = js_get(js_get(given, HOSTNAMES_KEY) ? given : granted, HOSTNAMES_KEY);
    const json_t *gateways = js_get(js_get(given, GATEWAYS_KEY) ? given : granted, GATEWAYS_KEY);
    const json_t *presets = settings_complete(policy->defaults);

    return stays_editable(policy, "", given, presets, granted, err) &&
           admits(
               &(struct question){policy, namespace, hostnames, gateways, settings_schema(), err},
               "", "", given, presets, granted);
}
