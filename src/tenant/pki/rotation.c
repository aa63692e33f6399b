#include "tenant/pki/rotation.h"

#include "base/int.h"
#include "base/log.h"
#include "tenant/control/workers_state.h"
#include "tenant/lifecycle.h"
#include "tenant/pki/certs.h"
#include "tenant/pki/rotation_request.h"

/* Timers do not follow a clock that jumps. */
#define LONGEST_WAIT HOUR

struct rotation {
    struct timer timer;
    struct cache *host_secrets; /* of a replica */
};

static void remove_if_done(const struct tenant *tenant, const json_t *record)
{
    if (rotation_request_read(tenant->dir.path) &&
        !rotation_request_pending(tenant->dir.path, record))
        rotation_request_remove(tenant->dir.path);
}

/* By way of the file, since a pod's mounted configuration may be a minute behind. */
static bool request_as_configured(const struct tenant *tenant, const json_t *record,
                                  struct err *err)
{
    const json_t *request = rotation_request_of_config(tenant->config, record);

    return !request || rotation_request_add(tenant->dir.path, request, err);
}

bool rotation_apply(struct tenant *tenant, struct err *err)
{
    const json_t *record = keyring_read(certs_folder(tenant), err);

    if (!record)
        return false;
    remove_if_done(tenant, record);
    if (!request_as_configured(tenant, record, err))
        return false;

    const json_t *request = rotation_request_pending(tenant->dir.path, record);
    if (!request)
        return true;
    log_info("rotating: %s", js_join(js_keys(js_get(request, "overlaps")), ", "));
    return keyring_rotate(certs_folder(tenant), request, clock_now(), err);
}

static void restart(struct tenant *tenant, const char *cause)
{
    if (tenant->stopping)
        return;
    log_info("restarting the control plane, because %s", cause);
    lifecycle_restart(tenant);
}

static void check(void *arg)
{
    struct tenant *tenant = arg;
    int64_t end = keyring_next_end(tenant->keyring, tenant->keys_loaded_at);
    struct err err;

    if (!request_as_configured(tenant, tenant->keyring, &err))
        log_error("cannot rotate: %s", err.text);
    if (rotation_request_pending(tenant->dir.path, tenant->keyring))
        restart(tenant, "a rotation was requested");
    else if (end && end <= clock_now())
        restart(tenant, "the overlap of a rotation has ended");
    else if (end)
        timer_start(&tenant->rotation->timer, int_min(end - clock_now(), LONGEST_WAIT));
}

void rotation_check(struct tenant *tenant)
{
    if (tenant->rotation)
        timer_start(&tenant->rotation->timer, 0);
}

static void on_host_secret(void *arg, struct cache_event *event)
{
    struct tenant *tenant = arg;

    if (!text_eq(event->key, obj_key(tenant->shared_keys)))
        return;

    const json_t *files = js_get(cache_event_after(event), "data");
    if (keyring_serial(files) > js_int(tenant->keyring, "serial") &&
        text_eq(keyring_origin(files), keyring_origin(js_get(tenant->shared_keys, "data"))))
        restart(tenant, "another replica has rotated the keys");
}

bool rotation_start(struct tenant *tenant, struct err *err UNUSED)
{
    struct rotation *self = tenant->rotation = tenant_alloc(tenant, sizeof *self);

    /* One is still pending if it came during this start, or if another replica's was stored first.
     */
    remove_if_done(tenant, tenant->keyring);
    self->timer = (struct timer){check, tenant};
    rotation_check(tenant);
    if (tenant->shared_keys) {
        self->host_secrets = cluster_cache(tenant->workers->host, &RES_SECRETS);
        cache_subscribe(self->host_secrets, (struct cache_listener){on_host_secret, NULL, tenant});
    }
    return true;
}

void rotation_stop(struct tenant *tenant)
{
    if (tenant->rotation->host_secrets)
        cache_unsubscribe(tenant->rotation->host_secrets, tenant);
    timer_stop(&tenant->rotation->timer);
    tenant->rotation = NULL;
}

json_t *rotation_overlaps(const struct tenant *tenant)
{
    const char *kinds = KEYRING_KINDS, *names = CLIENT_CA " " ACCOUNT_KEY " " TENANT_CA;
    json_t *overlaps = json_object();

    for (const char *kind; tenant->rotation && (kind = text_next(&kinds, ' '));) {
        int64_t end =
            keyring_last_end(tenant->keyring, text_next(&names, ' '), tenant->keys_loaded_at);

        js_set_str(overlaps, kind, end ? clock_format(end) : NULL);
    }
    return js_len(overlaps, "") ? overlaps : NULL;
}
