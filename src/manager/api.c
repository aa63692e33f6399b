#include "manager/api.h"

#include "base/digest.h"
#include "spec/settings.h"

#include <string.h>

enum {
    MAX_NAMESPACE = 63,
    UID_DIGITS = 6,
};

const struct resource RES_VIRTUAL_CLUSTERS = {API_VERSION, "VirtualCluster", "virtualclusters",
                                              true},
                      RES_CLUSTER_VERSIONS = {API_VERSION, "ClusterVersion", "clusterversions"};

static json_t *typed(const char *type)
{
    return json_pack("{ss}", "type", type);
}

static json_t *formatted(const char *type, const char *format)
{
    return json_pack("{ss ss}", "type", type, "format", format);
}

static json_t *any_object(void)
{
    return json_pack("{ss sb}", "type", "object", "x-kubernetes-preserve-unknown-fields", true);
}

static json_t *list_of(json_t *items)
{
    return json_pack("{ss so}", "type", "array", "items", items);
}

static json_t *with_texts(const char *names)
{
    json_t *schema = typed("object");

    for (const char *name; (name = text_next(&names, ' '));)
        json_object_set(js_ensure(schema, "properties"), name, typed("string"));
    return schema;
}

/* The schema of one step of a row's path, made if it is new. */
static json_t *descend(json_t *parent, const char *step)
{
    js_set_str(parent, "type", text_eq(step, "[]") ? "array" : "object");
    if (text_eq(step, "[]"))
        return js_ensure(parent, "items");
    if (text_eq(step, "*"))
        return js_ensure(parent, "additionalProperties");
    return js_ensure(js_ensure(parent, "properties"), step);
}

static void describe_row(json_t *schema, const struct config_row *row)
{
    static const char *const types[] = {
        [CONFIG_OBJECT] = "object", [CONFIG_MAP] = "object",  [CONFIG_LIST] = "array",
        [CONFIG_BOOL] = "boolean",  [CONFIG_INT] = "integer", [CONFIG_STRING] = "string",
        [CONFIG_CIDR] = "string",
    };
    const char *allowed = row->allowed;

    if (row->type == CONFIG_DURATION || row->type == CONFIG_QUANTITY)
        js_set(schema, "x-kubernetes-int-or-string", json_true());
    else
        js_set_str(schema, "type", types[row->type]);
    for (const char *value; allowed && (value = text_next(&allowed, ' '));)
        js_append(schema, "enum", js_string(value));
}

/* It has no defaults, since the administrator's stand in for what is left out. */
static json_t *settings_part(void)
{
    json_t *root = json_object();

    for (const struct config_row *row = settings_schema(); row->path; row++) {
        const char *rest = text_replace(row->path, "[]", ".[]"), *name = NULL;
        json_t *schema = root, *parent = root;

        for (const char *step; (step = text_next(&rest, '.')); name = step) {
            parent = schema;
            schema = descend(parent, step);
        }
        describe_row(schema, row);
        if (row->required)
            js_append(parent, "required", js_string(name));
    }
    /* Its keys follow the tenant's image. The manager checks them, and a server would prune them.
     */
    js_set(root, "properties.config", any_object());
    js_del(root, "properties.kubeVersion");
    return root;
}

static json_t *spec_schema(void)
{
    static const char *const descriptions[][2] = {
        {"clusterVersionName", "A ClusterVersion's name, or a version such as 1.36.2. Without it, "
                               "a tenant keeps the version that it runs."},
        {"template", "One of the manager's named sets of settings. Without it, a tenant keeps its "
                     "own, and a new one gets the one named default, if any."},
        {"clusterDomain", "The tenant's DNS zone."},
        {"opaqueMetaPrefixes", "Has no effect."},
        {"transparentMetaPrefixes", "Has no effect."},
        {"pkiExpireDays", "Has no effect: certificates are renewed before they end."},
        {"serviceCidr", "Has no effect: Services get their addresses from the host."},
        {"image",
         "sublet's image. A tenant keeps the one that it was made with until this is set."},
        {"registry", "Replaces the registry of every image."},
        {"paused", "Removes the tenant's pods from the host, and keeps its state."},
        {"sleepAfter", "Idle time before the API server is stopped; 0 is never."},
        {"ttl", "Time after which the tenant is deleted; 0 is never."},
        {"deletionPolicy", "Retain keeps state and claims for a later tenant of this name."},
        {"storage", "The claim that holds the tenant's state."},
        {"pod", "Resources and placement of the tenant's own pod."},
        {"expose", "How clients outside the host reach the API."},
        {"publish", "Further Secrets with credentials, as for Argo CD or Flux."},
        {"config", "The configuration file of sublet serve."},
    };
    json_t *schema = settings_part(), *fields = js_get(schema, "properties");

    json_object_update(
        fields,
        js_get(with_texts("clusterVersionName clusterDomain serviceCidr template"), "properties"));
    js_set(fields, "opaqueMetaPrefixes", list_of(typed("string")));
    js_set(fields, "transparentMetaPrefixes", list_of(typed("string")));
    js_set(fields, "pkiExpireDays", formatted("integer", "int64"));
    for (size_t i = 0; i < COUNT(descriptions); i++)
        js_set_str(js_get(fields, descriptions[i][0]), "description", descriptions[i][1]);
    return schema;
}

/* Conditions that are already stored have no type, so none is required. */
static json_t *status_schema(void)
{
    json_t *condition = with_texts("type status reason message");
    json_t *schema =
        with_texts("phase reason message clusterNamespace tenantName kubeVersion image url");

    js_set(condition, "properties.lastTransitionTime", formatted("string", "date-time"));
    js_set(condition, "properties.observedGeneration", formatted("integer", "int64"));
    js_append(condition, "required", js_string("status"));
    js_set(schema, "properties.conditions", list_of(condition));
    js_set(schema, "properties.observedGeneration", formatted("integer", "int64"));
    js_append(schema, "required", js_string("phase"));
    return schema;
}

static void add_column(json_t *version, const char *name, const char *path, bool wide)
{
    json_t *column = json_pack("{ss ss ss}", "name", name, "jsonPath", path, "type",
                               text_eq(name, "Age") ? "date" : "string");

    js_set_count(column, "priority", wide);
    js_append(version, "additionalPrinterColumns", column);
}

static json_t *new_version(json_t *schema)
{
    return json_pack("{ss sb sb s{so}}", "name", strchr(API_VERSION, '/') + 1, "served", true,
                     "storage", true, "schema", "openAPIV3Schema", schema);
}

static json_t *virtual_cluster_version(void)
{
    json_t *schema = with_texts("apiVersion kind"), *version = new_version(schema);

    js_set(schema, "properties.metadata", typed("object"));
    js_set(schema, "properties.spec", spec_schema());
    js_set(schema, "properties.status", status_schema());
    js_ensure(version, "subresources.status");
    add_column(version, "Phase", ".status.phase", false);
    add_column(version, "Reason", ".status.reason", false);
    add_column(version, "Version", ".status.kubeVersion", false);
    add_column(version, "ClusterNamespace", ".status.clusterNamespace", false);
    add_column(version, "Age", ".metadata.creationTimestamp", false);
    add_column(version, "ClusterVersion", ".spec.clusterVersionName", true);
    add_column(version, "Template", ".spec.template", true);
    add_column(version, "Image", ".status.image", true);
    add_column(version, "URL", ".status.url", true);
    add_column(version, "Message", ".status.message", true);
    return version;
}

static json_t *define(const struct resource *resource, const char *short_name, json_t *version)
{
    const char *plural = resource->plural;
    json_t *definition = obj_new(&RES_CRDS, NULL, scratch_printf("%s." API_GROUP, plural));

    js_set(definition, "spec",
           json_pack("{ss ss s{ss ss+ ss ss% s[s]} s[o]}", "group", API_GROUP, "scope",
                     resource->namespaced ? "Namespaced" : "Cluster", "names", "kind",
                     resource->kind, "listKind", resource->kind, "List", "plural", plural,
                     "singular", plural, strlen(plural) - 1, "shortNames", short_name, "versions",
                     version));
    return definition;
}

json_t *api_definitions(void)
{
    return json_pack("[oo]", define(&RES_CLUSTER_VERSIONS, "cv", new_version(any_object())),
                     define(&RES_VIRTUAL_CLUSTERS, "vc", virtual_cluster_version()));
}

json_t *api_tidy(json_t *cluster)
{
    json_t *kept = json_array();

    js_drop_nulls(cluster);
    JS_EACH (condition, js_get(cluster, "status.conditions")) {
        if (js_time(condition, "lastTransitionTime") <= 0)
            js_del(condition, "lastTransitionTime");
        if (*js_str(condition, "type") && *js_str(condition, "status"))
            json_array_append(kept, condition);
    }
    if (js_get(cluster, "status.conditions"))
        js_set(cluster, "status.conditions", kept);
    return cluster;
}

/* NAMESPACE-HASH-NAME, as the API has it. Where that is too long, the hash stays whole. */
const char *api_namespace(const json_t *cluster)
{
    size_t room = MAX_NAMESPACE - UID_DIGITS - 2;
    size_t name_len = strlen(obj_name(cluster));
    const char *front =
        text_cut(obj_namespace(cluster), room - (name_len < room / 2 ? name_len : room / 2));
    char *name = scratch_printf("%s-%.*s-%s", front, UID_DIGITS, digest_sha256(obj_uid(cluster)),
                                text_cut(obj_name(cluster), room - strlen(front)));

    for (char *end = name + strlen(name) - 1; *end == '-'; end--)
        *end = '\0';
    return name;
}
