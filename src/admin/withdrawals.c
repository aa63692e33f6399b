#include "admin/withdrawals.h"

#include "contract/synced_kinds.h"
#include "kube/quantity.h"
#include "model/binding.h"
#include "model/drains.h"
#include "model/hostnames.h"
#include "model/nginx_limits.h"
#include "model/pod.h"
#include "model/unlisted.h"
#include "spec/hostname_patterns.h"
#include "spec/objects.h"

#include <inttypes.h>

#define NAMING_ANNOTATIONS                                                                         \
    NGINX_PREFIX "server-alias external-dns.alpha.kubernetes.io/hostname "                         \
                 "external-dns.alpha.kubernetes.io/internal-hostname cert-manager.io/common-name " \
                 "cert-manager.io/alt-names external-dns.kubernetes.io/hostname "                  \
                 "external-dns.kubernetes.io/internal-hostname"
#define NO_PROVISIONER "kubernetes.io/no-provisioner"

struct review {
    struct host_survey *survey;
    const struct tenant_change *change;
    const json_t *config; /* with serve's defaults */
    json_t *losses, *keep;
};

/* A list grows by `value`; any other key of serve's configuration is set to it. */
static const char *keep(const struct review *review, const char *key, json_t *value)
{
    const char *path = scratch_printf("config.%s", key);

    if (!json_is_array(js_get(review->config, key))) {
        js_set(review->keep, path, value);
        return scratch_printf("%s: %s", path, js_dump(value));
    }
    if (!js_get(review->keep, path))
        js_set(review->keep, path, js_copy(js_get(review->config, key)));
    if (!js_contains(review->keep, path, js_str(value, "")))
        js_append(review->keep, path, value);
    return scratch_printf("%s in %s", js_dump(value), path);
}

static void lose(const struct review *review, const json_t *copy, const char *what,
                 const char *remedy)
{
    json_t *loss =
        js_string(scratch_printf("%s %s: %s; keep that with %s", js_str(copy, "kind"),
                                 names_origin(review->change->name, copy), what, remedy));

    if (!js_find(review->losses, "", js_str(loss, "")))
        json_array_append(review->losses, loss);
}

/* Without those that sublet makes up. */
static json_t *copies_of(const struct review *review, const struct resource *resource)
{
    json_t *copies = json_array();

    JS_EACH (object, host_survey_read(review->survey, resource, review->change->namespace))
        if (names_origin(review->change->name, object) && !obj_deleting(object) &&
            !obj_annotation(object, ANNOTATION_ROLE))
            json_array_append(copies, object);
    return copies;
}

/* None if the kind's sync is off, as all of them then go. */
static json_t *synced_copies(const struct review *review, const struct resource *resource)
{
    const char *key = synced_kind_named(resource->kind)->config_key;
    json_t *copies = copies_of(review, resource);

    if (js_bool(review->config, key))
        return copies;
    JS_EACH (copy, copies)
        lose(review, copy, "its copy leaves the host, since its kind is not synced",
             keep(review, key, json_true()));
    return NULL;
}

static void check_name(const struct review *review, const json_t *copy, const char *hostname)
{
    if (!hostnames_grants(review->config, hostname))
        lose(review, copy,
             *hostname ? scratch_printf("it loses the host name %s", hostname)
                       : "it no longer answers for every host name",
             keep(review, "isolation.hostnames", js_string(*hostname ? hostname : "*")));
}

static void check_claims(const struct review *review, const json_t *copy, const json_t *claims)
{
    const char *redirects = obj_annotation(copy, NGINX_PREFIX "from-to-www-redirect");

    JS_EACH (claim, claims) {
        const char *hostname = js_str(claim, "hostname");

        check_name(review, copy, hostname);
        if (text_eq(redirects, "true") && *hostname)
            check_name(review, copy,
                       text_starts(hostname, "www.") ? hostname + sizeof "www"
                                                     : scratch_printf("www.%s", hostname));
    }
}

static void check_annotations(const struct review *review, const json_t *copy)
{
    JS_EACH_KEY (key, item, js_get(copy, "metadata.annotations")) {
        const char *value = js_str(item, ""), *names = text_replace(value, " ", ","), *limit = NULL;
        const char *passed = nginx_limit_value(review->config, key, value, &limit);

        for (const char *name;
             text_among(key, NAMING_ANNOTATIONS) && (name = text_next(&names, ','));)
            check_name(review, copy, name);
        if (limit)
            lose(review, copy,
                 scratch_printf("%s: %s %s%s", key, value, passed ? "becomes " : "is dropped",
                                passed ? passed : ""),
                 js_get(review->config, limit) ? keep(review, limit, json_integer(0))
                                               : "no setting: lower it in the tenant");
    }
}

static struct resource custom_resource(const json_t *rules)
{
    return (struct resource){js_str(rules, "apiVersion"), js_str(rules, "kind"),
                             settings_plural(rules), true};
}

/* Of the kind at `index` in toHost.customResources. */
static void check_references(const struct review *review, size_t index, const json_t *copy)
{
    const char *key = "config.toHost.customResources";
    json_t *kinds = js_get(review->keep, key);

    if (!kinds)
        kinds = js_copy(js_get(review->change->after, key));

    json_t *rules = json_array_get(kinds, index);
    /* A path that is too long to list is reported again. */
    for (const char *path;
         (path = unlisted_reference(rules, copy)) && !js_contains(rules, "verbatim", path);) {
        js_append(rules, "verbatim", js_string(path));
        js_set(review->keep, key, kinds);
        lose(review, copy,
             scratch_printf("its changes no longer reach the host, as %s is not listed", path),
             scratch_printf("that path in %s[%zu].verbatim", key, index));
    }
}

static void check_traffic(const struct review *review)
{
    JS_EACH (ingress, synced_copies(review, &RES_INGRESSES)) {
        check_claims(review, ingress, hostnames_of_ingress(ingress));
        check_annotations(review, ingress);
    }
    JS_EACH (service, copies_of(review, &RES_SERVICES))
        check_annotations(review, service);
    JS_EACH (rules, js_get(review->config, "toHost.customResources")) {
        const struct resource resource = custom_resource(rules);

        JS_EACH (copy, copies_of(review, &resource)) {
            check_claims(review, copy, hostnames_of_custom(rules, copy));
            check_references(review, rules_index, copy);
        }
    }
    synced_copies(review, &RES_NETWORK_POLICIES);
}

static void check_drains(const struct review *review)
{
    JS_EACH (budget, synced_copies(review, &RES_DISRUPTION_BUDGETS)) {
        int64_t wanted = js_int(budget, "spec.minAvailable");

        if (drains_min_available(review->config, wanted, js_int(budget, "status.expectedPods")) !=
            wanted)
            lose(review, budget, "it allows no eviction, and on the host will allow one",
                 scratch_printf("%s and %s",
                                keep(review, "isolation.drains.blockingBudgets", json_true()),
                                keep(review, "isolation.drains.maxHold", json_integer(0))));
    }
    JS_EACH (pod, copies_of(review, &RES_PODS))
        if (!pod_is_finished(pod) && drains_cap_pod(review->config, js_copy(pod)))
            lose(review, pod,
                 scratch_printf("its grace period on the host is cut to %s",
                                js_str(review->config, "isolation.drains.maxGracePeriod")),
                 keep(review, "isolation.drains.maxGracePeriod", json_integer(0)));
}

/* Rights in one namespace do not show the classes, so the claims are asked first. */
static bool needs_grant(const struct review *review, const json_t *claim)
{
    const struct tenant_change *change = review->change;
    const char *name = js_str(claim, "spec.storageClassName");
    const json_t *own = js_find(host_survey_read(review->survey, &RES_CLAIMS, change->namespace),
                                "metadata.name", OWN_NAME);

    if (js_contains(review->config, "isolation.storageClasses", name))
        return false;
    if (!*name)
        return true;
    if (obj_annotation(claim, WANTED_PROVISIONER) ||
        (!*js_str(change->before, "storage.className") &&
         js_is(own, "spec.storageClassName", name)))
        return false;

    const json_t *class =
        host_survey_get(review->survey, resource_path(&RES_STORAGE_CLASSES, NULL, name, NULL));
    return json_is_object(class) &&
           !text_eq(obj_annotation(class, DEFAULT_STORAGE_CLASS), "true") &&
           (!js_get(class, "provisioner") || js_is(class, "provisioner", NO_PROVISIONER));
}

static void check_storage(const struct review *review)
{
    JS_EACH (claim,
             js_bool(review->config, "sync.claims") ? copies_of(review, &RES_CLAIMS) : NULL) {
        const char *class = js_str(claim, "spec.storageClassName");

        if (needs_grant(review, claim))
            lose(review, claim,
                 scratch_printf("it stays, but new claims of its class, \"%s\", need leave", class),
                 keep(review, "isolation.storageClasses", js_string(class)));
    }
}

static int64_t count_of(const struct review *review, const struct resource *resource)
{
    return (int64_t)json_array_size(host_survey_read(
        review->survey, resource, review->change->namespace, .list.metadata_only = true));
}

static void lose_room(const struct review *review, const struct resource *resource, int64_t limit,
                      const char *remedy)
{
    json_array_append(
        review->losses,
        js_string(scratch_printf("%s: the host has %" PRId64 ", and past %" PRId64
                                 " new ones are refused; keep them coming with %s",
                                 resource->plural, count_of(review, resource), limit, remedy)));
}

/* A limit that the stored quota has already is judged by its status. */
static void check_quota(const struct review *review, const struct resource *resource)
{
    const struct tenant_change *change = review->change;
    const char *key = settings_count_key(resource->api_version, resource->plural);
    const json_t *hard = json_object_get(settings_quota(change->after), key);
    int64_t limit = quantity_millis(quantity_text(hard)) / 1000;

    if (!hard)
        return;

    const json_t *stored = host_survey_get(
        review->survey, resource_path(&RES_RESOURCE_QUOTAS, change->namespace, OWN_NAME, NULL));
    if (!json_is_object(stored) || js_entry(stored, "spec.hard", key) ||
        count_of(review, resource) <= limit)
        return;

    json_t *room = json_integer(2 * count_of(review, resource));
    json_object_set(js_ensure(review->keep, "quota.hard"), key, room);
    lose_room(review, resource, limit, scratch_printf("quota.hard: {%s: %s}", key, js_dump(room)));
}

static void check_count(const struct review *review, const struct resource *resource,
                        const char *name)
{
    const char *key = scratch_printf("isolation.copies.%s", name);
    int64_t limit = js_int(review->config, key);

    check_quota(review, resource);
    if (withdrawals_moves_image(review->change) && limit && count_of(review, resource) > limit)
        lose_room(review, resource, limit, keep(review, key, json_integer(0)));
}

/* No other kind comes near the limit. */
static void check_bytes(const struct review *review)
{
    static const struct resource *const kinds[] = {&RES_CONFIG_MAPS, &RES_SECRETS};
    const char *key = "isolation.copies.bytes";
    const char *labels = scratch_printf(LABEL_TENANT "=%s", review->change->name);
    int64_t limit = config_bytes(review->config, key), bytes = 0;

    for (size_t i = 0; limit && i < COUNT(kinds); i++)
        bytes += host_survey_weigh(review->survey, kinds[i], review->change->namespace, labels);
    if (bytes > limit)
        json_array_append(review->losses, js_string(scratch_printf(
                                              "its copies take %" PRId64 " bytes, and past %" PRId64
                                              " new ones are refused; keep them coming with %s",
                                              bytes, limit, keep(review, key, json_integer(0)))));
}

bool withdrawals_moves_image(const struct tenant_change *change)
{
    return !text_eq(settings_image(change->before), settings_image(change->after));
}

void *withdrawals_find(struct host_survey *survey, const void *tenant_change)
{
    const struct tenant_change *change = tenant_change;
    const struct review review = {
        survey, change,
        js_merge_patch(config_load(NULL, &(struct err){0}), settings_config(change->after)),
        json_array(), json_object()};

    if (withdrawals_moves_image(change)) {
        check_traffic(&review);
        check_drains(&review);
        check_storage(&review);
        check_bytes(&review);
    }
    SYNCED_KINDS_EACH (kind)
        check_count(&review, kind->resource, kind->resource->plural);
    JS_EACH (rules, js_get(review.config, "toHost.customResources")) {
        const struct resource resource = custom_resource(rules);

        check_count(&review, &resource, "customResources");
    }
    return json_pack("{so so}", "losses", review.losses, "keep", review.keep);
}
