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
    struct kube_programs programs;
    struct store *store; /* NULL with --etcd-servers */
    const char *ca_pem;  /* the tenant CA's certificate */
    const char *private_ca_pem;
    const char *ca_key_pem, *account_key_pem;
    const char *node_ca_pem, *node_ca_key_pem; /* only with private nodes */

    /* Known before the API server's certificate is made (network.h). */
    const char *service_range;
    const char *service_ip; /* of the Service `kubernetes` */

    int64_t began_at;     /* on the monotonic clock */
    bool started;         /* every step is done */
    atomic_bool stopping; /* work off the loop should give up */

    /* Each belongs to the file of its name. */
    struct apiserver *apiserver;
    struct backends *backends;
    struct cert_renewal *cert_renewal;
    struct component *controller_manager, *scheduler;
    struct default_account *default_account;
    struct egress *egress;
    struct gate *gate;
    struct monitor *health;
    struct tenant_dns *tenant_dns;
    struct network *network;
    struct ownership *ownership;
    struct preflight *preflight;
    struct publisher *publisher;
    struct lifecycle *lifecycle;
    struct replica *replica;
    struct shared_keys *shared_keys;
    struct sleep *sleep;
    struct workers *workers;
};

/* How a step says that it is finished. A step that fails calls `tenant_fail` instead. */
typedef void (*tenant_done)(struct tenant *tenant);

static inline bool tenant_is_in_mode(const struct tenant *tenant, enum tenant_mode mode)
{
    return mode == MODE_ANY || mode == tenant->options.mode;
}
