/* Each entry has the next number, so saving never overwrites one. The oldest go only once a restore
 * has finished. */
#include "tenant/state/replaced.h"

#include "base/file.h"
#include "tenant/state/storage.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define FOLDER "before-restore"
#define DRAFT "draft"
#define UNDOING "undoing"
#define SOUND ".tar.zst"
#define DAMAGED ".damaged"

static const char *path_of(const char *data_dir, const char *name)
{
    return scratch_printf("%s/" FOLDER "/%s", data_dir, name);
}

/* Their names, the newest first. */
static json_t *list_entries(const char *data_dir)
{
    json_t *entries = json_array();

    for (const char **name = file_list(path_of(data_dir, ""), &(struct err){0}); name && *name;
         name++)
        if (isdigit((unsigned char)**name) &&
            (text_ends(*name, SOUND) || text_ends(*name, DAMAGED)))
            json_array_insert(entries, 0, js_string(*name));
    return entries;
}

static const char *newest_entry(const char *data_dir)
{
    return js_str(json_array_get(list_entries(data_dir), 0), "");
}

static bool read_source(struct replaced *replaced, struct err *err)
{
    bool ok = snapshot_write(&replaced->source, NULL, &replaced->summary, err);

    if (ok)
        replaced->kind = REPLACED_STATE;
    return ok;
}

bool replaced_survey(struct replaced *replaced, const struct snapshot_source *stand_in,
                     const json_t *target, struct err *err)
{
    const struct datadir *dir = stand_in->dir;
    const json_t *own = storage_of(dir, err);
    bool had_state = dir->storage || dir->is_damaged;

    *replaced = (struct replaced){.source = {dir, own}};
    /* The restore that was interrupted has saved it. */
    if (text_eq(dir->storage, STORAGE_RESTORING) || (own && read_source(replaced, err)))
        return true;
    replaced->kind = had_state ? REPLACED_DAMAGE : REPLACED_NOTHING;
    if (!storage_is_etcd(target) || (dir->storage && !storage_is_etcd(own)))
        return true;
    if (!had_state)
        replaced->source = *stand_in;
    replaced->source.storage = target;
    return read_source(replaced, err) || err->kind == ERR_NOT_FOUND;
}

static bool link_file(const struct datadir *dir, const char *name, const char *into,
                      struct err *err)
{
    const char *path = datadir_path(dir, name);

    return !link(path, scratch_printf("%s/%s", into, name)) || errno == ENOENT ||
           err_errno(err, "keep %s", path);
}

/* Links take no room, and leave the folder as it is. */
static bool link_files(const struct datadir *dir, const char *into, struct err *err)
{
    const char *names = DATADIR_IDENTITY " " STATE_FILE " " STATE_FILE "-wal";
    const char **keys = file_list(datadir_path(dir, "pki"), err);

    if (!file_make_dirs(scratch_printf("%s/pki", into), 0700, err))
        return false;
    for (const char *name; (name = text_next(&names, ' '));)
        if (!link_file(dir, name, into, err))
            return false;
    for (; keys && *keys; keys++)
        if (!link_file(dir, scratch_printf("pki/%s", *keys), into, err))
            return false;
    return true;
}

static bool holds(const char *file, const struct contents *contents)
{
    struct snapshot_summary summary;

    return snapshot_inspect(file, &summary, &(struct err){0}) &&
           contents_equal(&summary.contents, contents);
}

bool replaced_save(struct replaced *replaced, const struct contents *incoming, struct err *err)
{
    const struct datadir *dir = replaced->source.dir;
    const struct contents *contents = &replaced->summary.contents;
    const char *newest = newest_entry(dir->path), *draft = path_of(dir->path, DRAFT "/entry");
    bool is_sound = replaced->kind == REPLACED_STATE;
    const char *path = path_of(dir->path, scratch_printf("%08llu%s", strtoull(newest, NULL, 10) + 1,
                                                         is_sound ? SOUND : DAMAGED));

    if (replaced->kind == REPLACED_NOTHING ||
        (is_sound &&
         (contents_equal(contents, incoming) || holds(path_of(dir->path, newest), contents))))
        return true;
    file_remove_tree(path_of(dir->path, DRAFT));

    bool ok = file_make_dirs(path_of(dir->path, DRAFT), 0700, err) &&
              (is_sound ? snapshot_write(&replaced->source, draft, &replaced->summary, err)
                        : link_files(dir, draft, err)) &&
              file_move(draft, path, err);
    file_remove_tree(path_of(dir->path, DRAFT));
    replaced->saved = ok ? path : NULL;
    return ok || err_wrap(err, "save the state that the restore replaces");
}

bool replaced_begin_undo(const struct datadir *dir, const char *file, struct err *err)
{
    const char *name = strrchr(file, '/') + 1;

    return file_replace(path_of(dir->path, UNDOING), name, strlen(name), 0600, err);
}

void replaced_finish(const struct datadir *dir)
{
    unlink(path_of(dir->path, UNDOING));
    JS_EACH (name, list_entries(dir->path))
        if (name_index >= REPLACED_KEPT)
            file_remove_tree(path_of(dir->path, js_str(name, "")));
}

void replaced_abandon(const struct replaced *replaced)
{
    const char *data_dir = replaced->source.dir->path;

    if (replaced->saved)
        file_remove_tree(replaced->saved);
    unlink(path_of(data_dir, UNDOING));
    rmdir(path_of(data_dir, ""));
}

const char *replaced_find(const char *data_dir, int64_t back, struct err *err)
{
    const json_t *entries = list_entries(data_dir);
    const char *name = js_str(json_array_get(entries, (size_t)back - 1), "");
    AUTO_BUF struct buf undoing = {0};

    if (back == 1 && file_read(path_of(data_dir, UNDOING), NAME_MAX, &undoing, err))
        name = buf_str(&undoing);
    if (text_ends(name, SOUND))
        return path_of(data_dir, name);
    if (*name)
        err_set(err, ERR_INVALID,
                "the state that the restore replaced was damaged, so there is no snapshot of it; "
                "its files are in %s",
                path_of(data_dir, name));
    else if (json_array_size(entries))
        err_set(err, ERR_NOT_FOUND, "only the states before the last %zu restore(s) are kept",
                json_array_size(entries));
    else
        err_set(err, ERR_NOT_FOUND, "no restore has replaced any state in %s", data_dir);
    return NULL;
}
