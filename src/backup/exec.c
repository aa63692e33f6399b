#include "backup/exec.h"

#include "base/file.h"
#include "kube/streams/channels.h"
#include "kube/streams/exchange.h"
#include "net/loop.h"

#include <string.h>
#include <unistd.h>

/* The first that can end stdin while the output goes on. */
#define PROTOCOL "v5.channel.k8s.io"

enum {
    CHANNEL_STDIN,
    CHANNEL_STDOUT,
    CHANNEL_STDERR,
    CHANNEL_RESULT,
    CHANNEL_CLOSE = 255,
    MAX_QUEUED = 256 << 10,
    MAX_TEXT = 64 << 10,
    SWITCHING_PROTOCOLS = 101,
};

struct running {
    const struct exec *exec;
    struct err *err;
    struct bufferevent *bytes;
    struct channels *channels;
    struct timer silence;
    int64_t timeout;
    struct buf complaint, result;
    bool input_is_over, ended, failed;
};

static void end(struct running *running, bool ok)
{
    if (running->ended)
        return;
    running->ended = true;
    running->failed = !ok;
    if (running->bytes)
        bufferevent_setcb(running->bytes, NULL, NULL, NULL, NULL);
    loop_stop();
}

static void on_silence(void *arg)
{
    struct running *running = arg;

    end(running, err_set(running->err, ERR_RETRY, "nothing moved for as long as --timeout"));
}

static void on_drained(struct bufferevent *bytes, void *arg)
{
    struct running *running = arg;
    struct evbuffer *queue = bufferevent_get_output(bytes);
    uint8_t block[CHANNELS_MAX_SENT];

    timer_start(&running->silence, running->timeout);
    while (!running->input_is_over && evbuffer_get_length(queue) < MAX_QUEUED) {
        ssize_t got = read(running->exec->input, block, sizeof block);

        running->input_is_over = got <= 0;
        if (got > 0)
            channels_send(running->channels, CHANNEL_STDIN, block, (size_t)got);
        else if (got == 0)
            channels_send(running->channels, CHANNEL_CLOSE, (const uint8_t[]){CHANNEL_STDIN}, 1);
        else
            end(running, err_errno(running->err, "read the file"));
    }
}

static bool take_message(void *arg, uint8_t channel, const uint8_t *bytes, size_t len)
{
    struct running *running = arg;
    struct buf *text = channel == CHANNEL_RESULT ? &running->result : &running->complaint;
    int output = running->exec->output;

    if (channel != CHANNEL_STDOUT && text->len < MAX_TEXT)
        buf_add(text, bytes, len);
    if (channel == CHANNEL_STDOUT && output >= 0 &&
        !file_write_all(output, (const char *)bytes, len))
        end(running, err_errno(running->err, "write the file"));
    return !running->ended;
}

static void on_read(struct bufferevent *bytes, void *arg)
{
    struct running *running = arg;

    timer_start(&running->silence, running->timeout);
    if (!channels_receive(running->channels, bufferevent_get_input(bytes)))
        end(running, true);
}

static void on_event(struct bufferevent *bytes, short what UNUSED, void *running)
{
    on_read(bytes, running);
    end(running, true);
}

static void on_answer(void *arg, const struct kube_answer *answer)
{
    struct running *running = arg;

    running->bytes = answer->bytes;
    if (answer->status != SWITCHING_PROTOCOLS) {
        end(running, err_set(running->err, ERR_FAILED, "exec in pod %s: %s", running->exec->pod,
                             answer->bytes ? "the host opens no stream" : answer->failure));
        return;
    }
    running->channels = channels_new(bufferevent_get_output(running->bytes), take_message, running);
    bufferevent_setcb(running->bytes, on_read, on_drained, on_event, running);
    bufferevent_enable(running->bytes, EV_READ | EV_WRITE);
    on_drained(running->bytes, running);
    on_read(running->bytes, running);
}

static const char *target_of(const struct exec *exec)
{
    AUTO_BUF struct buf target = {0};

    buf_printf(&target, "%s?container=%s&stdin=%s&stdout=true&stderr=true",
               resource_path(&RES_PODS, exec->namespace, exec->pod, "exec"),
               text_url_escape(exec->container),
               exec->input >= 0 || exec->holds_input_open ? "true" : "false");
    JS_EACH (word, exec->command)
        buf_printf(&target, "&command=%s", text_url_escape(js_str(word, "")));
    return buf_scratch(&target);
}

static bool conclude(const struct running *running, struct err *err)
{
    const json_t *result = js_parse(buf_str(&running->result), running->result.len, NULL);
    const char *complaint = buf_str(&running->complaint);

    if (js_is(result, "status", "Success"))
        return true;
    complaint += text_starts(complaint, "sublet: ") ? strlen("sublet: ") : 0;
    if (*complaint)
        return err_set(err, ERR_FAILED, "%.*s", (int)strcspn(complaint, "\n"), complaint);
    return err_set(err, ERR_RETRY, "exec in pod %s: %s; try again", running->exec->pod,
                   result ? js_str(result, "message") : "the connection was lost");
}

bool exec_run(struct session *session, const struct exec *exec, struct err *err)
{
    struct running running = {.exec = exec,
                              .err = err,
                              .silence = {on_silence, &running},
                              .timeout = session->timeout,
                              .input_is_over = exec->input < 0};

    kube_exchange_start(session->client, &(struct kube_exchange_request){"GET", target_of(exec),
                                                                         channels_headers(PROTOCOL),
                                                                         on_answer, &running});
    loop_run();
    timer_stop(&running.silence);
    channels_free(running.channels);
    if (running.bytes)
        bufferevent_free(running.bytes);

    bool ok = !running.failed && conclude(&running, err);
    buf_free(&running.complaint);
    buf_free(&running.result);
    return ok;
}
