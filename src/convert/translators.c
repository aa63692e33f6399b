#include "convert/translators.h"

#include "kube/object.h"
#include "model/kube_version.h"

#include <string.h>

#define EXTERNAL_ETCD "controlPlane.backingStore.etcd.external"

static json_t *list_of(json_t *item)
{
    return json_pack("[o]", item);
}

static bool expect_list(const struct conversion *it)
{
    if (!json_is_array(it->value))
        conversion_note(it, "is left out: it must be a list");
    return json_is_array(it->value);
}

static bool expect_mapping(const struct conversion *it)
{
    if (!json_is_object(it->value))
        conversion_note(it, "is left out: it must be a mapping of \"key: value\" lines");
    return json_is_object(it->value);
}

/* So that one item which cannot be had does not cost the others. */
static void each_item(const struct conversion *it, void (*translate)(const struct conversion *it))
{
    JS_EACH (item, expect_list(it) ? it->value : NULL) {
        const struct conversion inner = conversion_item(it, item_index);

        translate(&inner);
    }
}

void translate_copy(const struct conversion *it)
{
    conversion_put(it, it->to, it->value);
}

void translate_nothing(const struct conversion *it UNUSED)
{
}

void translate_switch(const struct conversion *it)
{
    if (conversion_is(it->value, true) || conversion_is(it->value, false))
        conversion_put(it, it->to, json_boolean(conversion_is(it->value, true)));
    else if (!js_is(it->value, "", "auto"))
        conversion_note(it, "is left out: it must be true or false");
}

static void translate_item(const struct conversion *it)
{
    conversion_put(it, it->to, list_of(js_copy(it->value)));
}

void translate_items(const struct conversion *it)
{
    each_item(it, translate_item);
}

static void translate_name(const struct conversion *it)
{
    if (expect_mapping(it))
        conversion_put(it, it->to, list_of(js_string(js_str(it->value, "name"))));
}

void translate_names(const struct conversion *it)
{
    each_item(it, translate_name);
}

void translate_image(const struct conversion *it)
{
    const char *registry = js_str(it->value, "registry"), *tag = js_str(it->value, "tag");

    if (!json_is_object(it->value))
        translate_copy(it);
    else if (!*js_str(it->value, "repository") || !*tag)
        conversion_note(it, "is left out: it needs a repository, and a tag in quotes");
    else
        conversion_put(it, it->to,
                       js_string(scratch_printf("%s%s%s:%s", registry, *registry ? "/" : "",
                                                js_str(it->value, "repository"), tag)));
}

/* "/NAME" is in the tenant's host namespace. */
static void put_pair(const struct conversion *it, const char *from, const char *to)
{
    if (!*from || strchr(from, '*') || strchr(to, '*'))
        conversion_no_equal(it, scratch_printf("list each object in %s", it->to));
    else if (conversion_put(it, it->to,
                            json_pack("[{so so}]", "from", js_string(from + (*from == '/')), "to",
                                      js_string(to))) &&
             strchr(from + 1, '/'))
        conversion_note(it, "needs more: let the tenant's ServiceAccount read that object");
}

void translate_mappings(const struct conversion *it)
{
    JS_EACH_KEY (from, to, expect_mapping(it) ? it->value : NULL) {
        const struct conversion inner = conversion_member(it, from);

        put_pair(&inner, from, js_str(to, ""));
    }
}

static void translate_pair(const struct conversion *it)
{
    const char *to = js_str(it->value, "to");

    if (expect_mapping(it))
        put_pair(it, js_str(it->value, "from"), strchr(to, '/') ? to : key_join("default", to));
}

void translate_pairs(const struct conversion *it)
{
    each_item(it, translate_pair);
}

/* For `version` and for the image's tag, which yields to it. */
void translate_version(const struct conversion *it)
{
    struct kube_version version;

    if (text_ends(it->path, ".tag") && *js_str(it->tree->root, "controlPlane.distro.k8s.version"))
        return;
    if (kube_version_take(js_str(it->value, ""), &version))
        conversion_put(it, it->to, js_string(kube_version_text(version)));
    else
        conversion_note(it, "is left out: it must be a version such as v1.34.3");
}

/* A flag that names a file would keep the program from starting. */
static void translate_arg(const struct conversion *it)
{
    const char *flag = js_str(it->value, "");

    if (text_starts(flag, "--audit-"))
        conversion_no_equal(it, "use config.apiServer.audit");
    else if (text_starts(flag, "--encryption-provider"))
        conversion_no_equal(it, "use config.apiServer.encryptSecrets");
    else if (text_starts(flag, "--oidc-ca-file"))
        conversion_no_equal(it, "use config.apiServer.oidc");
    else if (strstr(flag, "-file=") || strstr(flag, "-config=") ||
             strstr(flag, "-certificate-authority="))
        conversion_no_equal(it, "the tenant's pod mounts no files of yours");
    else
        translate_item(it);
}

void translate_args(const struct conversion *it)
{
    each_item(it, translate_arg);
}

void translate_etcd_endpoint(const struct conversion *it)
{
    const char *rest = js_str(it->value, "");
    const char *scheme = conversion_is_empty(js_get(it->parent, "tls")) ? "http://" : "https://";
    json_t *servers = json_array();

    for (const char *server; (server = text_next(&rest, ','));)
        js_add_str(servers, scratch_printf("%s%s", strstr(server, "://") ? "" : scheme, server));
    conversion_put(it, it->to, json_array_size(servers) ? servers : it->value);
}

void translate_replicas(const struct conversion *it)
{
    if (conversion_is(js_get(it->tree->root, EXTERNAL_ETCD ".enabled"), true))
        translate_copy(it);
    else
        conversion_note(it, "is left out: replicas need an etcd of yours in etcd.servers");
}

bool open_tls_route(const struct conversion *it)
{
    const json_t *first = json_array_get(js_get(it->value, "parentRefs"), 0);

    if (*js_str(first, "namespace") && *js_str(first, "name"))
        return conversion_put(
            it, it->to, js_string(key_join(js_str(first, "namespace"), js_str(first, "name"))));
    conversion_note(it, "is left out: parentRefs must name a Gateway and its namespace");
    return false;
}

void translate_parent_refs(const struct conversion *it)
{
    JS_EACH (parent, it->value) {
        const struct conversion inner = conversion_item(it, parent_index);

        if (parent_index)
            conversion_no_equal(&inner, "the route has one Gateway");
        else
            conversion_no_equal_but(&inner, "group kind name namespace sectionName");
        if (!parent_index && js_get(parent, "sectionName"))
            conversion_put(&inner, it->to, js_get(parent, "sectionName"));
    }
}

void translate_secret(const struct conversion *it)
{
    json_t *secret = js_pick(it->value, "name");

    if (!expect_mapping(it))
        return;
    /* Converted as it is, it would hand out more than the original did. */
    if (!conversion_is_empty(js_get(it->value, "serviceAccount")) ||
        (text_ends(it->path, ".secret") &&
         !conversion_is_empty(js_get(it->parent, "serviceAccount")))) {
        conversion_no_equal(it, "a published kubeconfig is an administrator's; use connect --role");
        return;
    }
    if (!conversion_is_empty(js_get(it->value, "namespace")))
        js_copy_fields(secret, it->value, "namespace");
    conversion_put(it, it->to, list_of(secret));
    conversion_no_equal_but(it, "name namespace");
}

void translate_additional_secrets(const struct conversion *it)
{
    each_item(it, translate_secret);
}

/* vCluster adds default limits by itself, and such a quota refuses any pod that has none. */
void translate_quota(const struct conversion *it)
{
    const json_t *defaults = js_get(it->tree->root, "policies.limitRange.default");

    JS_EACH_KEY (resource, amount, conversion_put(it, it->to, it->value) ? it->value : NULL) {
        const struct conversion inner = conversion_member(it, resource);

        if (text_among(resource, "limits.cpu limits.memory") && !json_is_null(amount) &&
            !json_object_get(defaults, strchr(resource, '.') + 1))
            conversion_note(&inner, "needs more: give containers a limit in limitRange.default");
    }
}

void translate_pod_security(const struct conversion *it)
{
    if (js_is(it->value, "", "privileged"))
        conversion_no_equal(it, "allow what the pods need, one by one, in config.isolation.pods");
    else
        conversion_no_equal(it, "pods are held to baseline; for more, give the namespaces in the "
                                "tenant Pod Security labels");
}

/* The URL's query may hold the bucket's keys. */
bool open_snapshots(const struct conversion *it)
{
    const char *url = js_str(it->value, "storage.s3.url");
    size_t len = strcspn(url, "?");

    if (!js_is(it->value, "storage.type", "s3")) {
        conversion_no_equal(it, "backups go only to S3; see config.backup");
        return false;
    }
    if (url[len] || conversion_is_empty(js_get(it->value, "storage.s3.credential")))
        conversion_note(it, "needs more: put the bucket's keys, region and endpoint in a Secret, "
                            "and name it in config.backup.secret");
    return conversion_put(it, it->to, js_string(scratch_strndup(url, len)));
}

/* The nearest that a mapping around the key names. */
static const char *time_zone(const struct conversion *it)
{
    const char *rest = it->path, *zone = "";
    const json_t *around = it->tree->root;

    for (const char *key; (key = text_next(&rest, '.')); around = js_get(around, key))
        JS_EACH (named, js_select_all(around, "timezone timeZone"))
            zone = js_str(named, "");
    return zone;
}

void translate_schedule(const struct conversion *it)
{
    const char *zone = time_zone(it), *schedule = js_str(it->value, "");

    conversion_put(it, it->to,
                   *zone && *schedule ? js_string(scratch_printf("CRON_TZ=%s %s", zone, schedule))
                                      : it->value);
}

/* vCluster keeps a snapshot that meets both limits, and sublet one that meets either. */
void translate_period(const struct conversion *it)
{
    int64_t days = js_int(it->value, "");

    if (js_get(it->parent, "maxSnapshots"))
        conversion_note(it, "is left out: config.backup.keep alone limits the backups");
    else if (days < 1 || days > INT16_MAX)
        conversion_note(it, "is left out: it must be a number of days");
    else
        conversion_put(it, it->to, js_string(scratch_printf("%dh", (int)days * 24)));
}

void translate_credential(const struct conversion *it)
{
    conversion_put(
        it, it->to,
        js_string(key_join(js_str(it->value, "secretNamespace"), js_str(it->value, "secretName"))));
}

void translate_log_encoding(const struct conversion *it)
{
    conversion_put(it, it->to, js_is(it->value, "", "console") ? js_string("text") : it->value);
}
