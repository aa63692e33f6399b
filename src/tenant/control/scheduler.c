#include "tenant/control/scheduler.h"

#include "proc/process.h"
#include "tenant/control/component.h"

static json_t *make_command(struct tenant *tenant)
{
    json_t *command = json_array();

    process_add_arg(command, "%s", tenant->programs.scheduler);
    return command;
}

bool scheduler_prepare(struct tenant *tenant, struct err *err)
{
    static const struct component_kind kind = {"scheduler", "scheduler.extraArgs", make_command};

    return component_new(&tenant->scheduler, &kind, tenant, err);
}

void scheduler_free(struct tenant *tenant)
{
    component_free(tenant->scheduler);
    tenant->scheduler = NULL;
}

void scheduler_start(struct tenant *tenant, tenant_done done)
{
    component_start(tenant->scheduler, tenant, done);
}

void scheduler_stop(struct tenant *tenant, tenant_done done)
{
    component_stop(tenant->scheduler, tenant, done);
}
