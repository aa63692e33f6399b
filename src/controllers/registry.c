#include "controllers/controllers.h"

#include "controllers/batch.h"
#include "controllers/housekeeping.h"
#include "controllers/workloads.h"

void controllers_start(const struct controllers *controllers)
{
    replicaset_start(controllers);
    deployment_start(controllers);
    statefulset_start(controllers);
    daemonset_start(controllers);
    service_account_start(controllers);
    root_ca_start(controllers);
    job_start(controllers);
    job_orphans_start(controllers);
    job_ttl_start(controllers);
    cronjob_start(controllers);
    struct inventory *inventory = inventory_start(controllers);
    garbage_start(controllers, inventory);
    namespace_start(controllers, inventory);
}
