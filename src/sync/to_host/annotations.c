#include "sync/to_host/annotations.h"

#include "contract/host_addons.h"
#include "model/hostnames.h"
#include "model/nginx_limits.h"
#include "sync/to_host/pod/references.h"

#include <string.h>

#define NGINX NGINX_PREFIX
#define EXTERNAL_DNS "external-dns.kubernetes.io/"
#define OLD_EXTERNAL_DNS "external-dns.alpha.kubernetes.io/"
#define ALB "alb.ingress.kubernetes.io/"
#define NLB "service.beta.kubernetes.io/aws-load-balancer-"

/* Each of these can end a value in nginx's configuration and start a directive. */
#define NGINX_SYNTAX "\r\n;{}\"'`#\\"

enum {
    MAX_EVENTS = 20
};

enum meaning {
    PLAIN,
    SECRET,    /* NAME or NAMESPACE/NAME */
    NAME,      /* of another object in the same namespace */
    ISSUER,    /* likewise, unless a sibling key says that it is cluster-wide */
    HOSTNAMES, /* separated by commas */
    WWW,       /* claims the names of an Ingress with "www." added or taken away */
    POWERFUL,  /* runs configuration, or reaches what is not the tenant's: no wildcard lists it */
};

/* The first row that matches decides. A `*` at either end of a name stands for any text. */
static const struct rule {
    const char *preset, *prefix, *names;
    enum meaning meaning;
} rules[] = {
    {NULL, "", "*-snippet *-snippets", POWERFUL},
    {"", "service.kubernetes.io/", "topology-mode topology-aware-hints"},

    {"cert-manager", "cert-manager.io/", "issuer", ISSUER},
    {"cert-manager", "cert-manager.io/", "common-name alt-names", HOSTNAMES},
    {"cert-manager", "cert-manager.io/",
     "cluster-issuer issuer-kind issuer-group duration renew-before renew-before-percentage usages "
     "revision-history-limit private-key-* subject-*"},
    {"cert-manager", "kubernetes.io/", "tls-acme"},
    {NULL, "cert-manager.io/", "secret-template inject-*", POWERFUL},
    {NULL, "acme.cert-manager.io/", "*", POWERFUL},

    {"autoscalers", AUTOSCALER_PREFIX,
     "safe-to-evict safe-to-evict-local-volumes enable-ds-eviction pod-scale-up-delay"},
    {"autoscalers", "karpenter.sh/", "do-not-disrupt"},

    {"external-dns", EXTERNAL_DNS, "hostname internal-hostname", HOSTNAMES},
    {"external-dns", EXTERNAL_DNS,
     "ttl alias access endpoints-type ingress-hostname-source set-identifier cloudflare-proxied "
     "aws-weight aws-region aws-failover aws-geolocation-* aws-multi-value-answer"},
    {NULL, EXTERNAL_DNS, "target", POWERFUL},

    {"nginx", NGINX, "auth-secret auth-tls-secret proxy-ssl-secret", SECRET},
    {"nginx", NGINX, "default-backend", NAME},
    {"nginx", NGINX, "server-alias", HOSTNAMES},
    {"nginx", NGINX, "from-to-www-redirect", WWW},
    {"nginx", NGINX,
     "affinity affinity-* app-root auth-type auth-secret-type auth-realm auth-tls-verify-* "
     "auth-tls-pass-certificate-to-upstream backend-protocol canary canary-* "
     "client-body-buffer-size cors-* custom-http-errors enable-cors force-ssl-redirect "
     "limit-* load-balance permanent-redirect permanent-redirect-code "
     "temporal-redirect temporal-redirect-code preserve-trailing-slash proxy-body-size "
     "proxy-buffer* proxy-connect-timeout proxy-cookie-* proxy-http-version proxy-next-upstream* "
     "proxy-read-timeout proxy-redirect-* proxy-request-buffering proxy-send-timeout proxy-ssl-* "
     "rewrite-target satisfy service-upstream session-cookie-* ssl-ciphers ssl-passthrough "
     "ssl-prefer-server-ciphers ssl-redirect upstream-hash-by* upstream-vhost use-regex "
     "allowlist-source-range whitelist-source-range denylist-source-range x-forwarded-prefix"},
    {NULL, NGINX,
     "auth-url auth-signin* auth-proxy-set-headers auth-tls-match-cn custom-headers "
     "fastcgi-params-configmap mirror-*",
     POWERFUL},

    {"aws", NLB,
     "type internal scheme nlb-target-type ip-address-type backend-protocol proxy-protocol "
     "ssl-cert ssl-ports ssl-negotiation-policy alpn-policy healthcheck-* connection-* "
     "cross-zone-load-balancing-enabled target-group-attributes"},
    {"aws", ALB,
     "scheme target-type ip-address-type listen-ports ssl-redirect ssl-policy certificate-arn "
     "backend-protocol backend-protocol-version healthcheck-* healthy-threshold-count "
     "unhealthy-threshold-count success-codes inbound-cidrs target-group-attributes"},
    {NULL, NLB, "name subnets eip-allocations *security-groups access-log-* attributes", POWERFUL},
    {NULL, ALB,
     "actions.* conditions.* auth-* group.* load-balancer-* security-groups subnets waf*",
     POWERFUL},
};

/* What clients and the tenant's own control plane write for themselves. */
static const char BOOKKEEPING[] =
    "kubectl.kubernetes.io/* meta.helm.sh/* helm.sh/* argocd.argoproj.io/* kapp.k14s.io/* "
    "kustomize.toolkit.fluxcd.io/* config.kubernetes.io/* config.k8s.io/* app.kubernetes.io/* "
    "batch.kubernetes.io/* controller.kubernetes.io/* deployment.kubernetes.io/* "
    "endpoints.kubernetes.io/* pv.kubernetes.io/* volume.kubernetes.io/* "
    "volume.beta.kubernetes.io/* container.apparmor.security.beta.kubernetes.io/* "
    "kubernetes.io/change-cause kubernetes.io/description kubernetes.io/limit-ranger "
    "kubernetes.io/ingress.class";

/* What monitoring and operators read inside the tenant, and what would mislead the host's own. */
static const char FOR_THE_TENANT[] =
    "prometheus.io/* k8s.grafana.com/* profiles.grafana.com/* "
    "ad.datadoghq.com/* co.elastic.logs/* co.elastic.metrics/* fluentbit.io/* "
    "instrumentation.opentelemetry.io/* sidecar.opentelemetry.io/* resource.opentelemetry.io/* "
    "metrics.dynatrace.com/* newrelic.io/* telegraf.influxdata.com/* operator.prometheus.io/* "
    "reloader.stakater.com/* configmap.reloader.stakater.com/* secret.reloader.stakater.com/*";

static bool matches(const char *text, const char *pattern)
{
    if (text_ends(pattern, "*"))
        return strncmp(text, pattern, strlen(pattern) - 1) == 0;
    return *pattern == '*' ? text_ends(text, pattern + 1) : text_eq(text, pattern);
}

static bool matches_any(const char *text, const char *patterns)
{
    for (const char *pattern; (pattern = text_next(&patterns, ' '));)
        if (matches(text, pattern))
            return true;
    return false;
}

static const struct rule *find_rule(const char *key)
{
    static const struct rule unknown = {0};
    SCRATCH;

    if (text_starts(key, OLD_EXTERNAL_DNS))
        key = scratch_printf(EXTERNAL_DNS "%s", key + strlen(OLD_EXTERNAL_DNS));
    for (const struct rule *rule = rules; rule < rules + COUNT(rules); rule++)
        if (text_starts(key, rule->prefix) && matches_any(key + strlen(rule->prefix), rule->names))
            return rule;
    return &unknown;
}

static bool is_permitted(const struct syncer *syncer, const char *key, const struct rule *rule)
{
    if (rule->preset && (!*rule->preset ||
                         js_find(js_get(syncer->config, "annotations.presets"), "", rule->preset)))
        return true;
    JS_EACH (pattern, js_get(syncer->config, "annotations.allow"))
        if (rule->meaning == POWERFUL ? js_is(pattern, "", key) : matches(key, js_str(pattern, "")))
            return true;
    return false;
}

static const char *secret_key(const json_t *object, const char *value)
{
    return strchr(value, '/') ? value : key_join(obj_namespace(object), value);
}

static json_t *claimed_names(const json_t *original, const char *value, enum meaning meaning)
{
    const char *rest = meaning == HOSTNAMES ? text_replace(value, " ", ",") : "";
    json_t *names = json_array();

    for (const char *name; (name = text_next(&rest, ','));)
        json_array_append(names, js_string(name));
    if (meaning == WWW && !text_eq(value, "false"))
        JS_EACH (rule, js_get(original, "spec.rules")) {
            const char *host = js_str(rule, "host");

            json_array_append(names, js_string(text_starts(host, "www.")
                                                   ? host + strlen("www.")
                                                   : scratch_printf("www.%s", host)));
        }
    return names;
}

struct verdict {
    const char *value; /* for the host, or NULL */
    const char *why;   /* it is dropped or lowered; else NULL */
};

static struct verdict limit(const struct syncer *syncer, const char *key, const char *value)
{
    const char *setting = NULL, *limited = nginx_limit_value(syncer->config, key, value, &setting);

    if (!setting)
        return (struct verdict){value};
    if (!limited)
        return (struct verdict){NULL,
                                scratch_printf("it is no number to compare with %s", setting)};
    return (struct verdict){limited, scratch_printf("it is beyond %s", setting)};
}

static struct verdict translate(const struct syncer *syncer, const json_t *original,
                                const char *key, enum meaning meaning)
{
    const char *value = obj_annotation(original, key);
    const char *issuer_kind = obj_annotation(original, "cert-manager.io/issuer-kind");

    if (meaning == SECRET)
        return (struct verdict){syncer_host_key(syncer, secret_key(original, value))};
    if (meaning == NAME || (meaning == ISSUER && !text_eq(issuer_kind, "ClusterIssuer")))
        return (struct verdict){names_host(syncer->name, obj_namespace(original), value)};
    if (meaning != POWERFUL && text_starts(key, NGINX) && strpbrk(value, NGINX_SYNTAX))
        return (struct verdict){NULL, "its value has a line break or one of ;{}\"'`#\\"};
    JS_EACH (name, claimed_names(original, value, meaning))
        if (!hostnames_grants(syncer->config, js_str(name, "")))
            return (struct verdict){NULL, scratch_printf("%s is not in isolation.hostnames",
                                                         text_cut(js_str(name, ""), 253))};
    return limit(syncer, key, value);
}

static const char *describe(const char *key, struct verdict verdict)
{
    if (verdict.value)
        return scratch_printf("metadata.annotations[%s] is %s on the host: %s", key, verdict.value,
                              verdict.why);
    return scratch_printf("metadata.annotations[%s] is not passed to the host: %s", key,
                          verdict.why);
}

static bool might_be_obeyed(const char *key)
{
    const char *slash = strchr(key, '/');

    return slash && memchr(key, '.', (size_t)(slash - key)) && !matches_any(key, BOOKKEEPING) &&
           !matches_any(key, FOR_THE_TENANT);
}

static const char *why_not_permitted(const struct rule *rule)
{
    if (rule->preset)
        return scratch_printf("annotations.presets lacks %s", rule->preset);
    return rule->meaning == POWERFUL ? "it could reach beyond this cluster"
                                     : "it is not in annotations.allow";
}

void annotations_to_host(struct plan *plan, const struct syncer *syncer, json_t *copy,
                         const json_t *original)
{
    int events = 0;

    JS_EACH (item, js_keys(js_get(original, "metadata.annotations"))) {
        const char *key = js_str(item, "");
        const struct rule *rule = find_rule(key);

        if (names_is_reserved(key) || !obj_annotation(original, key))
            continue;

        struct verdict verdict = is_permitted(syncer, key, rule)
                                     ? translate(syncer, original, key, rule->meaning)
                                     : (struct verdict){NULL, why_not_permitted(rule)};
        if (verdict.value)
            obj_set_annotation(copy, key, verdict.value);
        if (verdict.why && plan && might_be_obeyed(key) && events++ < MAX_EVENTS)
            plan_warn(plan, original, verdict.value ? "AnnotationLimited" : "AnnotationDropped",
                      "%s", describe(key, verdict));
    }
}

json_t *annotations_warnings(const struct syncer *syncer, const json_t *original)
{
    json_t *warnings = json_array();

    JS_EACH (item, js_keys(js_get(original, "metadata.annotations"))) {
        const char *key = js_str(item, "");
        const struct rule *rule = find_rule(key);

        if (!obj_annotation(original, key) || !is_permitted(syncer, key, rule))
            continue;

        struct verdict verdict = translate(syncer, original, key, rule->meaning);
        if (verdict.why && json_array_size(warnings) < MAX_EVENTS)
            json_array_append(warnings, js_string(describe(key, verdict)));
    }
    return warnings;
}

void annotations_index_references(const json_t *object, json_t *values)
{
    JS_EACH_KEY (key, value, js_get(object, "metadata.annotations"))
        if (find_rule(key)->meaning == SECRET)
            json_array_append(
                values, js_string(references_key("Secret", secret_key(object, js_str(value, "")))));
}
