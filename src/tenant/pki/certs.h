/* Which certificates a tenant has, and the kubeconfigs that carry them. */
#pragma once

#include "tenant/pki/keyring.h"
#include "tenant/pki/pki.h"
#include "tenant/tenant.h"

/* With which sublet logs in to the API server. */
#define SUBLET_LEAF "sublet"
#define ADMIN_LEAF "admin"
/* In the data folder: what is trusted, which during an overlap is more than what signs. */
#define TRUSTED_CLIENT_CAS "run/client-authorities.crt"
#define TRUSTED_NODE_CAS "run/node-authorities.crt"
#define TRUSTED_ACCOUNT_KEYS "run/service-account.pub"

/* In scratch memory: the folder for the calls of pki.h, and a file in it such as "ca.crt". */
const char *certs_folder(const struct tenant *tenant);
const char *certs_path(const struct tenant *tenant, const char *file);

/* A child's flag that names one of those files. */
struct certs_arg {
    const char *flag, *file;
};

void certs_add_args(const struct tenant *tenant, json_t *command, const struct certs_arg *args,
                    size_t count);

/* The administrator's certificate, renewed if it is due. Keep it off the loop. */
bool certs_admin(const struct tenant *tenant, struct pki_pair *pair, struct err *err);
/* Likewise for all of them. `pair` gets the administrator's. */
bool certs_renew(struct tenant *tenant, struct pki_pair *pair, struct err *err);
int64_t certs_until_first_is_due(const struct tenant *tenant);

/* Steps. */
bool certs_prepare_keys(struct tenant *tenant, struct err *err);
bool certs_prepare(struct tenant *tenant, struct err *err);
bool certs_issue_serving(struct tenant *tenant, struct err *err);
bool certs_write_kubeconfig(struct tenant *tenant, struct err *err);
void certs_remove_kubeconfig(struct tenant *tenant);

/* A kubeconfig left by a crash may stay only if it leads to the gate, which holds its clients. */
void certs_drop_misleading_kubeconfig(struct tenant *tenant);

/* Writes a kubeconfig that names the files of `leaf`, so that its reader follows renewals. */
bool certs_write_child_kubeconfig(struct tenant *tenant, const struct address *server,
                                  const char *leaf, const char *path, struct err *err);
/* A client for a child's loopback port, which logs in as `leaf` unless that is NULL. */
struct kube_client *certs_new_client(struct tenant *tenant, const char *name,
                                     const struct address *address, const char *leaf,
                                     unsigned max_in_flight, struct err *err);
