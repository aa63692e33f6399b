#include "contract/router_name.h"

#include "kube/dns_name.h"

#include <string.h>

enum {
    HTTPS_PORT = 443
};

static const char *name_of(const json_t *expose, const char *namespace)
{
    const char *domain = js_str(expose, "router.domain");

    return *domain && namespace && is_dns_label(namespace)
               ? scratch_printf("%s.%s", namespace, domain)
               : NULL;
}

const char *router_name_url(const json_t *expose, const char *namespace)
{
    const char *name = name_of(expose, namespace);
    int port = (int)js_int(expose, "router.port");

    if (!name)
        return NULL;
    return port && port != HTTPS_PORT ? scratch_printf("https://%s:%d", name, port)
                                      : scratch_printf("https://%s", name);
}

void router_name_expose(json_t *expose, const char *namespace)
{
    const char *name = name_of(expose, namespace);

    if (!name)
        return;
    if (js_get(expose, "url"))
        js_append(expose, "names", js_string(name));
    else
        js_set_str(expose, "url", router_name_url(expose, namespace));
}

const char *router_name_namespace(const char *server_name, const char *domain)
{
    const char *dot = strchr(server_name, '.');

    if (!dot || !text_eq(dot + 1, domain))
        return NULL;

    const char *namespace = scratch_strndup(server_name, dot - server_name);
    return is_dns_label(namespace) ? namespace : NULL;
}
