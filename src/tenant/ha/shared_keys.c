#include "tenant/ha/shared_keys.h"

#include "base/file.h"
#include "tenant/control/api_options.h"
#include "tenant/control/workers_state.h"
#include "tenant/lifecycle.h"
#include "tenant/pki/certs.h"
#include "tenant/state/storage.h"

#include <string.h>

#define ANNOTATION_PREFIX NAMES_DOMAIN "/etcd-prefix"
#define FORMAT "1"
#define TIMEOUT (15 * SECOND)

enum {
    MAX_KEY_FILE_SIZE = 64 << 10,
    MAX_CONFLICTS = 10,
};

struct shared_keys {
    struct arena arena;
    json_t *secret; /* as this replica would store it */
    json_t *stored; /* the data that was found */
    struct kube_call *call;
    unsigned conflicts;
    tenant_done done;
};

/* Leaves, which end in .pem, are each replica's own. */
static bool is_shared(const char *name)
{
    return *name != '.' && !strchr(name, '/') &&
           (text_ends(name, ".key") || text_ends(name, ".crt"));
}

static const char *etcd_prefix(const struct tenant *tenant)
{
    return js_str(storage_wanted(tenant), "prefix");
}

bool shared_keys_read(struct tenant *tenant, struct err *err)
{
    if (!tenant->options.replicated)
        return true;

    struct shared_keys *self = tenant->shared_keys = NEW(struct shared_keys);
    SCRATCH_IN(&self->arena);
    const char **names = file_list(certs_folder(tenant), err);

    self->secret = obj_new(&RES_SECRETS, tenant->host_namespace,
                           scratch_printf("sublet.%s.keys", tenant->options.name));
    obj_set_label(self->secret, LABEL_KEYS_OF, tenant->options.name);
    obj_set_annotation(self->secret, ANNOTATION_FORMAT, FORMAT);
    obj_set_annotation(self->secret, ANNOTATION_PREFIX, etcd_prefix(tenant));
    for (size_t i = 0; names && names[i]; i++) {
        AUTO_BUF struct buf content = {0};

        if (!is_shared(names[i]))
            continue;
        if (!file_read(certs_path(tenant, names[i]), MAX_KEY_FILE_SIZE, &content, err))
            return false;
        json_object_set(js_ensure(self->secret, "data"), names[i],
                        js_string(text_base64(buf_str(&content), content.len)));
    }
    return names != NULL;
}

void shared_keys_free(struct tenant *tenant)
{
    struct shared_keys *self = tenant->shared_keys;

    if (!self)
        return;
    if (self->call)
        kube_cancel(self->call);
    arena_free(&self->arena);
    free(self);
    tenant->shared_keys = NULL;
}

static void on_reply(void *arg, const struct kube_reply *reply);

static void ask(struct tenant *tenant, const char *method, const json_t *body)
{
    const json_t *secret = tenant->shared_keys->secret;
    const char *name = text_eq(method, "POST") ? NULL : obj_name(secret);

    tenant->shared_keys->call = kube_send(
        tenant->host,
        &(struct kube_request){
            .method = method,
            .path = resource_path(&RES_SECRETS, obj_namespace(secret), name, NULL),
            .body = body ? js_dump(body) : NULL,
            .content_type = text_eq(method, "PATCH") ? "application/merge-patch+json" : NULL,
            .timeout = TIMEOUT,
            .on_done = on_reply,
            .arg = tenant});
}

static json_t *authority_in(const json_t *secret)
{
    return json_object_get(js_get(secret, "data"), TENANT_CA ".key");
}

/* Why this replica cannot go by that Secret, or NULL. */
static const char *objection(const struct tenant *tenant, const json_t *found)
{
    const char *prefix = obj_annotation(found, ANNOTATION_PREFIX);

    if (!text_eq(obj_annotation(found, ANNOTATION_FORMAT), FORMAT) || !prefix ||
        !authority_in(found))
        return "was not made by this version of sublet; upgrade sublet, or delete it";
    if (!text_eq(prefix, etcd_prefix(tenant)))
        return scratch_printf("is for a tenant under the etcd prefix %s, not %s; check "
                              "--etcd-prefix",
                              prefix, etcd_prefix(tenant));
    /* The keys of a folder that has served, or was restored, are in use. */
    if (tenant->dir.storage &&
        !json_equal(authority_in(found), authority_in(tenant->shared_keys->secret)))
        return "holds other keys than the data folder; use a new --data-dir, or to keep the "
               "folder's, stop the other replicas and delete the Secret";
    return NULL;
}

static void on_found(struct tenant *tenant, const json_t *found)
{
    struct shared_keys *self = tenant->shared_keys;
    const char *problem = objection(tenant, found);
    json_t *patch = json_object();

    JS_EACH_KEY (name, content, js_get(self->secret, "data"))
        if (!json_object_get(js_get(found, "data"), name))
            json_object_set(js_ensure(patch, "data"), name, content);
    if (problem) {
        tenant_fail(tenant, "the host's Secret %s %s", obj_key(self->secret), problem);
    } else if (json_object_size(patch)) {
        js_copy_fields(patch, found, "metadata.resourceVersion");
        ask(tenant, "PATCH", patch);
    } else {
        SCRATCH_IN(&self->arena);

        self->stored = js_copy(js_get(found, "data"));
        self->done(tenant);
    }
}

static void on_reply(void *arg, const struct kube_reply *reply)
{
    struct tenant *tenant = arg;
    struct shared_keys *self = tenant->shared_keys;

    self->call = NULL;
    if (kube_ok(reply))
        on_found(tenant, js_parse(reply->body.start, reply->body.len, NULL));
    else if (reply->status == 404 && self->conflicts++ < MAX_CONFLICTS)
        ask(tenant, "POST", self->secret);
    else if (reply->status == 409 && self->conflicts++ < MAX_CONFLICTS)
        ask(tenant, "GET", NULL);
    else
        tenant_fail(tenant,
                    "share the tenant's keys in the host's Secret %s: %s; check the host, and the "
                    "namespace's quota and policies",
                    obj_key(self->secret), text_cut(reply->message, 400));
}

void shared_keys_exchange(struct tenant *tenant, tenant_done done)
{
    if (!tenant->shared_keys) {
        done(tenant);
        return;
    }
    tenant->shared_keys->done = done;
    ask(tenant, "GET", NULL);
}

bool shared_keys_adopt(struct tenant *tenant, struct err *err)
{
    struct shared_keys *self = tenant->shared_keys;

    if (!self)
        return true;
    JS_EACH_KEY (name, content, self->stored) {
        size_t len = 0;
        const char *bytes = text_unbase64(js_str(content, ""), &len);

        if (bytes && is_shared(name) &&
            !json_equal(content, json_object_get(js_get(self->secret, "data"), name)) &&
            !file_replace(certs_path(tenant, name), bytes, len, 0600, err))
            return false;
    }
    {
        SCRATCH_IN(&self->arena);

        js_set(self->secret, "data", self->stored);
    }
    return certs_prepare(tenant, err) && api_options_prepare(tenant, err);
}

static void plan_secret(struct plan *plan, void *context, const char *key)
{
    const struct tenant *tenant = context;
    struct cache *secrets = cluster_cache(tenant->workers->host, &RES_SECRETS);

    if (!cache_has(secrets, key))
        plan_create(plan, secrets, js_copy(tenant->shared_keys->secret));
}

static void on_secret(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    if (text_eq(event->key, obj_key(((struct tenant *)context)->shared_keys->secret)))
        reconciler_enqueue(reconciler, event->key);
}

bool shared_keys_keep(struct tenant *tenant, struct err *err UNUSED)
{
    const struct workers *workers = tenant->workers;

    if (tenant->shared_keys) {
        struct reconciler *reconciler =
            reconciler_new(workers->syncer.executor, "sublet/shared-keys", plan_secret, tenant);

        reconciler_watch(reconciler, cluster_cache(workers->host, &RES_SECRETS), on_secret);
        reconciler_enqueue(reconciler, obj_key(tenant->shared_keys->secret));
    }
    return true;
}
