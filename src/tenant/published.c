#include "tenant/published.h"

#include "base/log.h"
#include "base/yaml.h"
#include "contract/access.h"
#include "contract/pod_contract.h"
#include "kube/kubeconfig_make.h"
#include "sync/copy.h"
#include "sync/owners.h"

#include <string.h>

#define ARGO_LABEL "argocd.argoproj.io/secret-type"
/* The keys of all formats, so that a change of format leaves no old credentials behind. */
#define SECRET_KEYS "data.config data.name data.server data.value data." POD_ADMIN_SECRET

static json_t *base64(const char *text)
{
    return js_string(text_base64(text, strlen(text)));
}

static const char *server_url(const struct published *published)
{
    const char *url = js_str(published->config, "expose.url");

    return *url ? url : published->server;
}

/* Signs in through kubelogin. */
static json_t *oidc_user(const json_t *oidc)
{
    json_t *args = json_pack("[ss]", "oidc-login", "get-token");

    js_add_str(args, scratch_printf("--oidc-issuer-url=%s", js_str(oidc, "issuerURL")));
    js_add_str(args, scratch_printf("--oidc-client-id=%s", js_str(oidc, "clientID")));
    JS_EACH (scope, js_get(oidc, "scopes"))
        js_add_str(args, scratch_printf("--oidc-extra-scope=%s", js_str(scope, "")));
    if (*js_str(oidc, "ca"))
        js_add_str(args, scratch_printf("--certificate-authority-data=%s",
                                        js_str(base64(js_str(oidc, "ca")), "")));
    return kubeconfig_plugin_user("kubectl", args, "IfAvailable");
}

static json_t *secret_data(const struct published *published, const json_t *target)
{
    const char *format = js_str(target, "format");
    const json_t *oidc = js_get(published->config, "apiServer.oidc");
    bool is_for_people = js_get(oidc, "issuerURL") && text_eq(format, "kubeconfig") &&
                         !js_bool(target, "certificate");
    const char *cert = published->cert_pem, *key = published->key_pem;

    if (text_eq(format, "argocd")) {
        json_t *access =
            json_pack("{s{so so so}}", "tlsClientConfig", "caData", base64(published->ca_pem),
                      "certData", base64(cert), "keyData", base64(key));

        return json_pack("{so so so}", "name", base64(published->name), "server",
                         base64(server_url(published)), "config", base64(js_dump(access)));
    }

    json_t *kubeconfig = kubeconfig_of_one(
        scratch_printf("sublet-%s", published->name), server_url(published), published->ca_pem,
        is_for_people ? oidc_user(oidc) : kubeconfig_certificate_user(cert, key));
    const char *field = text_eq(format, "kubeconfig") ? "config" : POD_ADMIN_SECRET;
    return json_pack("{so}", text_eq(format, "flux") ? "value" : field,
                     base64(yaml_dump(kubeconfig)));
}

/* Each Secret's entry in the configuration, by its key on the host. */
static json_t *list_targets(const struct published *published)
{
    const char *own = published->host->namespace;
    json_t *all = json_object();

    JS_EACH (target, js_get(published->config, "publish.secrets")) {
        const char *namespace = js_str(target, "namespace");

        json_object_set(all, key_join(*namespace ? namespace : own, js_str(target, "name")),
                        js_copy(target));
    }
    if (published->is_pod)
        json_object_set(all, key_join(own, POD_ADMIN_SECRET), json_object());
    return all;
}

static bool is_elsewhere(const struct published *published, const char *key)
{
    return !text_eq(key_namespace(key), published->host->namespace);
}

/* In another namespace, a Role that names the one Secret is enough. */
static struct cache *secrets_with(const struct published *published, const char *key)
{
    if (!is_elsewhere(published, key))
        return cluster_cache(published->host, &RES_SECRETS);
    return cluster_cache_with(
        published->host, &RES_SECRETS,
        (struct cache_options){.namespace = key_namespace(key), .name = key_name(key)});
}

static json_t *new_published(const struct published *published, const struct resource *resource,
                             const char *key, json_t *data)
{
    json_t *object = obj_new(resource, key_namespace(key), key_name(key));

    obj_set_label(object, LABEL_TENANT, published->name);
    obj_set_label(object, LABEL_PUBLISHED, "true");
    js_set(object, "data", data);
    return object;
}

static bool is_ours(const struct published *published, const json_t *object)
{
    return text_eq(obj_label(object, LABEL_TENANT), published->name) &&
           !obj_label(object, LABEL_NAMESPACE);
}

/* Whoever made a Secret for the tenant to fill knows it again by these. */
static void keep_marks(json_t *wanted, const json_t *stored)
{
    JS_EACH_KEY (key, value, js_get(stored, "metadata.labels"))
        if (names_is_reserved(key) && !obj_label(wanted, key))
            obj_set_label(wanted, key, js_str(value, ""));
    JS_EACH_KEY (key, value, js_get(stored, "metadata.annotations"))
        if (names_is_reserved(key))
            obj_set_annotation(wanted, key, js_str(value, ""));
}

static void plan_object(struct plan *plan, const struct published *published, struct cache *cache,
                        json_t *wanted, const char *owned)
{
    const json_t *stored = cache_get(cache, obj_key(wanted));
    json_t *desired = js_copy(stored);

    if (!stored) {
        if (published->is_pod && text_eq(obj_namespace(wanted), published->host->namespace))
            owners_set(published->host, wanted);
        copy_record_keys(wanted);
        plan_create(plan, cache, wanted, .owned = owned, .overlaid = COPY_METADATA);
    } else if (is_ours(published, stored) && !obj_deleting(stored)) {
        js_copy_fields(desired, wanted, owned);
        keep_marks(wanted, stored);
        copy_merge_metadata(desired, wanted);
        plan_update(plan, cache, stored, desired,
                    .owned = scratch_printf(COPY_METADATA " %s", owned));
    }
}

static void plan_secret(struct plan *plan, void *context, const char *key)
{
    const struct published *published = context;
    const json_t *target = json_object_get(published->targets, key);

    if (!target && is_elsewhere(published, key))
        return;

    struct cache *cache = secrets_with(published, key);
    if (cache_state(cache) != CACHE_SYNCED) {
        log_warn("cannot publish the Secret %s: let sublet get, list, watch and patch it", key);
        plan_again_at(plan, plan->now + 5 * MINUTE);
        return;
    }
    if (!target) {
        const json_t *stored = cache_get(cache, key);

        if (is_ours(published, stored) && obj_label(stored, LABEL_PUBLISHED) &&
            !obj_deleting(stored))
            plan_delete(plan, cache, stored);
        return;
    }

    json_t *wanted = new_published(published, &RES_SECRETS, key, secret_data(published, target));
    JS_EACH_KEY (label, value, js_get(target, "labels"))
        if (!names_is_reserved(label))
            obj_set_label(wanted, label, js_str(value, ""));
    if (js_is(target, "format", "argocd"))
        obj_set_label(wanted, ARGO_LABEL, "cluster");
    plan_object(plan, published, cache, wanted, SECRET_KEYS);
}

static const char *state_of(const struct published *published)
{
    if (published->hibernating)
        return "hibernating";
    return published->asleep ? "asleep" : "awake";
}

static void plan_state(struct plan *plan, void *context, const char *key)
{
    const struct published *published = context;
    json_t *data = json_pack("{ss ss ss}", "state", state_of(published), "kubeVersion",
                             published->kube_version, "subletVersion", SUBLET_VERSION);

    js_set_str(data, POD_STATUS_SETTINGS, published->settings);
    js_set_str(data, LOGIN_AUTHORITY, published->client_authority);
    if (published->asleep) {
        const json_t *since = js_get(
            cache_get(cluster_cache(published->host, &RES_CONFIG_MAPS), key), "data.asleepSince");

        js_set_str(data, "asleepSince", since ? js_str(since, "") : clock_format(plan->now));
    }
    if (published->last_backup)
        js_set_str(data, "lastBackup", clock_format(published->last_backup));
    js_set_str(data, "backupError", published->backup_error);
    js_set_str(data, POD_STATUS_MANIFESTS, published->manifests);
    js_set_str(data, POD_STATUS_MANIFESTS_ERROR, published->manifests_error);
    if (!published->manifests)
        js_copy_fields(
            data, js_get(cache_get(cluster_cache(published->host, &RES_CONFIG_MAPS), key), "data"),
            POD_STATUS_MANIFESTS " " POD_STATUS_MANIFESTS_ERROR);
    if (!js_len(published->config, "manifests"))
        js_del_fields(data, POD_STATUS_MANIFESTS " " POD_STATUS_MANIFESTS_ERROR);
    plan_object(plan, published, cluster_cache(published->host, &RES_CONFIG_MAPS),
                new_published(published, &RES_CONFIG_MAPS, key, data), "data");
}

static void on_secret(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct published *published = context;

    if (json_object_get(published->targets, event->key)) {
        if (!event->before.len && !is_ours(published, cache_event_after(event)))
            log_warn("the Secret %s is not sublet's, so nothing is published there; remove it, or "
                     "label it " LABEL_TENANT "=%s",
                     event->key, published->name);
        reconciler_enqueue(reconciler, event->key);
    } else if (obj_label(cache_event_after(event), LABEL_PUBLISHED)) {
        reconciler_enqueue(reconciler, event->key);
    }
}

static void on_config_map(struct reconciler *reconciler, void *context UNUSED,
                          struct cache_event *event)
{
    if (text_eq(key_name(event->key), POD_STATUS))
        reconciler_enqueue(reconciler, event->key);
}

void published_changed(struct published *published)
{
    reconciler_enqueue_all(published->secrets, js_keys(published->targets));
    if (published->status)
        reconciler_enqueue(published->status, key_join(published->host->namespace, POD_STATUS));
}

void published_reconfigure(struct published *published, const json_t *config)
{
    SCRATCH_IN(published->arena);
    const json_t *before = published->targets;

    published->config = config;
    published->targets = list_targets(published);
    JS_EACH_KEY (key, target, before) {
        if (!is_elsewhere(published, key)) {
            reconciler_enqueue(published->secrets, key);
        } else if (!json_object_get(published->targets, key)) {
            reconciler_unwatch(published->secrets, secrets_with(published, key));
            cluster_drop_cache(published->host, secrets_with(published, key));
        }
    }
    JS_EACH_KEY (key, target, published->targets)
        if (is_elsewhere(published, key) && !json_object_get(before, key))
            reconciler_watch_optional(published->secrets, secrets_with(published, key), on_secret);
    published_changed(published);
}

void published_start(struct published *published, struct executor *executor)
{
    published->arena = executor_arena(executor);
    published->secrets =
        reconciler_new(executor, "sublet/published-secrets", plan_secret, published);
    if (published->is_pod) {
        reconciler_needs(published->secrets, cluster_cache(published->host, &RES_CONFIG_MAPS));
        published->status =
            reconciler_new(executor, "sublet/published-status", plan_state, published);
        reconciler_watch(published->status, cluster_cache(published->host, &RES_CONFIG_MAPS),
                         on_config_map);
    }
    published_reconfigure(published, published->config);
    reconciler_watch(published->secrets, cluster_cache(published->host, &RES_SECRETS), on_secret);
}
