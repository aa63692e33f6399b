#include "spec/settings.h"

#include "contract/pod_contract.h"
#include "contract/router_name.h"
#include "kube/dns_name.h"
#include "kube/object.h"
#include "kube/quantity.h"

#include <string.h>

#define APISERVER_IMAGE "registry.k8s.io/kube-apiserver"
#define MAX_OF_CUSTOM_KIND "1000"

enum {
    MAX_NAMESPACE = 63,
    MAX_NAME = MAX_NAMESPACE - (sizeof "sublet-" - 1),
};

/* In a merge patch, null would take the default away. */
static json_t *without_nulls(const json_t *value)
{
    return js_merge_patch(json_object(), value ? value : json_object());
}

static bool has_value(const json_t *tree)
{
    JS_EACH_KEY (key, member, tree)
        if (has_value(member))
            return true;
    return json_is_object(tree) ? !json_object_size(tree) : !json_is_null(tree);
}

/* An empty file is what a failed step before this one leaves, and it would lift every restriction.
 */
json_t *settings_read(const char *path, struct err *err)
{
    const json_t *given = path ? config_read_with(settings_schema(), path, err) : json_object();

    if (!given || has_value(given))
        return given ? without_nulls(given) : NULL;
    err_set(err, ERR_INVALID,
            "%s is empty: it holds no settings; to ask for the defaults of all, write {} in it",
            path);
    return NULL;
}

bool settings_check(const json_t *given, struct err *err)
{
    SCRATCH;

    return config_check_with(settings_schema(), given, err);
}

/* Only a quantity can be a fraction, and 0.1 would be written out as 0.10000000000000001. */
static void spell_fractions(json_t *object)
{
    JS_EACH_KEY (key, value, object) {
        if (json_is_real(value))
            json_object_set(object, key,
                            js_string(scratch_printf("%.15g", json_real_value(value))));
        else
            spell_fractions(value);
    }
}

/* The schema takes ten times the room of the result, and a plan keeps its arena while it writes. */
json_t *settings_complete(const json_t *given)
{
    struct arena *callers = scratch_arena();
    SCRATCH;
    json_t *defaults = config_load_with(settings_schema(), NULL, &(struct err){0});
    json_t *settings = js_merge_patch(defaults, without_nulls(given));

    spell_fractions(settings);
    SCRATCH_IN(callers);
    return js_copy(settings);
}

static bool check_label(const char *what, const char *text, int limit, struct err *err)
{
    return (strlen(text) <= (size_t)limit && !strchr(text, '.') && is_dns_subdomain(text)) ||
           err_set(err, ERR_INVALID,
                   "%s must be at most %d lower-case letters, digits and inner hyphens, not \"%s\"",
                   what, limit, text_cut(text, 200));
}

bool settings_check_name(const char *name, struct err *err)
{
    return check_label("a tenant's name", name, MAX_NAME, err);
}

bool settings_check_namespace(const char *namespace, struct err *err)
{
    return check_label("a namespace's name", namespace, MAX_NAMESPACE, err);
}

static bool exceeds(const json_t *value, const json_t *limit)
{
    return value && limit && quantity_exceeds(quantity_text(value), quantity_text(limit));
}

static json_t *times(const json_t *amount, int64_t count)
{
    struct quantity total = {0};

    quantity_parse(quantity_text(amount), &total);
    total.nanos *= count;
    return js_string(quantity_format(total));
}

/* What the tenant needs for itself, by the names that a quota uses. One of the ConfigMaps is the
 * host's kube-root-ca.crt, and one of the Secrets answers a login. */
static json_t *own_share(const json_t *settings)
{
    json_t *share = json_pack("{si si si si si so}", "pods", 1, "persistentvolumeclaims", 1,
                              "services", 2, "configmaps", 6, "secrets", 2, "requests.storage",
                              js_get(settings, "storage.size"));

    js_set_int(share, "pods", js_int(settings, "replicas"));
    JS_EACH_KEY (part, amounts, js_get(settings, "pod.resources")) {
        JS_EACH_KEY (resource, each, amounts) {
            json_t *amount = times(each, js_int(settings, "replicas"));

            json_object_set(share, scratch_printf("%s.%s", part, resource), amount);
            if (text_eq(part, "requests"))
                json_object_set(share, resource, amount);
        }
    }
    return share;
}

static bool check_quota(const json_t *settings, struct err *err)
{
    const json_t *hard = settings_quota(settings);

    JS_EACH_KEY (resource, need, own_share(settings))
        if (exceeds(need, json_object_get(hard, resource)))
            return err_set(err, ERR_INVALID,
                           "quota.hard allows %s of %s, but the tenant itself needs %s; raise it",
                           quantity_text(json_object_get(hard, resource)), resource,
                           quantity_text(need));
    return true;
}

static bool check_within(const json_t *settings, const char *lower, const char *upper,
                         struct err *err)
{
    JS_EACH_KEY (resource, amount, js_get(settings, lower))
        if (exceeds(amount, json_object_get(js_get(settings, upper), resource)))
            return err_set(err, ERR_INVALID, "%s.%s is %s, which is above %s.%s; change either",
                           lower, resource, quantity_text(amount), upper, resource);
    return true;
}

static bool check_ranges(const json_t *settings, struct err *err)
{
    return check_within(settings, "pod.resources.requests", "pod.resources.limits", err) &&
           check_within(settings, "pod.requestsAsleep", "pod.resources.limits", err) &&
           (!js_bool(settings, "limitRange.enabled") ||
            (check_within(settings, "pod.resources.limits", "limitRange.max", err) &&
             check_within(settings, "limitRange.default", "limitRange.max", err) &&
             check_within(settings, "limitRange.defaultRequest", "limitRange.default", err)));
}

static bool check_etcd(const json_t *settings, struct err *err)
{
    bool has_secret = *js_str(settings, "etcd.secretName");

    if (!settings_use_etcd(settings) &&
        (!settings_have_claim(settings) || has_secret || *js_str(settings, "etcd.prefix")))
        return err_set(err, ERR_INVALID, "replicas and the other keys of etcd need etcd.servers");
    if (settings_use_etcd(settings) && js_len(settings, "config.hibernation"))
        return err_set(err, ERR_INVALID,
                       "a tenant on etcd cannot hibernate; remove config.hibernation");
    JS_EACH (url, js_get(settings, "etcd.servers"))
        if (has_secret && !text_starts(js_str(url, ""), "https:"))
            return err_set(err, ERR_INVALID, "etcd.secretName needs https in etcd.servers");
    return true;
}

bool settings_check_whole(const json_t *settings, struct err *err)
{
    struct kube_version version = settings_version(settings);

    if (!kube_version_is_supported(version))
        return err_set(err, ERR_INVALID, "Kubernetes %s is not supported; use " KUBE_SUPPORTED,
                       kube_version_text(version));
    if (js_int(settings, "expose.service.nodePort") &&
        js_is(settings, "expose.service.type", "ClusterIP"))
        return err_set(err, ERR_INVALID,
                       "expose.service.nodePort needs the type NodePort or LoadBalancer");
    if (*js_str(settings, "expose.tlsRoute.host") && !*js_str(settings, "expose.tlsRoute.gateway"))
        return err_set(err, ERR_INVALID, "expose.tlsRoute.host needs expose.tlsRoute.gateway");
    if (!exceeds(js_get(settings, "storage.size"), json_integer(0)))
        return err_set(err, ERR_INVALID, "storage.size must be more than 0");
    return check_etcd(settings, err) && check_ranges(settings, err) && check_quota(settings, err);
}

bool settings_check_config(const json_t *before, const json_t *settings, struct err *err)
{
    const json_t *config = settings_config(settings);

    if (before && json_equal(settings_config(before), config) &&
        js_is(before, "image", js_str(settings, "image")))
        return true;
    return config_check_with(config_schema(), config, err) ||
           err_wrap(err, "the tenant would not start with this configuration");
}

bool settings_check_upgrade(struct kube_version from, struct kube_version to, struct err *err)
{
    if (to.minor < from.minor || (to.minor == from.minor && to.patch < from.patch))
        return err_set(err, ERR_INVALID,
                       "cannot downgrade from Kubernetes %s to %s; to go back, restore a snapshot",
                       kube_version_text(from), kube_version_text(to));
    return to.minor <= from.minor + 1 ||
           err_set(err, ERR_INVALID,
                   "cannot skip a minor version from Kubernetes %s to %s; upgrade to 1.%d first",
                   kube_version_text(from), kube_version_text(to), from.minor + 1);
}

bool settings_check_change(const json_t *before, const json_t *after, const char *served,
                           struct err *err)
{
    const char *class = js_str(after, "storage.className");
    struct kube_version from, to = settings_version(after);
    bool moves = !text_eq(kube_version_text(settings_version(before)), kube_version_text(to));

    if (!served || !kube_version_parse(served, &from))
        from = settings_version(before);
    if (moves && !settings_check_upgrade(from, to, err))
        return false;
    /* Only the pod that has the claim can move the state. */
    if (settings_use_etcd(before) != settings_use_etcd(after) &&
        !(settings_have_claim(before) && settings_have_claim(after)))
        return err_set(err, ERR_INVALID,
                       "etcd.servers can come or go only while replicas is 1; change one, wait "
                       "until the tenant is ready, and then change the other");
    if (settings_use_etcd(before) && settings_use_etcd(after) &&
        !js_is(before, "etcd.prefix", js_str(after, "etcd.prefix")))
        return err_set(err, ERR_INVALID,
                       "etcd.prefix cannot change; take a snapshot, delete the tenant, and restore "
                       "it with the new prefix");
    if (!js_is(before, "storage.className", class))
        return err_set(err, ERR_INVALID,
                       "storage.className cannot change to \"%s\"; take a snapshot, delete the "
                       "tenant, and restore it with the new class",
                       class);
    return !exceeds(js_get(before, "storage.size"), js_get(after, "storage.size")) ||
           err_set(err, ERR_INVALID, "storage.size cannot shrink; set it to %s or more",
                   quantity_text(js_get(before, "storage.size")));
}

bool settings_version_of_image(const char *image, struct kube_version *version)
{
    const char *tag = strrchr(scratch_strndup(image, strcspn(image, "@")), ':');
    const char *rest = tag && !strchr(tag, '/') ? kube_version_take(tag + 1, version) : NULL;

    return rest && version->patch >= 0 && strchr("-_", *rest);
}

struct kube_version settings_version(const json_t *settings)
{
    struct kube_version version;

    if (!settings_version_of_image(js_str(settings, "apiServerImage"), &version))
        kube_version_parse(js_str(settings, "kubeVersion"), &version);
    return kube_version_exact(version);
}

/* As in Docker, the first part of a name is a registry only if it looks like a host. */
static const char *in_registry(const json_t *settings, const char *image)
{
    const char *registry = js_str(settings, "registry");
    size_t first = strcspn(image, "/");
    bool has_host =
        image[first] && (strcspn(image, ".:") < first || text_starts(image, "localhost/"));

    if (!*registry)
        return image;
    registry = text_ends(registry, "/") ? registry : scratch_printf("%s/", registry);
    return text_starts(image, registry)
               ? image
               : scratch_printf("%s%s", registry, has_host ? image + first + 1 : image);
}

const char *settings_image(const json_t *settings)
{
    return in_registry(settings, js_str(settings, "image"));
}

const char *settings_apiserver_image(const json_t *settings)
{
    const char *image = js_str(settings, "apiServerImage");

    if (!*image)
        image =
            scratch_printf(APISERVER_IMAGE ":v%s", kube_version_text(settings_version(settings)));
    return in_registry(settings, image);
}

/* A digest names one image only. */
const char *settings_scheduler_image(const json_t *settings)
{
    const char *image = js_str(settings, "schedulerImage");
    const char *apiserver = js_str(settings, "apiServerImage");

    if (*image)
        return in_registry(settings, image);
    if (!strstr(apiserver, "kube-apiserver:") || strchr(apiserver, '@'))
        apiserver =
            scratch_printf(APISERVER_IMAGE ":v%s", kube_version_text(settings_version(settings)));
    return in_registry(settings, text_replace(apiserver, "kube-apiserver:", "kube-scheduler:"));
}

const char *settings_helper_image(const json_t *settings)
{
    const char *image = js_str(settings, "helperImage");

    if (text_eq(image, POD_NO_HELPER))
        return image;
    return *image ? in_registry(settings, image) : NULL;
}

static json_t *exposed_hosts(const json_t *settings)
{
    json_t *hosts = json_array();

    JS_EACH (host, js_select_all(settings, "expose.ingress.host expose.tlsRoute.host"))
        if (*js_str(host, ""))
            json_array_append(hosts, host);
    return hosts;
}

static const char *written_url(const json_t *settings)
{
    const char *url = js_str(settings, "expose.url");
    const char *host = js_str(json_array_get(exposed_hosts(settings), 0), "");

    if (*url)
        return url;
    return *host ? scratch_printf("https://%s", host) : NULL;
}

const char *settings_url(const json_t *settings, const char *namespace)
{
    const char *url = written_url(settings);

    return url ? url : router_name_url(js_get(settings, "expose"), namespace);
}

bool settings_retain(const json_t *settings)
{
    return js_is(settings, "deletionPolicy", "Retain");
}

bool settings_use_etcd(const json_t *settings)
{
    return js_len(settings, "etcd.servers") > 0;
}

bool settings_have_claim(const json_t *settings)
{
    return js_int(settings, "replicas") == 1;
}

int64_t settings_pod_count(const json_t *settings)
{
    return js_bool(settings, "paused") ? 0 : js_int(settings, "replicas");
}

const char *settings_plural(const json_t *custom_kind)
{
    return js_get(custom_kind, "plural") ? js_str(custom_kind, "plural")
                                         : resource_guess_plural(js_str(custom_kind, "kind"));
}

const char *settings_count_key(const char *api_version, const char *plural)
{
    const char *group = key_namespace(api_version);

    return scratch_printf("count/%s%s%s", plural, *group ? "." : "", group);
}

json_t *settings_quota(const json_t *settings)
{
    json_t *hard = js_copy(js_get(settings, "quota.hard"));

    if (!js_bool(settings, "quota.enabled"))
        return NULL;
    JS_EACH (kind, js_get(settings, "config.toHost.customResources")) {
        const char *key = settings_count_key(js_str(kind, "apiVersion"), settings_plural(kind));

        if (!json_object_get(hard, key))
            json_object_set(hard, key, js_string(MAX_OF_CUSTOM_KIND));
    }
    return hard;
}

json_t *settings_config(const json_t *settings)
{
    json_t *config =
        js_get(settings, "config") ? js_copy(js_get(settings, "config")) : json_object();

    if (!js_get(config, "isolation.network.fence"))
        js_set(config, "isolation.network.fence", js_get(settings, "networkPolicy.enabled"));
    if (written_url(settings))
        js_set_str(config, "expose.url", written_url(settings));
    if (*js_str(settings, "expose.router.domain"))
        js_copy_fields(config, settings, "expose.router");
    JS_EACH (name, js_get(settings, "expose.names"))
        js_append(config, "expose.names", name);
    JS_EACH (host, exposed_hosts(settings))
        js_append(config, "expose.names", host);
    JS_EACH (secret, js_get(settings, "publish.secrets"))
        js_append(config, "publish.secrets", secret);
    return config;
}
