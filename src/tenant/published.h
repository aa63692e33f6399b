/* The planner of what `serve` tells others through the host: kubeconfigs, and its state. */
#pragma once

#include "reconcile/reconciler.h"

/* Its strings and trees outlive the executor. */
struct published {
    struct cluster *host;
    const char *name;
    const json_t *config;
    bool is_pod;        /* only then are POD_ADMIN_SECRET and POD_STATUS published */
    const char *server; /* for want of `expose.url` */
    const char *kube_version;
    const char *ca_pem;
    const char *client_authority; /* see LOGIN_AUTHORITY */

    /* Call `published_changed` after changing one of these. */
    char *cert_pem, *key_pem;
    bool asleep, hibernating;
    const char *settings;              /* the digest of those that it has seen last */
    int64_t last_backup;               /* or 0 */
    char *backup_error;                /* or NULL */
    char *manifests, *manifests_error; /* NULL until they have been looked at */

    /* Set by `published_start`. */
    struct arena *arena;
    const json_t *targets;
    struct reconciler *secrets, *status;
};

void published_start(struct published *published, struct executor *executor);
void published_changed(struct published *published);
/* `config` outlives the executor. */
void published_reconfigure(struct published *published, const json_t *config);
