#include "manager/desired_state.h"

#include "config/manifests.h"
#include "contract/pod_contract.h"
#include "manager/api.h"
#include "manager/pin_manifests.h"
#include "manager/spare.h"
#include "manager/templates.h"
#include "reconcile/diff.h"
#include "spec/hostname_patterns.h"
#include "spec/objects.h"
#include "spec/settle.h"

#include <inttypes.h>
#include <string.h>

/* {"format": 1, "defaults": ..., "settings": ..., "refresh": ..., "template": ...} */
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

static json_t *read_pin(const struct desired_state *state, const json_t *object)
{
    json_t *pin = js_parse_text(obj_annotation(object, ANNOTATION_PIN));

    return caches_is_marked(object, state->key) && js_int(pin, "format") == PIN_FORMAT ? pin : NULL;
}

static json_t *with_manifests(const struct desired_state *state, json_t *pin)
{
    const json_t *stored = js_len(pin, "settings." MANIFESTS_KEY) //
                               ? objects_stored_settings(state->stored)
                               : NULL;

    pin_manifests_restore(js_get(pin, "defaults"), stored, state->policy->defaults);
    pin_manifests_restore(js_get(pin, "settings"), stored, NULL);
    return pin;
}

static const char *refresh_of(const json_t *cluster)
{
    const char *text = obj_annotation(cluster, ANNOTATION_REFRESH);

    return text ? text_cut(text, 100) : NULL;
}

static bool holds(const struct desired_state *state, const json_t *pin)
{
    const char *refresh = refresh_of(state->cluster);

    return pin && (!refresh || js_is(pin, "refresh", refresh)) &&
           text_eq(json_string_value(js_get(pin, "template")), state->policy->template);
}

static json_t *defaults_for(const struct desired_state *state, const json_t *pin)
{
    json_t *present = settings_complete(state->policy->defaults);
    json_t *pinned = settings_complete(js_get(pin, "defaults"));

    if (state->policy->host_chooses_user && !js_get(state->policy->defaults, "pod.user"))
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

    /* Manifests have a limit of their own. */
    if (strlen(js_dump(given)) > MAX_SPEC + strlen(js_dump(js_get(given, MANIFESTS_KEY))))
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
static bool check_policy(struct desired_state *state, const json_t *given, const json_t *base)
{
    json_t *granted = js_copy(base);
    const char *paths = "expose.ingress.host expose.tlsRoute.host";

    for (const char *path; (path = text_next(&paths, ' '));)
        if (js_is(state->before, path, js_str(given, path)))
            js_copy_fields(granted, given, path);
    return policy_admits(state->policy, obj_namespace(state->cluster), given, granted,
                         &state->problem);
}

static bool choose_template(const struct caches *caches, struct desired_state *state,
                            const json_t *pin)
{
    const json_t *cluster = state->cluster;
    const char *name = pin && !*js_str(cluster, "spec.template")
                           ? js_str(pin, "template")
                           : templates_choose(caches->policy, cluster);

    state->policy = templates_policy(caches->policy, name);
    return templates_offer(caches->policy, name,
                           spare_is_one(caches->policy, cluster) ? NULL : obj_namespace(cluster),
                           &state->problem);
}

static bool has_version_of(const json_t *settings, const json_t *other)
{
    return other && text_eq(kube_version_text(settings_version(settings)),
                            kube_version_text(settings_version(other)));
}

static bool may_have_version(struct desired_state *state, const json_t *base)
{
    return !*js_str(state->cluster, "spec.clusterVersionName") ||
           has_version_of(base, state->before) ||
           has_version_of(base, settings_complete(state->policy->defaults)) ||
           policy_check_editable(state->policy, "kubeVersion", &state->problem);
}

bool desired_state_read(const struct caches *caches, struct desired_state *state)
{
    const json_t *set = caches_own(caches, &RES_STATEFUL_SETS, state->namespace);
    json_t *pin = read_pin(state, set), *given, *base;

    state->name = spare_tenant_name(caches, state->cluster, state->namespace);
    state->stored = caches_own(caches, &RES_CONFIG_MAPS, state->namespace);
    state->head_start = set ? obj_created(state->cluster) - obj_created(set) : 0;
    if (!pin)
        pin = read_pin(state, state->stored);
    if (!settings_check_name(obj_name(state->cluster), &state->problem))
        return refuse(state, "InvalidName");
    if (!(given = read_given(state)))
        return refuse(state, "InvalidSpec");
    if (!choose_template(caches, state, pin))
        return refuse(state, "TemplateNotFound");

    pin = with_manifests(state, pin);
    state->before = pin ? settings_complete(js_get(pin, "settings")) : NULL;
    state->defaults = defaults_for(state, pin);
    state->withheld = json_object();
    base = js_copy(state->defaults);
    js_set(base, HOSTNAMES_KEY,
           hostname_patterns_grant(caches->clusters, state->cluster, js_get(base, HOSTNAMES_KEY),
                                   state->withheld));
    if (!check_policy(state, given, base))
        return refuse(state, "Forbidden");
    if (!choose_version(caches, state, base))
        return false;
    if (!may_have_version(state, base))
        return refuse(state, "Forbidden");

    json_t *settings = settings_complete(js_merge_patch(base, given));
    if (spare_is_one(caches->policy, state->cluster))
        spare_hold_back(settings);
    state->settings = settings;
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

/* A time to live counts from the StatefulSet's creation, but a taker's from its own. */
static void note_taker(const struct desired_state *state, json_t *object)
{
    int64_t ttl = config_duration(state->settings, "ttl");

    if (js_is(object, "kind", RES_CONFIG_MAPS.kind))
        obj_set_label(object, LABEL_TAKEN_BY, obj_name(state->cluster));
    else if (ttl && state->head_start > 0)
        obj_set_annotation(object, ANNOTATION_TTL,
                           scratch_printf("%" PRId64 "s", (ttl + state->head_start) / SECOND));
}

json_t *desired_state_objects(const struct desired_state *state)
{
    json_t *objects = objects_make(state->name, state->namespace, state->settings);
    json_t *pin = json_pack("{si so so}", "format", PIN_FORMAT, "defaults",
                            js_copy(state->defaults), "settings", js_copy(state->settings));

    js_set_str(pin, "refresh", refresh_of(state->cluster));
    js_set_str(pin, "template", state->policy->template);
    pin_manifests_shrink(js_get(pin, "defaults"));
    pin_manifests_shrink(js_get(pin, "settings"));
    /* An image that the spec stops naming stays, or that would be a downgrade. */
    js_copy_fields(js_get(pin, "defaults"), state->settings, "image");
    js_del_fields(js_get(pin, "defaults"), UNPINNED);
    js_del_fields(js_get(pin, "settings"), UNPINNED);
    JS_EACH (object, objects) {
        obj_set_annotation(object, ANNOTATION_VIRTUAL_CLUSTER, state->key);
        if (holds_pin(object))
            obj_set_annotation(object, ANNOTATION_PIN, js_dump(pin));
        if (holds_pin(object) && !text_eq(state->name, obj_name(state->cluster)))
            note_taker(state, object);
    }
    return objects;
}

/* What the pod is made from, and what it reads. */
static json_t *render_pod(const struct desired_state *state, const json_t *settings)
{
    return json_pack("[oo]", objects_pod(state->name, settings), objects_serve_inputs(settings));
}

bool desired_state_keeps_pod(const struct desired_state *state, const json_t *object)
{
    const json_t *pin = with_manifests(state, read_pin(state, object));

    return holds(state, pin) &&
           diff_equal(render_pod(state, settings_complete(js_get(pin, "settings"))),
                      render_pod(state, state->settings));
}
