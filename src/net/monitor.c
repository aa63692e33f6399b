#include "net/monitor.h"

#include "base/file.h"
#include "base/metrics.h"
#include "net/http_server.h"
#include "net/listener.h"
#include "net/loop.h"

#include <time.h>
#include <unistd.h>

static const struct metric build_info_metric = {"sublet_build_info",
                                                "Always 1; names the command and its version."};
static const struct metric ready_metric = {"sublet_ready", "1 while /readyz answers 200."};

/* A kubelet's probe waits for a second. */
#define HOLD_LIMIT (SECOND * 4 / 5)
#define HOLD_CHECK_INTERVAL (SECOND / 50)

enum {
    MAX_REQUEST_SIZE = 8192,
    MAX_CONNECTIONS = 32,
};

struct monitor {
    struct monitor_options options;
    struct listener *listener;
    struct http_server *server;
    int64_t started_at;

    /* Until it is first ready, one probe at a time waits, so as to pass at that very moment. */
    bool was_ready;
    struct http_call *held;
    int64_t held_until;
    struct timer hold;
};

static bool is_ready(const struct monitor *monitor)
{
    return !monitor->options.is_ready || monitor->options.is_ready(monitor->options.arg);
}

static void add_figure(struct buf *out, const char *name, const char *help, double value)
{
    buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n%s %.15g\n", name, help, name,
               text_ends(name, "_total") ? "counter" : "gauge", name, value);
}

/* Under the names that Prometheus's own clients use. */
static void add_process_figures(const struct monitor *monitor, struct buf *out)
{
    AUTO_BUF struct buf pages = {0};
    struct timespec cpu = {0};
    struct err err;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    add_figure(out, "process_cpu_seconds_total", "CPU time used, without child processes.",
               (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9);
    add_figure(out, "process_start_time_seconds", "When it started, since the Unix epoch.",
               (double)monitor->started_at / SECOND);
    if (!file_read("/proc/self/statm", MAX_REQUEST_SIZE, &pages, &err))
        return;

    char *rest = NULL;
    double page = (double)sysconf(_SC_PAGESIZE), size = strtod(buf_str(&pages), &rest);
    double resident = strtod(rest, &rest), from_files = strtod(rest, NULL);

    add_figure(out, "process_virtual_memory_bytes", "Address space in use.", size * page);
    add_figure(out, "process_resident_memory_bytes", "Memory in use.", resident * page);
    add_figure(out, "sublet_anonymous_memory_bytes", "Memory in use that no file backs.",
               (resident - from_files) * page);
}

static void add_metrics(const struct monitor *monitor, struct buf *out)
{
    metrics_set(&build_info_metric, 1, "command", monitor->options.command, "version",
                SUBLET_VERSION, NULL);
    metrics_set(&ready_metric, is_ready(monitor), NULL);
    if (monitor->options.measure)
        monitor->options.measure(monitor->options.arg);
    metrics_render(out);
    add_process_figures(monitor, out);
}

int monitor_answer(const struct monitor *monitor, const char *path, struct buf *body)
{
    const struct monitor_options *options = &monitor->options;

    if (text_eq(path, "/metrics")) {
        add_metrics(monitor, body);
    } else if (text_eq(path, "/status") && options->status) {
        buf_printf(body, "%s\n", js_dump(options->status(options->arg)));
    } else if (text_eq(path, "/readyz") && !is_ready(monitor)) {
        buf_add_str(body, "not ready\n");
        return 503;
    } else if (text_eq(path, "/readyz") || text_eq(path, "/healthz")) {
        buf_add_str(body, "ok\n");
    } else {
        buf_printf(body, "not found; try /healthz, /readyz%s or /metrics\n",
                   options->status ? ", /status" : "");
        return 404;
    }
    return 200;
}

static void reply(const struct monitor *monitor, struct http_call *call, const char *path)
{
    AUTO_BUF struct buf text = {0};
    int status = monitor_answer(monitor, path, &text);

    http_reply(call, status, text_starts(buf_str(&text), "{") ? "application/json" : METRICS_TYPE,
               buf_str(&text));
}

static void check_held(void *arg)
{
    struct monitor *monitor = arg;
    struct http_call *call = monitor->held;

    monitor->was_ready = is_ready(monitor);
    if (!monitor->was_ready && clock_monotonic() < monitor->held_until) {
        timer_start(&monitor->hold, HOLD_CHECK_INTERVAL);
        return;
    }
    monitor->held = NULL;
    reply(monitor, call, "/readyz");
}

static void on_request(void *arg, struct http_call *call, const struct http_head *head,
                       const char *body UNUSED, size_t len UNUSED)
{
    struct monitor *monitor = arg;

    /* So that the places go to requests, and not to idle connections. */
    http_call_make_last(call);
    if (!text_among(head->method, "GET HEAD")) {
        http_reply_text(call, 405, "only GET is served\n");
        return;
    }

    const char *path = http_target_path(head->target);
    if (monitor->was_ready || monitor->held || !text_eq(path, "/readyz")) {
        reply(monitor, call, path);
        return;
    }
    monitor->held = call;
    monitor->held_until = clock_monotonic() + HOLD_LIMIT;
    check_held(monitor);
}

static void on_accept(void *arg, int client)
{
    const struct monitor *monitor = arg;

    http_server_adopt(monitor->server,
                      bufferevent_socket_new(loop_base(), client, BEV_OPT_CLOSE_ON_FREE));
}

struct monitor *monitor_new(struct address *address, struct monitor_options options,
                            struct err *err)
{
    int fd = address_listen(address, err);

    if (fd < 0) {
        err_set(err, err->kind, "%s; choose another address with --health-listen", err->text);
        return NULL;
    }

    struct monitor *monitor = NEW(struct monitor);
    *monitor = (struct monitor){
        options,
        listener_new(fd, on_accept, monitor),
        http_server_new(
            &(struct http_service){MAX_REQUEST_SIZE, 0, on_request, monitor, MAX_CONNECTIONS}),
        clock_now(),
        .hold = {check_held, monitor},
    };
    return monitor;
}

void monitor_free(struct monitor *monitor)
{
    if (!monitor)
        return;
    timer_stop(&monitor->hold);
    if (monitor->held)
        http_reply_text(monitor->held, 503, "not ready\n");
    listener_free(monitor->listener);
    http_server_free(monitor->server);
    free(monitor);
}
