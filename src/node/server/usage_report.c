#include "node/server/usage_report.h"

#include "base/buf.h"
#include "base/int.h"
#include "node/cri/cri.h"
#include "node/resources/machine_stats.h"
#include "node/stats/samples.h"

#define CPU "_cpu_usage_seconds_total"
#define MEMORY "_memory_working_set_bytes"
#define NANOS 1e9

/* `families` has, by name and then by label set, {value, time}. */
static void add(json_t *families, const char *name, const char *labels, double value, int64_t time)
{
    json_t *family = js_ensure(families, name);
    const json_t *before = json_object_get(family, labels);

    json_object_set(family, labels,
                    json_pack("{sf sI}", "value",
                              value + json_number_value(js_get(before, "value")), "time",
                              int_max(time, js_int(before, "time"))));
}

static const char *label(const json_t *stats, const char *key)
{
    return js_str(js_entry(stats, "attributes.labels", key), "");
}

static void add_use(json_t *families, const char *level, const char *labels, const json_t *stats)
{
    add(families, scratch_printf("%s" CPU, level), labels,
        (double)js_int(stats, "cpu.usage_core_nano_seconds.value") / NANOS,
        js_int(stats, "cpu.timestamp") / CRI_NANOS);
    add(families, scratch_printf("%s" MEMORY, level), labels,
        (double)js_int(stats, "memory.working_set_bytes.value"),
        js_int(stats, "memory.timestamp") / CRI_NANOS);
}

static void add_container(json_t *families, const json_t *stats, int64_t started)
{
    const char *pod = samples_labels("namespace", label(stats, LABEL_POD_NAMESPACE), "pod",
                                     label(stats, LABEL_POD_NAME), NULL);
    const char *own = scratch_printf(
        "%s,%s", samples_labels("container", label(stats, LABEL_CONTAINER_NAME), NULL), pod);

    add_use(families, "container", own, stats);
    add_use(families, "pod", pod, stats);
    add(families, "container_start_time_seconds", own, (double)started / NANOS, 0);
}

const char *usage_report(const json_t *machine, const json_t *stats, const json_t *started)
{
    json_t *families = json_object();
    AUTO_BUF struct buf out = {0};

    add(families, "node" CPU, "", (double)js_int(machine, "cpuMillis") / SECOND,
        js_int(machine, "time"));
    add(families, "node" MEMORY, "",
        (double)(machine_stats_signal(machine, "memory.available", "capacity") -
                 machine_stats_signal(machine, "memory.available", "available")),
        js_int(machine, "time"));
    JS_EACH (item, js_get(stats, "stats")) {
        const json_t *start = json_object_get(started, js_str(item, "attributes.id"));

        if (start && js_get(item, "cpu") && js_get(item, "memory"))
            add_container(families, item, js_int(start, ""));
    }
    add(families, "resource_scrape_error", "", !stats, 0);
    JS_EACH_KEY (name, samples, families) {
        struct family family = {&out, name};

        JS_EACH_KEY (labels, sample, samples)
            samples_add(&family, labels, json_number_value(js_get(sample, "value")),
                        js_int(sample, "time"));
    }
    return buf_scratch(&out);
}
