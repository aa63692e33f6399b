#include "sync/start.h"

#include "model/host_nodes.h"
#include "sync/from_host/nodes.h"
#include "sync/from_host/quota.h"
#include "sync/kinds.h"
#include "sync/messages.h"
#include "sync/to_host/links.h"
#include "sync/to_host/mounted.h"
#include "sync/to_host/pod/admit.h"
#include "sync/to_host/pod/pods.h"
#include "sync/to_host/pod/refresh.h"
#include "sync/to_host/pod/runtime_class.h"
#include "sync/to_host/service/services.h"
#include "sync/to_host/tokens.h"

static const char *translate(void *syncer, const char *message, const json_t *subject)
{
    return message_to_tenant(syncer, message, subject);
}

static void forget_pairs(void *syncer)
{
    map_clear(&((struct syncer *)syncer)->pairs, NULL);
}

void syncer_start(struct syncer *syncer)
{
    executor_set_translator(syncer->executor, translate, syncer);
    executor_on_free(syncer->executor, forget_pairs, syncer);
    syncer->pods = syncer_pair(syncer, &RES_PODS);
    syncer->namespaces = cluster_cache(syncer->tenant, &RES_NAMESPACES);
    syncer->host_nodes = host_nodes_cache(syncer->host);

    syncer->config_maps = mounted_start(syncer, &RES_CONFIG_MAPS);
    syncer->secrets = mounted_start(syncer, &RES_SECRETS);
    tokens_start(syncer);
    links_start(syncer);
    services_start(syncer);
    nodes_start(syncer);
    pod_sync_start(syncer);
    pod_refresh_start(syncer);
    pod_admission_start(syncer);
    priority_classes_start(syncer);
    runtime_class_start(syncer);
    kinds_start(syncer);
    quota_view_start(syncer);
    events_start(syncer);
    copy_limits_start(syncer);
}
