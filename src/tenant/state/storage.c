#include "tenant/state/storage.h"

#include "base/metrics.h"
#include "config/config.h"
#include "proc/process.h"
#include "store/store.h"
#include "tenant/state/store_quota.h"

#include <string.h>
#include <unistd.h>

static const struct metric store_quota_metric = {
    "sublet_store_quota_bytes", "The most that the objects in the built-in store may take."};

#define SOCKET_NAME "store.sock"

static const struct {
    const char *field, *flag;
} tls_files[] = {
    {"caFile", "--etcd-cafile"}, {"certFile", "--etcd-certfile"}, {"keyFile", "--etcd-keyfile"}};

const char *storage_extra_arg(const json_t *config, const char *flag, const char *value)
{
    const char *start = scratch_printf("%s=", flag), *before = NULL;

    JS_EACH (item, js_get(config, "apiServer.extraArgs")) {
        const char *word = js_str(item, "");

        if (text_starts(text_replace(word, "_", "-"), start))
            value = word + strlen(start);
        else if (text_eq(before, flag))
            value = word;
        before = word;
    }
    return value;
}

/* A snapshot may be taken from another working folder. */
static void set_file(json_t *storage, const char *field, const char *path)
{
    char *here = path && *path && *path != '/' ? getcwd(NULL, 0) : NULL;

    if (path && *path)
        js_set_str(storage, field, here ? scratch_printf("%s/%s", here, path) : path);
    free(here);
}

/* As the API server reads it: with one slash before each name, and none at the end. */
static const char *clean_prefix(const char *rest)
{
    const char *prefix = "";

    for (const char *name; (name = text_next(&rest, '/'));)
        prefix = scratch_printf("%s/%s", prefix, name);
    return prefix;
}

json_t *storage_describe(const struct datadir *dir, const char *etcd_servers,
                         const struct etcd_options *etcd, const json_t *config)
{
    const char *files[] = {etcd->ca_file, etcd->cert_file, etcd->key_file};
    const char *prefix = storage_extra_arg(config, "--etcd-prefix", etcd->prefix);
    json_t *storage = json_object();

    if (!prefix)
        prefix = etcd_servers ? scratch_printf("/sublet/%s/%s", dir->host_namespace, dir->name)
                              : "/registry";
    js_set_str(storage, "kind", etcd_servers ? "etcd" : "builtin");
    js_set_str(storage, "prefix", clean_prefix(prefix));
    if (etcd_servers) {
        js_set_str(storage, "servers", etcd_servers);
        for (size_t i = 0; i < COUNT(tls_files); i++)
            set_file(storage, tls_files[i].field,
                     storage_extra_arg(config, tls_files[i].flag, files[i]));
    }
    return storage;
}

bool storage_is_etcd(const json_t *storage)
{
    return js_is(storage, "kind", "etcd");
}

json_t *storage_of(const struct datadir *dir, struct err *err)
{
    json_t *storage = dir->storage ? js_parse(dir->storage, strlen(dir->storage), NULL) : NULL;
    const char *file = datadir_path(dir, STATE_FILE);

    if (!storage)
        err_set(err, ERR_NOT_FOUND, "the tenant in %s has never been served", dir->path);
    else if (text_eq(dir->storage, STORAGE_RESTORING))
        err_set(err, ERR_INVALID, "a restore into %s has not finished; run sublet restore again",
                dir->path);
    else if (!storage_is_etcd(storage) && access(file, F_OK))
        err_set(err, ERR_INVALID,
                "the tenant's state, %s, is missing; put it back, or restore a "
                "snapshot",
                file);
    else
        return storage;
    return NULL;
}

struct state *storage_open_state(const json_t *storage, const char *file, struct err *err)
{
    const struct etcd_access etcd = {
        js_str(storage, "servers"),
        json_string_value(js_get(storage, "caFile")),
        json_string_value(js_get(storage, "certFile")),
        json_string_value(js_get(storage, "keyFile")),
        js_str(storage, "prefix"),
    };

    return storage_is_etcd(storage) ? state_open_etcd(&etcd, err) : state_open_file(file, err);
}

json_t *storage_wanted(const struct tenant *tenant)
{
    return storage_describe(&tenant->dir, tenant->options.etcd_servers, &tenant->options.etcd,
                            tenant->config);
}

bool storage_check(struct tenant *tenant, struct err *err)
{
    const json_t *used = storage_of(&tenant->dir, err), *wanted = storage_wanted(tenant);

    if (!used)
        return err->kind == ERR_NOT_FOUND;
    if (storage_is_etcd(used) != storage_is_etcd(wanted))
        return err_set(err, ERR_INVALID,
                       "the tenant in %s keeps its state in %s, or move it with sublet snapshot "
                       "and sublet restore",
                       tenant->dir.path,
                       storage_is_etcd(used) ? "etcd; give --etcd-servers"
                                             : "the built-in store; leave out --etcd-servers");
    return js_is(used, "prefix", js_str(wanted, "prefix")) ||
           err_set(err, ERR_INVALID,
                   "the tenant in %s keeps its state under the prefix %s, not %s; check "
                   "--etcd-prefix",
                   tenant->dir.path, js_str(used, "prefix"), js_str(wanted, "prefix"));
}

static int64_t quota_of(const struct tenant *tenant)
{
    const json_t *given = js_get(tenant->config, "store.quota");
    const char *path = tenant->options.settings_path;

    return given ? config_bytes(given, "")
                 : store_quota_default(store_quota_capacity(tenant->dir.path,
                                                            path ? datadir_read_json(path) : NULL));
}

bool storage_open(struct tenant *tenant, struct err *err)
{
    if (tenant->options.etcd_servers)
        return true;
    tenant->store =
        store_open(datadir_path(&tenant->dir, STATE_FILE), tenant->state_is_verified, err);
    return tenant->store != NULL;
}

bool storage_listen(struct tenant *tenant, struct err *err)
{
    if (!tenant->store)
        return true;

    int64_t quota = quota_of(tenant);
    metrics_set(&store_quota_metric, quota, NULL);
    store_set_quota(tenant->store, quota, js_str(storage_wanted(tenant), "prefix"));
    return store_listen(tenant->store, datadir_socket_path(&tenant->dir, SOCKET_NAME), 0, err);
}

void storage_close(struct tenant *tenant)
{
    store_close(tenant->store);
    tenant->store = NULL;
}

bool storage_record(struct tenant *tenant, struct err *err)
{
    return datadir_set_storage(&tenant->dir, js_dump(storage_wanted(tenant)), err);
}

void storage_add_args(const struct tenant *tenant, json_t *command)
{
    const json_t *storage = storage_wanted(tenant);

    for (size_t i = 0; i < COUNT(tls_files); i++)
        if (js_get(storage, tls_files[i].field))
            process_add_arg(command, "%s=%s", tls_files[i].flag,
                            js_str(storage, tls_files[i].field));
    if (tenant->options.etcd_servers)
        process_add_arg(command, "--etcd-servers=%s", tenant->options.etcd_servers);
    else
        process_add_arg(command, "--etcd-servers=unix://%s",
                        datadir_socket_path(&tenant->dir, SOCKET_NAME));
    process_add_arg(command, "--etcd-prefix=%s", js_str(storage, "prefix"));
}
