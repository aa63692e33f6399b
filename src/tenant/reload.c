#include "tenant/reload.h"

#include "base/digest.h"
#include "base/log.h"
#include "base/yaml.h"
#include "contract/router_name.h"
#include "net/loop.h"
#include "spec/objects.h"
#include "tenant/control/restart.h"
#include "tenant/control/sleep.h"
#include "tenant/control/workers_state.h"
#include "tenant/egress/backends.h"
#include "tenant/hibernation.h"
#include "tenant/lifecycle.h"
#include "tenant/network/dns.h"
#include "tenant/pki/cert_renewal.h"
#include "tenant/pki/rotation.h"
#include "tenant/publisher.h"
#include "tenant/state/backup_schedule.h"
#include "tenant/state/migrate.h"

#include <string.h>

/* The permissions that a new configuration needs are written just after them. */
#define DELAY SECOND
#define RETRY (SECOND / 10)
/* For a moment in which no admission request would be cut off. */
#define PATIENCE (10 * SECOND)

struct reload {
    struct tenant *tenant;
    const char *key;
    const char *pod; /* a digest of the pod that the settings at the start describe */
    struct timer timer;
    int64_t patient_until;
};

static struct cache *config_maps(const struct tenant *tenant)
{
    return cluster_cache(tenant->workers->host, &RES_CONFIG_MAPS);
}

static const char *pod_digest(const struct tenant *tenant, const json_t *settings)
{
    return digest_sha256(js_dump(objects_pod(tenant->options.name, settings)));
}

static json_t *read_config(const struct tenant *tenant, const json_t *config_map, struct err *err)
{
    const char *text = js_str(js_entry(config_map, "data", OWN_CONFIG_KEY), "");
    struct yaml_tree tree;
    json_t *config =
        yaml_parse(&tree, text, strlen(text), err) ? config_complete(tree.root, err) : NULL;

    if (config)
        router_name_expose(js_get(config, "expose"), tenant->host_namespace);
    return config;
}

static void replace_config(struct tenant *tenant, const void *config)
{
    tenant->config = tenant_copy(tenant, config);
    MAP_EACH (slot, &tenant->workers->host->caches)
        if (cache_state(slot->value) == CACHE_UNAVAILABLE)
            cache_retry(slot->value);
    backends_reconfigure(tenant);
    tenant_dns_reconfigure(tenant);
    publisher_reconfigure(tenant);
    backup_schedule_reconfigure(tenant);
    cert_renewal_hasten(tenant);
    rotation_check(tenant);
    hibernation_reconfigure(tenant);
}

static void apply_flags(struct tenant *tenant, const json_t *settings)
{
    enum log_level level;

    if (log_parse_level(js_str(settings, "logLevel"), &level))
        log_set_level(level);
    log_set_json(js_is(settings, "logFormat", "json"));
    tenant->options.sleep_after = config_duration(settings, "sleepAfter");
    sleep_reconsider(tenant);
}

static bool apply(struct tenant *tenant, const json_t *config_map, const json_t *settings,
                  struct err *err)
{
    const json_t *config = read_config(tenant, config_map, err);

    if (!config || !backup_schedule_accepts(tenant, config, err) ||
        !migrate_record_settings(tenant, objects_stored_settings(config_map), err))
        return false;
    apply_flags(tenant, settings);
    if (json_equal(config, tenant->config))
        return true;
    log_info("applying a new configuration");
    restart_workers(tenant, replace_config, config);
    return true;
}

static bool must_wait(const struct reload *self)
{
    const struct tenant *tenant = self->tenant;
    const struct executor *executor = tenant->workers->syncer.executor;

    return !restart_is_possible(tenant) || cert_renewal_is_running(tenant) ||
           (executor && executor_activity(executor).busy &&
            clock_monotonic() < self->patient_until);
}

static void reload(void *arg)
{
    struct reload *self = arg;
    struct tenant *tenant = self->tenant;
    const json_t *config_map = cache_get(config_maps(tenant), self->key);
    const json_t *settings = objects_settings(config_map);
    struct err err;

    /* A restore pauses the tenant with the settings of another state. */
    if (!settings || js_bool(settings, "paused") || tenant->stopping)
        return;
    if (must_wait(self))
        timer_start(&self->timer, RETRY);
    /* Settings that describe another pod are for the one that replaces this. */
    else if (!text_eq(pod_digest(tenant, settings), self->pod) ||
             apply(tenant, config_map, settings, &err))
        publisher_set_settings(tenant, objects_settings_digest(config_map));
    else
        log_error("cannot apply the new settings, so the old ones stay: %s", err.text);
}

static bool changes_config(struct cache_event *event)
{
    return !json_equal(js_entry(cache_event_before(event), "data", OWN_CONFIG_KEY),
                       js_entry(cache_event_after(event), "data", OWN_CONFIG_KEY));
}

static void on_config_map(void *arg, struct cache_event *event)
{
    struct reload *self = arg;

    if (!text_eq(event->key, self->key) || !cache_event_changed(event, "data"))
        return;
    self->patient_until = clock_monotonic() + PATIENCE;
    timer_start(&self->timer, changes_config(event) || timer_pending(&self->timer) ? DELAY : 0);
}

bool reload_start(struct tenant *tenant, struct err *err UNUSED)
{
    struct reload *self = tenant->reload = tenant_alloc(tenant, sizeof *self);
    const json_t *mounted = settings_complete(datadir_read_json(tenant->options.settings_path));

    *self = (struct reload){tenant,
                            tenant_strdup(tenant, key_join(tenant->host_namespace, OWN_NAME)),
                            tenant_strdup(tenant, pod_digest(tenant, mounted)),
                            {reload, self}};
    while (cache_state(config_maps(tenant)) != CACHE_SYNCED)
        if (!lifecycle_wait(tenant))
            return false;
    cache_subscribe(config_maps(tenant), (struct cache_listener){on_config_map, NULL, self});
    timer_stop(&self->timer);
    reload(self);
    return true;
}

void reload_stop(struct tenant *tenant)
{
    cache_unsubscribe(config_maps(tenant), tenant->reload);
    timer_stop(&tenant->reload->timer);
}
