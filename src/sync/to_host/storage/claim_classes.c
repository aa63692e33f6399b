#include "sync/to_host/storage/claim_classes.h"

#include "kube/dns_name.h"
#include "model/binding.h"
#include "sync/from_host/classes.h"
#include "sync/from_host/stand_in.h"
#include "sync/to_host/storage/class_probes.h"

#include <string.h>

#define CLASS "spec.storageClassName"
#define DEFAULT_MARKS DEFAULT_STORAGE_CLASS " storageclass.beta.kubernetes.io/is-default-class"

enum {
    MAX_DRIVER_NAME = 63
};

static const char *class_name(const struct translation *translation)
{
    const char *name = binding_class(translation->original);

    return name ? name : "";
}

static bool is_granted(const struct translation *translation)
{
    return js_find(js_get(translation->syncer->config, "isolation.storageClasses"), "",
                   class_name(translation));
}

static const char *needs_grant(const struct translation *translation, const char *cause)
{
    return scratch_printf("%s, so the claim could bind to a volume that is not this cluster's, and "
                          "isolation.storageClasses does not name \"%s\"",
                          cause, text_cut(class_name(translation), 253));
}

static json_t *host_class(const struct translation *translation)
{
    return classes_on_host(translation->syncer, &RES_STORAGE_CLASSES, class_name(translation));
}

void claim_classes_check(struct translation *translation)
{
    json_t *class = host_class(translation);

    if (is_granted(translation))
        return;
    if (text_eq(binding_class(translation->original), ""))
        translation_refuse(translation, CLASS, "%s", needs_grant(translation, "it is empty"));
    else if (js_is(class, "provisioner", "kubernetes.io/no-provisioner") &&
             !binding_default_class(json_pack("[O]", class), DEFAULT_MARKS))
        translation_refuse(translation, CLASS, "%s",
                           needs_grant(translation, "the class has no provisioner"));
}

bool claim_classes_is_known(const struct translation *translation)
{
    return is_granted(translation) || host_class(translation);
}

static void plan_held(struct plan *plan, const struct translation *translation, const char *cause)
{
    plan_warn(plan, translation->original, "Forbidden", CLASS ": %s",
              needs_grant(translation, cause));
}

/* A claim that is given the default class is planned again, since a released volume may fit it. */
static void on_dry_run(struct plan *plan, void *arg, json_t *reply)
{
    const struct translation *translation = arg;
    const char *by_default = js_str(reply, CLASS), *named = binding_class(translation->original);

    if (text_eq(named, by_default))
        to_host_plan_create(plan, translation);
    else if (named)
        class_probes_plan(plan, translation->to_host, translation->original);
    else if (*by_default)
        plan_update(plan, translation->to_host->pair.tenant, translation->original, reply,
                    .owned = CLASS);
    else
        plan_refuse(plan, needs_grant(translation, CLASS ": the host has no default class"));
}

/* The host fills its default class into a claim that has none. */
static void ask_for_default(struct plan *plan, const struct translation *translation)
{
    struct translation *lasting = scratch_alloc(sizeof *lasting);
    json_t *trial = js_copy(translation->copy);

    *lasting = *translation;
    js_del(trial, CLASS);
    plan_create(plan, translation->to_host->pair.host, trial, .dry_run = true,
                .subject = translation->original, .then = on_dry_run, .arg = lasting);
}

static void create_without_classes(struct plan *plan, const struct translation *translation)
{
    switch (class_probes_answer(plan, translation->to_host, class_name(translation))) {
    case PROBE_NOT_MADE:
        ask_for_default(plan, translation);
        break;
    case PROBE_PENDING:
        break;
    case PROBE_UNANSWERED:
        plan_held(plan, translation, "the host has no such class, or it has no provisioner");
        break;
    case PROBE_PROVISIONED:
        to_host_plan_create(plan, translation);
    }
}

/* The class may yet be made, so the claim waits as it would on a plain cluster. */
void claim_classes_create(struct plan *plan, const struct translation *translation)
{
    const struct cache *classes = cluster_cache(translation->syncer->host, &RES_STORAGE_CLASSES);
    const char *named = binding_class(translation->original);

    if (claim_classes_is_known(translation) ||
        (!named && binding_default_class(cache_list(classes, NULL), DEFAULT_MARKS)))
        to_host_plan_create(plan, translation);
    else if (cache_state(classes) == CACHE_UNAVAILABLE)
        create_without_classes(plan, translation);
    else
        plan_held(plan, translation,
                  named ? "the host has no such class" : "the host has no default class");
}

/* The host's binder notes the provisioner on the claim, so this needs no right to read classes. */
const char *claim_classes_driver(const struct syncer *syncer, const json_t *copy)
{
    const char *name = obj_annotation(copy, WANTED_PROVISIONER);

    if (!name && binding_class(copy))
        name = js_str(classes_on_host(syncer, &RES_STORAGE_CLASSES, binding_class(copy)),
                      "provisioner");
    return name && strlen(name) <= MAX_DRIVER_NAME && is_dns_subdomain(name) ? name
                                                                             : STAND_IN_DRIVER;
}
