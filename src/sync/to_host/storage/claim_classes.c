#include "sync/to_host/storage/claim_classes.h"

#include "model/binding.h"
#include "sync/from_host/classes.h"
#include "sync/to_host/storage/class_probes.h"

#define CLASS "spec.storageClassName"
#define DEFAULT_MARKS DEFAULT_STORAGE_CLASS " storageclass.beta.kubernetes.io/is-default-class"

static const char *class_name(const struct passage *passage)
{
    const char *name = binding_class(passage->original);

    return name ? name : "";
}

static bool has_leave(const struct passage *passage)
{
    return js_find(js_get(passage->syncer->config, "isolation.storageClasses"), "",
                   class_name(passage));
}

static const char *needs_leave(const struct passage *passage, const char *cause)
{
    return scratch_printf("%s, so the claim could bind to a volume that is not this cluster's, and "
                          "isolation.storageClasses does not name \"%s\"",
                          cause, text_cut(class_name(passage), 253));
}

static json_t *host_class(const struct passage *passage)
{
    return classes_on_host(passage->syncer, &RES_STORAGE_CLASSES, class_name(passage));
}

void claim_classes_check(struct passage *passage)
{
    json_t *class = host_class(passage);

    if (has_leave(passage))
        return;
    if (text_eq(binding_class(passage->original), ""))
        passage_refuse(passage, CLASS, "%s", needs_leave(passage, "it is empty"));
    else if (js_is(class, "provisioner", "kubernetes.io/no-provisioner") &&
             !binding_default_class(json_pack("[O]", class), DEFAULT_MARKS))
        passage_refuse(passage, CLASS, "%s", needs_leave(passage, "the class has no provisioner"));
}

bool claim_classes_is_known(const struct passage *passage)
{
    return has_leave(passage) || host_class(passage);
}

static void plan_held(struct plan *plan, const struct passage *passage, const char *cause)
{
    plan_warn(plan, passage->original, "Forbidden", CLASS ": %s", needs_leave(passage, cause));
}

/* A claim that is given the default class is planned again, since a released volume may fit it. */
static void on_dry_run(struct plan *plan, void *arg, json_t *reply)
{
    const struct passage *passage = arg;
    const char *by_default = js_str(reply, CLASS), *named = binding_class(passage->original);

    if (text_eq(named, by_default))
        down_plan_create(plan, passage);
    else if (named)
        class_probes_plan(plan, passage->down, passage->original);
    else if (*by_default)
        plan_update(plan, passage->down->pair.tenant, passage->original, reply, .owned = CLASS);
    else
        plan_refuse(plan, needs_leave(passage, CLASS ": the host has no default class"));
}

/* The host fills its default class into a claim that has none. */
static void ask_for_default(struct plan *plan, const struct passage *passage)
{
    struct passage *lasting = scratch_alloc(sizeof *lasting);
    json_t *trial = js_copy(passage->copy);

    *lasting = *passage;
    js_del(trial, CLASS);
    plan_create(plan, passage->down->pair.host, trial, .dry_run = true,
                .subject = passage->original, .then = on_dry_run, .arg = lasting);
}

static void create_without_classes(struct plan *plan, const struct passage *passage)
{
    switch (class_probes_answer(plan, passage->down, class_name(passage))) {
    case PROBE_NOT_MADE:
        ask_for_default(plan, passage);
        break;
    case PROBE_PENDING:
        break;
    case PROBE_UNANSWERED:
        plan_held(plan, passage, "the host has no such class, or it has no provisioner");
        break;
    case PROBE_PROVISIONED:
        down_plan_create(plan, passage);
    }
}

/* The class may yet be made, so the claim waits as it would on a plain cluster. */
void claim_classes_create(struct plan *plan, const struct passage *passage)
{
    const struct cache *classes = cluster_cache(passage->syncer->host, &RES_STORAGE_CLASSES);
    const char *named = binding_class(passage->original);

    if (claim_classes_is_known(passage) ||
        (!named && binding_default_class(cache_list(classes, NULL), DEFAULT_MARKS)))
        down_plan_create(plan, passage);
    else if (cache_state(classes) == CACHE_UNAVAILABLE)
        create_without_classes(plan, passage);
    else
        plan_held(plan, passage,
                  named ? "the host has no such class" : "the host has no default class");
}
