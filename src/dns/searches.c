#include "dns/searches.h"

#include "dns/zone.h"
#include "kube/dns_name.h"
#include "net/resolv_conf.h"

#include <string.h>

json_t *dns_searches(const struct dns_settings *settings, const json_t *config,
                     const char *resolv_conf)
{
    json_t *searches = json_array();

    if (js_get(config, "dns.searches"))
        return js_get(config, "dns.searches");
    JS_EACH (search, settings->resolver_count ? resolv_conf_values(resolv_conf, "search") : NULL) {
        const char *name = text_lower(js_str(search, ""));

        name = scratch_strndup(name, strlen(name) - text_ends(name, "."));
        /* The host refuses a pod with any other form of name. */
        if (is_dns_subdomain(name) && !dns_zone_is_hidden(settings, name))
            js_add_str(searches, name);
    }
    return searches;
}
