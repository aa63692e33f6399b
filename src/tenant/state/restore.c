/* The archive is read twice: first to check all of it, then to unpack it beside the folder's files.
 * What is there is saved before that. Only then is anything replaced, and meanwhile the folder is
 * marked, so a crash cannot leave a mixture that would be served. */
#include "tenant/state/restore.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/int.h"
#include "store/bundle.h"
#include "store/db.h"
#include "tenant/pki/keyring.h"
#include "tenant/state/clone_secrets.h"
#include "tenant/state/room.h"
#include "tenant/state/storage.h"

#include <string.h>

#define STAGE "restoring"

/* How far past the snapshot the revision goes, so that it passes any that a client has seen since.
 * etcd needs a write for each step. */
#define JUMP INT64_C(1000000000)
#define ETCD_JUMP INT64_C(5000)

enum {
    MAX_LOG_SIZE = 72 << 20 /* SQLite's, with one page of the largest values */
};

struct restoring {
    const struct restore_options *options;
    int bundle;
    struct snapshot_summary snapshot;
    const json_t *storage;
    struct datadir dir;
    struct replaced replaced;
    struct clone_secrets secrets;
    struct state *state;
    bool has_begun; /* to replace */
};

static bool check_bundle(struct restoring *restoring, struct err *err)
{
    restoring->bundle = bundle_open(restoring->options->file, err);
    return restoring->bundle >= 0 &&
           snapshot_inspect_bundle(restoring->bundle, &restoring->snapshot, err) &&
           snapshot_check_servable(&restoring->snapshot, restoring->options->clone_name, err);
}

static bool open_folder(struct restoring *restoring, struct err *err)
{
    const struct restore_options *options = restoring->options;
    const char *name = restoring->snapshot.name;
    const char *home = options->host_namespace;
    bool is_private = js_is(restoring->snapshot.manifest, "hostNamespace", DATADIR_NO_HOST);

    if (text_eq(options->clone_name, name))
        return err_set(err, ERR_INVALID, "a clone of %s needs another --name", name);
    if (is_private && home)
        return err_set(err, ERR_INVALID, "%s has nodes of its own; leave out --host-namespace",
                       name);
    if (!home && (is_private || !options->clone_name))
        home = js_str(restoring->snapshot.manifest, "hostNamespace");
    if (options->clone_name && !is_private &&
        text_eq(home, js_str(restoring->snapshot.manifest, "hostNamespace")))
        return err_set(err, ERR_INVALID, "a clone of %s needs another --host-namespace", name);
    if (!datadir_open(&restoring->dir, options->data_dir,
                      options->clone_name ? options->clone_name : name, home, err) &&
        (!restoring->dir.is_damaged || options->clone_name))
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
static bool check_etcd(struct restoring *restoring, struct err *err)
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

/* The host may still have the pods of the one that is there, and `serve` would then refuse. */
static bool check_identity(const struct restoring *restoring, struct err *err)
{
    const char *present = restoring->replaced.summary.contents.clone.old_uid;
    const char *wanted = restoring->snapshot.contents.clone.old_uid;

    return restoring->options->overwrite || !*present || !*wanted || text_eq(present, wanted) ||
           err_set(err, ERR_INVALID,
                   "the snapshot is of another tenant named %s than the one in %s: their "
                   "namespaces kube-system have different UIDs; to have both, make a clone with "
                   "--as-new; to replace this one, remove its objects from the host and add "
                   "--overwrite",
                   restoring->dir.name, restoring->dir.path);
}

static struct room_need room_needed(const struct replaced *replaced,
                                    const struct contents *incoming, bool to_etcd)
{
    int64_t file = to_etcd ? 0 : incoming->file_size, log = int_min(file, MAX_LOG_SIZE);
    bool frees_file = replaced->kind != REPLACED_DAMAGE;

    return (struct room_need){
        "the restore", replaced->summary.size + file + log,
        log + (frees_file ? room_taken_by(datadir_path(replaced->source.dir, STATE_FILE)) : 0)};
}

static bool check_folder(struct restoring *restoring, struct err *err)
{
    const struct restore_options *options = restoring->options;
    const struct snapshot_source stand_in = {&restoring->dir,
                                             .settings_path = options->settings_path,
                                             .key_files = restoring->snapshot.key_files};
    bool to_etcd = storage_is_etcd(restoring->storage);

    if ((to_etcd && !check_etcd(restoring, err)) ||
        !replaced_survey(&restoring->replaced, &stand_in,
                         options->clone_name ? NULL : restoring->storage, err))
        return false;
    if (!restoring->dir.is_new)
        file_remove_tree(datadir_path(&restoring->dir, STAGE));
    return options->settings_path ||
           (check_identity(restoring, err) &&
            room_check(restoring->dir.path,
                       room_needed(&restoring->replaced, &restoring->snapshot.contents, to_etcd),
                       err));
}

static bool stage_clone_key(struct restoring *restoring, struct err *err)
{
    const char *key = clone_secrets_prepare(&restoring->secrets, &restoring->snapshot, err);

    return key && file_replace(staged(restoring, "pki/" OWN_KEY_FILE), key, strlen(key), 0600, err);
}

static bool is_keyring(const char *name)
{
    return text_eq(name, KEYRING_FILE);
}

/* A restore undoes no rotation: `serve` takes the later keys from the folder's own record. */
static json_t *key_files(const struct restoring *restoring)
{
    json_t *saved = restoring->snapshot.key_files;
    const json_t *own = datadir_read_keys(&restoring->dir, is_keyring, &(struct err){0});

    return keyring_serial(own) > keyring_serial(saved) &&
                   text_eq(keyring_origin(own), keyring_origin(saved))
               ? js_union(saved, own)
               : saved;
}

/* A clone gets none of the original's: `serve` makes what is missing. */
static bool stage_keys(struct restoring *restoring, struct err *err)
{
    file_remove_tree(datadir_path(&restoring->dir, STAGE));
    if (!file_make_dirs(staged(restoring, "pki"), 0700, err))
        return false;
    if (restoring->options->clone_name)
        return !restoring->snapshot.contents.clone.needs_own_key || stage_clone_key(restoring, err);
    JS_EACH_KEY (name, encoded, key_files(restoring)) {
        size_t len = 0;
        const char *content = text_unbase64(js_str(encoded, ""), &len);

        if (!file_replace(staged(restoring, scratch_printf("pki/%s", name)), content, len, 0600,
                          err))
            return false;
    }
    return true;
}

static bool is_restored(const struct restoring *restoring, Snapshot__Entry *entry)
{
    return contents_is_restored(entry->kv) &&
           (!restoring->options->clone_name ||
            clone_adapt(&restoring->snapshot.contents.clone, entry->kv));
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
    Snapshot__Page *page = snapshot_page(name, content);
    bytes_t prefix = tenant_keys(restoring).key;
    size_t kept = 0;

    if (!page)
        return true;
    for (size_t i = 0; i < page->n_entries; i++) {
        Snapshot__Entry *entry = page->entries[i];
        bool changes_key = restoring->options->clone_name && clone_secrets_is_encrypted(entry->kv);

        if (changes_key && !clone_secrets_decrypt(&restoring->secrets, entry->kv, err))
            return false;
        if (is_restored(restoring, entry)) {
            if (changes_key)
                clone_secrets_encrypt(&restoring->secrets, entry->kv);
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
    int64_t age = clock_now() - js_int(restoring->snapshot.manifest, "time");
    int64_t revision = js_int(restoring->snapshot.manifest, "revision") + int_max(age, 0);
    struct state *old =
        state_open_file(datadir_path(&restoring->dir, STATE_FILE), &(struct err){0});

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
    const json_t *manifest = restoring->snapshot.manifest;
    struct datadir *dir = &restoring->dir;

    restoring->has_begun = true;
    return datadir_set_storage(dir, STORAGE_RESTORING, err) &&
           (!storage_is_etcd(restoring->storage) ||
            write_state(restoring, js_int(manifest, "revision") + ETCD_JUMP, err)) &&
           swap_files(restoring, err) && snapshot_keep_way_back(dir->path, err) &&
           file_replace(datadir_path(dir, DATADIR_RESTORED), "", 0, 0600, err) &&
           datadir_set_kube_version(dir, json_string_value(js_get(manifest, "kubeVersion")), err) &&
           datadir_set_storage(dir, js_dump(restoring->storage), err);
}

static bool unpack(struct restoring *restoring, struct err *err)
{
    struct datadir *dir = &restoring->dir;

    /* A failure must not leave a new folder that would be served as an empty tenant. */
    if (!datadir_claim(dir, err) ||
        (!dir->storage && !datadir_set_storage(dir, STORAGE_RESTORING, err)))
        return false;

    bool ok = stage_keys(restoring, err) &&
              (storage_is_etcd(restoring->storage) || stage_state(restoring, err)) &&
              replace(restoring, err);
    file_remove_tree(datadir_path(dir, STAGE));
    return ok;
}

static bool save_and_unpack(struct restoring *restoring, struct err *err)
{
    const struct restore_options *options = restoring->options;
    bool ok = (!options->is_undo || replaced_begin_undo(&restoring->dir, options->file, err)) &&
              replaced_save(&restoring->replaced, &restoring->snapshot.contents, err) &&
              unpack(restoring, err);

    if (ok)
        replaced_finish(&restoring->dir);
    else if (!restoring->has_begun && !text_eq(restoring->dir.storage, STORAGE_RESTORING))
        replaced_abandon(&restoring->replaced);
    return ok;
}

bool restore_run(const struct restore_options *options, struct restore_result *result,
                 struct err *err)
{
    struct restoring restoring = {.options = options, .dir.fd = -1};
    const struct replaced *replaced = &restoring.replaced;
    bool ok = check_bundle(&restoring, err) && open_folder(&restoring, err) &&
              check_folder(&restoring, err) && save_and_unpack(&restoring, err);

    if (ok)
        *result = (struct restore_result){scratch_strdup(restoring.dir.name), restoring.snapshot,
                                          replaced->summary.contents.uids, replaced->saved,
                                          replaced->kind == REPLACED_DAMAGE};
    state_close(restoring.state);
    datadir_close(&restoring.dir);
    file_close(&restoring.bundle);
    return ok;
}

bool restore_check_room(const char *data_dir, const struct snapshot_summary *snapshot,
                        struct err *err)
{
    struct datadir dir;
    struct replaced replaced = {.source.dir = &dir};

    if (datadir_inspect(&dir, data_dir, err))
        replaced_survey(&replaced, &(struct snapshot_source){&dir}, NULL, err);

    struct room_need need =
        room_needed(&replaced, &snapshot->contents, storage_is_etcd(replaced.source.storage));
    need.peak += snapshot->size;
    need.freed += snapshot->size;
    datadir_close(&dir);
    return room_check(data_dir, need, err);
}
