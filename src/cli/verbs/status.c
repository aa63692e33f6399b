#include "admin/pod_status.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "tenant/health.h"

#include <stdio.h>

static const struct flag flags[] = {
    {"data-dir", "DIR", "In place of NAME: the data folder of a serve on this machine"},
    {"output", "FORMAT", "json, in place of text", .letter = 'o', .choices = "json"},
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {0},
};

/* A tenant's words must not steer the terminal. */
static const char *shown(const json_t *object, const char *field)
{
    return text_one_line(js_str(object, field));
}

static void print_need(const json_t *need)
{
    printf("  %s at %s: %s\n    from ", shown(need, "request"), shown(need, "time"),
           shown(need, "why"));
    if (js_get(need, "user"))
        printf("%s, ", shown(need, "user"));
    if (js_get(need, "pod"))
        printf("pod %s, ", shown(need, "pod"));
    printf("%s\n", shown(need, "address"));
}

static void print_status(const json_t *status)
{
    printf("%s", shown(status, "state"));
    if (js_get(status, "since"))
        printf(" since %s", shown(status, "since"));
    if (js_get(status, "reason"))
        printf(", because %s", shown(status, "reason"));
    if (js_get(status, "wakeAt"))
        printf(", until %s at the latest", shown(status, "wakeAt"));
    printf("\n");
    JS_EACH (need, js_get(status, "keptAwakeBy"))
        print_need(need);
    JS_EACH (client, js_get(status, "clients"))
        printf("  client %s since %s%s%s\n", shown(client, "address"), shown(client, "since"),
               js_get(client, "pod") ? ": pod " : "", shown(client, "pod"));
}

static const json_t *ask(const struct args *args, struct err *err)
{
    const char *folder = flags_get(args, "data-dir");
    AUTO_SESSION struct session session = {0};

    if (!folder == !args->operands[0])
        return err_null(err, ERR_USAGE, "give either a tenant's name or --data-dir");
    if (folder)
        return check_absent(args, "kubeconfig context namespace", "a tenant's name", err)
                   ? health_ask_status(folder, err)
                   : NULL;
    return session_open_timed(&session, args, err)
               ? pod_status_ask(&session, args->operands[0], err)
               : NULL;
}

static bool run(const struct args *args, struct err *err)
{
    const char *format = flags_get(args, "output");

    const json_t *status = ask(args, err);
    if (status && format)
        puts(js_dump(status));
    else if (status)
        print_status(status);
    return status != NULL;
}

const struct command status_command = {
    .name = "status",
    .summary = "Say whether a tenant is asleep, or what keeps it awake, without waking it",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags = flags,
    .example = "sublet status blue",
    .run = run,
};
