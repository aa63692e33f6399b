/* /stats/summary is {"node": {...}, "pods": [{...}, ...]}. Each inner object is one piece. */
#include "gateway/kubelet_filter.h"

/* Totals, as in the metrics API. The rest lists the host's own services and interfaces. */
#define NODE_FIELDS "nodeName startTime cpu memory swap"
#define POD_FIELDS "startTime cpu memory io network ephemeral-storage process_stats swap"

static json_t *pod_to_tenant(const json_t *known, const json_t *stats)
{
    json_t *result = js_pick(stats, POD_FIELDS);

    js_set(result, "podRef", js_pick(known, "name namespace uid"));
    js_set(result, "containers", json_array());
    JS_EACH (container, js_get(stats, "containers"))
        if (js_entry(known, "images", js_str(container, "name")))
            js_append(result, "containers", container);
    JS_EACH (volume, js_get(stats, "volume")) {
        const json_t *claim = js_entry(known, "claims", js_str(volume, "name"));

        if (!claim)
            continue;
        js_del(volume, "pvcRef");
        if (*js_str(claim, ""))
            js_set(volume, "pvcRef",
                   json_pack("{ss ss}", "name", js_str(claim, ""), "namespace",
                             js_str(known, "namespace")));
        js_append(result, "volume", volume);
    }
    return result;
}

static void take_pod(struct kubelet_filter *filter, struct span stats, struct buf *out)
{
    const json_t *known = kubelet_filter_pod(filter, scan_str(stats, "podRef.namespace"),
                                             scan_str(stats, "podRef.name"));

    if (!known || !scan_is(stats, "podRef.uid", js_str(known, "hostUID")))
        return;

    const json_t *result = pod_to_tenant(known, js_parse(stats.start, stats.len, NULL));
    buf_printf(out, "%s%s", filter->pods_kept++ ? "," : "", js_dump(result));
}

static void take_piece(struct kubelet_filter *filter, struct span piece, struct buf *out)
{
    SCRATCH;

    if (filter->in_list) {
        take_pod(filter, piece, out);
    } else if (!filter->node && scan_get(piece, "nodeName").len) {
        const json_t *node = js_parse(piece.start, piece.len, NULL);
        SCRATCH_IN(&filter->arena);

        filter->node = js_pick(node, NODE_FIELDS);
    }
}

/* Whether `c` is outside every string. */
static bool is_syntax(struct kubelet_filter *filter, char c)
{
    bool was_in_string = filter->in_string;

    if (filter->is_escaped)
        filter->is_escaped = false;
    else if (c == '\\')
        filter->is_escaped = true;
    else if (c == '"')
        filter->in_string = !filter->in_string;
    return !was_in_string;
}

void kubelet_filter_summary(struct kubelet_filter *filter, struct buf *in, struct buf *out)
{
    size_t start = 0; /* of the piece that is under way */

    for (size_t at = filter->scanned; at < in->len; at++) {
        char c = in->data[at];
        size_t between = filter->in_list ? 2 : 1;

        if (filter->depth <= between)
            start = at;
        if (!is_syntax(filter, c))
            continue;
        if (c == '{' || c == '[') {
            if (!filter->has_begun)
                buf_add_str(out, "{\"pods\":[");
            filter->has_begun = true;
            filter->in_list |= filter->depth == 1 && c == '[';
            filter->depth++;
        } else if ((c == '}' || c == ']') && filter->depth) {
            if (--filter->depth == between)
                take_piece(filter, (struct span){in->data + start, at + 1 - start}, out);
            filter->in_list &= filter->depth > 1;
            if (!filter->depth)
                buf_printf(out, "],\"node\":%s}\n", js_dump(filter->node));
        }
    }
    buf_consume(in, filter->depth <= (filter->in_list ? 2u : 1u) ? in->len : start);
    filter->scanned = in->len;
}
