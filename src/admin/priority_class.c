#include "admin/priority_class.h"

#include "contract/own_objects.h"

enum {
    /* Far above most classes of applications, and far below those of the system. */
    PRIORITY = 1000000
};

static json_t *new_class(void)
{
    json_t *class = obj_new(&RES_PRIORITY_CLASSES, NULL, OWN_PRIORITY_CLASS);

    js_set_int(class, "value", PRIORITY);
    /* Making a tenant must stop nobody else's pod. */
    js_set_str(class, "preemptionPolicy", "Never");
    js_set_str(class, "description", "The control planes and DNS servers of sublet's tenants.");
    return class;
}

static bool exists(struct session *session)
{
    return session_get(session, &RES_PRIORITY_CLASSES, NULL, OWN_PRIORITY_CLASS, &(struct err){0});
}

bool priority_class_is_available(struct session *session)
{
    const char *path = resource_path(&RES_PRIORITY_CLASSES, NULL, NULL, NULL);
    const struct kube_request trial = {"POST", scratch_printf("%s?dryRun=All", path),
                                       js_dump(new_class())};

    return exists(session) || session_send(session, trial, &(struct err){0}) ||
           session->status == STATUS_CONFLICT;
}

void priority_class_provide(struct session *session, const json_t *stateful_set)
{
    struct err ignored;

    if (js_is(stateful_set, "spec.template.spec.priorityClassName", OWN_PRIORITY_CLASS) &&
        !exists(session) && session_try_apply(session, &RES_STATEFUL_SETS, stateful_set, &ignored))
        session_create(session, &RES_PRIORITY_CLASSES, new_class(), &ignored);
}
