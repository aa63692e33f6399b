/* A sample is NAME{LABEL="VALUE",...} NUMBERS on one line. Values stay escaped here. */
#include "gateway/kubelet_filter.h"
#include "sync/copy.h"

#include <string.h>

/* They say no more than the Node and the metrics API do. */
#define NODE_METRICS                                                                               \
    "cadvisor_version_info container_scrape_error kubelet_node_name kubernetes_build_info "        \
    "machine_cpu_cores machine_cpu_physical_cores machine_cpu_sockets machine_memory_bytes "       \
    "machine_scrape_error machine_swap_bytes node_cpu_usage_seconds_total "                        \
    "node_memory_working_set_bytes node_swap_usage_bytes resource_scrape_error scrape_error"
#define ROOT_CGROUP_METRICS "container_cpu_usage_seconds_total container_memory_working_set_bytes"
/* Queries tell a sandbox from its pod's cgroup by its having an image. */
#define SANDBOX_IMAGE "pause"

enum {
    MAX_COMMENTS = 16 << 10
};

/* Leaves `*rest` after the closing brace. NULL if malformed. */
static json_t *read_labels(const char **rest)
{
    json_t *labels = json_object();
    const char *at = *rest;

    if (*at != '{')
        return labels;
    for (at++; *at != '}'; at += *at == ',') {
        size_t name_len = strcspn(at, "=");
        const char *name = scratch_strndup(at, name_len);

        if (!text_starts(at + name_len, "=\""))
            return NULL;

        const char *value = at + name_len + 2;
        for (at = value; *at != '"'; at += 1 + (*at == '\\' && at[1]))
            if (!*at)
                return NULL;
        json_object_set(labels, name, js_string(scratch_strndup(value, at++ - value)));
    }
    *rest = at + 1;
    return labels;
}

static const char *escaped(const char *text)
{
    return text_replace(text_replace(text_replace(text, "\\", "\\\\"), "\"", "\\\""), "\n", "\\n");
}

/* systemd's cgroups have underscores for the dashes. */
static const char *with_tenants_uid(const json_t *known, const char *text)
{
    const char *from = js_str(known, "hostUID"), *to = js_str(known, "uid");

    return text_replace(text_replace(text, from, to), text_replace(from, "-", "_"),
                        text_replace(to, "-", "_"));
}

/* A namesake's series linger for a while after it has gone. */
static bool is_of_earlier_pod(const json_t *known, const json_t *labels)
{
    const char *id = js_str(labels, "id");
    const char *uid = js_str(labels, js_get(labels, "uid") ? "uid" : "pod_uid");

    return (*uid && !js_is(known, "hostUID", uid)) ||
           (strstr(id, "pod") && text_eq(id, with_tenants_uid(known, id)));
}

static bool pod_to_tenant(struct kubelet_filter *filter, json_t *labels)
{
    const char *namespace = js_str(labels, "namespace"), *container = js_str(labels, "container");
    const json_t *known = kubelet_filter_pod(filter, namespace, js_str(labels, "pod"));
    const json_t *image = js_entry(known, "images", container);
    const char *device = js_str(labels, "device");

    /* A file system with no device goes by its mount point, which may be any pod's. */
    if (!known || (!image && *container && !text_eq(container, "POD")) ||
        is_of_earlier_pod(known, labels) || (*device == '/' && !text_starts(device, "/dev/")))
        return false;

    /* Some runtimes call a container k8s_CONTAINER_POD_NAMESPACE_UID_ATTEMPT. */
    const char *from = scratch_printf("_%s_%s_", js_str(known, "hostName"), namespace);
    const char *to = scratch_printf("_%s_%s_", js_str(known, "name"), js_str(known, "namespace"));
    JS_EACH_KEY (name, value, labels)
        json_object_set(
            labels, name,
            js_string(with_tenants_uid(known, text_replace(js_str(value, ""), from, to))));
    js_set_str(labels, "pod", js_str(known, "name"));
    js_set_str(labels, "namespace", js_str(known, "namespace"));
    /* The runtime may know an image by the name under which somebody else pulled it. */
    if (*js_str(labels, "image"))
        js_set_str(labels, "image", image ? escaped(js_str(image, "")) : SANDBOX_IMAGE);
    return true;
}

static bool claim_to_tenant(const struct syncer *syncer, json_t *labels)
{
    const struct pair *claims = map_get(&syncer->pairs, RES_CLAIMS.kind);
    const char *host_key =
        key_join(js_str(labels, "namespace"), js_str(labels, "persistentvolumeclaim"));
    const json_t *copy = claims ? cache_get_fields(claims->host, host_key, "metadata") : NULL;
    const char *key = copy_origin(syncer, copy);

    if (!key)
        return false;
    js_set_str(labels, "namespace", key_namespace(key));
    js_set_str(labels, "persistentvolumeclaim", key_name(key));
    return true;
}

static bool to_tenant(struct kubelet_filter *filter, const char *name, json_t *labels)
{
    if (*js_str(labels, "pod"))
        return pod_to_tenant(filter, labels);
    if (*js_str(labels, "persistentvolumeclaim"))
        return claim_to_tenant(filter->syncer, labels);
    return text_among(name, js_is(labels, "id", "/") ? ROOT_CGROUP_METRICS : NODE_METRICS);
}

/* Most lines are about others' pods, and are not worth parsing. */
static bool is_in_another_namespace(const struct kubelet_filter *filter, const char *line)
{
    const char *label = strstr(line, ",namespace=\"");
    const char *value = label ? label + strlen(",namespace=\"") : "\"";

    return *value != '"' && !text_starts(value, filter->syncer->host->namespace);
}

static void take_sample(struct kubelet_filter *filter, const char *line, struct buf *out)
{
    SCRATCH;
    const char *rest = line + strcspn(line, "{ "), *name = scratch_strndup(line, rest - line);
    json_t *labels = read_labels(&rest);
    char before = '{';

    if (!labels || !to_tenant(filter, name, labels))
        return;
    buf_printf(out, "%s%s", buf_str(&filter->comments), name);
    buf_truncate(&filter->comments, 0);
    JS_EACH_KEY (label, value, labels) {
        buf_printf(out, "%c%s=\"%s\"", before, label, js_str(value, ""));
        before = ',';
    }
    buf_printf(out, "%s%s\n", before == ',' ? "}" : "", rest);
}

static void take_line(struct kubelet_filter *filter, const char *line, struct buf *out)
{
    bool is_comment = *line == '#';

    if (is_comment && filter->follows_sample)
        buf_truncate(&filter->comments, 0);
    filter->follows_sample = !is_comment;
    if (is_comment && filter->comments.len < MAX_COMMENTS)
        buf_printf(&filter->comments, "%s\n", line);
    else if (!is_comment && !is_in_another_namespace(filter, line))
        take_sample(filter, line, out);
}

void kubelet_filter_metrics(struct kubelet_filter *filter, struct buf *in, struct buf *out)
{
    size_t start = 0;

    for (char *end; start < in->len && (end = memchr(in->data + start, '\n', in->len - start));) {
        *end = '\0';
        take_line(filter, in->data + start, out);
        start = (size_t)(end + 1 - in->data);
    }
    buf_consume(in, start);
}
