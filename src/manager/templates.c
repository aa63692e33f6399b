#include "manager/templates.h"

#include "kube/object.h"
#include "spec/hostname_patterns.h"
#include "spec/settings.h"
#include "spec/settle.h"

#include <string.h>

enum {
    /* A spare's name is this and a suffix. */
    MAX_NAME = 40,
    MAX_POOL = 100
};

static const char *check_names(const json_t *templates)
{
    JS_EACH_KEY (name, template, templates)
        if (strlen(name) > MAX_NAME || !settings_check_name(name, &(struct err){0}))
            return scratch_printf("templates by names of at most %d lower-case letters, digits and "
                                  "inner hyphens, unlike \"%s\"",
                                  MAX_NAME, text_one_line(text_cut(name, 100)));
    return NULL;
}

static const char *check_setting(const json_t *key)
{
    return policy_is_setting(js_str(key, "")) ? NULL : "a setting's key, such as pod.resources";
}

static const char *check_namespace(const json_t *name)
{
    return settings_check_namespace(js_str(name, ""), &(struct err){0}) ? NULL
                                                                        : "a namespace's name";
}

static const char *check_pool(const json_t *size)
{
    return js_int(size, "") >= 0 && js_int(size, "") <= MAX_POOL ? NULL : "from 0 to 100";
}

static const struct config_row *schema(void)
{
    AUTO_BUF struct buf rows = {0};

    CONFIG_ADD(&rows, "*.editable[]", CONFIG_STRING, .check = check_setting);
    CONFIG_ADD(&rows, "*.allow[]", CONFIG_STRING, .check = check_setting);
    CONFIG_ADD(&rows, "*.namespaces[]", CONFIG_STRING, .check = check_namespace);
    CONFIG_ADD(&rows, "*.pool", CONFIG_INT, .check = check_pool);
    for (const struct config_row *row = settings_schema(); row->path; row++) {
        struct config_row inner = *row;

        inner.path = scratch_printf("*.settings.%s", row->path);
        buf_add(&rows, &inner, sizeof inner);
    }
    return config_table(&rows);
}

bool templates_check_defaults(const json_t *defaults, struct err *err)
{
    json_t *settings = settings_complete(defaults);

    js_set(settings, HOSTNAMES_KEY,
           hostname_patterns_expand(js_get(settings, HOSTNAMES_KEY), "any/any"));
    return settings_check(settings, err) && settle_check_sizes(NULL, settings, err) &&
           hostname_patterns_check(settings, err) && settings_check_whole(settings, err);
}

/* A spare would run where its taker's data is, or under the name that its taker needs. */
static bool check_spares(const json_t *defaults, struct err *err)
{
    const char *keys = "etcd.prefix expose.service.nodePort expose.ingress.host "
                       "expose.tlsRoute.host paused";
    const json_t *usual = settings_complete(NULL), *settings = settings_complete(defaults);

    for (const char *key; (key = text_next(&keys, ' '));)
        if (!json_equal(js_get(settings, key), js_get(usual, key)))
            return err_set(err, ERR_INVALID, "the tenants of a pool cannot all have %s", key);
    return true;
}

json_t *templates_read(const struct policy *policy, const char *path, struct err *err)
{
    json_t *templates = path ? config_read_with(schema(), path, err) : json_object();
    struct policy whole = *policy;

    if (json_is_null(templates))
        return err_null(err, ERR_INVALID, "%s is empty; to offer no template, write {} in it",
                        path);
    if (check_names(templates))
        return err_null(err, ERR_INVALID, "%s must hold %s", path, check_names(templates));
    js_drop_nulls(templates);
    whole.templates = templates;
    JS_EACH_KEY (name, template, templates) {
        SCRATCH;
        const json_t *defaults = templates_policy(&whole, name)->defaults;

        if (!templates_check_defaults(defaults, err) ||
            (js_int(template, "pool") && !check_spares(defaults, err))) {
            err_wrap(err, "%s: template %s", path, name);
            return NULL;
        }
    }
    return templates;
}

const char *templates_choose(const struct policy *policy, const json_t *cluster)
{
    const char *name = js_str(cluster, "spec.template");

    return !*name && js_get(policy->templates, TEMPLATE_DEFAULT) ? TEMPLATE_DEFAULT : name;
}

static bool is_offered(const json_t *template, const char *namespace)
{
    return template && (!namespace || !js_get(template, "namespaces") ||
                        js_contains(template, "namespaces", namespace));
}

bool templates_offer(const struct policy *policy, const char *name, const char *namespace,
                     struct err *err)
{
    json_t *offered = json_array();

    if (!*name || is_offered(json_object_get(policy->templates, name), namespace))
        return true;
    JS_EACH (other, js_keys(policy->templates))
        if (is_offered(json_object_get(policy->templates, js_str(other, "")), namespace))
            json_array_append(offered, other);
    return err_set(err, ERR_INVALID, "this namespace is offered no template \"%s\"; it has %s",
                   text_cut(name, 100), js_len(offered, "") ? js_join(offered, ", ") : "none");
}

const struct policy *templates_policy(const struct policy *policy, const char *name)
{
    /* Trees that are put together here must not hold parts of those that last. */
    const json_t *template = js_copy(json_object_get(policy->templates, name));

    if (!template)
        return policy;

    struct policy *own = scratch_alloc(sizeof *own);
    const char *allowed = js_join(js_get(template, "allow"), ",");
    *own = *policy;
    own->template = name;
    if (js_get(template, "settings"))
        own->defaults = js_merge_patch(js_copy(policy->defaults), js_get(template, "settings"));
    own->allowed = scratch_printf("%s,%s", policy->allowed ? policy->allowed : "", allowed);
    if (js_get(template, "editable"))
        own->editable =
            scratch_printf("%s,%s", js_join(js_get(template, "editable"), ","), allowed);
    return own;
}
