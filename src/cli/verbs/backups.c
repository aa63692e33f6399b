#include "backup/catalog.h"
#include "backup/job.h"
#include "backup/tenant_backups.h"
#include "backup/volume_snapshots.h"
#include "base/clock.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/location_flags.h"
#include "cli/output.h"

#include <inttypes.h>
#include <stdio.h>

static const struct flag flags[] = {
    {"now", NULL, "Take a backup, in place of listing them"},
    {"prune", NULL, "With NAME: delete the retained volume snapshots of expired backups"},
    {"output", "FORMAT", "json or yaml, in place of a table", .letter = 'o',
     .choices = "json yaml"},
    S3_SECRET_FLAG,
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {"data-dir", "DIR", "In place of NAME: the data folder of a tenant that serve runs"},
    {"if-changed", NULL, "With --data-dir and --now: take none if nothing has changed"},
    {0},
};

static json_t *by_name(const struct args *args, struct err *err)
{
    AUTO_SESSION struct session session = {0};
    struct tenant_lookup found;

    if (!check_absent(args, "s3-secret", "an s3:// URL", err) ||
        !session_open_timed(&session, args, err) ||
        !tenant_lookup_require(&session, args->operands[0], &found, err))
        return NULL;

    json_t *result =
        (flags_get(args, "now") ? tenant_backups_take : tenant_backups_list)(&session, &found, err);
    if (!result || (flags_get(args, "prune") &&
                    !volume_snapshots_prune(&session, found.namespace, result, true, err)))
        return NULL;

    size_t exposed = volume_snapshots_unretained(&session, found.namespace);
    if (exposed)
        session_progress("%zu volume snapshots would be deleted with namespace %s; set "
                         "config.backup.snapshotClass to a class whose deletionPolicy is Retain",
                         exposed, found.namespace);
    return result;
}

static json_t *find(const struct args *args, struct err *err)
{
    const char *folder = flags_get(args, "data-dir"), *operand = args->operands[0];
    bool now = flags_get(args, "now");
    struct location location = {0};

    if (!folder == !operand)
        return err_null(err, ERR_USAGE, "expected NAME, s3://BUCKET/PATH, or --data-dir DIR");
    if ((!(folder && now) && !check_absent(args, "if-changed", "--data-dir and --now", err)) ||
        (now && !check_absent(args, "prune", "a listing", err)))
        return NULL;
    if (folder &&
        !check_absent(args, "prune s3-secret kubeconfig context namespace", "a NAME", err))
        return NULL;
    if (folder)
        return now ? job_take(folder, flags_get(args, "if-changed"), err) : job_list(folder, err);
    if (!location_is_url(operand))
        return by_name(args, err);
    return check_absent(args, "now prune", "a NAME", err) &&
                   location_flags_read(args, operand, &location, err)
               ? catalog_list(&location.access, operand, err)
               : NULL;
}

static void print_table(const json_t *backups)
{
    json_t *rows = json_pack("[[ssssss]]", "AGE", "SIZE", "CONTENTS", "ENCRYPTED", "UID", "URL");

    JS_EACH (backup, backups)
        json_array_append(
            rows, json_pack("[ssssss]", output_age(clock_now() - js_time(backup, "time")),
                            scratch_printf("%" PRId64 "Ki", (js_int(backup, "size") + 1023) / 1024),
                            js_str(backup, "contents"), js_bool(backup, "encrypted") ? "yes" : "no",
                            js_str(backup, "tenantUID"), js_str(backup, "url")));
    if (json_array_size(backups))
        output_table(rows);
    else
        session_progress("no backups");
}

static bool run(const struct args *args, struct err *err)
{
    const json_t *result = find(args, err);

    if (!result)
        return false;
    if (flags_get(args, "output"))
        output_print(flags_get(args, "output"), result);
    else if (json_is_array(result))
        print_table(result);
    else
        printf("%s %s\n", js_bool(result, "skipped") ? "nothing has changed since" : "saved",
               js_str(result, "url"));
    return true;
}

const struct command backups_command = {
    .name = "backups",
    .summary = "List a tenant's scheduled backups, or take one now",
    .operands = "[NAME | URL]",
    .max_operands = 1,
    .flags = flags,
    .example = "sublet backups blue\n"
               "  sublet backups blue --now\n"
               "  sublet backups s3://backups/prod",
    .run = run,
};
