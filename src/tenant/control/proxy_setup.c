#include "tenant/control/proxy_setup.h"

#include "admission/rules.h"
#include "base/log.h"
#include "base/yaml.h"
#include "gate/audit_policy.h"
#include "kube/well_known.h"
#include "net/loop.h"
#include "sync/to_host/tokens.h"
#include "tenant/control/api_options.h"
#include "tenant/control/workers_state.h"
#include "tenant/lifecycle.h"
#include "tenant/network/gate.h"
#include "tenant/pki/certs.h"
#include "tenant/state/storage.h"

#define WAIT_LIMIT (10 * SECOND)
#define AUDIT_EVERYTHING "[{\"level\":\"Metadata\"}]"

/* What a token can be bound to. */
static const struct resource *const bound_kinds[] = {&RES_SERVICE_ACCOUNTS, &RES_PODS, &RES_SECRETS,
                                                     &RES_NODES};

struct proxy_setup {
    struct proxy *proxy;
    struct proxy_listener listener;
    char *audit_rules; /* as JSON */
    /* Requests that were held during the start are answered before anybody listens. */
    struct address early_user;
    struct timer retelling;

    /* Only while the workers run. */
    struct admission_rules admission;
    struct cache *api_services, *bound[COUNT(bound_kinds)];
};

static bool is_stored(void *arg, const char *group, const char *version)
{
    const struct cache *services = ((struct tenant *)arg)->proxy_setup->api_services;

    return services && cache_state(services) == CACHE_SYNCED &&
           !*scan_str(cache_peek(services, scratch_printf("%s.%s", version, group)),
                      "spec.service.name");
}

static bool are_synced(struct cache *const *caches, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (caches[i] && cache_state(caches[i]) != CACHE_SYNCED)
            return false;
    return true;
}

static bool is_informed(void *arg)
{
    const struct proxy_setup *self = ((struct tenant *)arg)->proxy_setup;

    return self->api_services && are_synced(self->admission.caches, ADMISSION_KINDS) &&
           are_synced(self->bound, COUNT(self->bound));
}

/* Its token ends a minute after the time of deletion, with no further write. */
static bool is_being_deleted(const struct proxy_setup *self, const struct credential_object *object)
{
    const char *key =
        object->scope.namespace ? key_join(object->scope.namespace, object->name) : object->name;

    for (size_t i = 0; i < COUNT(bound_kinds); i++)
        if (self->bound[i] && text_eq(bound_kinds[i]->plural, object->scope.plural))
            return *scan_str(cache_peek(self->bound[i], key), "metadata.deletionTimestamp");
    return false;
}

static const char *objection(void *arg, const struct request_info *info,
                             const struct credential *credential)
{
    const struct proxy_setup *self = ((struct tenant *)arg)->proxy_setup;

    if (audit_policy_may_log(js_parse_text(self->audit_rules), info, credential->user))
        return "the audit policy logs it";
    for (const struct credential_object *each = credential->objects; each->name; each++)
        if (is_being_deleted(self, each))
            return "what its token is bound to is being deleted";
    if (info->kind == REQUEST_LEASE_WRITE && admission_rules_apply(&self->admission, LEASE_RENEWAL))
        return "an admission webhook or policy applies to Leases";
    return NULL;
}

static int64_t token_issued_at(void *arg, const char *pod_key, const char *pod_uid)
{
    const struct tenant *tenant = arg;

    return tenant->host && tenant->proxy_setup->api_services
               ? tokens_issued_at(&tenant->workers->syncer, pod_key, pod_uid)
               : 0;
}

static void wake(void *arg)
{
    struct tenant *tenant = arg;

    if (tenant->proxy_setup->listener.wake)
        tenant->proxy_setup->listener.wake(tenant);
}

static void on_user(void *arg, const struct address *peer)
{
    struct tenant *tenant = arg;

    if (tenant->proxy_setup->listener.on_user) {
        tenant->proxy_setup->listener.on_user(tenant, address_ip(peer));
    } else {
        tenant->proxy_setup->early_user = *peer;
        timer_start(&tenant->proxy_setup->retelling, SECOND);
    }
}

static void retell(void *tenant)
{
    on_user(tenant, &((struct tenant *)tenant)->proxy_setup->early_user);
}

bool proxy_setup_start(struct tenant *tenant, struct err *err)
{
    SCRATCH_IN(&tenant->arena);
    struct proxy_setup *self = tenant->proxy_setup = scratch_alloc(sizeof *self);

    if (!api_options_has_proxy(tenant))
        return true;
    self->retelling = (struct timer){retell, tenant};
    self->proxy = proxy_new(
        &(struct proxy_options){
            .files = {datadir_path(&tenant->dir, TRUSTED_CLIENT_CAS),
                      certs_path(tenant, "apiserver.pem"),
                      certs_path(tenant, "front-proxy-client.pem")},
            .minor = tenant->programs.version.minor,
            .issuer = api_options_issuer(tenant),
            .max_requests = gate_request_limit(),
            .store = api_options_allow_precedents(tenant) ? tenant->store : NULL,
            .prefix = js_str(storage_wanted(tenant), "prefix"),
            .is_stored = is_stored,
            .is_informed = is_informed,
            .objection = objection,
            .token_issued_at = token_issued_at,
            .wake = wake,
            .on_user = on_user,
            .arg = tenant,
        },
        err);
    gate_set_proxy(tenant->gate, self->proxy);
    return self->proxy != NULL;
}

void proxy_setup_stop(struct tenant *tenant)
{
    if (tenant->gate)
        gate_set_proxy(tenant->gate, NULL);
    timer_stop(&tenant->proxy_setup->retelling);
    proxy_free(tenant->proxy_setup->proxy);
    free(tenant->proxy_setup->audit_rules);
    tenant->proxy_setup = NULL;
}

static const char *read_audit_rules(const struct tenant *tenant)
{
    const char *path = api_options_audit_policy(tenant);
    struct yaml_tree policy;
    struct err err;

    if (!path)
        return "[]";
    return yaml_read(&policy, path, &err) && js_len(policy.root, "rules")
               ? js_dump(js_get(policy.root, "rules"))
               : AUDIT_EVERYTHING;
}

bool proxy_setup_read_audit_policy(struct tenant *tenant, struct err *err UNUSED)
{
    struct proxy_setup *self = tenant->proxy_setup;

    if (!self->proxy)
        return true;

    const char *rules = read_audit_rules(tenant);
    if (!text_eq(rules, self->audit_rules))
        proxy_forget_precedents(self->proxy);
    xreplace(&self->audit_rules, rules);
    return true;
}

bool proxy_setup_follow(struct tenant *tenant, struct err *err UNUSED)
{
    struct proxy_setup *self = tenant->proxy_setup;
    struct cluster *own = tenant->workers->syncer.tenant;

    if (!self->proxy)
        return true;
    self->api_services = cluster_cache(own, &RES_API_SERVICES);
    self->admission = admission_rules_follow(own, tenant->programs.version.minor);
    for (size_t i = 0; i < COUNT(bound_kinds); i++)
        self->bound[i] = bound_kinds[i] == &RES_SECRETS
                             ? cluster_sparse_cache(own, &RES_SECRETS, NULL, NULL)
                             : cluster_cache(own, bound_kinds[i]);
    return true;
}

static bool has_short_lists(const struct tenant *tenant)
{
    const struct proxy_setup *self = tenant->proxy_setup;

    for (size_t i = 0; i < ADMISSION_KINDS; i++)
        if (self->admission.caches[i] && cache_state(self->admission.caches[i]) == CACHE_LOADING)
            return false;
    return !self->api_services || cache_state(self->api_services) != CACHE_LOADING;
}

bool proxy_setup_await(struct tenant *tenant, struct err *err UNUSED)
{
    lifecycle_wait_for(tenant, has_short_lists, WAIT_LIMIT);
    return true;
}

void proxy_setup_unfollow(struct tenant *tenant)
{
    struct proxy_setup *self = tenant->proxy_setup;

    *self = (struct proxy_setup){self->proxy, self->listener, self->audit_rules, self->early_user,
                                 self->retelling};
}

struct proxy *proxy_setup_proxy(const struct tenant *tenant)
{
    return tenant->proxy_setup ? tenant->proxy_setup->proxy : NULL;
}

void proxy_setup_reload(const struct tenant *tenant)
{
    struct err err;

    if (proxy_setup_proxy(tenant) && !proxy_reload(proxy_setup_proxy(tenant), &err))
        log_warn("the gate keeps its old certificates: %s", err.text);
}

void proxy_setup_listen(struct tenant *tenant, struct proxy_listener listener)
{
    tenant->proxy_setup->listener = listener;
}
