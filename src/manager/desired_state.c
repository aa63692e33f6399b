#include "manager/desired_state.h"

#include "manager/api.h"
#include "reconcile/diff.h"
#include "spec/hostname_patterns.h"
#include "spec/objects.h"
#include "spec/sizes.h"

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

static bool refuse(struct order *order, const char *reason)
{
    order->reason = reason;
    order->settings = NULL;
    return false;
}

static json_t *pin_of(const struct order *order, const json_t *object)
{
    const char *text = obj_annotation(object, ANNOTATION_PIN);
    json_t *pin = text ? js_parse(text, strlen(text), NULL) : NULL;

    return fleet_is_marked(object, order->key) && js_int(pin, "format") == PIN_FORMAT ? pin : NULL;
}

static const char *refresh_of(const json_t *cluster)
{
    const char *text = obj_annotation(cluster, ANNOTATION_REFRESH);

    return text ? text_cut(text, 100) : NULL;
}

static bool holds(const struct order *order, const json_t *pin)
{
    const char *refresh = refresh_of(order->cluster);

    return pin && (!refresh || js_is(pin, "refresh", refresh));
}

static json_t *defaults_for(const struct fleet *fleet, const struct order *order, const json_t *pin)
{
    json_t *present = settings_complete(fleet->policy->defaults);
    json_t *pinned = settings_complete(js_get(pin, "defaults"));

    if (!holds(order, pin)) {
        if (pin)
            js_copy_fields(present, pinned, "storage");
        return present;
    }
    js_copy_fields(pinned, present, UNPINNED);
    return pinned;
}

/* Also from a name such as virtualcluster/apiserver-v1.34.3. */
static bool read_image_version(const char *image, struct kube_version *version)
{
    const char *name = strrchr(image, '/') ? strrchr(image, '/') : image;

    return settings_version_of_image(image, version) ||
           ((name = strstr(name, "-v1.")) && kube_version_take(name + 1, version));
}

/* A ClusterVersion is the administrator's, so what it says needs no leave. */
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

static bool choose_version(const struct fleet *fleet, struct order *order, json_t *settings)
{
    const char *name = js_str(order->cluster, "spec.clusterVersionName");
    const json_t *version = cache_get(fleet->versions, name);
    struct kube_version number;

    js_set_str(settings, "apiServerImage", "");
    if (version) {
        if (!follow_cluster_version(version, settings, &order->problem))
            return refuse(order, "UnknownVersion");
    } else if (kube_version_parse(name, &number)) {
        js_set_str(settings, "kubeVersion", kube_version_text(number));
    } else {
        err_set(
            &order->problem, ERR_INVALID,
            "there is no ClusterVersion \"%s\"; create it, or name a version from " KUBE_SUPPORTED,
            text_cut(name, 100));
        return refuse(order, "ClusterVersionNotFound");
    }
    if (kube_version_is_supported(settings_version(settings)))
        return true;
    err_set(&order->problem, ERR_INVALID, "Kubernetes %s is not supported; use " KUBE_SUPPORTED,
            js_str(settings, "kubeVersion"));
    return refuse(order, "UnknownVersion");
}

static json_t *read_given(struct order *order)
{
    const json_t *spec = js_get(order->cluster, "spec");
    json_t *given = spec ? js_copy(spec) : json_object();

    if (strlen(js_dump(given)) > MAX_SPEC) {
        err_set(&order->problem, ERR_INVALID, "the spec is larger than %d KiB", MAX_SPEC >> 10);
        return NULL;
    }
    js_del_fields(given, API_OWN_FIELDS " kubeVersion");
    if (*js_str(spec, "clusterDomain"))
        js_set(given, "config.dns.zone", js_get(spec, "clusterDomain"));
    return settings_check(given, &order->problem) ? given : NULL;
}

/* A version that was asked for and has never run holds nothing back. */
static bool check_change(struct order *order)
{
    const char *served = js_str(order->cluster, "status.kubeVersion");
    json_t *before = js_copy(order->before);

    if (!*served || text_eq(obj_annotation(order->cluster, ANNOTATION_RESTORED),
                            kube_version_text(settings_version(order->settings))))
        js_copy_fields(before, order->settings, "kubeVersion apiServerImage");
    return settings_check_change(before, order->settings, served, &order->problem);
}

static bool check_state(const struct fleet *fleet, struct order *order)
{
    const json_t *claim = fleet_own(fleet, &RES_CLAIMS, order->namespace);
    const char *class = js_str(order->settings, "storage.className");

    if (!claim) {
        if (!*class || cache_has(fleet->storage_classes, class))
            return true;
        err_set(&order->problem, ERR_INVALID,
                "there is no StorageClass \"%s\"; create it, or change spec.storage.className",
                class);
        return refuse(order, "StorageClassNotFound");
    }
    return !order->before || check_change(order) || refuse(order, "ChangeRefused");
}

/* A name that the tenant's API already has stays its own. */
static bool check_leave(const struct fleet *fleet, struct order *order, const json_t *given,
                        const json_t *base)
{
    json_t *granted = js_copy(base);

    if (js_is(order->before, "expose.ingress.host", js_str(given, "expose.ingress.host")))
        js_copy_fields(granted, given, "expose.ingress.host");
    return policy_admits(fleet->policy, obj_namespace(order->cluster), given, granted,
                         &order->problem);
}

bool order_read(const struct fleet *fleet, struct order *order)
{
    json_t *pin = pin_of(order, fleet_own(fleet, &RES_STATEFUL_SETS, order->namespace));
    json_t *given, *base;

    if (!pin)
        pin = pin_of(order, fleet_own(fleet, &RES_CONFIG_MAPS, order->namespace));
    if (!settings_check_name(obj_name(order->cluster), &order->problem))
        return refuse(order, "InvalidName");
    if (!(given = read_given(order)))
        return refuse(order, "InvalidSpec");

    order->before = pin ? settings_complete(js_get(pin, "settings")) : NULL;
    order->defaults = defaults_for(fleet, order, pin);
    order->withheld = json_object();
    base = js_copy(order->defaults);
    js_set(base, HOSTNAMES_KEY,
           patterns_grant(fleet->clusters, order->cluster, js_get(base, HOSTNAMES_KEY),
                          order->withheld));
    if (!check_leave(fleet, order, given, base))
        return refuse(order, "Forbidden");
    if (!choose_version(fleet, order, base))
        return false;
    order->settings = settings_complete(js_merge_patch(base, given));
    if (!settings_check(order->settings, &order->problem) ||
        !patterns_check(given, &order->problem) ||
        !sizes_check(order->before, order->settings, &order->problem) ||
        !settings_check_whole(order->settings, &order->problem))
        return refuse(order, "InvalidSpec");
    return check_state(fleet, order);
}

static bool holds_pin(const json_t *object)
{
    return text_among(js_str(object, "kind"), "ConfigMap StatefulSet") &&
           text_eq(obj_name(object), OWN_NAME);
}

json_t *order_objects(const struct order *order)
{
    json_t *objects = objects_make(obj_name(order->cluster), order->namespace, order->settings);
    json_t *pin = json_pack("{si so so}", "format", PIN_FORMAT, "defaults",
                            js_copy(order->defaults), "settings", js_copy(order->settings));

    js_set_str(pin, "refresh", refresh_of(order->cluster));
    /* An image that the spec stops naming stays, or that would be a downgrade. */
    js_copy_fields(js_get(pin, "defaults"), order->settings, "image");
    js_del_fields(js_get(pin, "defaults"), UNPINNED);
    js_del_fields(js_get(pin, "settings"), UNPINNED);
    JS_EACH (object, objects) {
        obj_set_annotation(object, ANNOTATION_VIRTUAL_CLUSTER, order->key);
        if (holds_pin(object))
            obj_set_annotation(object, ANNOTATION_PIN, js_dump(pin));
    }
    return objects;
}

static json_t *render_pod(const struct order *order, const json_t *settings)
{
    return objects_pod(obj_name(order->cluster), settings, js_dump(settings_config(settings)));
}

bool order_keeps_pod(const struct order *order, const json_t *object)
{
    const json_t *pin = pin_of(order, object);

    return holds(order, pin) &&
           diff_equal(render_pod(order, settings_complete(js_get(pin, "settings"))),
                      render_pod(order, order->settings));
}
