#include "kube/endpoint.h"

#include "base/clock.h"

#include <string.h>

#define CONNECT_TIMEOUT (15 * SECOND)

static const struct kube_limits default_limits = {
    .silence = 30 * SECOND,
    .probe_timeout = 15 * SECOND,
    .plugin_timeout = 2 * MINUTE,
    .reply_bytes = 128 << 20,
    .line_bytes = 16 << 20,
};

static const char *choose_proxy(const struct endpoint *endpoint)
{
    const char *proxy = endpoint->config.proxy_url;

    if (!proxy)
        proxy = url_proxy_from_environment(&endpoint->url);
    /* kubectl lets a SOCKS proxy look the name up. */
    return text_replace(proxy ? proxy : "", "socks5://", "socks5h://");
}

static bool locate(struct endpoint *endpoint, struct err *err)
{
    SCRATCH_IN(&endpoint->config.arena);
    const struct kubeconfig *config = &endpoint->config;
    struct url *url = &endpoint->url, named;

    if (!config->server || !url_parse(config->server, url) ||
        !text_among(url->scheme, "https http"))
        return err_set(err, ERR_INVALID, "the server is not a valid URL; write https://HOST:PORT");
    endpoint->uses_tls = text_eq(url->scheme, "https");
    endpoint->proxy = choose_proxy(endpoint);
    endpoint->may_send_token = endpoint->uses_tls || (url_is_loopback(url) && !*endpoint->proxy);
    endpoint->origin = scratch_printf("%s://%s", url->scheme, url->authority);
    if (!config->tls_server_name || !endpoint->uses_tls)
        return true;

    /* libcurl checks the name in the URL, so the real address has to go elsewhere. */
    endpoint->origin =
        scratch_printf("https://%s", url_host_port(config->tls_server_name, url->port));
    endpoint->connect_to =
        curl_slist_append(NULL, scratch_printf("::%s", url_host_port(url->host, url->port)));
    if (!url_parse(endpoint->origin, &named) || !text_eq(named.host, config->tls_server_name))
        return err_set(err, ERR_INVALID, "tls-server-name must be a host name, without a port");
    return true;
}

bool endpoint_init(struct endpoint *endpoint, struct kubeconfig *config, struct err *err)
{
    *endpoint = (struct endpoint){.config = *config, .limits = default_limits};
    *config = (struct kubeconfig){0};
    if (locate(endpoint, err))
        endpoint->credentials =
            credentials_new(&endpoint->config, &endpoint->limits.plugin_timeout, err);
    return endpoint->credentials != NULL;
}

void endpoint_free(struct endpoint *endpoint)
{
    credentials_free(endpoint->credentials);
    curl_slist_free_all(endpoint->connect_to);
    kubeconfig_free(&endpoint->config);
}

static void set_pem(CURL *easy, CURLoption option, char *pem)
{
    struct curl_blob blob = {pem, strlen(pem), CURL_BLOB_NOCOPY};

    if (blob.len)
        curl_easy_setopt(easy, option, &blob);
}

/* libcurl reuses a connection only for the same certificates, so a rotation makes a new one. */
static void set_tls(CURL *easy, const struct endpoint *endpoint, const struct identity *identity)
{
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    set_pem(easy, CURLOPT_CAINFO_BLOB, identity->ca_pem);
    set_pem(easy, CURLOPT_SSLCERT_BLOB, identity->cert_pem);
    set_pem(easy, CURLOPT_SSLKEY_BLOB, identity->key_pem);
    /* kubectl trusts the cluster's authority for a proxy too. */
    if (text_starts(endpoint->proxy, "https:"))
        set_pem(easy, CURLOPT_PROXY_CAINFO_BLOB, identity->ca_pem);
    if (*identity->ca_pem || endpoint->config.insecure) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    } else if (getenv("SSL_CERT_FILE")) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
    }
    if (endpoint->config.insecure) {
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    }
}

CURL *endpoint_handle(const struct endpoint *endpoint, const struct identity *identity,
                      const char *path)
{
    CURL *easy = curl_easy_init();

    curl_easy_setopt(easy, CURLOPT_URL,
                     scratch_printf("%s%s%s", endpoint->origin, endpoint->url.path, path));
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, endpoint->connect_to);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT);
    curl_easy_setopt(easy, CURLOPT_PROXY, endpoint->proxy);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set_tls(easy, endpoint, identity);
    return easy;
}

const char *endpoint_authorization(const struct endpoint *endpoint, const struct identity *identity)
{
    return *identity->token && endpoint->may_send_token
               ? scratch_printf("Bearer %s", identity->token)
               : NULL;
}

json_t *endpoint_headers(const struct endpoint *endpoint, const struct identity *identity)
{
    const char *authorization = endpoint_authorization(endpoint, identity);
    json_t *lines = json_array();

    js_add_str(lines, scratch_printf("Host: %s", endpoint->url.authority));
    js_add_str(lines, "User-Agent: sublet/" SUBLET_VERSION);
    if (authorization)
        js_add_str(lines, scratch_printf("Authorization: %s", authorization));
    JS_EACH (line, endpoint->config.impersonation)
        json_array_append(lines, js_copy(line));
    return lines;
}

static const char *remedy(CURLcode result)
{
    switch (result) {
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
        return "; check that the server runs and that its address is right";
    case CURLE_COULDNT_RESOLVE_PROXY:
        return "; check proxy-url and HTTPS_PROXY";
    case CURLE_PEER_FAILED_VERIFICATION:
        return "; check certificate-authority and tls-server-name in the kubeconfig";
    default:
        return "";
    }
}

const char *endpoint_explain(const struct endpoint *endpoint, const struct fetch *fetch,
                             CURLcode result)
{
    const char *cause = *fetch->detail ? fetch->detail : curl_easy_strerror(result);
    long os_error = 0;

    curl_easy_getinfo(fetch->easy, CURLINFO_OS_ERRNO, &os_error);
    if (result == CURLE_COULDNT_CONNECT && os_error)
        cause = scratch_printf("cannot connect: %s", strerror((int)os_error));
    /* libcurl would quote it, password and all. */
    if (strstr(cause, "Unsupported proxy"))
        cause = "the proxy's URL is not valid";
    return scratch_printf("%s%s: %s%s", endpoint->config.server,
                          *endpoint->proxy ? " (through a proxy)" : "", text_one_line(cause),
                          remedy(result));
}
