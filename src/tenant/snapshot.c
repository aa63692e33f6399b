#include "tenant/snapshot.h"

#include "base/clock.h"
#include "base/file.h"
#include "net/grpc.h"
#include "store/bundle.h"
#include "tenant/storage.h"

#include <string.h>

enum {
    MAX_KEY_FILE_SIZE = 1 << 20
};

struct taking {
    struct datadir dir;
    const char *prefix, *settings_path;
    struct state *state;
    struct bundle_writer *bundle;
    size_t pages, keys;
};

json_t *snapshot_read_settings(const char *path)
{
    AUTO_BUF struct buf text = {0};

    return file_read(path, MAX_KEY_FILE_SIZE, &text, &(struct err){0})
               ? js_parse(buf_str(&text), text.len, NULL)
               : NULL;
}

static bool add_manifest(const struct taking *taking, struct err *err)
{
    const struct datadir *dir = &taking->dir;
    const char *settings = taking->settings_path;
    AUTO_BUF struct buf text = {0};
    json_t *manifest = json_pack(
        "{si ss ss ss ss* sI sI}", "format", SNAPSHOT_FORMAT, "sublet", SUBLET_VERSION, "name",
        dir->name, "hostNamespace", dir->host_namespace, "kubeVersion", dir->kube_version,
        "revision", (json_int_t)taking->state->revision, "time", (json_int_t)clock_now());

    js_set(manifest, "settings",
           snapshot_read_settings(settings ? settings : datadir_path(dir, SNAPSHOT_SETTINGS)));
    buf_printf(&text, "%s\n", js_dump(manifest));
    return bundle_add(taking->bundle, SNAPSHOT_MANIFEST, &text, err);
}

/* Other names are drafts of a renewal that is under way. */
static bool is_key_file(const char *name)
{
    return text_ends(name, ".crt") || text_ends(name, ".key") || text_ends(name, ".pem");
}

static bool add_keys(const struct taking *taking, struct err *err)
{
    const char **names = file_list(datadir_path(&taking->dir, "pki"), err);

    for (size_t i = 0; names && names[i]; i++) {
        const char *name = scratch_printf(SNAPSHOT_PKI "%s", names[i]);
        AUTO_BUF struct buf content = {0};

        if (is_key_file(name) &&
            !(file_read(datadir_path(&taking->dir, name), MAX_KEY_FILE_SIZE, &content, err) &&
              bundle_add(taking->bundle, name, &content, err)))
            return false;
    }
    return names != NULL;
}

/* Moves `from` past the page, and empties it after the last. */
static bool add_page(struct taking *taking, struct buf *from, struct err *err)
{
    SCRATCH;
    AUTO_BUF struct buf packed = {0};
    struct key_range all = state_keys_under(taking->prefix);
    struct key_range rest = {{from->len, (uint8_t *)from->data}, all.end};
    Snapshot__Page *page = taking->state->ops->read(taking->state, rest, err);

    if (!page)
        return err_wrap(err, "read the tenant's state");
    buf_free(from);
    if (!page->n_entries)
        return true;

    bytes_t last = page->entries[page->n_entries - 1]->kv->key;
    buf_add(from, last.data, last.len);
    buf_add_char(from, '\0');
    for (size_t i = 0; i < page->n_entries; i++) {
        bytes_t *key = &page->entries[i]->kv->key;

        *key = (bytes_t){key->len - all.key.len, key->data + all.key.len};
    }
    taking->keys += page->n_entries;
    grpc_pack(&page->base, &packed);
    return bundle_add(taking->bundle, scratch_printf(SNAPSHOT_STATE "%08zu", taking->pages++),
                      &packed, err);
}

static bool add_state(struct taking *taking, struct err *err)
{
    AUTO_BUF struct buf from = {0};

    buf_printf(&from, "%s/", taking->prefix);
    while (from.len)
        if (!add_page(taking, &from, err))
            return false;
    return taking->keys ||
           err_set(err, ERR_NOT_FOUND, "the store holds nothing under %s/", taking->prefix);
}

static bool open_state(struct taking *taking, const char *etcd_servers, struct err *err)
{
    json_t *storage = storage_of(&taking->dir, err);

    if (!storage)
        return false;
    if (etcd_servers && !storage_is_etcd(storage))
        return err_set(err, ERR_INVALID,
                       "the tenant in %s uses the built-in store; leave out --etcd-servers",
                       taking->dir.path);
    if (etcd_servers)
        js_set_str(storage, "servers", etcd_servers);
    taking->prefix = js_str(storage, "prefix");
    taking->state = storage_open_state(storage, datadir_path(&taking->dir, STATE_FILE), err);
    return taking->state != NULL;
}

static bool write_bundle(struct taking *taking, const char *file, struct err *err)
{
    taking->bundle = bundle_create(file, err);
    return taking->bundle && add_manifest(taking, err) && add_keys(taking, err) &&
           add_state(taking, err) && bundle_commit(taking->bundle, err);
}

bool snapshot_take(const struct snapshot_request *request, struct snapshot_summary *summary,
                   struct err *err)
{
    struct taking taking = {.settings_path = request->settings_path};
    bool ok = datadir_inspect(&taking.dir, request->data_dir, err) &&
              open_state(&taking, request->etcd_servers, err) &&
              write_bundle(&taking, request->file, err);

    if (ok)
        *summary = (struct snapshot_summary){scratch_strdup(taking.dir.name), taking.keys};
    bundle_writer_free(taking.bundle);
    state_close(taking.state);
    datadir_close(&taking.dir);
    return ok;
}
