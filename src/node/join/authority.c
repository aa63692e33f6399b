#include "node/join/authority.h"

#include "base/file.h"
#include "base/log.h"
#include "contract/joining.h"
#include "net/certificate.h"
#include "node/join/cert_rotation.h"
#include "node/join/joining.h"
#include "node/server/port.h"

#include <string.h>
#include <unistd.h>

#define RENEWAL_CHECK (2 * SECOND)

struct authority {
    struct node *node;
    struct cache *cluster_info;
    char *renewed_for; /* the last published authority that the client certificate did not fit */
};

static bool save(const struct node *node, const char *name, const char *text, struct err *err)
{
    return file_replace(joining_path(node, name), text, strlen(text), 0600, err);
}

static bool adopt(void *target, const json_t *details, struct err *err)
{
    struct node *node = target;
    const char *former = scratch_printf("%s%s", joining_read(node, JOINING_FORMER_AUTHORITIES),
                                        joining_read(node, JOINING_AUTHORITY));

    /* So that a node which stops here asks for another when it starts. */
    unlink(joining_path(node, JOINING_SERVER));
    cert_rotation_renew(node, JOINING_SERVER);
    if (!save(node, JOINING_FORMER_AUTHORITIES, former, err) ||
        !save(node, JOINING_AUTHORITY, js_str(details, ""), err))
        return false;
    log_info("the cluster has a new certificate authority");
    return port_reload_client_ca(node, err);
}

/* The cluster proves that the authority is its own by signing the node's certificate with it. */
static void plan_authority(struct plan *plan, void *context, const char *key)
{
    static const struct operation adoption = {"adopt the new authority", adopt};
    struct authority *self = context;
    const char *pem =
        joining_published_authority(js_str(cache_get(self->cluster_info, key), "data.kubeconfig"));
    AUTO_IDENTITY struct identity published = identity_parse(pem, NULL);
    AUTO_IDENTITY struct identity client =
        identity_parse(joining_read(self->node, JOINING_CLIENT), NULL);

    if (!published.cert || !client.cert ||
        strstr(joining_read(self->node, JOINING_AUTHORITY), certificate_pem(published.cert)))
        return;
    if (X509_verify(client.cert, X509_get0_pubkey(published.cert)) == 1) {
        plan_operate(plan, &adoption, self->node, js_string(certificate_pem(published.cert)));
        return;
    }
    if (!text_eq(self->renewed_for, pem))
        cert_rotation_renew(self->node, JOINING_CLIENT);
    xreplace(&self->renewed_for, pem);
    plan_again_at(plan, plan->now + RENEWAL_CHECK);
}

static void forget(void *self)
{
    free(((struct authority *)self)->renewed_for);
}

bool authority_start(struct node *node, struct err *err UNUSED)
{
    SCRATCH;
    AUTO_IDENTITY struct identity trusted =
        identity_parse(joining_read(node, JOINING_AUTHORITY), NULL);

    /* Other clusters need not publish theirs, nor sign with it. */
    if (!node->has_joined || !trusted.cert ||
        !text_starts(js_join(certificate_subject(trusted.cert, NID_commonName), ""), "sublet-ca"))
        return true;

    struct authority *self = executor_alloc(node->executor, sizeof *self);
    *self = (struct authority){
        node, cluster_cache_with(
                  node->cluster, &RES_CONFIG_MAPS,
                  (struct cache_options){.namespace = JOIN_NAMESPACE, .name = JOIN_CLUSTER_INFO})};
    executor_on_free(node->executor, forget, self);
    reconciler_watch(reconciler_new(node->executor, "sublet/authority", plan_authority, self),
                     self->cluster_info, NULL);
    return true;
}
