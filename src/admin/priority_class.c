#include "admin/priority_class.h"

#include "contract/own_objects.h"

enum {
    /* Far above most classes of applications, and far below those of the system. */
    PRIORITY = 1000000
};

bool priority_class_ensure(struct session *session)
{
    json_t *class = obj_new(&RES_PRIORITY_CLASSES, NULL, OWN_PRIORITY_CLASS);
    struct err ignored;

    if (session_get(session, &RES_PRIORITY_CLASSES, NULL, OWN_PRIORITY_CLASS, &ignored))
        return true;
    js_set_int(class, "value", PRIORITY);
    /* Making a tenant must stop nobody else's pod. */
    js_set_str(class, "preemptionPolicy", "Never");
    js_set_str(class, "description", "The control planes and DNS servers of sublet's tenants.");
    return session_create(session, &RES_PRIORITY_CLASSES, class, &ignored) ||
           session->status == STATUS_CONFLICT;
}
