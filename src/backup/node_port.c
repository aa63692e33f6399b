#include "backup/node_port.h"

#include "contract/own_objects.h"
#include "tenant/state/snapshot.h"

#define FIELD "nodePort"

static json_t *api_port(const json_t *service)
{
    return js_find(js_get(service, "spec.ports"), "name", "https");
}

bool node_port_record(struct session *session, const struct tenant_lookup *found, const char *file,
                      struct err *err)
{
    json_t *service = NULL;

    if (!js_is(found->settings, "expose.service.type", "ClusterIP") &&
        !session_find(session, &RES_SERVICES, found->namespace, OWN_NAME, &service, err))
        return false;

    const json_t *port = js_get(api_port(service), FIELD);
    return !port || snapshot_annotate(file, json_pack("{sO}", FIELD, port), err);
}

/* By a patch, so that the settings still leave the choice to the host. */
bool node_port_reclaim(struct session *session, const struct tenant_lookup *found,
                       const json_t *manifest, struct err *err)
{
    int64_t wanted = js_int(manifest, FIELD);

    if (!wanted || js_int(found->settings, "expose.service.nodePort"))
        return true;

    const json_t *service = session_get(session, &RES_SERVICES, found->namespace, OWN_NAME, err);
    int64_t given = js_int(api_port(service), FIELD);
    if (!given || given == wanted)
        return service != NULL;
    js_set_int(api_port(service), FIELD, wanted);
    if (!session_patch(session, &RES_SERVICES, found->namespace, OWN_NAME,
                       js_pick(service, "spec.ports"), err))
        session_progress("the API has the node port %d, since it cannot have %d again: %s",
                         (int)given, (int)wanted, err->text);
    return true;
}
