#include "inspect/why/why.h"

#include "cli/command.h"
#include "cli/local.h"
#include "inspect/why/live.h"
#include "tenant/datadir.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_IN_FLIGHT = 16
};

static const struct flag flags[] = {
    {"namespace", "NS", "The object's namespace in the tenant", "default", .letter = 'n'},
    {"kubeconfig", "FILE",
     "How to reach the host (default: as its serve does, or as kubectl does)"},
    {"context", "NAME", "Context in that kubeconfig (default: its current one)"},
    {"data-dir", "DIR", "The data folder of a tenant that is served by hand"},
    {"output", "FORMAT", "json, in place of text", .letter = 'o'},
    {0},
};

static struct kube_client *open_client(const char *name, const char *path, const char *context,
                                       struct err *err)
{
    struct kubeconfig config;

    return kubeconfig_load(&config, path, context, err)
               ? kube_client_new(name, &config, MAX_IN_FLIGHT, err)
               : NULL;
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
    clusters->tenant =
        open_client("tenant", scratch_printf("%s/kubeconfig", local->data_dir), NULL, err);
    if (!clusters->tenant)
        return err_wrap(err, "tenant %s is not ready; start its serve, or wait for it",
                        clusters->name);
    if (clusters->host_namespace)
        clusters->host = open_client("host", path ? path : local->host_kubeconfig,
                                     path || context ? context : local->host_context, err);
    return clusters->host || !clusters->host_namespace || !(path || context);
}

static bool reach(const struct args *args, struct why_clusters *clusters, struct err *err)
{
    const char *data_dir = flags_get(args, "data-dir");
    struct local_tenant local;

    if (!local_find(clusters->name, data_dir, &local, err))
        return false;
    if (!local.data_dir)
        local.data_dir = data_dir;
    if (local.data_dir)
        return reach_local(args, &local, clusters, err);
    return err_set(err, ERR_NOT_FOUND, "no serve of yours runs a tenant %s; give its --data-dir",
                   clusters->name);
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
    const char *format = flags_get(args, "output"), *target = args->operands[1];
    struct why_clusters clusters = {.name = args->operands[0]};
    const json_t *diagnosis = NULL;

    if (format && !text_eq(format, "json"))
        return flags_reject(args, "output", "json", err);
    if (args->operands[2])
        target = scratch_printf("%s/%s", target, args->operands[2]);
    if (!*key_namespace(target) || !*key_name(target))
        return err_set(err, ERR_USAGE, "expected KIND/NAME, such as deployment/web, not \"%s\"",
                       target);
    if (reach(args, &clusters, err))
        diagnosis = why_ask(&clusters, target, flags_get(args, "namespace"), err);
    if (diagnosis)
        print(diagnosis, format);
    kube_client_free(clusters.tenant);
    kube_client_free(clusters.host);
    return diagnosis != NULL;
}

const struct command why_command = {
    .name = "why",
    .summary = "Say why an object of a tenant is not ready, and what to do about it",
    .operands = "TENANT KIND/NAME",
    .min_operands = 2,
    .max_operands = 3,
    .flags = flags,
    .example = "sublet why blue deployment/web -n shop",
    .run = run,
};
