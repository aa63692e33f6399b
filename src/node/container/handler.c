#include "node/container/handler.h"

#include "base/int.h"
#include "net/fetch.h"
#include "net/loop.h"
#include "net/url.h"
#include "node/cri.pb-c.h"
#include "node/cri/cri.h"
#include "node/cri/message.h"
#include "node/pod/pods.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_OUTPUT = 10 << 10,
    MAX_REDIRECTS = 10,
    HEALTH_SERVING = 1
};

struct attempt {
    struct node *node;
    attempt_fn *done;
    void *arg;
    int64_t timeout, deadline;

    struct timer delivery;
    enum verdict verdict;
    char *output;

    struct fetch fetch;
    struct curl_slist *headers;
    char *url;
    unsigned redirects;
    bool connect_only;
    struct grpc_client *grpc;
};

void attempt_cancel(struct attempt *attempt)
{
    if (!attempt)
        return;
    cri_forget(attempt->node->cri, attempt);
    if (attempt->fetch.easy)
        fetch_stop(&attempt->fetch);
    curl_slist_free_all(attempt->headers);
    grpc_client_free(attempt->grpc);
    timer_stop(&attempt->delivery);
    free(attempt->url);
    free(attempt->output);
    free(attempt);
}

static void deliver(void *arg)
{
    struct attempt copy = *(struct attempt *)arg;
    const char *output = scratch_strdup(copy.output ? copy.output : "");

    attempt_cancel(arg);
    copy.done(copy.arg, copy.verdict, output);
}

PRINTF_LIKE(3, 4)
static void conclude(struct attempt *attempt, enum verdict verdict, const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    xreplace(&attempt->output, text_cut(scratch_vprintf(fmt, args), MAX_OUTPUT));
    va_end(args);
    attempt->verdict = verdict;
    timer_start(&attempt->delivery, 0);
}

static void on_exec(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct attempt *attempt = arg;

    if (reply)
        conclude(attempt, js_int(reply, "exit_code") ? VERDICT_FAILED : VERDICT_PASSED, "%s%s",
                 js_str(reply, "stdout"), js_str(reply, "stderr"));
    else if (status->code == GRPC_DEADLINE_EXCEEDED)
        conclude(attempt, VERDICT_FAILED, "command timed out after %" PRId64 "s",
                 attempt->timeout / SECOND);
    else
        conclude(attempt, VERDICT_UNKNOWN, "%s", status->text);
}

static void on_health(void *arg, const struct grpc_status *status, const void *reply)
{
    const Cri__HealthReply *health = reply;

    if (!health)
        conclude(arg, VERDICT_FAILED, "health rpc failed: %s", status->text);
    else if (health->status != HEALTH_SERVING)
        conclude(arg, VERDICT_FAILED, "service unhealthy (responded with \"%s\")",
                 health->status == 2 ? "NOT_SERVING" : "UNKNOWN");
    else
        conclude(arg, VERDICT_PASSED, "serving");
}

static void ask_health(struct attempt *attempt, const json_t *target, uint16_t port)
{
    const json_t *request = json_pack("{ss}", "id", js_str(target, "service"));
    struct address address;

    if (!address_from_ip(&address, js_str(target, "host"), port)) {
        conclude(attempt, VERDICT_UNKNOWN, "the pod has no address");
        return;
    }
    attempt->grpc = grpc_client_at(&address);
    grpc_client_call(attempt->grpc,
                     &(struct grpc_request){"/grpc.health.v1.Health/Check",
                                            message_from_json(&cri__id__descriptor, request),
                                            &cri__health_reply__descriptor, attempt->timeout},
                     on_health, attempt);
}

static void on_fetched(void *arg, CURLcode result);

static void fetch_url(struct attempt *attempt, const char *url)
{
    CURL *easy = curl_easy_init();

    xreplace(&attempt->url, url);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, (long)attempt->connect_only);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS,
                     (long)int_min(int_max(attempt->deadline - clock_monotonic(), 1), INT32_MAX));
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, attempt->headers);
    /* No authority vouches for a pod's address. */
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    attempt->fetch = (struct fetch){.limit = MAX_OUTPUT, .on_done = on_fetched, .arg = attempt};
    fetch_start(&attempt->fetch, attempt->node->pods->probe_pool, easy);
}

/* Where the reply leads, if that is on the same host. */
static const char *local_redirect(const struct attempt *attempt)
{
    struct url from, to;
    char *location = NULL;

    curl_easy_getinfo(attempt->fetch.easy, CURLINFO_REDIRECT_URL, &location);
    return location && url_parse(attempt->url, &from) && url_parse(location, &to) &&
                   text_eq(from.host, to.host)
               ? scratch_strdup(location)
               : NULL;
}

/* libcurl's own detail holds timings, which would make each failure look new. */
static const char *failure_of(const struct attempt *attempt, CURLcode result)
{
    long number = 0;

    curl_easy_getinfo(attempt->fetch.easy, CURLINFO_OS_ERRNO, &number);
    return scratch_printf("%s %s: %s", attempt->connect_only ? "dial" : "GET",
                          attempt->url + (attempt->connect_only ? strlen("http://") : 0),
                          number ? strerror((int)number) : curl_easy_strerror(result));
}

static void on_fetched(void *arg, CURLcode result)
{
    struct attempt *attempt = arg;
    int status = fetch_status(&attempt->fetch);
    const char *next = result == CURLE_OK ? local_redirect(attempt) : NULL;

    if (result != CURLE_OK && result != CURLE_FILESIZE_EXCEEDED) {
        conclude(attempt, VERDICT_FAILED, "%s", failure_of(attempt, result));
    } else if (next && ++attempt->redirects < MAX_REDIRECTS) {
        fetch_stop(&attempt->fetch);
        fetch_url(attempt, next);
    } else if (next) {
        conclude(attempt, VERDICT_FAILED, "stopped after %d redirects", MAX_REDIRECTS);
    } else if (status >= 300 && status < 400) {
        conclude(attempt, VERDICT_REDIRECTED, "Probe terminated redirects, Response body: %s",
                 buf_str(&attempt->fetch.received));
    } else if (attempt->connect_only || (status >= 200 && status < 300)) {
        conclude(attempt, VERDICT_PASSED, "answered");
    } else {
        conclude(attempt, VERDICT_BAD_STATUS, "HTTP probe failed with statuscode: %d", status);
    }
}

static void add_header(struct attempt *attempt, const char *name, const char *value)
{
    attempt->headers = curl_slist_append(
        attempt->headers, scratch_printf("%s: %s", text_one_line(name), text_one_line(value)));
}

static void add_headers(struct attempt *attempt, const json_t *target)
{
    bool has_agent = false;

    JS_EACH (header, js_get(target, "httpHeaders")) {
        has_agent |= !strcasecmp(js_str(header, "name"), "User-Agent");
        add_header(attempt, js_str(header, "name"), js_str(header, "value"));
    }
    /* Servers tell probes from clients by this name. */
    if (!has_agent)
        add_header(
            attempt, "User-Agent",
            scratch_printf("kube-probe/1.%d", discovery_minor(attempt->node->cluster->discovery)));
    add_header(attempt, "Connection", "close");
}

static void dial(struct attempt *attempt, const json_t *handler, const json_t *target)
{
    const char *host = js_str(target, "host"), *path = js_str(target, "path");
    int64_t port = js_int(target, "port");

    if (!port)
        text_to_int(js_str(target, "port"), &port);
    if (port < 1 || port > UINT16_MAX) {
        conclude(attempt, VERDICT_UNKNOWN, "port \"%s\" not found", js_str(target, "port"));
    } else if (js_get(handler, "grpc")) {
        ask_health(attempt, target, (uint16_t)port);
    } else if (!*host || strpbrk(host, "/@?#")) {
        conclude(attempt, VERDICT_UNKNOWN, "\"%s\" is no host", host);
    } else {
        attempt->connect_only = js_get(handler, "tcpSocket");
        add_headers(attempt, target);
        fetch_url(attempt,
                  scratch_printf("%s://%s%s%s", js_is(target, "scheme", "HTTPS") ? "https" : "http",
                                 url_host_port(host, scratch_printf("%" PRId64, port)),
                                 *path == '/' ? "" : "/", text_replace(path, " ", "%20")));
    }
}

struct attempt *attempt_start(struct node *node, const char *container_id, const json_t *handler,
                              int64_t timeout, attempt_fn *done, void *arg)
{
    struct attempt *attempt = NEW(struct attempt);
    const json_t *target = NULL;
    const char *kinds = "httpGet tcpSocket grpc";

    *attempt = (struct attempt){
        node, done, arg, timeout, clock_monotonic() + timeout, .delivery = {deliver, attempt}};
    for (const char *kind; !target && (kind = text_next(&kinds, ' '));)
        target = js_get(handler, kind);
    if (target)
        dial(attempt, handler, target);
    else if (js_get(handler, "exec"))
        cri_call(node->cri, "ExecSync",
                 json_pack("{ss so sI}", "id", container_id, "cmd",
                           js_select(handler, "exec.command[]"), "timeout",
                           (timeout + SECOND - 1) / SECOND),
                 timeout + CRI_TIMEOUT, on_exec, attempt);
    else
        timer_start(
            &attempt->delivery,
            int_min(int_min(js_int(handler, "sleep.seconds"), INT32_MAX) * SECOND, timeout));
    return attempt;
}
