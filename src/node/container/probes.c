#include "node/container/probes.h"

#include "base/digest.h"
#include "base/int.h"
#include "net/loop.h"
#include "node/container/handler.h"
#include "node/events.h"

/* A new container is asked early whether it is ready, however long the probe's period. */
#define EAGER_FOR (3 * SECOND)
#define EAGER_PERIOD (SECOND / 2)
/* Events expire, so a failure that lasts is told again. */
#define RETELL_AFTER (30 * MINUTE)

struct prober {
    struct pod_record *record;
    char *probe;
    struct timer next;
    struct attempt *attempt;
    int64_t began_at;
    bool passed, has_ever_passed;
    int64_t run;   /* of like results */
    uint64_t told; /* the hash of the failure that the last Event told of */
    int64_t told_at;
};

static int64_t setting(const json_t *probe, const char *field, int64_t usual)
{
    return js_int(probe, field) > 0 ? js_int(probe, field) : usual;
}

static int64_t period_of(const json_t *probe)
{
    return setting(probe, "periodSeconds", 10) * SECOND;
}

static void note_result(const struct prober *prober, const json_t *probe)
{
    const char *id = js_str(probe, "id");
    bool is_startup = js_is(probe, "kind", "Startup");

    if (js_is(probe, "kind", "Readiness"))
        record_note(prober->record, json_boolean(prober->passed), "instances.%s.ready", id);
    else if (!prober->passed)
        record_note(prober->record, json_string(is_startup ? "startup" : "liveness"),
                    "instances.%s.broken", id);
    else if (is_startup)
        record_note(prober->record, json_true(), "instances.%s.started", id);
}

static void tell(struct prober *prober, const json_t *probe, enum verdict verdict,
                 const char *output)
{
    static const char *const words[] = {
        [VERDICT_REDIRECTED] = "warning",
        [VERDICT_BAD_STATUS] = "failed",
        [VERDICT_FAILED] = "failed",
        [VERDICT_UNKNOWN] = "errored",
    };
    /* A redirect's text may have a new token each time. */
    uint64_t news = digest_number(verdict == VERDICT_REDIRECTED ? words[verdict] : output, NULL);

    if (news == prober->told && prober->began_at < prober->told_at + RETELL_AFTER)
        return;
    prober->told = news;
    prober->told_at = prober->began_at;
    events_add(prober->record->node, record_wanted(prober->record), js_str(probe, "name"),
               "Warning", verdict == VERDICT_REDIRECTED ? "ProbeWarning" : "Unhealthy",
               "%s probe %s: %s", js_str(probe, "kind"), words[verdict], output);
}

static void count(struct pod_record *record, const json_t *probe, enum verdict verdict)
{
    const char *result = verdict == VERDICT_PASSED    ? "successful"
                         : verdict == VERDICT_UNKNOWN ? "unknown"
                                                      : "failed";
    const char *key =
        scratch_printf("%s %s %s", js_str(probe, "name"), js_str(probe, "kind"), result);

    ++*(int64_t *)map_ensure(&record->probe_counts, key, sizeof(int64_t));
}

static void on_verdict(void *arg, enum verdict verdict, const char *output)
{
    struct prober *prober = arg;
    const json_t *probe = js_parse_text(prober->probe);
    bool passed = verdict <= VERDICT_REDIRECTED;
    bool is_eager = js_is(probe, "kind", "Readiness") && !prober->has_ever_passed && !passed &&
                    clock_now() < js_int(probe, "since") + EAGER_FOR;

    prober->attempt = NULL;
    count(prober->record, probe, verdict);
    timer_start(&prober->next,
                is_eager ? EAGER_PERIOD : prober->began_at + period_of(probe) - clock_monotonic());
    if (verdict != VERDICT_PASSED && !is_eager)
        tell(prober, probe, verdict, output);
    if (verdict == VERDICT_UNKNOWN)
        return;
    prober->run = passed == prober->passed ? prober->run + 1 : 1;
    prober->passed = passed;
    prober->has_ever_passed |= passed;
    prober->told = verdict == VERDICT_PASSED ? 0 : prober->told;
    if (prober->run >=
        (passed ? setting(probe, "successThreshold", 1) : setting(probe, "failureThreshold", 3)))
        note_result(prober, probe);
}

static void run_probe(void *arg)
{
    struct prober *prober = arg;
    const json_t *probe = js_parse_text(prober->probe);

    prober->began_at = clock_monotonic();
    prober->attempt =
        attempt_start(prober->record->node, js_str(probe, "id"), probe,
                      setting(probe, "timeoutSeconds", 1) * SECOND, on_verdict, prober);
}

static int64_t first_delay(const json_t *probe)
{
    int64_t delay = js_int(probe, "initialDelaySeconds") * SECOND;

    /* A probe that can kill gives the process a moment to come up. */
    if (!js_is(probe, "kind", "Readiness"))
        delay = int_max(delay, js_is(probe, "kind", "Startup") ? SECOND : period_of(probe));
    return js_int(probe, "since") + delay - clock_now();
}

static void prober_free(struct prober *prober)
{
    attempt_cancel(prober->attempt);
    timer_stop(&prober->next);
    free(prober->probe);
    free(prober);
}

void probes_keep(struct pod_record *record, const json_t *wanted)
{
    json_t *keys = json_object();

    JS_EACH (probe, wanted) {
        const char *key = scratch_printf("%s %s", js_str(probe, "id"), js_str(probe, "kind"));
        struct map_entry *slot = map_entry(&record->probes, key);

        json_object_set(keys, key, json_true());
        if (!slot->value) {
            struct prober *prober = NEW(struct prober);

            *prober = (struct prober){record, xstrdup(js_dump(probe)), {run_probe, prober}};
            timer_start(&prober->next, first_delay(probe));
            slot->value = prober;
        }
    }
    MAP_EACH (slot, &record->probes)
        if (!json_object_get(keys, slot->key))
            prober_free(map_remove(&record->probes, slot->key));
}
