#include "cli/command.h"
#include "tenant/health.h"

#include <stdio.h>

static const struct flag flags[] = {
    {"data-dir", "DIR", "The tenant's data folder", .required = true},
    {"output", "FORMAT", "json, in place of text", .letter = 'o', .choices = "json"},
    {0},
};

static void print_status(const json_t *status)
{
    printf("%s", js_str(status, "state"));
    if (js_get(status, "since"))
        printf(" since %s", js_str(status, "since"));
    if (js_get(status, "reason"))
        printf(", because %s", js_str(status, "reason"));
    if (js_get(status, "wakeAt"))
        printf(", until %s at the latest", js_str(status, "wakeAt"));
    printf("\n");
    JS_EACH (client, js_get(status, "clients"))
        printf("  client %s since %s%s%s\n", js_str(client, "address"), js_str(client, "since"),
               js_get(client, "pod") ? ": pod " : "", js_str(client, "pod"));
}

static bool run(const struct args *args, struct err *err)
{
    const char *format = flags_get(args, "output");

    const json_t *status = health_ask_status(flags_get(args, "data-dir"), err);
    if (status && format)
        puts(js_dump(status));
    else if (status)
        print_status(status);
    return status != NULL;
}

const struct command status_command = {
    .name = "status",
    .summary = "Say whether a tenant is asleep, or what keeps it awake, without waking it",
    .flags = flags,
    .example = "sublet status --data-dir blue",
    .run = run,
};
