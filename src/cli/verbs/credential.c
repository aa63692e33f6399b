#include "admin/login.h"
#include "admin/tenant_lookup.h"
#include "cli/command.h"
#include "cli/common_flags.h"

#include <stdio.h>

static const struct flag flags[] = {
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {0},
};

static bool run(const struct args *args, struct err *err)
{
    AUTO_SESSION struct session host = {0};
    const char *name = args->operands[0];
    struct login login;

    if (!session_open_timed(&host, args, err))
        return false;
    if (!login_obtain(&host, host.namespace ? host.namespace : tenant_lookup_usual_namespace(name),
                      &login, err))
        return err_wrap(err, "log in to tenant %s", name);
    puts(js_dump(login_exec_credential(&login)));
    return true;
}

const struct command credential_command = {
    .name = "credential",
    .summary = "Print your certificate for a tenant; the kubeconfigs of connect run this",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .example = "sublet credential blue",
    .run = run,
};
