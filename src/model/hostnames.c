#include "model/hostnames.h"

#include <string.h>

/* Checked even if the administrator lists no paths. */
static const struct known_kind {
    const char *group, *kinds, *paths;
    bool is_route;
} known_kinds[] = {
    {"gateway.networking.k8s.io", "HTTPRoute GRPCRoute TLSRoute", "spec.hostnames[]", true},
    {"route.openshift.io", "Route", "spec.host", true},
    {"networking.istio.io", "VirtualService", "spec.hosts[]", true},
    {"projectcontour.io", "HTTPProxy", "spec.virtualhost.fqdn", true},
    {"k8s.nginx.org", "VirtualServer", "spec.host", true},
    /* An expression is no name, so these need "*". */
    {"traefik.io", "IngressRoute IngressRouteTCP", "spec.routes[].match", true},
    {"externaldns.k8s.io", "DNSEndpoint", "spec.endpoints[].dnsName", true},
    {"cert-manager.io", "Certificate", "spec.dnsNames[] spec.commonName"},
};

static bool matches(const char *hostname, const char *pattern)
{
    if (text_ends(pattern, "*"))
        return strncmp(hostname, pattern, strlen(pattern) - 1) == 0;
    return *pattern == '*' ? text_ends(hostname, pattern + 1) : text_eq(hostname, pattern);
}

bool hostnames_grants(const json_t *config, const char *hostname)
{
    /* Anything else could hide a second name, or a pattern, in front of a permitted ending. To
     * nginx, ".example.com" is example.com too. */
    bool plain = *hostname && *hostname != '.' &&
                 !hostname[strspn(hostname, "abcdefghijklmnopqrstuvwxyz0123456789-_.*")];

    JS_EACH (pattern, js_get(config, "isolation.hostnames"))
        if (js_is(pattern, "", "*") || (plain && matches(hostname, js_str(pattern, ""))))
            return true;
    return false;
}

static void add_claim(json_t *claims, const char *field, const char *hostname)
{
    json_array_append(claims,
                      json_pack("{ss so}", "field", field, "hostname", js_string(hostname)));
}

json_t *hostnames_of_ingress(const json_t *ingress)
{
    json_t *claims = json_array();

    if (js_get(ingress, "spec.defaultBackend"))
        add_claim(claims, "spec.defaultBackend", "");
    JS_EACH (rule, js_get(ingress, "spec.rules"))
        add_claim(claims, scratch_printf("spec.rules[%zu].host", rule_index), js_str(rule, "host"));
    JS_EACH (tls, js_get(ingress, "spec.tls"))
        JS_EACH (host, js_get(tls, "hosts"))
            add_claim(claims, scratch_printf("spec.tls[%zu].hosts[%zu]", tls_index, host_index),
                      js_str(host, ""));
    return claims;
}

static const struct known_kind *find_kind(const json_t *rules)
{
    static const struct known_kind unknown = {.paths = ""};
    const char *api_version = js_str(rules, "apiVersion"), *group = text_next(&api_version, '/');

    for (const struct known_kind *kind = known_kinds; kind < known_kinds + COUNT(known_kinds);
         kind++)
        if (text_eq(group, kind->group) && text_among(js_str(rules, "kind"), kind->kinds))
            return kind;
    return &unknown;
}

static const json_t *paths_of(const json_t *rules)
{
    const char *known = find_kind(rules)->paths;
    json_t *paths = json_array();

    for (const char *path; (path = text_next(&known, ' '));)
        json_array_append(paths, js_string(path));
    return js_get(rules, "hostnames") ? js_get(rules, "hostnames") : paths;
}

json_t *hostnames_of_custom(const json_t *rules, const json_t *object)
{
    const json_t *paths = paths_of(rules);
    json_t *claims = json_array();

    JS_EACH (path, paths)
        JS_EACH (hostname, js_select(object, js_str(path, "")))
            add_claim(claims, js_str(path, ""), js_str(hostname, ""));
    if (json_array_size(paths) && !json_array_size(claims))
        add_claim(claims, js_str(json_array_get(paths, 0), ""), "");
    return claims;
}

bool hostnames_is_route(const json_t *rules)
{
    return find_kind(rules)->is_route;
}
