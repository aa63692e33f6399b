#include "tenant/control/child_server.h"

#include "base/log.h"
#include "base/metrics.h"
#include "kube/catalog.h"
#include "net/loop.h"
#include "proc/process.h"
#include "proc/supervisor.h"
#include "tenant/lifecycle.h"
#include "tenant/pki/certs.h"

#include <string.h>
#include <unistd.h>

static const struct metric child_restarts_metric = {"sublet_child_restarts_total",
                                                    "Restarts of a child process that died."};

#define PROBE_INTERVAL (SECOND / 20)
#define PROBE_TIMEOUT (10 * SECOND)
/* A Kubernetes program calls itself with a certificate that lasts a year and is never renewed. */
#define LONGEST_RUN (HOUR * 24 * 350)

struct child_server {
    struct tenant *tenant;
    const struct child_program *program;
    struct address address;
    int reservation;
    struct supervisor *supervisor;
    struct kube_client *probe_client;
    struct timer probe;
    bool is_starting, is_stopping, was_ever_ready;
    bool is_finishing_start; /* usable, but not ready yet */
};

static const char *log_path(const struct child_server *server)
{
    return datadir_path(&server->tenant->dir, scratch_printf("log/%s.log", server->program->name));
}

static void tell_of_change(void *arg)
{
    const struct child_server *server = arg;

    if (server->program->on_change)
        server->program->on_change(server->tenant);
}

static void set_finishing_start(struct child_server *server, bool is_finishing)
{
    if (server->is_finishing_start == is_finishing)
        return;
    server->is_finishing_start = is_finishing;
    tell_of_change(server);
}

static bool awaits_being_usable(const struct child_server *server)
{
    return server->is_starting && server->program->is_apiserver;
}

static void send_probe(void *arg);

static void on_probe_passed(void *arg)
{
    struct child_server *server = arg;

    if (awaits_being_usable(server)) {
        server->is_starting = false;
        set_finishing_start(server, true);
        send_probe(server);
        return;
    }
    if (!server->is_starting && !server->is_finishing_start)
        log_info("%s is ready again", server->program->name);
    server->was_ever_ready = true;
    server->is_starting = server->is_finishing_start = false;
    supervisor_set_ready(server->supervisor);
}

/* Through the timer even on success, since a client cannot be freed from its own callback. */
static void on_probe_reply(void *arg, const struct kube_reply *reply)
{
    struct child_server *server = arg;

    server->probe.fire = kube_ok(reply) ? on_probe_passed : send_probe;
    timer_start(&server->probe, kube_ok(reply) ? 0 : PROBE_INTERVAL);
}

static void send_probe(void *arg)
{
    struct child_server *server = arg;
    const char *path = server->program->is_apiserver ? "/readyz" : "/healthz";

    kube_send(server->probe_client, &(struct kube_request){
                                        .path = awaits_being_usable(server) ? PATH_IS_USABLE : path,
                                        .timeout = PROBE_TIMEOUT,
                                        .on_done = on_probe_reply,
                                        .arg = server,
                                    });
}

static bool start_probe(void *arg, struct err *err)
{
    struct child_server *server = arg;
    bool is_apiserver = server->program->is_apiserver;

    server->probe_client =
        certs_new_client(server->tenant, is_apiserver ? "tenant" : server->program->name,
                         &server->address, is_apiserver ? SUBLET_LEAF : NULL, 1, err);
    if (!server->probe_client)
        return false;
    server->probe = (struct timer){send_probe, server};
    timer_start(&server->probe, 0);
    return true;
}

static void stop_probe(void *arg)
{
    struct child_server *server = arg;

    timer_stop(&server->probe);
    kube_client_free(server->probe_client);
    server->probe_client = NULL;
    set_finishing_start(server, false);
}

static json_t *make_command(void *arg)
{
    const struct child_server *server = arg;
    json_t *command = server->program->command(server->tenant);

    process_add_arg(command, "--bind-address=127.0.0.1");
    process_add_arg(command, "--secure-port=%u", address_port(&server->address));
    json_array_extend(command,
                      js_copy(js_get(server->tenant->config, server->program->extra_args)));
    return command;
}

/* What to check when it cannot start, given its last output. */
static const char *remedy(const struct child_server *server, const char *cause)
{
    const struct child_program *program = server->program;

    if (program->is_apiserver && server->tenant->options.etcd_servers &&
        (strstr(cause, "context deadline exceeded") || strstr(cause, "etcd")))
        return "check that etcd answers at --etcd-servers";
    if (js_len(server->tenant->config, program->extra_args))
        return scratch_printf("check %s in --config", program->extra_args);
    return program->is_apiserver ? "check --kube-bin, and --etcd-servers if given"
                                 : "check --kube-bin";
}

static bool on_server_exit(void *arg, struct child_exit ending)
{
    const struct child_server *server = arg;
    const struct child_program *program = server->program;

    /* Where the kernel kills one process of a container for its memory, and not all, the runtime
     * reports that only once the container ends. */
    if (server->tenant->options.pod_name && ending.was_killed && ending.is_repeated) {
        tenant_fail(server->tenant, "%s keeps being killed, as when the pod is out of memory",
                    program->name);
        return false;
    }
    if (server->was_ever_ready)
        metrics_add(&child_restarts_metric, 1, "program", program->name, NULL);
    else
        tenant_fail(server->tenant, "%s %s: %s; %s (its log is %s)", program->name, ending.how,
                    ending.cause, remedy(server, ending.cause), log_path(server));
    return server->was_ever_ready;
}

struct child_server *child_server_new(struct tenant *tenant, const struct child_program *program,
                                      struct err *err)
{
    struct child_server *server = tenant_alloc(tenant, sizeof *server);

    *server = (struct child_server){tenant, program};
    server->reservation = address_reserve(&server->address, err);
    if (server->reservation < 0)
        return NULL;
    server->supervisor = supervisor_new(&(struct supervised){
        .name = program->name,
        .log_path = log_path(server),
        .make_command = make_command,
        .start_probe = start_probe,
        .stop_probe = stop_probe,
        .on_ready_change = tell_of_change,
        .on_exit = on_server_exit,
        .longest_run = LONGEST_RUN,
        .arg = server,
    });
    metrics_add(&child_restarts_metric, 0, "program", program->name, NULL);
    return server;
}

bool child_server_start(struct child_server *server)
{
    server->is_starting = true;
    supervisor_start(server->supervisor);
    while (server->is_starting && !server->tenant->stopping)
        lifecycle_wait(server->tenant);
    return !server->is_starting;
}

static void on_stopped(void *server)
{
    ((struct child_server *)server)->is_stopping = false;
}

void child_server_stop(struct child_server *server)
{
    server->is_stopping = true;
    supervisor_stop(server->supervisor, on_stopped);
    while (server->is_stopping)
        lifecycle_wait(server->tenant);
}

bool child_server_is_usable(const struct child_server *server)
{
    return server->is_finishing_start || child_server_is_ready(server);
}

bool child_server_is_ready(const struct child_server *server)
{
    return supervisor_is_ready(server->supervisor);
}

const struct address *child_server_address(const struct child_server *server)
{
    return &server->address;
}

void child_server_free(struct child_server **server)
{
    if (!*server)
        return;
    child_server_stop(*server);
    supervisor_free((*server)->supervisor);
    close((*server)->reservation);
    *server = NULL;
}
