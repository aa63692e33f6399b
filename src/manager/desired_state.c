#include "manager/desired_state.h"

#include "manager/api.h"
#include "reconcile/diff.h"
#include "spec/hostname_patterns.h"
#include "spec/objects.h"
#include "spec/settle.h"

#include <string.h>

/* {"format": 1, "defaults": ..., "settings": ..., "refresh": ...} */
#define ANNOTATION_PIN NAMES_DOMAIN "/pin"
/* On a VirtualCluster: each new value makes it take the present defaults. */
#define ANNOTATION_REFRESH NAMES_DOMAIN "/refresh"
/* Likewise: the version of a snapshot that was restored, to which it may go back. */
#define ANNOTATION_RESTORED NAMES_DOMAIN "/restored"
/* These bound a tenant from outside and restart nothing, so they follow the administrator. */
#define UNPINNED "quota limitRange"

enum {
    PIN_FORMAT = 1,
    MAX_SPEC = 32 << 10,
};

static bool refuse(struct desired_state *state, const char *reason)
{
    state->reason = reason;
    state->settings = NULL;
    return false;
}

static json_t *pin_of(const struct desired_state *state, const json_t *object)
{
    json_t *pin = js_parse_text(obj_annotation(object, ANNOTATION_PIN));

    return caches_is_marked(object, state->key) && js_int(pin, "format") == PIN_FORMAT ? pin : NULL;
}

static const char *refresh_of(const json_t *cluster)
{
    const char *text = obj_annotation(cluster, ANNOTATION_REFRESH);

    return text ? text_cut(text, 100) : NULL;
}

static bool holds(const struct desired_state *state, const json_t *pin)
{
    const char *refresh = refresh_of(state->cluster);

    return pin && (!refresh || js_is(pin, "refresh", refresh));
}

static json_t *defaults_for(const struct caches *caches, const struct desired_state *state,
                            const json_t *pin)
{
    json_t *present = settings_complete(caches->policy->defaults);
    json_t *pinned = settings_complete(js_get(pin, "defaults"));

    if (caches->policy->host_chooses_user && !js_get(caches->policy->defaults, "pod.user"))
        js_set_int(present, "pod.user", 0);
    if (!holds(state, pin)) {
        if (pin)
            js_copy_fields(present, pinned, "storage");
        return present;
    }
    js_copy_fields(pinned, present, UNPINNED);
    /* A new manager shows no tenant more of the host by itself. */
    js_set(pinned, "clusterRole.enabled",
           json_boolean(js_bool(pin, "defaults.clusterRole.enabled")));
    return pinned;
}

/* Also from a name such as virtualcluster/apiserver-v1.34.3. */
static bool read_image_version(const char *image, struct kube_version *version)
{
    const char *name = strrchr(image, '/') ? strrchr(image, '/') : image;

    return settings_version_of_image(image, version) ||
           ((name = strstr(name, "-v1.")) && kube_version_take(name + 1, version));
}

/* A ClusterVersion is the administrator's, so what it says needs no permission. */
static bool follow_cluster_version(const json_t *version, json_t *settings, struct err *err)
{
    const json_t *server = js_get(version, "spec.apiServer");
    const json_t *containers = js_get(server, "statefulset.spec.template.spec.containers");
    const char *type = js_str(server, "service.spec.type");
    const json_t *container = json_array_get(containers, 0);
    struct kube_version number;

    JS_EACH (other, containers)
        if (strstr(js_str(other, "image"), "apiserver"))
            container = other;

    const char *image = js_str(container, "image");
    if (!read_image_version(image, &number))
        return err_set(err, ERR_INVALID,
                       "the ClusterVersion %s has no API server image with a tag such as v1.34.3",
                       obj_name(version));
    js_set_str(settings, "kubeVersion", kube_version_text(number));
    /* Only upstream's image, or a copy, is known to have the program where the pod expects it. */
    if (strstr(image, "kube-apiserver:"))
        js_set_str(settings, "apiServerImage", image);
    if (text_among(type, "NodePort LoadBalancer"))
        js_set_str(settings, "expose.service.type", type);
    return true;
}

static bool choose_version(const struct caches *caches, struct desired_state *state,
                           json_t *settings)
{
    const char *name = js_str(state->cluster, "spec.clusterVersionName");
    const json_t *version = cache_get(caches->versions, name);
    struct kube_version number;

    if (!*name && state->before) {
        js_copy_fields(settings, state->before, "kubeVersion apiServerImage");
        return true;
    }
    if (!*name)
        name = js_str(state->cluster, "status.kubeVersion");
    if (!*name)
        return true;
    js_set_str(settings, "apiServerImage", "");
    if (version) {
        if (!follow_cluster_version(version, settings, &state->problem))
            return refuse(state, "UnknownVersion");
    } else if (kube_version_parse(name, &number)) {
        js_set_str(settings, "kubeVersion", kube_version_text(number));
    } else {
        err_set(
            &state->problem, ERR_INVALID,
            "there is no ClusterVersion \"%s\"; create it, or name a version from " KUBE_SUPPORTED,
            text_cut(name, 100));
        return refuse(state, "ClusterVersionNotFound");
    }
    if (kube_version_is_supported(settings_version(settings)))
        return true;
    err_set(&state->problem, ERR_INVALID, "Kubernetes %s is not supported; use " KUBE_SUPPORTED,
            js_str(settings, "kubeVersion"));
    return refuse(state, "UnknownVersion");
}

static json_t *read_given(struct desired_state *state)
{
    const json_t *spec = js_get(state->cluster, "spec");
    json_t *given = spec ? js_copy(spec) : json_object();

    if (strlen(js_dump(given)) > MAX_SPEC)
        return err_null(&state->problem, ERR_INVALID, "the spec is larger than %d KiB",
                        MAX_SPEC >> 10);
    js_del_fields(given, API_OWN_FIELDS " kubeVersion");
    if (*js_str(spec, "clusterDomain"))
        js_set(given, "config.dns.zone", js_get(spec, "clusterDomain"));
    return settings_check(given, &state->problem) ? given : NULL;
}

/* A version that was asked for and has never run holds nothing back. */
static bool check_change(struct desired_state *state)
{
    const char *served = js_str(state->cluster, "status.kubeVersion");
    json_t *before = js_copy(state->before);

    if (!*served || text_eq(obj_annotation(state->cluster, ANNOTATION_RESTORED),
                            kube_version_text(settings_version(state->settings))))
        js_copy_fields(before, state->settings, "kubeVersion apiServerImage");
    return settings_check_change(before, state->settings, served, &state->problem);
}

/* A name that the tenant's API already has stays its own. */
static bool check_policy(const struct caches *caches, struct desired_state *state,
                         const json_t *given, const json_t *base)
{
    json_t *granted = js_copy(base);
    const char *paths = "expose.ingress.host expose.tlsRoute.host";

    for (const char *path; (path = text_next(&paths, ' '));)
        if (js_is(state->before, path, js_str(given, path)))
            js_copy_fields(granted, given, path);
    return policy_admits(caches->policy, obj_namespace(state->cluster), given, granted,
                         &state->problem);
}

bool desired_state_read(const struct caches *caches, struct desired_state *state)
{
    json_t *pin = pin_of(state, caches_own(caches, &RES_STATEFUL_SETS, state->namespace));
    json_t *given, *base;

    if (!pin)
        pin = pin_of(state, caches_own(caches, &RES_CONFIG_MAPS, state->namespace));
    if (!settings_check_name(obj_name(state->cluster), &state->problem))
        return refuse(state, "InvalidName");
    if (!(given = read_given(state)))
        return refuse(state, "InvalidSpec");

    state->before = pin ? settings_complete(js_get(pin, "settings")) : NULL;
    state->defaults = defaults_for(caches, state, pin);
    state->withheld = json_object();
    base = js_copy(state->defaults);
    js_set(base, HOSTNAMES_KEY,
           hostname_patterns_grant(caches->clusters, state->cluster, js_get(base, HOSTNAMES_KEY),
                                   state->withheld));
    if (!check_policy(caches, state, given, base))
        return refuse(state, "Forbidden");
    if (!choose_version(caches, state, base))
        return false;
    state->settings = settings_complete(js_merge_patch(base, given));
    if (!settings_check(state->settings, &state->problem) ||
        !settle_check(state->before, given, state->settings, &state->problem))
        return refuse(state, "InvalidSpec");
    return !state->before || !caches_own(caches, &RES_CLAIMS, state->namespace) ||
           check_change(state) || refuse(state, "ChangeRefused");
}

static bool holds_pin(const json_t *object)
{
    return text_among(js_str(object, "kind"), "ConfigMap StatefulSet") &&
           text_eq(obj_name(object), OWN_NAME);
}

json_t *desired_state_objects(const struct desired_state *state)
{
    json_t *objects = objects_make(obj_name(state->cluster), state->namespace, state->settings);
    json_t *pin = json_pack("{si so so}", "format", PIN_FORMAT, "defaults",
                            js_copy(state->defaults), "settings", js_copy(state->settings));

    js_set_str(pin, "refresh", refresh_of(state->cluster));
    /* An image that the spec stops naming stays, or that would be a downgrade. */
    js_copy_fields(js_get(pin, "defaults"), state->settings, "image");
    js_del_fields(js_get(pin, "defaults"), UNPINNED);
    js_del_fields(js_get(pin, "settings"), UNPINNED);
    JS_EACH (object, objects) {
        obj_set_annotation(object, ANNOTATION_VIRTUAL_CLUSTER, state->key);
        if (holds_pin(object))
            obj_set_annotation(object, ANNOTATION_PIN, js_dump(pin));
    }
    return objects;
}

/* What the pod is made from, and what it reads. */
static json_t *render_pod(const struct desired_state *state, const json_t *settings)
{
    return json_pack("[oo]", objects_pod(obj_name(state->cluster), settings),
                     objects_serve_inputs(settings));
}

bool desired_state_keeps_pod(const struct desired_state *state, const json_t *object)
{
    const json_t *pin = pin_of(state, object);

    return holds(state, pin) &&
           diff_equal(render_pod(state, settings_complete(js_get(pin, "settings"))),
                      render_pod(state, state->settings));
}
