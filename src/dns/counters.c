#include "dns/counters.h"

#include "base/map.h"
#include "base/metrics.h"

static const struct metric dns_answers_metric = {"sublet_dns_answers_total", "DNS answers given."};
static const struct metric dns_forwarded_metric = {"sublet_dns_forwarded_total",
                                                   "DNS queries passed on."};
static const struct metric dns_dropped_metric = {"sublet_dns_dropped_total",
                                                 "DNS queries left unanswered."};

static struct {
    const struct metric *metric;
    const char *label;
    struct map kept; /* the label's value -> int64_t */
} counters[] = {
    [DNS_ANSWERS] = {&dns_answers_metric, "code"},
    [DNS_FORWARDED] = {&dns_forwarded_metric, "result"},
    [DNS_DROPPED] = {&dns_dropped_metric, "reason"},
};

static void (*on_count)(void *arg);
static void *on_count_arg;

void dns_count(enum dns_counter counter, const char *label)
{
    if (!on_count) {
        metrics_add(counters[counter].metric, 1, counters[counter].label, label, NULL);
        return;
    }
    ++*(int64_t *)map_ensure(&counters[counter].kept, label, sizeof(int64_t));
    on_count(on_count_arg);
}

void dns_counters_divert(void (*notify)(void *arg), void *arg)
{
    on_count = notify;
    on_count_arg = arg;
    for (size_t i = 0; i < COUNT(counters); i++)
        map_clear(&counters[i].kept, free);
}

json_t *dns_counters_take(void)
{
    json_t *taken = json_object();

    for (size_t i = 0; i < COUNT(counters); i++) {
        MAP_EACH (entry, &counters[i].kept)
            js_set_entry(taken, counters[i].metric->name, entry->key,
                         json_integer(*(int64_t *)entry->value));
        map_clear(&counters[i].kept, free);
    }
    return taken;
}

void dns_counters_add(const json_t *taken)
{
    for (size_t i = 0; i < COUNT(counters); i++)
        JS_EACH_KEY (value, count, js_get(taken, counters[i].metric->name))
            if (js_int(count, "") > 0 && js_int(count, "") <= INT32_MAX)
                metrics_add(counters[i].metric, js_int(count, ""), counters[i].label, value, NULL);
}
