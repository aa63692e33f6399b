#include "model/service_links.h"

#include "kube/object.h"

#include <ctype.h>
#include <string.h>

static void set_variable(json_t *variables, const char *prefix, const char *suffix,
                         const char *value)
{
    char *name = scratch_printf("%s_%s", prefix, suffix);

    for (char *at = name; *at; at++)
        *at = *at == '-' ? '_' : (char)toupper((unsigned char)*at);
    json_object_set(variables, name, js_string(value));
}

void service_links_add(json_t *variables, const json_t *service)
{
    const char *name = obj_name(service), *ip = js_str(service, "spec.clusterIP");
    const char *host = strchr(ip, ':') ? scratch_printf("[%s]", ip) : ip;

    if (!*ip || text_eq(ip, "None"))
        return;
    set_variable(variables, name, "SERVICE_HOST", ip);
    JS_EACH (port, js_get(service, "spec.ports")) {
        const char *number = js_dump(js_get(port, "port"));
        const char *protocol = js_is(port, "protocol", "UDP")    ? "udp"
                               : js_is(port, "protocol", "SCTP") ? "sctp"
                                                                 : "tcp";
        const char *url = scratch_printf("%s://%s:%s", protocol, host, number);
        const char *link = scratch_printf("%s_PORT_%s", name, number);

        if (port_index == 0) {
            set_variable(variables, name, "SERVICE_PORT", number);
            set_variable(variables, name, "PORT", url);
        }
        if (*js_str(port, "name"))
            set_variable(variables, scratch_printf("%s_SERVICE_PORT", name), js_str(port, "name"),
                         number);
        set_variable(variables, link, protocol, url);
        link = scratch_printf("%s_%s", link, protocol);
        set_variable(variables, link, "PROTO", protocol);
        set_variable(variables, link, "PORT", number);
        set_variable(variables, link, "ADDR", ip);
    }
}
