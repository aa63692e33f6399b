/* One running tenant: what its parts share. run.c lists the steps that start and stop them. */
#pragma once

#include "kube/client.h"
#include "kubebin/kubebin.h"
#include "tenant/options.h"
#include "tenant/state/datadir.h"

#include <stdatomic.h>

struct tenant {
    struct tenant_options options;
    struct arena arena;   /* for what lasts as long as the tenant */
    const json_t *config; /* from --config */
    struct datadir dir;
    const char *host_namespace;
    const char *dns_zone;
    struct kube_client *host;
    const char *host_server; /* its URL */
    bool lacks_host_namespace;
    struct kube_programs programs;
    bool state_is_verified; /* since the folder was locked */
    struct store *store;    /* NULL with --etcd-servers */
    const char *ca_pem;     /* the tenant CA's certificate */
    const char *private_ca_pem, *private_ca_key_pem, *front_proxy_ca_pem;
    const char *ca_key_pem, *account_key_pem;
    const char *node_ca_pem, *node_ca_key_pem; /* only with private nodes */
    const char *client_ca_pem, *client_ca_key_pem;
    const json_t *keyring; /* the record of pki/keyring.h, without its keys */
    int64_t keys_loaded_at;
    const char *former_key_ids, *trusted_pem; /* as in controllers/controllers.h */

    /* Known before the API server's certificate is made (network.h). */
    const char *service_range;
    const char *service_ip; /* of the Service `kubernetes` */

    int64_t began_at;     /* on the monotonic clock */
    bool started;         /* every step is done */
    atomic_bool stopping; /* work off the loop should give up */
    bool restarts;        /* once it has stopped, all steps are run again */
    int listener;         /* the gate's socket, which stays open meanwhile; or -1 */

    /* Each belongs to the file of its name. */
    struct child_server *apiserver, *controller_manager, *scheduler;
    struct backends *backends;
    struct backup_schedule *backup_schedule;
    struct cert_renewal *cert_renewal;
    struct egress *egress;
    struct gate *gate;
    struct monitor *health;
    struct hibernation *hibernation;
    struct tenant_dns *tenant_dns;
    struct network *network;
    struct own_requests *own_requests;
    struct ownership *ownership;
    struct proxy_setup *proxy_setup;
    struct published *published;
    struct executor *publishing;
    struct lifecycle *lifecycle;
    struct reload *reload;
    struct replica *replica;
    struct rotation *rotation;
    const json_t *shared_keys;
    struct sleep *sleep;
    struct workers *workers;
};

/* What these three return lasts as long as the tenant. The first gives zeroed memory. */
static inline void *tenant_alloc(struct tenant *tenant, size_t size)
{
    SCRATCH_IN(&tenant->arena);

    return scratch_alloc(size);
}

static inline const char *tenant_strdup(struct tenant *tenant, const char *text)
{
    SCRATCH_IN(&tenant->arena);

    return scratch_strdup(text);
}

static inline json_t *tenant_copy(struct tenant *tenant, const json_t *tree)
{
    SCRATCH_IN(&tenant->arena);

    return js_copy(tree);
}
