#include "tenant/owner/refusal.h"

#include "contract/names.h"
#include "kube/object.h"

#define OWN_SNAPSHOT "state.tar.zst"

static const char *holder(const json_t *record)
{
    return record ? text_one_line(text_cut(js_str(record, "holder"), 200)) : "another sublet";
}

/* The words with which `snapshot` and `restore` find this tenant. */
static const char *operand(const struct tenant *tenant)
{
    return tenant->options.settings_path
               ? scratch_printf("-n %s %s", tenant->host_namespace, tenant->options.name)
               : scratch_printf("--data-dir %s", tenant->dir.path);
}

static const char *restore_command(const struct tenant *tenant, const char *file)
{
    const struct tenant_options *options = &tenant->options;
    const char *flags[][2] = {
        {"servers", options->etcd_servers},  {"prefix", options->etcd.prefix},
        {"cafile", options->etcd.ca_file},   {"certfile", options->etcd.cert_file},
        {"keyfile", options->etcd.key_file},
    };
    const char *command = scratch_printf("sublet restore %s", operand(tenant));

    for (size_t i = 0; i < COUNT(flags) && !options->settings_path; i++)
        if (flags[i][1])
            command = scratch_printf("%s --etcd-%s %s", command, flags[i][0], flags[i][1]);
    return scratch_printf("%s %s", command, file);
}

bool refuse_second(const struct tenant *tenant, const json_t *record, const char *where,
                   struct err *err)
{
    return err_set(
        err, ERR_FAILED,
        "tenant %s is already served in host namespace %s by %s, which runs %s; stop "
        "that one first, or make a clone with sublet snapshot and sublet restore --as-new",
        tenant->options.name, tenant->host_namespace, holder(record), where);
}

bool refuse_displaced(const struct tenant *tenant, const json_t *record, struct err *err)
{
    return err_set(err, ERR_FAILED,
                   "tenant %s in host namespace %s was taken over by %s, so this sublet stops; use "
                   "that one",
                   tenant->options.name, tenant->host_namespace, holder(record));
}

static bool refuse_empty(const struct tenant *tenant, const struct owner_traces *traces,
                         struct err *err)
{
    const char *name = tenant->options.name, *namespace = tenant->host_namespace;
    const json_t *record = owner_record(traces->front);
    const char *service =
        scratch_printf("kubectl -n %s delete service %s", namespace, obj_name(traces->front));
    const char *pods =
        scratch_printf("kubectl -n %s delete pods -l " LABEL_TENANT "=%s", namespace, name);

    return err_set(err, ERR_INVALID,
                   "host namespace %s holds %sa tenant %s whose state is not here%s; put its data "
                   "back, or restore its snapshot: %s; to start empty on purpose: %s%s%s",
                   namespace, traces->pods ? scratch_printf("%zu pod(s) of ", traces->pods) : "",
                   name, record ? scratch_printf(" (last served by %s)", holder(record)) : "",
                   restore_command(tenant, "FILE"), traces->front ? service : "",
                   traces->front && traces->pods ? " && " : "", traces->pods ? pods : "");
}

static const char *why_older(enum owner_verdict verdict, const struct owner_traces *traces)
{
    const json_t *record = owner_record(traces->front);
    struct stamp began = {js_int(record, "epoch"), js_int(record, "revision")};

    if (verdict == OWNER_SUPERSEDED)
        return scratch_printf("%s has served it since", holder(record));
    return stamp_is_later(traces->newest, began)
               ? scratch_printf("%s was written from a later one", traces->newest_name)
               : "a later one has been served";
}

bool refuse_state(const struct tenant *tenant, enum owner_verdict verdict,
                  const struct owner_traces *traces, struct err *err)
{
    if (verdict == OWNER_EMPTY)
        return refuse_empty(tenant, traces, err);
    return err_set(err, ERR_INVALID,
                   "this state of tenant %s is older than the host's objects: %s; use the newer "
                   "state, or to go back to this one: sublet snapshot %s " OWN_SNAPSHOT " && %s",
                   tenant->options.name, why_older(verdict, traces), operand(tenant),
                   restore_command(tenant, OWN_SNAPSHOT));
}
