#include "tenant/state/restore.h"
#include "backup/restore_host.h"
#include "backup/restore_pod.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/location_flags.h"
#include "cli/settings_flags.h"
#include "config/config.h"
#include "tenant/state/migrate.h"

#include <stdio.h>

#define NEED_FOLDER                                                                                \
    "name host-namespace etcd-servers etcd-cafile etcd-certfile etcd-keyfile etcd-prefix "         \
    "overwrite config at-next-start"
#define NEED_NAME                                                                                  \
    "before-upgrade file kube-version image apiserver-image registry storage-class storage-size "  \
    "sleep-after ttl expose hostnames deletion-policy namespace"

static const struct flag flags[] = {
    {"as-new", NULL, "Make a clone, with an identity and keys of its own"},
    {"before-upgrade", NULL, "In place of FILE: go back to before the last upgrade"},
    {"undo", NULL, "In place of FILE: go back to what the last restore replaced"},
    BACK_FLAG("undo"),
    {"identity", "FILE", "Private keys of age, for a snapshot that is encrypted"},
    S3_SECRET_FLAG,
    {"without-volumes", NULL, "Do not fill claims from a backup's volume snapshots"},
    SETTINGS_FLAGS,
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {"data-dir", "DIR", "In place of NAME, and for the flags below: a folder for serve"},
    {"at-next-start", NULL, "Only keep the snapshot there, for the tenant's pod to restore"},
    {"name", "NAME", "The clone's name"},
    {"host-namespace", "NS", "Host namespace for its pods (default: as before, or sublet-NAME)"},
    {"etcd-servers", "URLS", "Put the state in this etcd (default: in the built-in store)"},
    ETCD_FLAGS,
    {"overwrite", NULL, "Replace another tenant of this name, in the folder or in etcd"},
    {"config", "FILE", "The one for serve, for its --etcd-* flags and custom resources"},
    {0},
};

static bool is_host_given(const struct args *args)
{
    return flags_get(args, "kubeconfig") || flags_get(args, "context");
}

static const char *host_namespace(const struct restore_options *options, const json_t *manifest)
{
    if (options->host_namespace)
        return options->host_namespace;
    return options->clone_name ? tenant_lookup_usual_namespace(options->clone_name)
                               : js_str(manifest, "hostNamespace");
}

/* Fills in `volumes`, which has its session. */
static bool check_host(const struct args *args, const struct restore_options *options,
                       struct volume_restore *volumes, struct restore_report *report,
                       struct err *err)
{
    struct snapshot_summary *snapshot = scratch_alloc(sizeof *snapshot);

    if (!snapshot_inspect(options->file, snapshot, err) ||
        !session_open_timed(volumes->session, args, err))
        return false;
    *volumes = (struct volume_restore){
        volumes->session, options->clone_name ? options->clone_name : snapshot->name,
        host_namespace(options, snapshot->manifest), snapshot, options->clone_name != NULL};
    return (volumes->is_clone || restore_host_check(volumes->session, volumes->namespace,
                                                    options->config, snapshot, report, err)) &&
           (flags_get(args, "without-volumes") || volume_restore_plan(volumes, report, err));
}

static void print_result(const struct restore_options *options, const struct restore_result *result)
{
    printf("restored tenant %s (%zu objects) to %s, on %s\n", result->name,
           result->snapshot.contents.keys, options->data_dir,
           options->etcd_servers ? "etcd" : "the built-in store");
    if (result->saved && result->was_damaged)
        printf("the state that it replaced could not be read; its files are in %s\n",
               result->saved);
    else if (result->saved)
        printf("the state that it replaced is in %s; to go back to it, give --undo in place of the "
               "file\n",
               result->saved);
}

static bool restore_folder(const struct args *args, const char *file, struct err *err)
{
    struct restore_options options = {
        .file = file,
        .data_dir = flags_get(args, "data-dir"),
        .clone_name = flags_get(args, "name"),
        .host_namespace = flags_get(args, "host-namespace"),
        .etcd_servers = flags_get(args, "etcd-servers"),
        .overwrite = flags_get(args, "overwrite"),
        .is_undo = flags_get(args, "undo"),
    };
    struct restore_result result;
    struct restore_report report = {0};
    AUTO_SESSION struct session session = {0};
    struct volume_restore volumes = {&session};

    if (text_eq(flags_get(args, "as-new"), "true") != (options.clone_name != NULL))
        return err_set(err, ERR_USAGE, "give --as-new and --name together");
    if (!check_tenant_names(args, err) || !etcd_flags_read(args, &options.etcd, err))
        return false;
    options.config = config_load(flags_get(args, "config"), err);
    if (!options.config ||
        (is_host_given(args) && !check_host(args, &options, &volumes, &report, err)) ||
        !restore_run(&options, &result, err) || !volume_restore_run(&volumes, err))
        return false;
    if (!is_host_given(args))
        report = restore_host_infer(options.config, result.replaced_uids, &result.snapshot);
    print_result(&options, &result);
    restore_host_print(&report);
    if (!is_host_given(args) && js_len(result.snapshot.manifest, "volumes") &&
        !flags_get(args, "without-volumes"))
        printf("the backup has volume snapshots too; to fill claims from them, restore with "
               "--kubeconfig or --context\n");
    return true;
}

static bool restore_by_name(const struct args *args, const char *file, struct kept_snapshot kept,
                            struct err *err)
{
    struct pod_restore restore = {file, kept, flags_get(args, "as-new"),
                                  flags_get(args, "without-volumes")};
    bool ok = settings_flags_read(args, &restore.choice, err) &&
              session_open_timed(&restore.session, args, err) &&
              restore_pod(&restore, args->operands[0], err);

    session_close(&restore.session);
    return ok;
}

static bool check_form(const struct args *args, struct kept_snapshot kept, struct err *err)
{
    bool by_name = !flags_get(args, "data-dir");

    if (!check_absent(args, by_name ? NEED_FOLDER : NEED_NAME, by_name ? "--data-dir" : "a NAME",
                      err) ||
        (transfer_is_kept(kept) &&
         !check_absent(args, "as-new at-next-start identity s3-secret", "a FILE", err)))
        return false;
    return args->operand_count == (size_t)by_name + !transfer_is_kept(kept) ||
           err_set(err, ERR_USAGE,
                   "expected NAME FILE, NAME --before-upgrade, or --data-dir DIR FILE; --undo "
                   "takes the place of FILE");
}

static const char *fetch(const struct args *args, struct spool *spool, struct err *err)
{
    struct location location = {.identity_file = flags_get(args, "identity")};

    return location_flags_read(args, args->operands[args->operand_count - 1], &location, err)
               ? location_read(&location, spool, err)
               : NULL;
}

static bool run(const struct args *args, struct err *err)
{
    const char *folder = flags_get(args, "data-dir");
    AUTO_SPOOL struct spool spool = {0};
    struct kept_snapshot kept;

    if (!check_kept_snapshot(args, "undo", &kept, err) || !check_form(args, kept, err))
        return false;
    if (transfer_is_kept(kept) && !folder)
        return restore_by_name(args, NULL, kept, err);

    const char *file = kept.restores_back ? replaced_find(folder, kept.restores_back, err)
                                          : fetch(args, &spool, err);
    if (!file)
        return false;
    if (flags_get(args, "at-next-start"))
        return migrate_stage(folder, file, err);
    return folder ? restore_folder(args, file, err) : restore_by_name(args, file, kept, err);
}

const struct command restore_command = {
    .name = "restore",
    .summary = "Bring a tenant back from a snapshot, or clone it",
    .operands = "[NAME] FILE",
    .max_operands = 2,
    .flags = flags,
    .example = "sublet restore blue blue.tar.zst\n"
               "  sublet restore blue s3://backups/prod/sublet-blue/blue/ --identity key.txt\n"
               "  sublet restore blue --undo\n"
               "  sublet restore --data-dir green --as-new --name green blue.tar.zst",
    .run = run,
};
