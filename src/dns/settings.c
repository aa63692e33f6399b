#include "dns/settings.h"

#include "base/file.h"
#include "net/resolv_conf.h"

#include <ctype.h>
#include <string.h>

#define PRIVATE_RANGES                                                                             \
    "10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 ::1/128 "    \
    "fc00::/7 fe80::/10"

enum {
    DNS_PORT = 53,
    MAX_RESOLV_CONF = 64 * 1024,
};

const char *dns_read_resolv_conf(void)
{
    AUTO_BUF struct buf text = {0};

    file_read("/etc/resolv.conf", MAX_RESOLV_CONF, &text, &(struct err){0});
    return buf_scratch(&text);
}

/* In a pod, the search list gives the host's own zone away. */
static json_t *hidden_zones(const json_t *config, const char *resolv_conf)
{
    json_t *zones = json_pack("[O]", js_get(config, "dns.zone"));

    json_array_extend(zones, js_get(config, "dns.hostZones"));
    JS_EACH (search, resolv_conf_values(resolv_conf, "search")) {
        char *name = scratch_strdup(js_str(search, ""));

        for (char *at = name; *at; at++)
            *at = *at == '.' && !at[1] ? '\0' : (char)tolower((unsigned char)*at);
        if (text_starts(name, "svc."))
            js_add_str(zones, name + strlen("svc."));
    }
    return zones;
}

struct dns_settings dns_settings_from(const json_t *config, const char *resolv_conf,
                                      const json_t *service_ranges, const char *own_ip)
{
    const json_t *listed = js_get(config, "dns.resolvers");
    const json_t *servers = listed ? listed : resolv_conf_values(resolv_conf, "nameserver");
    struct address *resolvers = scratch_alloc((json_array_size(servers) + 1) * sizeof *resolvers);
    const char *private = js_bool(config, "isolation.privateReverseLookups") ? "" : PRIVATE_RANGES;
    json_t *ranges = js_copy(service_ranges);
    size_t count = 0;

    JS_EACH (server, servers)
        count += address_from_ip(&resolvers[count], js_str(server, ""), DNS_PORT) ||
                 address_parse(&resolvers[count], js_str(server, ""));
    for (const char *range; (range = text_next(&private, ' '));)
        js_add_str(ranges, range);
    return (struct dns_settings){
        .zone = js_str(config, "dns.zone"),
        .own_ip = own_ip,
        .hidden_zones = hidden_zones(config, resolv_conf),
        .hidden_ranges = ranges,
        .clients = js_get(config, "dns.clients"),
        .queries_per_second = js_int(config, "dns.queriesPerSecond"),
        .resolvers = resolvers,
        .resolver_count = count,
    };
}

json_t *dns_settings_export(const json_t *config, const json_t *service_ranges, const char *own_ip)
{
    return json_pack("{so so ss}", "config", js_pick(config, "dns isolation.privateReverseLookups"),
                     "ranges", js_copy(service_ranges), "ownIP", own_ip);
}

struct dns_settings dns_settings_import(const json_t *exported, const char *resolv_conf)
{
    return dns_settings_from(js_get(exported, "config"), resolv_conf, js_get(exported, "ranges"),
                             js_str(exported, "ownIP"));
}
