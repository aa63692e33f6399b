#include "backup/transfer.h"
#include "base/clock.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "contract/own_objects.h"
#include "contract/pod_contract.h"
#include "tenant/health.h"
#include "tenant/pki/keyring.h"
#include "tenant/pki/rotation_request.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LONGEST_OVERLAP (HOUR * 24 * 365)

static const struct flag flags[] = {
    {"credentials", NULL, "Revoke all kubeconfigs (the default, without the next two)"},
    {"service-account-key", NULL, "Replace the key that signs service-account tokens"},
    {"authorities", NULL, "Replace all certificate authorities, and so the credentials too"},
    {"overlap", "DURATION", "How long the old ones work (default: 0 for credentials, else 25h)"},
    {"data-dir", "DIR", "In place of NAME: the data folder of a serve on this machine"},
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {0},
};

static const struct {
    const char *flag, *kind, *words;
} kinds[] = {
    {"credentials", KEYRING_CREDENTIALS, "credentials"},
    {"service-account-key", KEYRING_ACCOUNT_KEY, "service-account tokens"},
    {"authorities", KEYRING_AUTHORITIES, "authorities"},
};

static json_t *read_request(const struct args *args, struct err *err)
{
    int64_t overlap = KEYRING_USUAL_OVERLAP;
    json_t *overlaps = json_object();

    if (!flags_duration(args, "overlap", 0, LONGEST_OVERLAP, "a duration of at most 8760h",
                        &overlap, err))
        return NULL;
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (flags_get(args, kinds[i].flag))
            js_set_int(overlaps, kinds[i].kind, overlap);
    if (!js_len(overlaps, ""))
        js_set_int(overlaps, KEYRING_CREDENTIALS, overlap);
    return json_pack("{so}", "overlaps", overlaps);
}

static void print_outcome(const json_t *request, const json_t *status)
{
    for (size_t i = 0; i < COUNT(kinds); i++) {
        const json_t *until = js_get(js_get(status, "overlaps"), kinds[i].kind);

        if (until)
            printf("the old %s work until %s\n", kinds[i].words, js_str(until, ""));
        else if (js_get(js_get(request, "overlaps"), kinds[i].kind))
            printf("the old %s no longer work\n", kinds[i].words);
    }
}

static bool rotate_folder(const char *folder, const json_t *request, int64_t timeout,
                          struct err *err)
{
    const struct poll poll = session_poll(&(struct session){.timeout = timeout});

    if (access(scratch_printf("%s/pki/" TENANT_CA ".key", folder), F_OK))
        return err_errno(err, "find a tenant's keys in %s", folder);

    /* Asked first, since `serve` is away for a moment once it has seen the request. */
    bool is_served = health_ask_status(folder, err);
    if (!rotation_request_add(folder, request, err))
        return false;
    if (!is_served) {
        puts("the tenant does not run; it rotates when it starts, before it answers any client");
        return true;
    }
    do {
        SCRATCH;
        bool is_taken = !rotation_request_read(folder);
        const json_t *status = health_ask_status(folder, err);

        if (is_taken && text_among(js_str(status, "state"), "awake asleep waking")) {
            print_outcome(request, status);
            return true;
        }
    } while (session_pause(&poll));
    return err_set(err, ERR_FAILED,
                   "the tenant has not finished the rotation, which stays requested; see its log");
}

/* A `serve` that runs but is not ready, as just after a rotation, would not notice a request that
 * another pod left on its volume. */
static bool run_beside_serve(struct session *host, const struct tenant_lookup *found,
                             const json_t *pod, json_t *command, struct err *err)
{
    const json_t *status = js_find(js_get(pod, "status.containerStatuses"), "name", OWN_NAME);
    struct exec exec = {.namespace = found->namespace,
                        .pod = obj_name(pod),
                        .container = OWN_NAME,
                        .command = command,
                        .input = -1,
                        .output = STDOUT_FILENO};

    return js_get(status, "state.running") && !obj_deleting(pod)
               ? exec_run(host, &exec, err)
               : transfer_run(host, found, pod, exec, err);
}

static bool rotate_pod(struct session *host, const struct tenant_lookup *found,
                       const struct args *args, struct err *err)
{
    json_t *command = json_pack("[sss]", POD_PROGRAM, "rotate", "--data-dir=" POD_DATA_DIR), *pod;

    for (size_t i = 0; i < COUNT(kinds); i++)
        if (flags_get(args, kinds[i].flag))
            js_add_str(command, scratch_printf("--%s", kinds[i].flag));
    if (flags_get(args, "overlap"))
        js_add_str(command, scratch_printf("--overlap=%s", flags_get(args, "overlap")));
    js_add_str(command, scratch_printf("--timeout=%s", flags_get(args, "timeout")));
    if (!session_find(host, &RES_PODS, found->namespace, tenant_lookup_pod(host, found), &pod, err))
        return false;
    if (run_beside_serve(host, found, pod, command, err))
        return true;
    return strstr(err->text, "unknown command") &&
           err_set(
               err, ERR_FAILED,
               "the sublet of tenant %s cannot rotate; first run sublet upgrade %s%s --image IMAGE",
               found->name, found->name, tenant_lookup_flag(found));
}

static bool run(const struct args *args, struct err *err)
{
    const char *name = args->operands[0], *folder = flags_get(args, "data-dir");
    const json_t *request = read_request(args, err);
    AUTO_SESSION struct session host = {0};
    struct tenant_lookup found;
    int64_t timeout = 0;

    if (!request || !flags_duration(args, "timeout", 1, INT64_MAX, "a duration", &timeout, err))
        return false;
    if (!name == !folder)
        return err_set(err, ERR_USAGE, "give either a tenant's name or --data-dir");
    if (!name)
        return check_absent(args, "kubeconfig context namespace", "a tenant's name", err) &&
               rotate_folder(folder, request, timeout, err);
    return session_open_timed(&host, args, err) &&
           tenant_lookup_require(&host, name, &found, err) && rotate_pod(&host, &found, args, err);
}

const struct command rotate_command = {
    .name = "rotate",
    .summary = "Revoke a tenant's kubeconfigs, or replace its keys, while its pods keep running",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags = flags,
    .example = "sublet rotate blue\n"
               "  sublet rotate blue --service-account-key --authorities --overlap 1h",
    .run = run,
};
