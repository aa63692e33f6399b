/* The parts of a URL, and the proxy that the environment names for it. */
#pragma once

#include <stdbool.h>

/* In scratch memory. */
struct url {
    const char *scheme;
    const char *host;      /* without brackets */
    const char *port;      /* the scheme's own if none is given */
    const char *authority; /* as in a Host header */
    const char *path;      /* without a final slash */
};

bool url_parse(const char *text, struct url *url);
/* "host:port", with brackets for IPv6. */
const char *url_host_port(const char *host, const char *port);
bool url_is_loopback(const struct url *url);
/* By HTTPS_PROXY, HTTP_PROXY and NO_PROXY as kubectl reads them; NULL for none. */
const char *url_proxy_from_environment(const struct url *url);
