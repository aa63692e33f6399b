#include "tenant/health.h"

#include "base/file.h"
#include "base/metrics.h"
#include "net/loop.h"
#include "tenant/sleep.h"

#include <curl/curl.h>
#include <event2/buffer.h>
#include <event2/http.h>
#include <string.h>
#include <unistd.h>

#define ADDRESSES_FILE "serve.json"

enum {
    MAX_STATUS_SIZE = 16 << 20,
    MAX_REQUEST_SIZE = 8192,
    IDLE_SECONDS = 10,
};

struct health {
    struct evhttp *http;
};

static int answer(const struct tenant *tenant, const char *path, struct buf *body)
{
    if (text_eq(path, "/metrics")) {
        metrics_render(body);
        return HTTP_OK;
    }
    if (text_eq(path, "/status")) {
        buf_printf(body, "%s\n", js_dump(sleep_status(tenant)));
        return HTTP_OK;
    }
    if (text_eq(path, "/readyz") && !tenant_is_ready(tenant) && !sleep_is_dormant(tenant)) {
        buf_add_str(body, "not ready\n");
        return HTTP_SERVUNAVAIL;
    }
    if (text_eq(path, "/readyz") || text_eq(path, "/healthz")) {
        buf_add_str(body, "ok\n");
        return HTTP_OK;
    }
    buf_add_str(body, "not found; try /healthz, /readyz, /status or /metrics\n");
    return HTTP_NOTFOUND;
}

static void on_request(struct evhttp_request *request, void *arg)
{
    SCRATCH;
    AUTO_BUF struct buf body = {0};
    int status = answer(arg, evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)), &body);

    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      text_starts(buf_str(&body), "{")
                          ? "application/json"
                          : "text/plain; version=0.0.4; charset=utf-8");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), buf_str(&body), body.len);
    evhttp_send_reply(request, status, NULL, NULL);
}

bool health_start(struct tenant *tenant, struct err *err)
{
    int fd = address_listen(&tenant->options.health_listen, err);

    if (fd < 0)
        return err_set(err, err->kind, "%s; choose another address with --health-listen",
                       err->text);

    struct evhttp *http = evhttp_new(loop_base());
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(http, MAX_REQUEST_SIZE);
    evhttp_set_max_body_size(http, MAX_REQUEST_SIZE);
    evhttp_set_timeout(http, IDLE_SECONDS);
    evhttp_set_gencb(http, on_request, tenant);
    evhttp_accept_socket(http, fd);
    tenant->health = NEW(struct health);
    tenant->health->http = http;
    return true;
}

void health_stop(struct tenant *tenant)
{
    if (tenant->health)
        evhttp_free(tenant->health->http);
    free(tenant->health);
    tenant->health = NULL;
}

static const char *addresses_path(const struct tenant *tenant)
{
    return datadir_path(&tenant->dir, ADDRESSES_FILE);
}

bool health_publish(struct tenant *tenant, struct err *err)
{
    const char *text = js_dump(json_pack("{si ss ss}", "pid", getpid(), "listen",
                                         address_text(&tenant->options.listen), "health",
                                         address_text(&tenant->options.health_listen)));

    return file_replace(addresses_path(tenant), text, strlen(text), 0600, err);
}

void health_withdraw(struct tenant *tenant)
{
    unlink(addresses_path(tenant));
}

static size_t collect(const char *bytes, size_t size UNUSED, size_t len, void *reply)
{
    buf_add(reply, bytes, len);
    return ((struct buf *)reply)->len > MAX_STATUS_SIZE ? 0 : len;
}

json_t *health_ask_status(const char *data_dir, struct err *err)
{
    AUTO_BUF struct buf addresses = {0};
    AUTO_BUF struct buf reply = {0};
    struct address address;

    if (!file_read(scratch_printf("%s/" ADDRESSES_FILE, data_dir), MAX_REQUEST_SIZE, &addresses,
                   err) &&
        err->kind != ERR_NOT_FOUND)
        return NULL;
    if (address_parse(&address, js_str(js_parse(addresses.data, addresses.len, NULL), "health"))) {
        CURL *easy = curl_easy_init();

        curl_easy_setopt(easy, CURLOPT_URL,
                         scratch_printf("http://%s/status", address_text(&address)));
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
        curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)IDLE_SECONDS);
        curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, collect);
        curl_easy_setopt(easy, CURLOPT_WRITEDATA, &reply);
        curl_easy_perform(easy);
        curl_easy_cleanup(easy);
    }

    json_t *status = js_parse(reply.data, reply.len, NULL);
    if (js_get(status, "state"))
        return status;
    err_set(err, ERR_NOT_FOUND, "no serve answers for %s; start it, or check --data-dir", data_dir);
    return NULL;
}
