#include "tenant/health.h"

#include "base/file.h"
#include "base/metrics.h"
#include "net/get.h"
#include "net/monitor.h"
#include "tenant/control/apiserver.h"
#include "tenant/control/sleep.h"
#include "tenant/ha/replica.h"
#include "tenant/manifests/startup.h"
#include "tenant/pki/rotation.h"
#include "tenant/state/backup_schedule.h"
#include "tenant/state/storage.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct metric store_size_metric = {"sublet_store_size_bytes",
                                                "Size of the built-in store's files."};

#define ADDRESSES_FILE "serve.json"

enum {
    MAX_STATUS_SIZE = 16 << 20,
    MAX_ADDRESSES_SIZE = 8192,
};

static bool is_ready(void *tenant)
{
    return (apiserver_is_serving(tenant) && !startup_manifests_are_awaited(tenant)) ||
           sleep_is_dormant(tenant);
}

static json_t *status_of(void *tenant)
{
    json_t *status = sleep_status(tenant);

    js_set(status, "replica", replica_status(tenant));
    js_set(status, "backup", backup_schedule_status(tenant));
    js_set(status, "overlaps", rotation_overlaps(tenant));
    rotation_check(tenant);
    return status;
}

static int64_t file_size(const struct tenant *tenant, const char *name)
{
    struct stat status;

    return stat(datadir_path(&tenant->dir, name), &status) ? 0 : status.st_size;
}

static void measure(void *arg)
{
    struct tenant *tenant = arg;

    backup_schedule_measure(tenant);
    if (!tenant->options.etcd_servers)
        metrics_set(&store_size_metric,
                    file_size(tenant, STATE_FILE) + file_size(tenant, STATE_FILE "-wal"), NULL);
}

bool health_start(struct tenant *tenant, struct err *err)
{
    tenant->health =
        monitor_new(&tenant->options.health_listen,
                    (struct monitor_options){"serve", is_ready, measure, status_of, tenant}, err);
    return tenant->health != NULL;
}

void health_stop(struct tenant *tenant)
{
    monitor_free(tenant->health);
    tenant->health = NULL;
}

static const char *addresses_path(const struct tenant *tenant)
{
    return datadir_path(&tenant->dir, ADDRESSES_FILE);
}

bool health_publish(struct tenant *tenant, struct err *err)
{
    const char *text = js_dump(json_pack("{si ss ss}", "pid", getpid(), "listen",
                                         address_text(&tenant->options.listen), "health",
                                         address_text(&tenant->options.health_listen)));

    return file_replace(addresses_path(tenant), text, strlen(text), 0600, err);
}

void health_withdraw(struct tenant *tenant)
{
    unlink(addresses_path(tenant));
}

json_t *health_ask_status(const char *data_dir, struct err *err)
{
    AUTO_BUF struct buf addresses = {0};
    AUTO_BUF struct buf reply = {0};
    struct address address;

    if (!file_read(scratch_printf("%s/" ADDRESSES_FILE, data_dir), MAX_ADDRESSES_SIZE, &addresses,
                   err) &&
        err->kind != ERR_NOT_FOUND)
        return NULL;
    if (address_parse(&address, js_str(js_parse(addresses.data, addresses.len, NULL), "health")))
        http_get((struct http_get){scratch_printf("http://%s/status", address_text(&address)),
                                   MAX_STATUS_SIZE, &reply, .is_local = true},
                 err);

    json_t *status = js_parse(reply.data, reply.len, NULL);
    if (js_get(status, "state"))
        return status;
    err_set(err, ERR_NOT_FOUND, "no serve answers for %s; start it, or check --data-dir", data_dir);
    return NULL;
}
