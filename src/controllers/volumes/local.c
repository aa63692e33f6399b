#include "controllers/volumes/local.h"

const char *local_volume_handle(const json_t *volume)
{
    return text_eq(obj_annotation(volume, PROVISIONED_BY), LOCAL_DRIVER)
               ? obj_annotation(volume, LOCAL_DRIVER)
               : NULL;
}

void local_storage_start(const struct controllers *controllers)
{
    struct local_storage *self = executor_alloc(controllers->executor, sizeof *self);
    struct cluster *tenant = controllers->tenant;

    *self = (struct local_storage){
        .executor = controllers->executor,
        .claims = cluster_cache(tenant, &RES_CLAIMS),
        .volumes = cluster_cache(tenant, &RES_VOLUMES),
        .classes = cluster_cache(tenant, &RES_STORAGE_CLASSES),
        .nodes = cluster_cache(tenant, &RES_NODES),
        .orders = cluster_cache(tenant, &RES_FOLDER_ORDERS),
        .snapshots = cluster_cache(tenant, &RES_SNAPSHOTS),
        .contents = cluster_cache(tenant, &RES_SNAPSHOT_CONTENTS),
        .snapshot_classes = cluster_cache(tenant, &RES_SNAPSHOT_CLASSES),
    };
    provision_start(self);
    reclaim_start(self);
    snapshot_start(self);
    content_start(self);
}
