#include "kube/streams/kubelet_get.h"

#include "kube/endpoint.h"
#include "kube/object.h"
#include "net/address.h"
#include "net/loop.h"

#include <string.h>

#define CONNECT_TIMEOUT (5 * SECOND)
#define TIMEOUT MINUTE

enum {
    MAX_UNCONSUMED = 8 << 20
};

struct kubelet_get {
    struct endpoint *endpoint;
    struct kubelet_request request;
    struct arena arena;
    const char *url, *ip, *port, *extra_ca_pem, *refusal;
    bool skips_verification;
    struct timer refuse;
    struct credentials_wait wait;
    struct identity *identity;
    struct curl_slist *connect_to, *headers;
    struct fetch fetch;
};

void kubelet_get_cancel(struct kubelet_get *get)
{
    if (!get)
        return;
    timer_stop(&get->refuse);
    credentials_stop_waiting(&get->wait);
    fetch_stop(&get->fetch);
    curl_slist_free_all(get->connect_to);
    curl_slist_free_all(get->headers);
    identity_release(get->identity);
    arena_free(&get->arena);
    free(get);
}

void kubelet_get_pause(struct kubelet_get *get, bool paused)
{
    if (get->fetch.easy && !get->fetch.finished)
        curl_easy_pause(get->fetch.easy, paused ? CURLPAUSE_RECV : CURLPAUSE_CONT);
}

static void finish(struct kubelet_get *get, int status, const char *message)
{
    const struct kubelet_request request = get->request;
    const struct kube_reply reply = {status,
                                     {buf_scratch(&get->fetch.received), get->fetch.received.len},
                                     "",
                                     scratch_strdup(message)};

    kubelet_get_cancel(get);
    request.on_done(request.arg, &reply);
}

static void refuse(void *get)
{
    finish(get, 0, ((struct kubelet_get *)get)->refusal);
}

static void on_data(void *arg)
{
    struct kubelet_get *get = arg;

    if (get->request.on_data && fetch_status(&get->fetch) == 200)
        get->request.on_data(get->request.arg, &get->fetch.received);
}

static const char *explain_status(int status)
{
    if (status == 200)
        return "";
    if (status == 401)
        return "the host's kubelet does not accept sublet's credentials";
    if (status == 403)
        return "the host does not let sublet do this; its administrator must grant get on "
               "nodes/metrics and nodes/stats";
    return scratch_printf("the host's kubelet answers with status %d", status);
}

static void on_done(void *arg, CURLcode result)
{
    struct kubelet_get *get = arg;
    int status = fetch_status(&get->fetch);

    if (result == CURLE_OK && status == 401)
        credentials_renew(get->endpoint->credentials, get->identity);
    if (result == CURLE_OK)
        finish(get, status, explain_status(status));
    else if (result == CURLE_PEER_FAILED_VERIFICATION)
        finish(get, 0,
               "the certificate of the host's kubelet cannot be verified; the host's administrator "
               "must have the cluster's authority sign it, or set nodes.kubeletTLS");
    else
        finish(
            get, 0,
            scratch_printf("cannot read from the host's kubelet: %s", curl_easy_strerror(result)));
}

static void set_pem(CURL *easy, CURLoption option, const char *pem)
{
    struct curl_blob blob = {scratch_strdup(pem), strlen(pem), CURL_BLOB_COPY};

    if (blob.len)
        curl_easy_setopt(easy, option, &blob);
}

/* A kubeconfig that skips verification speaks of its API server, and not of kubelets. */
static void set_tls(CURL *easy, const struct kubelet_get *get)
{
    const struct identity *identity = get->identity;

    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    if (*identity->ca_pem || *get->extra_ca_pem)
        set_pem(easy, CURLOPT_CAINFO_BLOB,
                scratch_printf("%s\n%s", identity->ca_pem, get->extra_ca_pem));
    set_pem(easy, CURLOPT_SSLCERT_BLOB, identity->cert_pem);
    set_pem(easy, CURLOPT_SSLKEY_BLOB, identity->key_pem);
    if (get->skips_verification) {
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    }
}

static void send_request(struct kubelet_get *get, struct identity *identity)
{
    SCRATCH;
    struct endpoint *endpoint = get->endpoint;
    CURL *easy = curl_easy_init();

    get->identity = identity;
    get->connect_to =
        curl_slist_append(NULL, scratch_printf("::%s", url_host_port(get->ip, get->port)));
    if (*identity->token)
        get->headers =
            curl_slist_append(NULL, scratch_printf("Authorization: Bearer %s", identity->token));
    curl_easy_setopt(easy, CURLOPT_URL, get->url);
    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, get->connect_to);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, get->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "sublet/" SUBLET_VERSION);
    curl_easy_setopt(easy, CURLOPT_PROXY, endpoint->config.proxy_url ? endpoint->proxy : "");
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    /* Pausing HTTP/2 would only fill libcurl's buffers. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, 1L);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)TIMEOUT);
    set_tls(easy, get);
    if (!endpoint->stream_pool)
        endpoint->stream_pool = fetch_pool_new();
    fetch_start(&get->fetch, endpoint->stream_pool, easy);
}

static void on_credentials(void *get, struct identity *identity, const char *failure UNUSED)
{
    if (identity)
        send_request(get, identity);
    else
        finish(get, 0, "sublet cannot get its credentials for the host");
}

static const char *address_of(const json_t *node, const char *type)
{
    return js_str(js_find(js_get(node, "status.addresses"), "type", type), "address");
}

/* The certificate is checked for the node's host name, since a self-signed one has no address.
 * Returns why the kubelet cannot be asked, or NULL. */
static const char *locate(struct kubelet_get *get, const json_t *node, const char *path)
{
    const char *name = address_of(node, "Hostname"), *ip = address_of(node, "InternalIP");
    int64_t port = js_int(node, "status.daemonEndpoints.kubeletEndpoint.Port");
    struct address address;
    struct url url;

    if (!node)
        return "the host does not let sublet read its Nodes";
    if (json_array_size(get->endpoint->config.impersonation))
        return "sublet's kubeconfig for the host impersonates a user, which kubelets ignore";
    get->ip = scratch_strdup(*ip ? ip : address_of(node, "ExternalIP"));
    if (port < 1 || port > UINT16_MAX || !address_from_ip(&address, get->ip, (uint16_t)port))
        return "the host's Node does not say where its kubelet is";
    name = *name ? name : get->ip;
    get->port = scratch_printf("%d", (int)port);
    get->url = scratch_printf("https://%s%s", url_host_port(name, get->port), path);
    if (!url_parse(get->url, &url) || !text_eq(url.host, name))
        return "the host's Node has a malformed host name";
    return NULL;
}

struct kubelet_get *kubelet_get_start(struct kube_client *client,
                                      const struct kubelet_request *request)
{
    struct kubelet_get *get = NEW(struct kubelet_get);

    *get = (struct kubelet_get){
        .endpoint = kube_client_endpoint(client),
        .request = {.on_data = request->on_data, .on_done = request->on_done, .arg = request->arg},
        .skips_verification = js_bool(request->tls, "insecureSkipVerify"),
        .refuse = {refuse, get},
        .wait = {on_credentials, get},
        .fetch = {.limit = MAX_UNCONSUMED, .on_data = on_data, .on_done = on_done, .arg = get},
    };
    {
        SCRATCH_IN(&get->arena);

        get->extra_ca_pem = scratch_strdup(js_str(request->tls, "ca"));
        get->refusal = locate(get, request->node, request->path);
    }
    if (get->refusal) {
        timer_start(&get->refuse, 0);
        return get;
    }

    struct identity *identity = credentials_get(get->endpoint->credentials, &get->wait);
    if (identity)
        send_request(get, identity);
    return get;
}
