#include "machine/host_inside.h"

#include "model/joining.h"
#include "net/cidr.h"
#include "net/loop.h"
#include "proc/process.h"
#include "proc/supervisor.h"
#include "tenant/gate.h"

#include <unistd.h>

#define POLL_INTERVAL (SECOND / 10)
/* The disk is the user's, and may be as full as they like. Nothing could pull an image again. */
#define NODE_FLAGS                                                                                 \
    "node --network --name=" HOST_NODE " --node-ip=" HOST_NODE_IP " --resolv-conf= "               \
    "--max-pods=250 --image-gc-threshold=100 --eviction-hard=memory.available<100Mi"

struct inside {
    const struct host *host;
    const struct host_programs *programs;
    struct timer poll;
    bool is_prepared;
    struct err failure, *err;
};

static void give_up(struct inside *self, const char *reason)
{
    err_set(self->err, ERR_FAILED, "%s", reason);
    loop_stop();
}

/* `host up` writes the kubeconfig once all is ready. Until then an end is a failure to start. */
static void on_program_exit(void *arg, const char *how)
{
    struct inside *self = arg;

    if (access(host_path(self->host, HOST_KUBECONFIG), F_OK))
        give_up(self, how);
}

/* They last as long as this process. */
static void keep(struct inside *self, const char *name, const json_t *command)
{
    keeper_start(command, host_path(self->host, scratch_printf("log/%s.log", name)),
                 on_program_exit, self);
}

static void add_path(const struct inside *self, json_t *command, const char *flag, const char *name)
{
    process_add_arg(command, "%s%s", flag, host_path(self->host, name));
}

/* The token goes in a file, since the machine's other users can read command lines. */
static void prepare_node(void *arg)
{
    struct inside *self = arg;
    json_t *import = keeper_command("ctr", "--namespace=k8s.io images import");
    json_t *invite = keeper_command(self->programs->sublet, "join-command");

    add_path(self, import, "", HOST_IMAGE_FILE);
    add_path(self, invite, "--data-dir=", HOST_TENANT);
    add_path(self, invite, "--kubelet=", "invitation");
    self->is_prepared = keeper_run(import, &self->failure) && keeper_run(invite, &self->failure);
}

static void start_node(void *arg)
{
    struct inside *self = arg;
    const json_t *config = self->programs->config;
    json_t *command = keeper_command(self->programs->sublet, NODE_FLAGS);

    if (!self->is_prepared) {
        give_up(self, self->failure.text);
        return;
    }
    add_path(self, command, "--data-dir=", "node");
    add_path(self, command, "--bootstrap-kubeconfig=", "invitation/bootstrap.kubeconfig");
    add_path(self, command, "--cni-dir=", "cni");
    process_add_arg(command, "--kube-bin=%s", self->programs->proxy);
    process_add_arg(command, "--cluster-domain=%s", js_str(config, "dns.zone"));
    process_add_arg(command, "--cluster-dns=%s",
                    cidr_address(js_str(config, "privateNodes.serviceRange"), JOIN_DNS_OFFSET));
    keep(self, "node", command);
}

static void await_programs(void *arg)
{
    struct inside *self = arg;

    if (access(HOST_RUNTIME_SOCKET, F_OK) ||
        access(host_path(self->host, HOST_TENANT "/kubeconfig"), F_OK))
        timer_start(&self->poll, POLL_INTERVAL);
    else
        loop_offload(prepare_node, start_node, self);
}

static void start_programs(struct inside *self, uint16_t port)
{
    json_t *runtime = keeper_command(keeper_find("containerd"), "");
    json_t *serve =
        keeper_command(self->programs->sublet,
                       "serve --private-nodes --name=host --advertise-address=" HOST_NODE_IP);

    add_path(self, runtime, "--config=", HOST_RUNTIME_CONFIG);
    add_path(self, serve, "--data-dir=", HOST_TENANT);
    add_path(self, serve, "--config=", HOST_CONFIG);
    process_add_arg(serve, "--kube-bin=%s", self->programs->control_plane);
    process_add_arg(serve, "--listen=0.0.0.0:%u", port);
    keep(self, "containerd", runtime);
    keep(self, "serve", serve);
    timer_start(&self->poll, POLL_INTERVAL);
}

/* The port is the same on both sides, so one kubeconfig serves inside and outside. */
void host_inside_run(const struct host *host, const struct host_programs *programs, int door,
                     struct err *err)
{
    struct inside self = {host, programs, {await_programs, &self}, .err = err};
    struct address api;

    address_from_ip(&api, "127.0.0.1", (uint16_t)js_int(host->record, "port"));
    gate_set_target(gate_over(door), &api);
    start_programs(&self, address_port(&api));
    loop_run();
}
