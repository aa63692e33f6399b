#include "gateway/metrics_api.h"

#include "gateway/metrics_table.h"
#include "kube/client.h"
#include "kube/selector.h"
#include "model/pod.h"
#include "sync/copy.h"
#include "sync/from_host/nodes.h"

#include <string.h>
#include <sys/queue.h>

#define TIMEOUT (15 * SECOND)

enum {
    /* They share the host client's slots with the syncer. The rest wait their turn. */
    MAX_IN_FLIGHT = 4,
    MAX_WAITING = 500
};

static const struct kind {
    struct resource resource;
    json_t *(*to_tenant)(const struct syncer *syncer, const json_t *metrics);
} pods = {{METRICS_API_GROUP "/v1beta1", "PodMetrics", "pods", true}, metrics_api_pod_to_tenant},
  nodes = {{METRICS_API_GROUP "/v1beta1", "NodeMetrics", "nodes", false},
           metrics_api_node_to_tenant};

struct metrics_api {
    const struct syncer *syncer;
    struct metrics_api_service *offer;
    TAILQ_HEAD(, query) queries;
    unsigned count;
};

struct query {
    TAILQ_ENTRY(query) link;
    struct metrics_api *api;
    struct http_call *call;
    struct kube_call *host_call;
    struct arena arena;
    const struct kind *kind;
    const char *api_version;
    const char *namespace, *name; /* or NULL */
    const json_t *labels, *fields;
    bool as_table;
    const char *include; /* in its rows, or NULL */
};

static json_t *describe(const struct kind *kind, const json_t *original, const json_t *metrics)
{
    json_t *result = obj_new(&kind->resource, NULL, obj_name(original));

    js_copy_fields(result, original, "metadata.namespace metadata.labels");
    js_copy_fields(result, metrics, "metadata.creationTimestamp timestamp window usage");
    return result;
}

json_t *metrics_api_pod_to_tenant(const struct syncer *syncer, const json_t *metrics)
{
    const json_t *copy = cache_get_fields(syncer->pods.host, obj_key(metrics), "metadata");
    const char *key = copy_origin(syncer, copy);
    const json_t *pod = key ? cache_get(syncer->pods.tenant, key) : NULL;

    if (!copy_is_of(copy, pod))
        return NULL;

    json_t *result = describe(&pods, pod, metrics), *own = pod_containers(pod);
    js_set(result, "containers", json_array());
    JS_EACH (container, js_get(metrics, "containers"))
        if (js_find(own, "name", js_str(container, "name")))
            js_append(result, "containers", container);
    return result;
}

json_t *metrics_api_node_to_tenant(const struct syncer *syncer, const json_t *metrics)
{
    const json_t *node = cache_get(cluster_cache(syncer->tenant, &RES_NODES), obj_name(metrics));

    return node && nodes_is_shown(syncer, obj_name(node)) ? describe(&nodes, node, metrics) : NULL;
}

static void reply_failure(struct http_call *call, int code, const char *reason, const char *message)
{
    http_reply(call, code, "application/json",
               js_dump(json_pack("{ss ss ss si ss so}", "apiVersion", "v1", "kind", "Status",
                                 "status", "Failure", "code", code, "reason", reason, "message",
                                 js_string(message))));
}

static void reply_discovery(struct http_call *call, const char *version)
{
    const struct resource *const offered[] = {&nodes.resource, &pods.resource};
    json_t *list = json_pack("{ss ss ss}", "apiVersion", "v1", "kind", "APIResourceList",
                             "groupVersion", key_join(METRICS_API_GROUP, version));

    for (size_t i = 0; i < COUNT(offered); i++)
        js_append(list, "resources",
                  json_pack("{ss ss ss sb s[ss]}", "name", offered[i]->plural, "singularName", "",
                            "kind", offered[i]->kind, "namespaced", offered[i]->namespaced, "verbs",
                            "get", "list"));
    http_reply(call, 200, "application/json", js_dump(list));
}

static bool is_asked_for(const struct query *query, const json_t *metrics)
{
    const json_t *fields = json_pack("{ss ss}", "metadata.name", obj_name(metrics),
                                     "metadata.namespace", obj_namespace(metrics));

    return (!query->namespace || text_eq(query->namespace, obj_namespace(metrics))) &&
           (!query->name || text_eq(query->name, obj_name(metrics))) &&
           selector_matches(query->labels, js_get(metrics, "metadata.labels")) &&
           selector_matches(query->fields, fields);
}

/* As text, so that only one pod at a time is held as a tree. */
static void collect(const struct query *query, struct span item, struct map *found)
{
    SCRATCH;
    json_t *metrics =
        query->kind->to_tenant(query->api->syncer, js_parse(item.start, item.len, NULL));

    if (!metrics || !is_asked_for(query, metrics))
        return;
    js_set_str(metrics, "apiVersion", query->api_version);

    const json_t *shown = query->as_table ? metrics_table_row(metrics, query->include) : metrics;
    free(map_put(found, obj_key(metrics), xstrdup(js_dump(shown))));
}

static void reply_items(const struct query *query, struct span items)
{
    const struct resource *resource = &query->kind->resource;
    json_t *keys = json_array();
    AUTO_BUF struct buf text = {0};
    struct map found = {0};

    for (struct span item = {0}; scan_next_item(items, &item);)
        collect(query, item, &found);
    MAP_EACH (entry, &found)
        json_array_append(keys, js_string(entry->key));
    js_sort_by(keys, "");
    JS_EACH (key, keys)
        buf_printf(&text, "%s%s", key_index ? "," : "", (char *)map_get(&found, js_str(key, "")));
    map_clear(&found, free);

    if (query->as_table && (text.len || !query->name))
        http_reply(query->call, 200, "application/json", metrics_table_text(buf_str(&text)));
    else if (!query->name)
        http_reply(query->call, 200, "application/json",
                   scratch_printf("{\"apiVersion\":\"%s\",\"kind\":\"%sList\",\"metadata\":{},"
                                  "\"items\":[%s]}",
                                  query->api_version, resource->kind, buf_str(&text)));
    else if (text.len)
        http_reply(query->call, 200, "application/json", text.data);
    else
        reply_failure(
            query->call, 404, "NotFound",
            scratch_printf("%s.metrics.k8s.io \"%s\" not found", resource->plural, query->name));
}

static void free_query(struct query *query)
{
    TAILQ_REMOVE(&query->api->queries, query, link);
    query->api->count--;
    arena_free(&query->arena);
    free(query);
}

static void ask_host(struct metrics_api *api);

static void on_host_reply(void *arg, const struct kube_reply *reply)
{
    struct query *query = arg;
    struct metrics_api *api = query->api;

    if (kube_ok(reply))
        reply_items(query, scan_get(reply->body, "items"));
    else if (reply->status == 403)
        reply_failure(query->call, 403, "Forbidden",
                      scratch_printf("the host does not let sublet list %s.metrics.k8s.io",
                                     query->kind->resource.plural));
    else
        reply_failure(query->call, 503, "ServiceUnavailable",
                      "the host's metrics API does not answer");
    if (reply->status == 404)
        metrics_api_service_recheck(api->offer);
    free_query(query);
    ask_host(api);
}

/* The tenant's selectors are applied here, since the host knows its labels by other keys. */
static const char *host_path(const struct query *query)
{
    const struct syncer *syncer = query->api->syncer;
    struct resource resource = query->kind->resource;

    resource.api_version =
        key_join(METRICS_API_GROUP, metrics_api_service_host_version(query->api->offer));

    const char *path = resource_path(&resource, syncer->host->namespace, NULL, NULL);
    const char *selector = scratch_printf(LABEL_TENANT "=%s", syncer->name);

    if (query->kind == &nodes)
        return path;
    if (query->namespace && cache_has(syncer->namespaces, query->namespace))
        selector = scratch_printf("%s," LABEL_NAMESPACE "=%s", selector, query->namespace);
    return scratch_printf("%s?labelSelector=%s", path, text_url_escape(selector));
}

static void ask_host(struct metrics_api *api)
{
    struct query *query = TAILQ_FIRST(&api->queries);

    for (size_t i = 0; query && i < MAX_IN_FLIGHT; i++, query = TAILQ_NEXT(query, link))
        if (!query->host_call)
            query->host_call = kube_send(api->syncer->host->client,
                                         &(struct kube_request){.path = host_path(query),
                                                                .timeout = TIMEOUT,
                                                                .on_done = on_host_reply,
                                                                .arg = query});
}

static const json_t *selector_in(const char *target, const char *parameter)
{
    const char *text = http_target_value(target, parameter);

    return selector_parse(text ? text : "");
}

/* False if the path names nothing. */
static bool read_query(struct query *query, const char *target)
{
    SCRATCH_IN(&query->arena);
    const char *rest = http_target_path(target) + strlen(METRICS_API_PATH);

    query->api_version = key_join(METRICS_API_GROUP, text_next(&rest, '/'));

    const char *plural = text_next(&rest, '/');
    if (text_eq(plural, "namespaces")) {
        query->namespace = text_next(&rest, '/');
        plural = text_next(&rest, '/');
    }
    query->kind = text_eq(plural, "nodes") && !query->namespace ? &nodes : &pods;
    query->name = text_next(&rest, '/');
    query->labels = selector_in(target, "labelSelector");
    query->fields = selector_in(target, "fieldSelector");
    query->include = http_target_value(target, "includeObject");
    /* The API server would have authorized a pod's name alone as a cluster-wide object's. */
    return text_eq(plural, query->kind->resource.plural) && !text_next(&rest, '/') &&
           (query->kind == &nodes || query->namespace || !query->name);
}

static void start_query(struct metrics_api *api, struct http_call *call,
                        const struct http_head *head)
{
    struct query *query = NEW(struct query);

    *query = (struct query){
        .api = api, .call = call, .as_table = metrics_table_is_wanted(http_header(head, "Accept"))};
    TAILQ_INSERT_TAIL(&api->queries, query, link);
    api->count++;
    if (!read_query(query, head->target)) {
        reply_failure(call, 404, "NotFound", "the server could not find the requested resource");
    } else if (!query->labels || !query->fields) {
        reply_failure(call, 400, "BadRequest",
                      query->labels ? "fieldSelector is malformed" : "labelSelector is malformed");
    } else {
        ask_host(api);
        return;
    }
    free_query(query);
}

void metrics_api_serve(struct metrics_api *api, struct http_call *call,
                       const struct http_head *head)
{
    const char *path = http_target_path(head->target);
    const char *watch = http_target_value(head->target, "watch");
    const char *rest = text_starts(path, METRICS_API_PATH) ? path + strlen(METRICS_API_PATH) : "";
    const char *version = text_next(&rest, '/');

    if (!text_eq(head->method, "GET") || (watch && !text_among(watch, "0 false")))
        reply_failure(call, 405, "MethodNotAllowed", "metrics can only be read and listed");
    else if (!version || !text_among(version, METRICS_API_VERSIONS))
        reply_failure(call, 404, "NotFound", "the server could not find the requested resource");
    else if (!text_next(&rest, '/'))
        reply_discovery(call, version);
    else if (!api || api->count >= MAX_WAITING ||
             cache_state(api->syncer->pods.tenant) != CACHE_SYNCED)
        reply_failure(call, 503, "ServiceUnavailable", "sublet is busy; try again");
    else
        start_query(api, call, head);
}

struct metrics_api *metrics_api_new(const struct syncer *syncer)
{
    struct metrics_api *api = NEW(struct metrics_api);

    *api = (struct metrics_api){syncer, metrics_api_service_start(syncer)};
    TAILQ_INIT(&api->queries);
    return api;
}

void metrics_api_free(struct metrics_api *api)
{
    if (!api)
        return;
    for (struct query *query = TAILQ_FIRST(&api->queries), *next; query; query = next) {
        next = TAILQ_NEXT(query, link);
        if (query->host_call)
            kube_cancel(query->host_call);
        reply_failure(query->call, 503, "ServiceUnavailable", "sublet is stopping");
        free_query(query);
    }
    free(api);
}
