#include "admin/lifecycle.h"
#include "base/clock.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/output.h"
#include "cli/selection.h"
#include "kube/selector.h"

#include <stdio.h>

static const struct flag flags[] = {
    SELECTION_FLAGS,
    {"output", "FORMAT", "wide for more columns; json or yaml in place of a table", .letter = 'o',
     .choices = "wide json yaml"},
    SESSION_FLAGS,
    {0},
};

static const char *state_for_people(const json_t *tenant, const char *key)
{
    if (!js_is(tenant, key, "starting") || !js_get(tenant, "reason"))
        return js_str(tenant, key);
    if (js_is(tenant, "reason", DIAGNOSIS_MEMORY))
        return "out of memory";
    return js_is(tenant, "reason", DIAGNOSIS_PLACEMENT) ? "unschedulable" : "failing";
}

static const char *number(const json_t *tenant, const char *key)
{
    return js_dump(js_get(tenant, key));
}

static const char *age(const json_t *tenant, const char *key)
{
    return js_time(tenant, key) ? output_age(clock_now() - js_time(tenant, key)) : "";
}

static const char *fullest(const json_t *tenant, const char *key)
{
    const char *text = "";
    int64_t most = -1;

    JS_EACH_KEY (resource, share, js_get(tenant, key)) {
        if (js_int(share, "percent") <= most)
            continue;
        most = js_int(share, "percent");
        text = most ? scratch_printf("%s:%d%%", resource, (int)most) : "0%";
    }
    return text;
}

/* A quota may name CPU and memory without the prefix. */
static const char *requested(const json_t *tenant, const char *resource)
{
    const json_t *share = js_entry(tenant, "quota", scratch_printf("requests.%s", resource));

    share = share ? share : js_entry(tenant, "quota", resource);
    return share ? scratch_printf("%s/%s", js_str(share, "used"), js_str(share, "hard")) : "";
}

static const char *reasons(const json_t *tenant, const char *key)
{
    return js_join(js_select(js_get(tenant, key), "[].reason"), ",");
}

static const char *labels(const json_t *tenant, const char *key)
{
    return selector_format(json_pack("{sO}", "matchLabels", js_get(tenant, key)));
}

static void print_table(const json_t *tenants, bool wide)
{
    const struct {
        const char *title, *key;
        const char *(*show)(const json_t *tenant, const char *key);
        bool only_wide;
    } columns[] = {
        {"NAME", "name", js_str},
        {"NAMESPACE", "namespace", js_str},
        {"KUBERNETES", "kubeVersion", js_str},
        {"SUBLET", "subletVersion", js_str},
        {"STATE", "state", state_for_people},
        {"PODS", "pods", number},
        {"MANAGED BY", "managedBy", js_str},
        {"AGE", "created", age},
        {"OWNER", "owner", js_str},
        {"QUOTA", "quota", fullest},
        {"ASLEEP", "asleepSince", age},
        {"BACKUP", "lastBackup", age},
        {"PROBLEMS", "problems", reasons},
        {"CPU", "cpu", requested, true},
        {"MEMORY", "memory", requested, true},
        {"STORAGE", "storage", requested, true},
        {"URL", "url", js_str, true},
        {"LABELS", "labels", labels, true},
    };
    json_t *rows = json_array();

    for (size_t line = 0; line <= json_array_size(tenants); line++) {
        const json_t *tenant = line ? json_array_get(tenants, line - 1) : NULL;
        json_t *row = json_array();

        for (size_t i = 0; i < COUNT(columns); i++)
            if (wide || !columns[i].only_wide)
                js_add_str(row,
                           tenant ? columns[i].show(tenant, columns[i].key) : columns[i].title);
        json_array_append(rows, row);
    }
    output_table(rows);
    (void)fflush(stdout);
    JS_EACH (tenant, tenants)
        JS_EACH (problem, js_get(tenant, "problems"))
            session_progress("tenant %s: %s", js_str(tenant, "name"), js_str(problem, "message"));
}

static bool run(const struct args *args, struct err *err)
{
    AUTO_SESSION struct session session = {0};
    const char *format = flags_get(args, "output");
    struct selection selection;

    if (!selection_parse(args, &selection, err) || !session_open(&session, args, "namespace", err))
        return false;

    const json_t *tenants = selection_list(&selection, &session, err);
    if (!tenants)
        return false;
    if (format && !text_eq(format, "wide"))
        output_print(format, tenants);
    else if (json_array_size(tenants))
        print_table(tenants, format);
    else if (selection.labels || selection.fields)
        session_progress("no tenant matches; sublet list -o wide shows the labels of all");
    else
        session_progress("no tenants; make one with: sublet create NAME");
    return true;
}

const struct command list_command = {
    .name = "list",
    .summary = "Show the host's tenants, without waking any",
    .flags = flags,
    .example = "sublet list -l team=shop",
    .run = run,
};
