#include "net/url.h"

#include "base/text.h"
#include "net/cidr.h"

#include <curl/curl.h>
#include <string.h>

static char *part(CURLU *parsed, CURLUPart which, unsigned flags)
{
    char *text = NULL;

    curl_url_get(parsed, which, &text, flags);

    char *copy = scratch_strdup(text ? text : "");
    curl_free(text);
    return copy;
}

bool url_parse(const char *text, struct url *url)
{
    CURLU *parsed = curl_url();
    bool valid = parsed && !curl_url_set(parsed, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME);

    if (valid) {
        const char *host = part(parsed, CURLUPART_HOST, 0), *port = part(parsed, CURLUPART_PORT, 0);
        char *path = part(parsed, CURLUPART_PATH, 0);

        while (text_ends(path, "/"))
            path[strlen(path) - 1] = '\0';
        *url = (struct url){
            .scheme = part(parsed, CURLUPART_SCHEME, 0),
            .host = *host == '[' ? scratch_strndup(host + 1, strlen(host) - 2) : host,
            .port = part(parsed, CURLUPART_PORT, CURLU_DEFAULT_PORT),
            .authority = *port ? scratch_printf("%s:%s", host, port) : host,
            .path = path,
        };
    }
    curl_url_cleanup(parsed);
    return valid && *url->host;
}

const char *url_host_port(const char *host, const char *port)
{
    return scratch_printf(strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

bool url_is_loopback(const struct url *url)
{
    return strcasecmp(url->host, "localhost") == 0 || cidr_contains("127.0.0.0/8", url->host) ||
           cidr_contains("::1", url->host);
}

static const char *either_variable(const char *first, const char *second)
{
    const char *value = getenv(first);

    if (!value || !*value)
        value = getenv(second);
    return value && *value ? value : NULL;
}

/* "example.com" covers itself and the names under it; ".example.com" only those under it. */
static bool domain_covers(const char *domain, const char *name)
{
    domain += text_starts(domain, "*.");

    size_t len = strlen(domain), name_len = strlen(name);
    if (len > name_len || strcasecmp(name + name_len - len, domain) != 0)
        return false;
    return len == name_len || *domain == '.' || name[name_len - len - 1] == '.';
}

static bool is_exempt(const struct url *url, const char *entries)
{
    for (const char *entry; (entry = text_next(&entries, ' '));)
        if (text_eq(entry, "*") || cidr_contains(entry, url->host) ||
            domain_covers(entry, url->host) ||
            domain_covers(entry, url_host_port(url->host, url->port)))
            return true;
    return false;
}

const char *url_proxy_from_environment(const struct url *url)
{
    const char *exempt = either_variable("NO_PROXY", "no_proxy");

    if (url_is_loopback(url) || (exempt && is_exempt(url, text_replace(exempt, ",", " "))))
        return NULL;
    return text_eq(url->scheme, "https") ? either_variable("HTTPS_PROXY", "https_proxy")
                                         : either_variable("HTTP_PROXY", "http_proxy");
}
