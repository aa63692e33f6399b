/* The archive is read twice: first to check all of it, then to unpack it beside the folder's files.
 * Only then is anything replaced, and meanwhile the folder is marked, so a crash cannot leave a
 * mixture that would be served. */
#include "tenant/snapshot.h"

#include "base/clock.h"
#include "base/file.h"
#include "net/grpc.h"
#include "store/bundle.h"
#include "store/clone.h"
#include "store/db.h"
#include "tenant/storage.h"

#include <string.h>
#include <unistd.h>

#define STAGE "restoring"

/* How far past the snapshot the revision goes, so that it passes any that a client has seen since.
 * etcd needs a write for each step. */
#define JUMP INT64_C(1000000000)
#define ETCD_JUMP INT64_C(5000)

struct restoring {
    const struct restore_options *options;
    struct arena *arena;
    int bundle;
    const json_t *manifest, *storage;
    struct clone clone;
    struct datadir dir;
    struct state *state;
    struct buf last_key;
    size_t keys;
};

static bool malformed(const char *name, struct err *err)
{
    return err_set(err, ERR_INVALID, "the snapshot's %s is malformed", name);
}

static bool read_manifest(struct restoring *restoring, const struct buf *content, struct err *err)
{
    SCRATCH_IN(restoring->arena);
    const json_t *manifest = js_parse(buf_str(content), content->len, NULL);
    int64_t revision = js_int(manifest, "revision");

    if (js_int(manifest, "format") > SNAPSHOT_FORMAT)
        return err_set(err, ERR_INVALID, "the snapshot is from a newer sublet; upgrade sublet");
    if (js_int(manifest, "format") != SNAPSHOT_FORMAT || !*js_str(manifest, "name") ||
        !*js_str(manifest, "hostNamespace") || revision < 1 || revision > INT64_MAX / 2 ||
        js_int(manifest, "time") < 0)
        return malformed(SNAPSHOT_MANIFEST, err);
    restoring->manifest = manifest;
    return true;
}

static bool is_key_file(const char *name)
{
    return text_starts(name, SNAPSHOT_PKI) && !strchr(name + strlen(SNAPSHOT_PKI), '/') &&
           !strchr(".", name[strlen(SNAPSHOT_PKI)]);
}

static Snapshot__Page *unpack_page(const char *name, const struct buf *content)
{
    return text_starts(name, SNAPSHOT_STATE)
               ? grpc_unpack(&snapshot__page__descriptor, content->data, content->len)
               : NULL;
}

static bool check_entry(struct restoring *restoring, const Snapshot__Entry *entry)
{
    const Etcd__KeyValue *kv = entry->kv;
    struct buf *last = &restoring->last_key;

    if (!kv || kv->version < 1 || kv->mod_revision < 1 ||
        kv->mod_revision > js_int(restoring->manifest, "revision") ||
        (kv->lease && entry->expiry <= 0) ||
        bytes_compare(kv->key, (bytes_t){last->len, (uint8_t *)last->data}) <= 0)
        return false;
    buf_truncate(last, 0);
    buf_add(last, kv->key.data, kv->key.len);
    clone_learn(&restoring->clone, kv);
    restoring->keys++;
    return true;
}

static bool check_member(void *arg, const char *name, const struct buf *content, struct err *err)
{
    struct restoring *restoring = arg;

    if (!restoring->manifest)
        return text_eq(name, SNAPSHOT_MANIFEST) ? read_manifest(restoring, content, err)
                                                : malformed(SNAPSHOT_MANIFEST, err);
    if (is_key_file(name))
        return true;

    const Snapshot__Page *page = unpack_page(name, content);
    for (size_t i = 0; page && i < page->n_entries; i++)
        if (!check_entry(restoring, page->entries[i]))
            return malformed(name, err);
    return page || malformed(name, err);
}

static bool check_bundle(struct restoring *restoring, struct err *err)
{
    restoring->bundle = bundle_open(restoring->options->file, err);
    if (restoring->bundle < 0 || !bundle_read(restoring->bundle, check_member, restoring, err))
        return false;
    if (!restoring->keys)
        return err_set(err, ERR_INVALID, "the snapshot holds no state");
    if (!restoring->options->clone_name)
        return true;
    if (restoring->clone.needs_own_key)
        return err_set(err, ERR_INVALID,
                       "cannot clone: the snapshot's Secrets are encrypted with a key that a clone "
                       "does not get; turn off apiServer.encryptSecrets and rewrite them first");
    return *restoring->clone.old_uid ||
           err_set(err, ERR_INVALID,
                   "cannot clone: the snapshot's namespace kube-system is missing or encrypted");
}

static bool open_folder(struct restoring *restoring, struct err *err)
{
    const struct restore_options *options = restoring->options;
    const char *name = js_str(restoring->manifest, "name");
    const char *home = options->host_namespace;
    bool is_private = js_is(restoring->manifest, "hostNamespace", DATADIR_NO_HOST);

    if (text_eq(options->clone_name, name))
        return err_set(err, ERR_INVALID, "a clone of %s needs another --name", name);
    if (is_private && home)
        return err_set(err, ERR_INVALID, "%s has nodes of its own; leave out --host-namespace",
                       name);
    if (!home && (is_private || !options->clone_name))
        home = js_str(restoring->manifest, "hostNamespace");
    if (options->clone_name && !is_private &&
        text_eq(home, js_str(restoring->manifest, "hostNamespace")))
        return err_set(err, ERR_INVALID, "a clone of %s needs another --host-namespace", name);
    if (!datadir_open(&restoring->dir, options->data_dir,
                      options->clone_name ? options->clone_name : name, home, err))
        return false;
    if (options->clone_name && restoring->dir.storage &&
        !text_eq(restoring->dir.storage, STORAGE_RESTORING))
        return err_set(err, ERR_INVALID,
                       "%s already holds a tenant; a clone needs a new --data-dir",
                       restoring->dir.path);
    restoring->storage =
        storage_describe(&restoring->dir, options->etcd_servers, &options->etcd, options->config);
    return true;
}

static const char *staged(const struct restoring *restoring, const char *name)
{
    return datadir_path(&restoring->dir, scratch_printf(STAGE "/%s", name));
}

static struct key_range tenant_keys(const struct restoring *restoring)
{
    return state_keys_under(js_str(restoring->storage, "prefix"));
}

/* Keys that this folder does not account for may be those of a tenant that runs elsewhere. */
static bool open_etcd(struct restoring *restoring, struct err *err)
{
    struct state *state = restoring->state = storage_open_state(restoring->storage, NULL, err);
    const Snapshot__Page *page =
        state ? state->ops->read(state, tenant_keys(restoring), err) : NULL;

    if (!page)
        return false;
    return !page->n_entries || restoring->options->overwrite ||
           text_eq(restoring->dir.storage, js_dump(restoring->storage)) ||
           err_set(
               err, ERR_INVALID,
               "etcd already has keys under %s/; if no running tenant uses them, add --overwrite",
               js_str(restoring->storage, "prefix"));
}

static bool stage_key_file(void *arg, const char *name, const struct buf *content, struct err *err)
{
    return !is_key_file(name) ||
           file_replace(staged(arg, name), buf_str(content), content->len, 0600, err);
}

/* A clone gets none: `serve` makes what is missing. */
static bool stage_keys(struct restoring *restoring, struct err *err)
{
    file_remove_tree(datadir_path(&restoring->dir, STAGE));
    return file_make_dirs(staged(restoring, "pki"), 0700, err) &&
           (restoring->options->clone_name ||
            bundle_read(restoring->bundle, stage_key_file, restoring, err));
}

static bool is_restored(const struct restoring *restoring, Snapshot__Entry *entry)
{
    /* The API server makes it anew from the range of whichever host it finds itself on. */
    if (bytes_compare(entry->kv->key, bytes_of("servicecidrs/kubernetes")) == 0)
        return false;
    return !restoring->options->clone_name || clone_adapt(&restoring->clone, entry->kv);
}

static bytes_t prefixed(bytes_t prefix, bytes_t key)
{
    uint8_t *joined = scratch_alloc(prefix.len + key.len);

    memcpy(joined, prefix.data, prefix.len);
    memcpy(joined + prefix.len, key.data, key.len);
    return (bytes_t){prefix.len + key.len, joined};
}

static bool write_page(void *arg, const char *name, const struct buf *content, struct err *err)
{
    const struct restoring *restoring = arg;
    Snapshot__Page *page = unpack_page(name, content);
    bytes_t prefix = tenant_keys(restoring).key;
    size_t kept = 0;

    if (!page)
        return true;
    for (size_t i = 0; i < page->n_entries; i++) {
        Snapshot__Entry *entry = page->entries[i];

        if (is_restored(restoring, entry)) {
            entry->kv->key = prefixed(prefix, entry->kv->key);
            page->entries[kept++] = entry;
        }
    }
    page->n_entries = kept;
    return restoring->state->ops->write(restoring->state, page, err);
}

static bool write_state(struct restoring *restoring, int64_t revision, struct err *err)
{
    bool ok =
        restoring->state->ops->reset(restoring->state, tenant_keys(restoring), revision, err) &&
        bundle_read(restoring->bundle, write_page, restoring, err);

    state_close(restoring->state);
    restoring->state = NULL;
    return ok || err_wrap(err, "write the tenant's state");
}

/* The snapshot's age counts as well, so that restoring it twice never repeats a revision, even when
 * the first restore's file is lost. */
static int64_t revision_to_pass(const struct restoring *restoring)
{
    int64_t age = clock_now() - js_int(restoring->manifest, "time");
    int64_t revision = js_int(restoring->manifest, "revision") + (age > 0 ? age : 0);
    struct err unreadable;
    struct state *old = state_open_file(datadir_path(&restoring->dir, STATE_FILE), &unreadable);

    if (old && old->revision > revision)
        revision = old->revision;
    state_close(old);
    return revision;
}

static bool stage_state(struct restoring *restoring, struct err *err)
{
    const char *file = staged(restoring, STATE_FILE);

    if (!db_create(file, err))
        return false;
    restoring->state = state_open_file(file, err);
    return restoring->state && write_state(restoring, revision_to_pass(restoring) + JUMP, err);
}

static bool swap_files(const struct restoring *restoring, struct err *err)
{
    const char *names = STATE_FILE "-wal " STATE_FILE "-shm " STATE_FILE " kubeconfig pki";
    const struct datadir *dir = &restoring->dir;

    for (const char *name; (name = text_next(&names, ' '));)
        if (!file_remove_tree(datadir_path(dir, name)))
            return err_errno(err, "remove %s", datadir_path(dir, name));
    return file_move(staged(restoring, "pki"), datadir_path(dir, "pki"), err) &&
           (storage_is_etcd(restoring->storage) ||
            file_move(staged(restoring, STATE_FILE), datadir_path(dir, STATE_FILE), err));
}

static bool replace(struct restoring *restoring, struct err *err)
{
    const json_t *manifest = restoring->manifest;
    struct datadir *dir = &restoring->dir;

    return datadir_set_storage(dir, STORAGE_RESTORING, err) &&
           (!storage_is_etcd(restoring->storage) ||
            write_state(restoring, js_int(manifest, "revision") + ETCD_JUMP, err)) &&
           swap_files(restoring, err) &&
           file_replace(datadir_path(dir, DATADIR_RESTORED), "", 0, 0600, err) &&
           datadir_set_kube_version(dir, json_string_value(js_get(manifest, "kubeVersion")), err) &&
           datadir_set_storage(dir, js_dump(restoring->storage), err);
}

static bool unpack(struct restoring *restoring, struct err *err)
{
    bool to_etcd = storage_is_etcd(restoring->storage);

    if ((to_etcd && !open_etcd(restoring, err)) || !datadir_claim(&restoring->dir, err))
        return false;

    /* A failure must not leave a new folder that would be served as an empty tenant. */
    if (!restoring->dir.storage && !datadir_set_storage(&restoring->dir, STORAGE_RESTORING, err))
        return false;

    bool ok = stage_keys(restoring, err) && (to_etcd || stage_state(restoring, err)) &&
              replace(restoring, err);
    file_remove_tree(datadir_path(&restoring->dir, STAGE));
    return ok;
}

bool snapshot_restore(const struct restore_options *options, struct snapshot_summary *summary,
                      struct err *err)
{
    struct restoring restoring = {.options = options, .arena = scratch_arena(), .dir.fd = -1};
    bool ok =
        check_bundle(&restoring, err) && open_folder(&restoring, err) && unpack(&restoring, err);

    if (ok)
        *summary = (struct snapshot_summary){scratch_strdup(restoring.dir.name), restoring.keys};
    state_close(restoring.state);
    datadir_close(&restoring.dir);
    buf_free(&restoring.last_key);
    if (restoring.bundle >= 0)
        close(restoring.bundle);
    return ok;
}

bool snapshot_inspect(const char *file, struct snapshot_summary *summary, struct err *err)
{
    struct restoring restoring = {.options = &(struct restore_options){.file = file},
                                  .arena = scratch_arena()};
    bool ok = check_bundle(&restoring, err);

    *summary = (struct snapshot_summary){js_str(restoring.manifest, "name"), restoring.keys,
                                         restoring.manifest};
    buf_free(&restoring.last_key);
    if (restoring.bundle >= 0)
        close(restoring.bundle);
    return ok;
}
