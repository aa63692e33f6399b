#include "machine/host_inside.h"

#include "contract/joining.h"
#include "net/cidr.h"
#include "net/loop.h"
#include "proc/process.h"
#include "proc/supervisor.h"
#include "tenant/network/gate.h"

#include <unistd.h>

#define POLL_INTERVAL (SECOND / 10)

struct child {
    struct inside *inside;
    const char *name;
};

struct inside {
    const struct host *host;
    const struct host_programs *programs;
    struct timer poll;
    struct child runtime, serve, node;
    bool is_prepared;
    struct err failure, *err;
};

static void give_up(struct inside *self, const char *reason)
{
    err_set(self->err, ERR_FAILED, "%s", reason);
    loop_stop();
}

/* `host up` writes the kubeconfig once all is ready. Until then an end is a failure to start. */
static bool on_program_exit(void *arg, struct child_exit ending)
{
    const struct child *child = arg;
    bool was_ready = !access(host_path(child->inside->host, HOST_KUBECONFIG), F_OK);

    if (!was_ready)
        give_up(child->inside, scratch_printf("%s %s: %s", child->name, ending.how, ending.cause));
    return was_ready;
}

/* They last as long as this process. */
static void supervise(struct child *child, const json_t *command)
{
    const char *log = host_path(child->inside->host, scratch_printf("log/%s.log", child->name));

    supervisor_start(supervisor_new(
        &(struct supervised){child->name, log, command, .on_exit = on_program_exit, .arg = child}));
}

static void add_path(const struct inside *self, json_t *command, const char *flag, const char *name)
{
    process_add_arg(command, "%s%s", flag, host_path(self->host, name));
}

/* The token goes in a file, since the machine's other users can read command lines. */
static void prepare_node(void *arg)
{
    struct inside *self = arg;
    json_t *import = COMMAND("ctr", "--namespace=k8s.io", "images", "import");
    json_t *invite = COMMAND(self->programs->sublet, "join-command");

    add_path(self, import, "", HOST_IMAGE_FILE);
    add_path(self, invite, "--data-dir=", HOST_TENANT);
    add_path(self, invite, "--kubelet=", "invitation");
    self->is_prepared =
        process_output(import, &self->failure) && process_output(invite, &self->failure);
}

static void start_node(void *arg)
{
    struct inside *self = arg;
    const json_t *config = self->programs->config;
    /* The disk is the user's, and may be as full as they like. Nothing could pull an image again.
     */
    json_t *command =
        COMMAND(self->programs->sublet, "node", "--network", "--resolv-conf=", "--max-pods=250",
                "--image-gc-threshold=100", "--eviction-hard=memory.available<100Mi");

    if (!self->is_prepared) {
        give_up(self, self->failure.text);
        return;
    }
    process_add_arg(command, "--name=" HOST_NODE);
    process_add_arg(command, "--node-ip=" HOST_NODE_IP);
    add_path(self, command, "--data-dir=", "node");
    add_path(self, command, "--bootstrap-kubeconfig=", "invitation/bootstrap.kubeconfig");
    add_path(self, command, "--cni-dir=", "cni");
    process_add_arg(command, "--kube-bin=%s", self->programs->proxy);
    process_add_arg(command, "--cluster-domain=%s", js_str(config, "dns.zone"));
    process_add_arg(command, "--cluster-dns=%s",
                    cidr_address(js_str(config, "privateNodes.serviceRange"), JOIN_DNS_OFFSET));
    supervise(&self->node, command);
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
    json_t *runtime = COMMAND("containerd");
    json_t *serve = COMMAND(self->programs->sublet, "serve", "--private-nodes", "--name=host");

    add_path(self, runtime, "--config=", HOST_RUNTIME_CONFIG);
    add_path(self, serve, "--data-dir=", HOST_TENANT);
    add_path(self, serve, "--config=", HOST_CONFIG);
    process_add_arg(serve, "--advertise-address=" HOST_NODE_IP);
    process_add_arg(serve, "--kube-bin=%s", self->programs->control_plane);
    process_add_arg(serve, "--listen=0.0.0.0:%u", port);
    supervise(&self->runtime, runtime);
    supervise(&self->serve, serve);
    timer_start(&self->poll, POLL_INTERVAL);
}

/* The port is the same on both sides, so one kubeconfig serves inside and outside. */
void host_inside_run(const struct host *host, const struct host_programs *programs, int door,
                     struct err *err)
{
    struct inside self = {host,
                          programs,
                          {await_programs, &self},
                          {&self, "containerd"},
                          {&self, "serve"},
                          {&self, "node"},
                          .err = err};
    struct address api;

    address_from_ip(&api, "127.0.0.1", (uint16_t)js_int(host->record, "port"));
    gate_set_target(gate_over(door), &api);
    start_programs(&self, address_port(&api));
    loop_run();
}
