#include "node/events.h"

#include "base/buf.h"

#include <string.h>

enum {
    /* While the API server is away, what comes after this much is dropped. */
    MAX_WAITING_BYTES = 256 << 10
};

struct events {
    struct reconciler *reconciler;
    struct map waiting; /* by the subject's UID: a buffer with a line of JSON for each */
    size_t bytes;
};

static void free_lines(void *lines)
{
    buf_free(lines);
    free(lines);
}

static void plan_events(struct plan *plan, void *context, const char *uid)
{
    struct events *events = context;
    struct buf *waiting = map_remove(&events->waiting, uid);

    if (!waiting)
        return;

    const char *lines = buf_scratch(waiting);
    events->bytes -= waiting->len;
    free_lines(waiting);
    for (const char *line; (line = text_next(&lines, '\n'));) {
        const json_t *event = js_parse_text(line);

        plan_event(plan, js_get(event, "subject"), js_str(event, "type"), js_str(event, "reason"),
                   "%s", js_str(event, "message"));
    }
}

static const char *field_path(const json_t *pod, const char *container)
{
    const char *lists = "initContainers containers ephemeralContainers";

    for (const char *list; container && (list = text_next(&lists, ' '));)
        if (js_find(js_get(js_get(pod, "spec"), list), "name", container))
            return scratch_printf("spec.%s{%s}", list, container);
    return NULL;
}

void events_add(struct node *node, const json_t *subject, const char *container, const char *type,
                const char *reason, const char *fmt, ...)
{
    SCRATCH;
    json_t *about =
        js_pick(subject, "apiVersion kind metadata.name metadata.namespace metadata.uid");
    va_list args;

    if (node->events->bytes > MAX_WAITING_BYTES)
        return;
    js_set_str(about, "fieldPath", field_path(subject, container));
    va_start(args, fmt);
    const char *line = js_dump(json_pack("{so ss ss so}", "subject", about, "type", type, "reason",
                                         reason, "message", js_string(scratch_vprintf(fmt, args))));
    va_end(args);

    buf_printf(map_ensure(&node->events->waiting, obj_uid(subject), sizeof(struct buf)), "%s\n",
               line);
    node->events->bytes += strlen(line) + 1;
    reconciler_enqueue(node->events->reconciler, obj_uid(subject));
}

bool node_events_start(struct node *node, struct err *err UNUSED)
{
    node->events = executor_alloc(node->executor, sizeof *node->events);
    node->events->reconciler = reconciler_new(node->executor, "kubelet", plan_events, node->events);
    executor_own_map(node->executor, &node->events->waiting, free_lines);
    return true;
}
