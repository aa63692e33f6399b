#include "inspect/why/why.h"
#include "cli/common_flags.h"

#include "admin/access.h"
#include "base/clock.h"
#include "cli/command.h"
#include "cli/local.h"
#include "tenant/state/datadir.h"

#include <stdio.h>
#include <string.h>

#define READY_TIMEOUT (2 * MINUTE)

static const struct flag flags[] = {
    {"namespace", "NS", "In the tenant (default: default, or all without KIND/NAME)",
     .letter = 'n'},
    {"kubeconfig", "FILE",
     "How to reach the host (default: as its serve does, or as kubectl does)"},
    {"context", "NAME", "Context in that kubeconfig (default: its current one)"},
    {"data-dir", "DIR", "The data folder of a tenant that is served by hand"},
    {"host-namespace", "NS", "The namespace of a tenant that runs inside the host"},
    {"output", "FORMAT", "json, in place of text", .letter = 'o', .choices = "json"},
    {0},
};

/* As for kubectl, the kind and the name may also be two words. NULL if there is none. */
static const char *target_of(const struct args *args)
{
    return args->operand_count > 2 ? key_join(args->operands[1], args->operands[2])
                                   : args->operands[1];
}

static bool read_folder(const char *path, struct why_clusters *clusters, struct err *err)
{
    struct datadir dir;
    bool ok = datadir_inspect(&dir, path, err) &&
              (text_eq(dir.name, clusters->name) ||
               err_set(err, ERR_INVALID, "%s belongs to tenant %s, not %s", path, dir.name,
                       clusters->name));

    if (ok && !text_eq(dir.host_namespace, DATADIR_NO_HOST))
        clusters->host_namespace = scratch_strdup(dir.host_namespace);
    datadir_close(&dir);
    return ok;
}

/* The tenant alone tells most, so a host that was not asked for by name may be missing. */
static bool reach_local(const struct args *args, const struct local_tenant *local,
                        struct why_clusters *clusters, struct err *err)
{
    const char *path = flags_get(args, "kubeconfig"), *context = flags_get(args, "context");

    if (!read_folder(local->data_dir, clusters, err))
        return false;
    if (!session_connect(clusters->tenant, "tenant",
                         scratch_printf("%s/kubeconfig", local->data_dir), NULL, err))
        return err_wrap(err, "tenant %s is not ready; start its serve, or wait for it",
                        clusters->name);
    return !clusters->host_namespace ||
           session_connect(clusters->host, "host", path ? path : local->host_kubeconfig,
                           path || context ? context : local->host_context, err) ||
           !(path || context);
}

static json_t *ask(const struct args *args, const struct why_clusters *clusters, struct err *err)
{
    const char *target = target_of(args), *namespace = flags_get(args, "namespace");

    return why_ask(clusters, target, target && !namespace ? "default" : namespace, err);
}

static json_t *ask_local(const struct args *args, const struct local_tenant *local, struct err *err)
{
    AUTO_SESSION struct session tenant = {0};
    AUTO_SESSION struct session host = {0};
    struct why_clusters clusters = {args->operands[0], NULL, &tenant, &host};

    return reach_local(args, local, &clusters, err) ? ask(args, &clusters, err) : NULL;
}

static json_t *ask_pod(const struct args *args, struct err *err)
{
    const char *name = args->operands[0];
    struct admin admin = {.host.timeout = READY_TIMEOUT};
    struct address local;
    json_t *diagnosis = NULL;

    address_from_ip(&local, "127.0.0.1", 0);
    if (session_open(&admin.host, args, "host-namespace", err) && admin_find(&admin, name, err) &&
        admin_forward(&admin, &local, err) && admin_reach(&admin, err))
        diagnosis = ask(
            args, &(struct why_clusters){name, admin.found.namespace, &admin.tenant, &admin.host},
            err);
    else if (!admin.found.config_map && !admin.found.has_volumes)
        err_set(err, err->kind, "%s; for a tenant that is served by hand, give --data-dir",
                text_replace(err->text, "with -n", "with --host-namespace"));
    admin_close(&admin);
    return diagnosis;
}

static void print(const json_t *diagnosis, bool as_json)
{
    if (as_json) {
        puts(js_dump(diagnosis));
        return;
    }
    (void)fputs(why_text(diagnosis), stdout);
    if (js_get(diagnosis, "hostError"))
        (void)fprintf(stderr, "The host was not read, so this is what the tenant knows: %s\n",
                      text_one_line(js_str(diagnosis, "hostError")));
}

static bool run(const struct args *args, struct err *err)
{
    const char *format = flags_get(args, "output"), *data_dir = flags_get(args, "data-dir");
    struct local_tenant local = {0};

    if (target_of(args) && (!*key_namespace(target_of(args)) || !*key_name(target_of(args))))
        return err_set(err, ERR_USAGE, "expected KIND/NAME, such as deployment/web, not \"%s\"",
                       target_of(args));
    if (!flags_get(args, "host-namespace") && !local_find(args->operands[0], data_dir, &local, err))
        return false;
    if (!local.data_dir)
        local.data_dir = data_dir;

    const json_t *diagnosis = local.data_dir ? ask_local(args, &local, err) : ask_pod(args, err);
    if (diagnosis)
        print(diagnosis, format);
    return diagnosis != NULL;
}

const struct command why_command = {
    .name = "why",
    .summary = "Say why a tenant's objects are not ready, and what to do about it",
    .operands = "TENANT [KIND/NAME]",
    .min_operands = 1,
    .max_operands = 3,
    .flags = flags,
    .example = "sublet why blue deployment/web -n shop",
    .run = run,
};
