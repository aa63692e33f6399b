#include "tenant/control/component.h"

#include "proc/process.h"
#include "tenant/control/apiserver.h"
#include "tenant/control/child_server.h"
#include "tenant/pki/certs.h"

#include <unistd.h>

struct component {
    const struct component_kind *kind;
    struct tenant *tenant;
    char *name;
    struct child_program program;
    struct child_server *server;
    struct address address; /* for its health check */
    int reservation;
};

static const char *kubeconfig_path(const struct component *self)
{
    return datadir_path(&self->tenant->dir, scratch_printf("run/%s.kubeconfig", self->kind->name));
}

static json_t *make_command(void *component)
{
    const struct component *self = component;
    const char *serving = scratch_printf("%s-serving.pem", self->kind->name);
    const struct certs_arg files[] = {{"tls-cert-file", serving},
                                      {"tls-private-key-file", serving}};
    json_t *command = self->kind->command(self->tenant);

    process_add_arg(command, "--kubeconfig=%s", kubeconfig_path(self));
    process_add_arg(command, "--leader-elect=%s",
                    self->tenant->options.replicated ? "true" : "false");
    process_add_arg(command, "--bind-address=127.0.0.1");
    process_add_arg(command, "--secure-port=%u", address_port(&self->address));
    certs_add_args(self->tenant, command, files, COUNT(files));
    json_array_extend(command, js_copy(js_get(self->tenant->config, self->kind->extra_args)));
    return command;
}

static struct kube_client *new_probe_client(void *component, struct err *err)
{
    const struct component *self = component;

    return certs_new_client(self->tenant, self->name, &self->address, NULL, 1, err);
}

static const char *remedy(void *component, const char *cause UNUSED)
{
    const struct component *self = component;

    return js_len(self->tenant->config, self->kind->extra_args)
               ? scratch_printf("check %s in --config", self->kind->extra_args)
               : "check --kube-bin";
}

bool component_new(struct component **component, const struct component_kind *kind,
                   struct tenant *tenant, struct err *err)
{
    struct component *self = *component = NEW(struct component);
    char *name = xprintf("kube-%s", kind->name);

    *self = (struct component){
        kind, tenant, name, .program = {name, "/healthz", make_command, new_probe_client, remedy}};
    self->server = child_server_new(tenant, &self->program, self);
    self->reservation = address_reserve(&self->address, err);
    return self->reservation >= 0 &&
           certs_write_child_kubeconfig(tenant, apiserver_address(tenant), kind->name,
                                        kubeconfig_path(self), err);
}

void component_free(struct component *component)
{
    if (!component)
        return;
    child_server_free(component->server);
    if (component->reservation >= 0)
        close(component->reservation);
    free(component->name);
    free(component);
}

void component_start(struct component *component, struct tenant *tenant, tenant_done done)
{
    component ? child_server_start(component->server, done) : done(tenant);
}

void component_stop(struct component *component, struct tenant *tenant, tenant_done done)
{
    component ? child_server_stop(component->server, done) : done(tenant);
}
