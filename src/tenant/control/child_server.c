#include "tenant/control/child_server.h"

#include "base/log.h"
#include "base/metrics.h"
#include "net/loop.h"
#include "proc/supervisor.h"
#include "tenant/lifecycle.h"

static const struct metric child_restarts_metric = {"sublet_child_restarts_total",
                                                    "Restarts of a child process that died."};

#define PROBE_INTERVAL (SECOND / 20)
#define PROBE_TIMEOUT (10 * SECOND)
/* A Kubernetes program calls itself with a certificate that lasts a year and is never renewed. */
#define LONGEST_RUN (HOUR * 24 * 350)

struct child_server {
    struct tenant *tenant;
    const struct child_program *program;
    void *arg;
    struct supervisor *supervisor;
    struct kube_client *probe_client;
    struct timer probe;
    tenant_done on_ready, on_stopped;
    bool was_ever_ready;
};

static const char *log_path(const struct child_server *server)
{
    return datadir_path(&server->tenant->dir, scratch_printf("log/%s.log", server->program->name));
}

static void on_probe_passed(void *arg)
{
    struct child_server *server = arg;
    tenant_done on_ready = server->on_ready;

    server->was_ever_ready = true;
    server->on_ready = NULL;
    supervisor_set_ready(server->supervisor);
    if (on_ready)
        on_ready(server->tenant);
    else
        log_info("%s is ready again", server->program->name);
}

static void send_probe(void *arg);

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

    kube_send(server->probe_client, &(struct kube_request){
                                        .path = server->program->ready_path,
                                        .timeout = PROBE_TIMEOUT,
                                        .on_done = on_probe_reply,
                                        .arg = server,
                                    });
}

static bool start_probe(void *arg, struct err *err)
{
    struct child_server *server = arg;

    server->probe_client = server->program->new_probe_client(server->arg, err);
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
    if (server->probe_client)
        kube_client_free(server->probe_client);
    server->probe_client = NULL;
}

static json_t *make_command(void *arg)
{
    const struct child_server *server = arg;

    return server->program->command(server->arg);
}

static void on_ready_change(void *arg)
{
    const struct child_server *server = arg;

    if (server->program->on_change)
        server->program->on_change(server->tenant);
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
                    ending.cause, program->remedy(server->arg, ending.cause), log_path(server));
    return server->was_ever_ready;
}

struct child_server *child_server_new(struct tenant *tenant, const struct child_program *program,
                                      void *arg)
{
    struct child_server *server = NEW(struct child_server);

    *server = (struct child_server){tenant, program, arg};
    server->supervisor = supervisor_new(&(struct supervised){
        .name = program->name,
        .log_path = log_path(server),
        .make_command = make_command,
        .start_probe = start_probe,
        .stop_probe = stop_probe,
        .on_ready_change = on_ready_change,
        .on_exit = on_server_exit,
        .longest_run = LONGEST_RUN,
        .arg = server,
    });
    metrics_add(&child_restarts_metric, 0, "program", program->name, NULL);
    return server;
}

void child_server_start(struct child_server *server, tenant_done on_ready)
{
    server->on_ready = on_ready;
    supervisor_start(server->supervisor);
}

static void finish_stop(void *arg)
{
    const struct child_server *server = arg;

    server->on_stopped(server->tenant);
}

void child_server_stop(struct child_server *server, tenant_done on_stopped)
{
    server->on_ready = NULL;
    server->on_stopped = on_stopped;
    supervisor_stop(server->supervisor, finish_stop);
}

bool child_server_is_ready(const struct child_server *server)
{
    return supervisor_is_ready(server->supervisor);
}

void child_server_free(struct child_server *server)
{
    if (!server)
        return;
    supervisor_free(server->supervisor);
    free(server);
}
