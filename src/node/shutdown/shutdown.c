#include "node/shutdown/shutdown.h"

#include "base/int.h"
#include "base/log.h"
#include "model/pod.h"
#include "net/loop.h"
#include "node/events.h"
#include "node/pod/pods.h"
#include "node/shutdown/logind.h"

#define REASON "Terminated"
#define MESSAGE "Pod was terminated in response to imminent node shutdown."
#define CHECK_PERIOD (SECOND / 5)

struct shutdown {
    void (*on_change)(struct node *node);
    struct logind *logind;
    size_t stage;
    int64_t deadline; /* of that stage; monotonic */
    struct timer check;
};

static json_t *stage_of(int64_t priority, int64_t period)
{
    return json_pack("{sI sI}", "priority", priority, "period", period);
}

json_t *shutdown_stages_of(int64_t period, int64_t critical_part)
{
    return period ? json_pack("[oo]", stage_of(0, period - critical_part),
                              stage_of(SYSTEM_PRIORITY, critical_part))
                  : json_array();
}

static int lowest_first(const json_t *a, const json_t *b, void *arg UNUSED)
{
    return int_compare(js_int(a, "priority"), js_int(b, "priority"));
}

json_t *shutdown_stages_parse(const char *text)
{
    json_t *stages = json_array();

    for (const char *item; (item = text_next(&text, ','));) {
        const char *number = text_next(&item, '=');
        int64_t priority, period;

        if (!number || !text_to_int(number, &priority) || *item != '=' ||
            !clock_parse_duration(item + 1, &period))
            return NULL;
        JS_EACH (other, stages)
            if (js_int(other, "priority") == priority)
                return NULL;
        json_array_append(stages, stage_of(priority, period));
    }
    js_sort(stages, lowest_first, NULL);
    return json_array_size(stages) ? stages : NULL;
}

static size_t stage_for(const struct node *node, const json_t *pod)
{
    size_t found = 0;

    JS_EACH (stage, node->options.shutdown_stages)
        if (js_int(stage, "priority") <= js_int(pod, "spec.priority"))
            found = stage_index;
    return found;
}

static int64_t period_of(const struct node *node, size_t stage)
{
    return js_int(json_array_get(node->options.shutdown_stages, stage), "period");
}

/* A pod that is ending for another reason keeps that, and only gets less time. */
static void end_pod(struct pod_record *record, int64_t grace)
{
    json_t *ending = js_get(record_notes(record), "ending");

    if (!ending)
        ending = json_pack("{ss ss ss sb}", "reason", REASON, "message", MESSAGE, "disruption",
                           MESSAGE, "maySucceed", true);
    js_set_int(ending, "grace", int_min(grace, js_int_or(ending, "grace", INT64_MAX)));
    record_note(record, ending, "ending");
}

/* Its volumes are unmounted, and its controller can see that it needs a successor. */
static bool is_settled(const struct pod_record *record)
{
    const json_t *stored = record->is_static ? NULL : record_stored(record);

    return record->is_cleared && (!stored || pod_is_finished(stored));
}

/* Ends the pods of the current stage. False once none of them is left to wait for. */
static bool run_stage(struct node *node)
{
    size_t stage = node->shutdown->stage;
    bool waits = false;

    MAP_EACH (slot, &node->pods->records) {
        struct pod_record *record = slot->value;
        SCRATCH;

        if (!js_bool(record_notes(record), "admitted") ||
            stage_for(node, record_wanted(record)) != stage)
            continue;
        if (!record->is_finished)
            end_pod(record, period_of(node, stage) / SECOND);
        waits |= !is_settled(record);
    }
    return waits;
}

static void begin_stage(struct node *node, size_t stage)
{
    node->shutdown->stage = stage;
    node->shutdown->deadline = clock_monotonic() + period_of(node, stage);
}

static void check(void *arg)
{
    struct node *node = arg;
    struct shutdown *shutdown = node->shutdown;

    for (; shutdown->stage < json_array_size(node->options.shutdown_stages);
         begin_stage(node, shutdown->stage + 1))
        if (run_stage(node) && clock_monotonic() < shutdown->deadline) {
            timer_start(&shutdown->check, CHECK_PERIOD);
            return;
        }
    log_info("the machine may shut down now");
    logind_release(shutdown->logind);
}

/* No controller would replace them. Each is forgotten, and then read from its file again. */
static void restart_static_pods(struct node *node)
{
    MAP_EACH (slot, &node->pods->records) {
        struct pod_record *record = slot->value;
        const json_t *notes = record->is_static && !record->is_gone ? record_notes(record) : NULL;

        if (js_is(notes, "ending.reason", REASON) ||
            js_is(notes, "rejected.reason", "NodeShutdown"))
            record_abandon(record, NULL);
    }
}

static void on_state(void *arg, bool is_shutting_down)
{
    struct node *node = arg;
    const json_t *own = cache_get(node->node_cache, node->options.name);

    if (is_shutting_down == node->is_shutting_down)
        return;
    node->is_shutting_down = is_shutting_down;
    log_info(is_shutting_down ? "the machine is shutting down; ending its pods"
                              : "the machine's shutdown was called off");
    if (own)
        events_add(node, own, NULL, "Normal", "Shutdown", "Shutdown manager detected shutdown %s",
                   is_shutting_down ? "event" : "cancellation");
    node->shutdown->on_change(node);
    if (is_shutting_down) {
        begin_stage(node, 0);
        check(node);
    } else {
        timer_stop(&node->shutdown->check);
        restart_static_pods(node);
    }
}

bool shutdown_start(struct node *node, void (*on_change)(struct node *node), struct err *err)
{
    int64_t total = 0;

    node->shutdown = NEW_WITH(struct shutdown, on_change, .check = {check, node});
    JS_EACH (stage, node->options.shutdown_stages)
        total += js_int(stage, "period");
    if (!total)
        return true;
    node->shutdown->logind = logind_new(total, on_state, node, err);
    return node->shutdown->logind;
}

void shutdown_stop(struct node *node)
{
    timer_stop(&node->shutdown->check);
    logind_free(node->shutdown->logind);
    free(node->shutdown);
}
