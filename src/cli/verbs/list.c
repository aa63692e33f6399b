#include "admin/lifecycle.h"
#include "admin/listing.h"
#include "base/clock.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/output.h"

#include <stdio.h>

static const struct flag flags[] = {
    {"output", "FORMAT", "json or yaml, in place of a table", .letter = 'o',
     .choices = "json yaml"},
    SESSION_FLAGS,
    {0},
};

static const char *state_for_people(const json_t *tenant)
{
    if (!js_is(tenant, "state", "starting") || !js_get(tenant, "reason"))
        return js_str(tenant, "state");
    if (js_is(tenant, "reason", DIAGNOSIS_MEMORY))
        return "out of memory";
    return js_is(tenant, "reason", DIAGNOSIS_PLACEMENT) ? "unschedulable" : "failing";
}

static void print_warnings(const json_t *tenant)
{
    int64_t end = js_time(tenant, "expires");

    if (js_get(tenant, "message"))
        session_progress("tenant %s: %s", js_str(tenant, "name"), js_str(tenant, "message"));
    if (end && clock_now() > end + MINUTE)
        session_progress("tenant %s: it expired %s ago, and no manager has deleted it",
                         js_str(tenant, "name"), output_age(clock_now() - end));
}

static void print_table(const json_t *tenants)
{
    json_t *rows = json_pack("[[ssssssss]]", "NAME", "NAMESPACE", "KUBERNETES", "SUBLET", "STATE",
                             "PODS", "MANAGED BY", "AGE");

    JS_EACH (tenant, tenants)
        json_array_append(rows,
                          json_pack("[ssssssss]", js_str(tenant, "name"),
                                    js_str(tenant, "namespace"), js_str(tenant, "kubeVersion"),
                                    js_str(tenant, "subletVersion"), state_for_people(tenant),
                                    js_dump(js_get(tenant, "pods")), js_str(tenant, "managedBy"),
                                    output_age(clock_now() - js_time(tenant, "created"))));
    output_table(rows);
    (void)fflush(stdout);
    JS_EACH (tenant, tenants)
        print_warnings(tenant);
}

static bool run(const struct args *args, struct err *err)
{
    AUTO_SESSION struct session session = {0};

    if (!session_open(&session, args, "namespace", err))
        return false;

    const json_t *tenants = listing_read(&session, session.namespace, err);
    if (!tenants && !session.namespace && session.status == STATUS_FORBIDDEN) {
        session_progress("you may not list every namespace; looking in %s (choose with -n)",
                         session.context_namespace);
        tenants = listing_read(&session, session.context_namespace, err);
    }
    if (!tenants)
        return false;
    if (flags_get(args, "output"))
        output_print(flags_get(args, "output"), tenants);
    else if (json_array_size(tenants))
        print_table(tenants);
    else
        session_progress("no tenants; make one with: sublet create NAME");
    return true;
}

const struct command list_command = {
    .name = "list",
    .summary = "Show the host's tenants, without waking any",
    .flags = flags,
    .example = "sublet list",
    .run = run,
};
