#include "tenant/state/snapshot.h"
#include "backup/transfer.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/location_flags.h"
#include "config/checks.h"
#include "tenant/state/migrate.h"
#include "tenant/state/room.h"

#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct flag flags[] = {
    {"before-upgrade", NULL, "Fetch the snapshot that its last upgrade took, and take none"},
    {"before-restore", NULL, "Fetch the snapshot of what its last restore replaced"},
    BACK_FLAG("before-restore"),
    {"encrypt-to", "KEYS", "Public keys of age (age1...), separated by commas"},
    S3_SECRET_FLAG,
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {"data-dir", "DIR", "In place of NAME: the data folder of a tenant that serve runs"},
    {"etcd-servers", "URLS", "With --data-dir, on etcd (default: those that it last used)"},
    {"settings", "FILE", "With --data-dir: the settings of its pod, to go in the snapshot"},
    {"dry-run", NULL, "With --data-dir: write nothing, and fail if FILE has no room"},
    {0},
};

static bool save_by_name(const struct args *args, struct kept_snapshot kept, const char *file,
                         struct snapshot_summary *summary, struct err *err)
{
    AUTO_SESSION struct session session = {0};
    struct tenant_lookup found;

    return session_open_timed(&session, args, err) &&
           tenant_lookup_require(&session, args->operands[0], &found, err) &&
           transfer_download(&session, &found, kept, file, err) &&
           snapshot_inspect(file, summary, err);
}

/* `file` may be NULL. */
static bool save_folder(const struct args *args, struct kept_snapshot kept, const char *file,
                        struct snapshot_summary *summary, struct err *err)
{
    const struct snapshot_request request = {flags_get(args, "data-dir"), file,
                                             flags_get(args, "etcd-servers"),
                                             flags_get(args, "settings")};

    if (kept.restores_back)
        return migrate_copy_replaced(request.data_dir, kept.restores_back, file, summary, err);
    if (!kept.before_upgrade)
        return snapshot_take(&request, summary, err);

    const char *path = migrate_last_snapshot(request.data_dir, request.settings_path, err);
    return path && snapshot_inspect(path, summary, err) && (!file || file_copy(path, file, err));
}

static bool try_folder(const struct args *args, struct kept_snapshot kept, const char *file,
                       struct err *err)
{
    struct snapshot_summary summary;

    return save_folder(args, kept, NULL, &summary, err) &&
           (text_eq(file, "-") || location_is_url(file) ||
            room_check(dirname(scratch_strdup(file)),
                       (struct room_need){"a snapshot", summary.size, room_taken_by(file)}, err));
}

static bool check_form(const struct args *args, struct err *err)
{
    bool by_name = !flags_get(args, "data-dir");

    if (args->operand_count != 1U + by_name)
        return err_set(err, ERR_USAGE, "expected NAME FILE, or --data-dir DIR FILE");
    return by_name ? check_absent(args, "etcd-servers settings dry-run", "--data-dir", err)
                   : (flags_get(args, "s3-secret") ||
                      check_absent(args, "kubeconfig context namespace", "a NAME", err)) &&
                         check_etcd_servers(args, err);
}

static bool read_location(const struct args *args, const char *name, struct location *location,
                          struct err *err)
{
    const char *keys = flags_get(args, "encrypt-to");
    json_t *recipients = json_array();

    /* The value is not shown, since it may be a private key. */
    for (const char *key; keys && (key = text_next(&keys, ','));) {
        if (check_age_recipient(js_string(key)))
            return err_set(err, ERR_USAGE, "--encrypt-to needs %s", check_age_recipient(NULL));
        js_add_str(recipients, key);
    }
    if (keys && !json_array_size(recipients))
        return err_set(err, ERR_USAGE, "--encrypt-to names no key");
    if (location_is_url(name) && (text_ends(name, "/") || !strchr(name + strlen(S3_SCHEME), '/')))
        return err_set(err, ERR_USAGE, "name the object too, as in s3://BUCKET/blue.tar.zst");
    location->recipients = recipients;
    return location_flags_read(args, name, location, err);
}

static bool run(const struct args *args, struct err *err)
{
    const char *file = args->operands[args->operand_count - 1];
    bool to_stdout = text_eq(file, "-");
    AUTO_SPOOL struct spool spool = {0};
    struct snapshot_summary summary;
    struct kept_snapshot kept;
    struct location location = {0};

    if (!check_form(args, err) || !check_kept_snapshot(args, "before-restore", &kept, err))
        return false;
    if (flags_get(args, "dry-run"))
        return try_folder(args, kept, file, err);
    if (to_stdout && isatty(STDOUT_FILENO))
        return err_set(err, ERR_USAGE, "a snapshot holds keys, and is not for a terminal");
    if (!read_location(args, file, &location, err) ||
        (!location_is_plain_file(&location) && !spool_open(&spool, err)) ||
        !(flags_get(args, "data-dir") ? save_folder : save_by_name)(
            args, kept, spool.file ? spool.file : file, &summary, err) ||
        (spool.file && !location_write(&location, &spool, err)))
        return false;
    if (!to_stdout)
        printf("saved tenant %s (%zu objects) to %s\n", summary.name, summary.contents.keys, file);
    return true;
}

const struct command snapshot_command = {
    .name = "snapshot",
    .summary = "Save a tenant's state and keys in one file, also while it runs",
    .operands = "[NAME] FILE",
    .min_operands = 1,
    .max_operands = 2,
    .flags = flags,
    .example = "sublet snapshot blue blue.tar.zst\n"
               "  sublet snapshot blue s3://backups/blue.tar.zst.age --encrypt-to age1...\n"
               "  sublet snapshot --data-dir blue blue.tar.zst",
    .run = run,
};
