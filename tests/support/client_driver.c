/* Lets tests use the client: one JSON command a line on stdin, one JSON event a line on stdout.
 *
 *     client_driver KUBECONFIG [OPTIONS_AS_JSON]
 *
 * A command has an "id" and the fields of a request. "watch": true makes it a watch, which
 * "cancelAfter" lines cancels itself; "brief": true leaves long text out of its events. With
 * "cancel": true, it cancels the call of that id. With "stream": PATH, it opens a raw stream and
 * joins it to the Unix socket at PATH. "rest": true calls kube_client_rest. The end of stdin ends
 * the program. */
#include "base/map.h"
#include "kube/endpoint.h"
#include "kube/stream.h"
#include "net/loop.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    BRIEF_BYTES = 300,
    RELAY_BYTES = 65536
};

struct task {
    char *id;
    struct kube_call *call;
    struct kube_dial *dial;
    struct bufferevent *ends[2];
    int64_t lines_left;
    bool brief;
};

static struct kube_client *client;
static struct map tasks;

static void free_task(void *arg)
{
    struct task *task = arg;

    for (size_t i = 0; i < COUNT(task->ends); i++)
        if (task->ends[i])
            bufferevent_free(task->ends[i]);
    free(task->id);
    free(task);
}

static void end_task(struct task *task)
{
    free_task(map_remove(&tasks, task->id));
}

static void emit(const struct task *task, json_t *event, const char *key, struct span text)
{
    js_set_str(event, "id", task->id);
    js_set_int(event, "at", clock_monotonic());
    js_set_int(event, "bytes", (int64_t)text.len);
    js_set_str(event, key, text_cut(text.start, task->brief ? BRIEF_BYTES : text.len));
    puts(js_dump(event));
    fflush(stdout);
}

static void on_line(void *arg, struct span line)
{
    struct task *task = arg;

    emit(task, json_object(), "line", line);
    if (--task->lines_left == 0) {
        kube_cancel(task->call);
        end_task(task);
    }
}

static void on_done(void *task, const struct kube_reply *reply)
{
    json_t *event = json_object();

    js_set_int(event, "status", reply->status);
    js_set_str(event, "reason", reply->reason);
    js_set_str(event, "message", reply->message);
    emit(task, event, "body", reply->body);
    end_task(task);
}

/* Moves bytes either way where the last ones are gone. */
static void relay(struct bufferevent *end UNUSED, void *arg)
{
    struct task *task = arg;

    for (int from = 0; from < 2; from++)
        if (!evbuffer_get_length(bufferevent_get_output(task->ends[!from])))
            bufferevent_write_buffer(task->ends[!from], bufferevent_get_input(task->ends[from]));
}

static void on_relay_end(struct bufferevent *end, short what, void *arg)
{
    struct task *task = arg;
    SCRATCH;

    if (what & BEV_EVENT_CONNECTED)
        return;

    emit(task, json_object(), "closedBy",
         (struct span){end == task->ends[0] ? "caller" : "server", 6});
    end_task(task);
}

static void on_stream(void *arg, const struct kube_stream *stream, const char *failure)
{
    struct task *task = arg;

    if (!stream) {
        emit(task, json_object(), "message", (struct span){failure, strlen(failure)});
        end_task(task);
        return;
    }
    task->dial = NULL;
    task->ends[1] = stream->bytes;
    for (size_t i = 0; i < COUNT(task->ends); i++) {
        bufferevent_setcb(task->ends[i], relay, relay, on_relay_end, task);
        bufferevent_setwatermark(task->ends[i], EV_READ, 0, RELAY_BYTES);
        bufferevent_enable(task->ends[i], EV_READ);
    }
    emit(
        task,
        json_pack("{ssss?}", "prefix", stream->path_prefix, "authorization", stream->authorization),
        "headers", (struct span){stream->headers, strlen(stream->headers)});
}

static void open_stream(struct task *task, const char *path)
{
    struct sockaddr_un address = {AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    task->ends[0] = bufferevent_socket_new(loop_base(), -1, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_socket_connect(task->ends[0], (struct sockaddr *)&address, sizeof address);
    task->dial = kube_stream_open(client, on_stream, task);
}

static void cancel(struct task *task)
{
    if (task->call)
        kube_cancel(task->call);
    if (task->dial)
        kube_stream_cancel(task->dial);
    end_task(task);
}

static const char *field(const json_t *command, const char *key)
{
    return json_string_value(js_get(command, key));
}

static void obey(const json_t *command)
{
    struct task *task = map_get(&tasks, js_str(command, "id"));

    if (js_bool(command, "rest")) {
        kube_client_rest(client);
        return;
    }
    if (js_bool(command, "cancel")) {
        if (task)
            cancel(task);
        return;
    }
    task = NEW(struct task);
    *task = (struct task){.id = xstrdup(js_str(command, "id")),
                          .lines_left = js_int(command, "cancelAfter"),
                          .brief = js_bool(command, "brief")};
    map_put(&tasks, task->id, task);
    if (field(command, "stream")) {
        open_stream(task, field(command, "stream"));
        return;
    }
    task->call = kube_send(client, &(struct kube_request){
                                       .method = field(command, "method"),
                                       .path = js_str(command, "path"),
                                       .body = field(command, "body"),
                                       .content_type = field(command, "contentType"),
                                       .accept = field(command, "accept"),
                                       .timeout = js_int(command, "timeout"),
                                       .on_line = js_bool(command, "watch") ? on_line : NULL,
                                       .on_done = on_done,
                                       .arg = task,
                                   });
}

static void on_input(struct bufferevent *input, void *arg UNUSED)
{
    size_t len;

    for (char *line; (line = evbuffer_readln(bufferevent_get_input(input), &len, EVBUFFER_EOL_LF));
         free(line)) {
        SCRATCH;

        obey(js_parse(line, len, NULL));
    }
}

static void on_input_end(struct bufferevent *input UNUSED, short what UNUSED, void *arg UNUSED)
{
    loop_stop();
}

static void set_limits(struct kube_limits *limits, const json_t *options)
{
    limits->silence = js_int_or(options, "silence", limits->silence);
    limits->probe_timeout = js_int_or(options, "probeTimeout", limits->probe_timeout);
    limits->plugin_timeout = js_int_or(options, "pluginTimeout", limits->plugin_timeout);
    limits->reply_bytes = js_int_or(options, "replyBytes", (int64_t)limits->reply_bytes);
    limits->line_bytes = js_int_or(options, "lineBytes", (int64_t)limits->line_bytes);
}

int main(int argc, char **argv)
{
    SCRATCH;
    const json_t *options = argc > 2 ? js_parse(argv[2], strlen(argv[2]), NULL) : NULL;
    struct kubeconfig config;
    struct err err;

    if (kubeconfig_load(&config, argc > 1 ? argv[1] : NULL, NULL, &err))
        client =
            kube_client_new("test", &config, (unsigned)js_int_or(options, "inFlight", 16), &err);
    if (!client) {
        fprintf(stderr, "%s\n", err.text);
        return 1;
    }
    set_limits(&kube_client_endpoint(client)->limits, options);

    struct bufferevent *input = bufferevent_socket_new(loop_base(), STDIN_FILENO, 0);
    bufferevent_setcb(input, on_input, NULL, on_input_end, NULL);
    bufferevent_enable(input, EV_READ);
    loop_run();
    bufferevent_free(input);
    kube_client_free(client);
    map_clear(&tasks, free_task);
    loop_free();
    return 0;
}
