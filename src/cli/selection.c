#include "cli/selection.h"

#include "admin/listing.h"
#include "kube/selector.h"
#include "manager/api.h"

#include <string.h>

#define FIELDS "name namespace owner state problem managedBy kubeVersion subletVersion image"

static json_t *parse_field(const char *text)
{
    size_t len = strcspn(text, "!=");
    const char *key = scratch_strndup(text, len), *rest = text + len;
    bool differs = text_starts(rest, "!=");

    if (!text_among(key, FIELDS) || (!differs && *rest != '='))
        return NULL;
    rest += differs || text_starts(rest, "==") ? 2 : 1;
    return json_pack("{ss so sb}", "key", key, "value", js_string(rest), "differs", differs);
}

bool selection_parse(const struct args *args, struct selection *selection, struct err *err)
{
    const char *labels = flags_get(args, "selector"), *rest = flags_get(args, "field-selector");
    json_t *fields = rest ? json_array() : NULL;
    bool valid = true;

    *selection = (struct selection){labels ? selector_parse(labels) : NULL, fields};
    /* One that demands nothing would choose every tenant, as by an unset variable. */
    if (labels && (!selection->labels || !*selector_format(selection->labels)))
        return flags_reject(args, "selector", "a label selector, such as team=shop,tier!=prod",
                            err);
    for (const char *text; rest && (text = text_next(&rest, ','));)
        valid = valid && !json_array_append(fields, parse_field(text));
    return !fields || (valid && json_array_size(fields)) ||
           flags_reject(args, "field-selector",
                        scratch_printf("FIELD=VALUE or FIELD!=VALUE, with fields among %s",
                                       text_replace(FIELDS, " ", ", ")),
                        err);
}

static bool has_value(const json_t *tenant, const char *key, const char *value)
{
    const json_t *problems = js_get(tenant, "problems");
    const char *own = js_str(tenant, key);

    if (text_eq(key, "problem"))
        return *value ? js_find(problems, "reason", value) != NULL : !json_array_size(problems);
    /* A minor version stands for each of its patches. */
    return text_eq(own, value) ||
           (text_ends(key, "Version") && text_starts(own, scratch_printf("%s.", value)));
}

bool selection_matches(const struct selection *selection, const json_t *tenant)
{
    JS_EACH (field, selection->fields)
        if (has_value(tenant, js_str(field, "key"), js_str(field, "value")) ==
            js_bool(field, "differs"))
            return false;
    return !selection->labels || selector_matches(selection->labels, js_get(tenant, "labels"));
}

json_t *selection_list(const struct selection *selection, struct session *session, struct err *err)
{
    const json_t *all = listing_read(session, session->namespace, &RES_VIRTUAL_CLUSTERS, err);
    json_t *chosen = json_array();

    if (!all && !session->namespace && session->status == STATUS_FORBIDDEN) {
        session_progress("you may not list every namespace; looking in %s (choose with -n)",
                         session->context_namespace);
        all = listing_read(session, session->context_namespace, &RES_VIRTUAL_CLUSTERS, err);
    }
    JS_EACH (tenant, all)
        if (selection_matches(selection, tenant))
            json_array_append(chosen, tenant);
    return all ? chosen : NULL;
}
