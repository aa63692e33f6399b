#include "tenant/state/migrate.h"

#include "base/file.h"
#include "base/log.h"
#include "contract/pod_contract.h"
#include "tenant/state/restore.h"
#include "tenant/state/storage.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define IMAGES "image apiServerImage"
#define PENDING "pending.tar.zst"

static const char *in_folder(const char *folder, const char *name)
{
    return scratch_printf("%s/%s", folder, name);
}

static bool remove_file(const char *path, struct err *err)
{
    return !unlink(path) || errno == ENOENT || err_errno(err, "remove %s", path);
}

bool migrate_stage(const char *data_dir, const char *file, struct err *err)
{
    const char *draft = in_folder(data_dir, PENDING ".part");
    struct snapshot_summary summary;

    unlink(draft);

    bool ok = file_make_dirs(data_dir, 0700, err) && snapshot_inspect(file, &summary, err) &&
              snapshot_check_servable(&summary, false, err) &&
              restore_check_room(data_dir, &summary, err) && file_copy(file, draft, err) &&
              file_move(draft, in_folder(data_dir, PENDING), err);
    unlink(draft);
    return ok;
}

/* `settings` may be NULL. */
static bool record(const char *folder, const json_t *settings, struct err *err)
{
    const char *path = in_folder(folder, SNAPSHOT_SETTINGS), *text = js_dump(settings);

    return text_eq(js_dump(datadir_read_json(path)), text) ||
           file_replace(path, text, strlen(text), 0600, err);
}

/* The folder's record of where its state is; NULL if it has none. */
static const json_t *state_of(const char *folder)
{
    struct datadir dir;
    struct err ignored;
    const json_t *storage =
        datadir_inspect(&dir, folder, &ignored) ? storage_of(&dir, &ignored) : NULL;

    datadir_close(&dir);
    return storage;
}

static bool moves_to_etcd(const struct tenant_options *options)
{
    return options->etcd_servers && js_is(state_of(options->data_dir), "kind", "builtin");
}

static bool restore(const struct tenant *tenant, const char *file, struct err *err)
{
    const struct tenant_options *options = &tenant->options;
    struct snapshot_summary summary;
    struct restore_result result;

    if (!snapshot_inspect(file, &summary, err))
        return false;

    const struct restore_options request = {
        .file = file,
        .data_dir = options->data_dir,
        .clone_name = text_eq(summary.name, options->name) ? NULL : options->name,
        .host_namespace = options->host_namespace,
        .etcd_servers = options->etcd_servers,
        .etcd = options->etcd,
        .config = tenant->config,
        /* What is under the prefix before a move or a clone is somebody else's. */
        .overwrite = text_eq(summary.name, options->name) && !moves_to_etcd(options),
        .settings_path = options->settings_path,
    };
    /* A clone is made once: the last start ended just after it. */
    if (request.clone_name && state_of(options->data_dir))
        return true;
    log_info("restoring a snapshot of %zu objects", summary.contents.keys);
    if (!restore_run(&request, &result, err))
        return false;
    if (result.saved)
        log_info("saved the state that it replaced to %s", result.saved);
    return record(options->data_dir,
                  request.clone_name ? NULL : js_get(summary.manifest, "settings"), err);
}

bool migrate_restore(struct tenant *tenant, struct err *err)
{
    const char *file = in_folder(tenant->options.data_dir, PENDING);
    const struct snapshot_request move = {.data_dir = tenant->options.data_dir, .file = file};

    if (!tenant->options.settings_path)
        return true;
    if (access(file, F_OK) && moves_to_etcd(&tenant->options) &&
        !snapshot_take(&move, &(struct snapshot_summary){0}, err))
        return err_wrap(err, "move the state to etcd");
    if (access(file, F_OK))
        return true;
    if (!restore(tenant, file, err))
        return err_wrap(err, "restore the snapshot that was sent");
    /* By a rename, which lasts: coming back after a crash, the file would undo later writes. */
    return file_move(file, in_folder(tenant->options.data_dir, PENDING ".part"), err) &&
           remove_file(in_folder(tenant->options.data_dir, PENDING ".part"), err);
}

static bool differ(const json_t *served, const json_t *wanted, const char *keys)
{
    for (const char *key; served && wanted && (key = text_next(&keys, ' '));)
        if (!js_is(served, key, js_str(wanted, key)))
            return true;
    return false;
}

const char *migrate_last_snapshot(const char *data_dir, const char *settings_path, struct err *err)
{
    const char *file = in_folder(data_dir, POD_UPGRADE_SNAPSHOT);
    const json_t *served = datadir_read_json(in_folder(data_dir, SNAPSHOT_SETTINGS));
    const json_t *wanted = settings_path ? datadir_read_json(settings_path) : NULL;

    /* The file would be of an earlier upgrade, and would take the tenant back further than meant.
     */
    if (differ(served, wanted, "kubeVersion " IMAGES) &&
        access(in_folder(data_dir, SNAPSHOT_UPGRADING), F_OK))
        err_set(err, ERR_INVALID,
                "the last upgrade never began, so the state is as it was; to go back, ask for "
                "Kubernetes %s and the image %s again",
                js_str(served, "kubeVersion"), js_str(served, "image"));
    else if (access(file, F_OK))
        err_set(err, ERR_NOT_FOUND, "the tenant was never upgraded, so it has no such snapshot");
    else
        return file;
    return NULL;
}

bool migrate_copy_replaced(const char *data_dir, int64_t back, const char *file,
                           struct snapshot_summary *summary, struct err *err)
{
    bool is_pending = !access(in_folder(data_dir, PENDING), F_OK) && state_of(data_dir);

    if (is_pending && back == 1)
        return snapshot_take(&(struct snapshot_request){data_dir, file}, summary, err);

    const char *kept = replaced_find(data_dir, back - is_pending, err);
    return kept && snapshot_inspect(kept, summary, err) && (!file || file_copy(kept, file, err));
}

static bool is_another_release(const struct tenant *tenant)
{
    const json_t *served = datadir_read_json(datadir_path(&tenant->dir, SNAPSHOT_SETTINGS));
    const json_t *wanted = datadir_read_json(tenant->options.settings_path);

    return !text_eq(tenant->dir.kube_version, kube_version_text(tenant->programs.version)) ||
           differ(served, wanted, IMAGES);
}

bool migrate_snapshot(struct tenant *tenant, struct err *err)
{
    const struct datadir *dir = &tenant->dir;
    const struct snapshot_request request = {
        .data_dir = dir->path,
        .etcd_servers = tenant->options.etcd_servers,
        .file = datadir_path(dir, POD_UPGRADE_SNAPSHOT),
    };
    struct snapshot_summary summary;

    if (!tenant->options.settings_path || !dir->storage || !is_another_release(tenant) ||
        !access(datadir_path(dir, SNAPSHOT_UPGRADING), F_OK))
        return true;
    if (!snapshot_take(&request, &summary, err))
        return err_set(err, err->kind,
                       "take a snapshot before the upgrade: %s; the state is as it was, so put "
                       "that right or go back to the release from before",
                       err->text);
    log_info("saved %zu objects to %s before the upgrade", summary.contents.keys, request.file);
    return snapshot_keep_way_back(dir->path, err);
}

bool migrate_record_settings(const struct tenant *tenant, const json_t *settings, struct err *err)
{
    return record(tenant->dir.path, settings, err);
}

bool migrate_record(struct tenant *tenant, struct err *err)
{
    const char *path = tenant->options.settings_path;
    const char *folder = tenant->dir.path;
    const json_t *settings = path ? datadir_read_json(path) : NULL;
    const char *image = js_str(settings, "image");

    return !path ||
           (record(folder, settings, err) &&
            (snapshot_image_keeps_data(&tenant->dir, settings) ||
             file_replace(in_folder(folder, SNAPSHOT_IMAGE), image, strlen(image), 0600, err)) &&
            remove_file(in_folder(folder, SNAPSHOT_UPGRADING), err));
}
