#include "tenant/ha/shared_keys.h"

#include "base/file.h"
#include "tenant/ask.h"
#include "tenant/control/workers_state.h"
#include "tenant/pki/certs.h"
#include "tenant/state/storage.h"

#include <string.h>
#include <unistd.h>

#define ANNOTATION_PREFIX NAMES_DOMAIN "/etcd-prefix"
#define FORMAT "1"

enum {
    MAX_CONFLICTS = 10
};

/* Leaves, which end in .pem, are each replica's own. */
static bool is_shared(const char *name)
{
    return *name != '.' && !strchr(name, '/') &&
           (text_ends(name, ".key") || text_ends(name, ".crt") || text_eq(name, KEYRING_FILE));
}

static const char *etcd_prefix(const struct tenant *tenant)
{
    return js_str(storage_wanted(tenant), "prefix");
}

/* As this replica would store it. */
static json_t *own_secret(const struct tenant *tenant, struct err *err)
{
    json_t *keys = datadir_read_keys(&tenant->dir, is_shared, err);
    json_t *secret = obj_new(&RES_SECRETS, tenant->host_namespace,
                             scratch_printf("sublet.%s.keys", tenant->options.name));

    obj_set_label(secret, LABEL_KEYS_OF, tenant->options.name);
    obj_set_annotation(secret, ANNOTATION_FORMAT, FORMAT);
    obj_set_annotation(secret, ANNOTATION_PREFIX, etcd_prefix(tenant));
    js_set(secret, "data", keys);
    return keys ? secret : NULL;
}

static bool have_one_origin(const json_t *own, const json_t *found)
{
    return text_eq(keyring_origin(js_get(own, "data")), keyring_origin(js_get(found, "data")));
}

/* Why this replica cannot go by that Secret, or NULL. */
static const char *objection(const struct tenant *tenant, const json_t *own, const json_t *found)
{
    const char *prefix = obj_annotation(found, ANNOTATION_PREFIX);

    if (!text_eq(obj_annotation(found, ANNOTATION_FORMAT), FORMAT) || !prefix ||
        !js_entry(found, "data", TENANT_CA ".key"))
        return "was not made by this version of sublet; upgrade sublet, or delete it";
    if (!text_eq(prefix, etcd_prefix(tenant)))
        return scratch_printf("is for a tenant under the etcd prefix %s, not %s; check "
                              "--etcd-prefix",
                              prefix, etcd_prefix(tenant));
    /* The keys of a folder that has served, or was restored, are in use. */
    if (tenant->dir.storage && !have_one_origin(own, found))
        return "holds other keys than the data folder; use a new --data-dir, or to keep the "
               "folder's, stop the other replicas and delete the Secret";
    return NULL;
}

static bool adopt_file(struct tenant *tenant, const json_t *own, const json_t *found,
                       const char *name, struct err *err)
{
    const json_t *content = js_entry(found, "data", name);
    size_t len = 0;
    const char *bytes = text_unbase64(js_str(content, ""), &len);

    return !content || !bytes || !is_shared(name) ||
           json_equal(content, js_entry(own, "data", name)) ||
           file_replace(certs_path(tenant, name), bytes, len, 0600, err);
}

static bool adopt(struct tenant *tenant, json_t *own, const json_t *found, struct err *err)
{
    /* First, since the next start completes the other files from it after a crash. */
    if (!adopt_file(tenant, own, found, KEYRING_FILE, err))
        return false;
    JS_EACH_KEY (name, content, js_get(found, "data"))
        if (!text_eq(name, KEYRING_FILE) && !adopt_file(tenant, own, found, name, err))
            return false;
    JS_EACH_KEY (name, content, js_get(own, "data"))
        if (!js_entry(found, "data", name))
            unlink(certs_path(tenant, name));
    js_copy_fields(own, found, "data");
    tenant->shared_keys = tenant_copy(tenant, own);
    return true;
}

/* The patch with the keys that `found` lacks or has from before a rotation, or NULL for none. */
static const char *additions(const json_t *own, const json_t *found)
{
    json_t *patch = json_object();
    int64_t serial = keyring_serial(js_get(own, "data"));
    bool is_ahead = have_one_origin(own, found) && serial > keyring_serial(js_get(found, "data"));

    /* What a rotation has made fits only the keys that came with it. */
    JS_EACH_KEY (name, content, js_get(own, "data"))
        if (is_ahead || (!json_object_get(js_get(found, "data"), name) &&
                         !text_eq(name, KEYRING_FILE) && !text_ends(name, PKI_CHAIN)))
            json_object_set(js_ensure(patch, "data"), name, content);
    js_copy_fields(patch, found, "metadata.resourceVersion");
    return js_get(patch, "data") ? js_dump(patch) : NULL;
}

bool shared_keys_exchange(struct tenant *tenant, struct err *err)
{
    json_t *own = own_secret(tenant, err);

    if (!own)
        return false;

    const char *all = resource_path(&RES_SECRETS, tenant->host_namespace, NULL, NULL);
    const char *path = resource_path(&RES_SECRETS, tenant->host_namespace, obj_name(own), NULL);
    struct kube_request request = {"GET", path};
    for (unsigned conflicts = 0;;) {
        struct kube_reply reply = ask_host(tenant, request);
        const json_t *found = ask_body(reply);

        if (reply.status == 404 && conflicts++ < MAX_CONFLICTS)
            request = (struct kube_request){"POST", all, js_dump(own)};
        else if (reply.status == 409 && conflicts++ < MAX_CONFLICTS)
            request = (struct kube_request){"GET", path};
        else if (!kube_ok(&reply))
            return err_set(
                err, ERR_FAILED,
                "share the tenant's keys in the host's Secret %s: %s; check the host, and the "
                "namespace's quota and policies",
                obj_key(own), text_cut(reply.message, 400));
        else if (objection(tenant, own, found))
            return err_set(err, ERR_FAILED, "the host's Secret %s %s", obj_key(own),
                           objection(tenant, own, found));
        else if (additions(own, found))
            request = (struct kube_request){"PATCH", path, additions(own, found),
                                            "application/merge-patch+json"};
        else
            return adopt(tenant, own, found, err);
    }
}

static void plan_secret(struct plan *plan, void *context, const char *key)
{
    const struct tenant *tenant = context;
    struct cache *secrets = cluster_cache(tenant->workers->host, &RES_SECRETS);

    if (!cache_has(secrets, key))
        plan_create(plan, secrets, js_copy(tenant->shared_keys));
}

static void on_secret(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    if (text_eq(event->key, obj_key(((struct tenant *)context)->shared_keys)))
        reconciler_enqueue(reconciler, event->key);
}

bool shared_keys_keep(struct tenant *tenant, struct err *err UNUSED)
{
    struct reconciler *reconciler =
        reconciler_new(tenant->workers->syncer.executor, "sublet/shared-keys", plan_secret, tenant);

    reconciler_watch(reconciler, cluster_cache(tenant->workers->host, &RES_SECRETS), on_secret);
    reconciler_enqueue(reconciler, obj_key(tenant->shared_keys));
    return true;
}
