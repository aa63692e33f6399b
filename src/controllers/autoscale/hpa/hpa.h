/* One round of one HorizontalPodAutoscaler, shared by the files of this folder. */
#pragma once

#include "controllers/autoscale/usage.h"
#include "controllers/lib/scale.h"
#include "net/loop.h"

/* Numbers with their times, oldest first, on the heap. */
struct hpa_log {
    struct hpa_entry {
        int64_t time, value;
    } * entries;
    size_t count;
};

/* What an autoscaler remembers from one round to the next. A restart forgets it. */
struct hpa_memory {
    char *uid, *selector;
    int64_t next_round, scaled_at, stabilized_at;
    bool emptied; /* its last write set the target to 0 */
    struct hpa_log proposals, changes;

    /* While it has a usage alarm, its rounds come by a timer that does not prevent sleep. */
    struct timer timer;
    struct reconciler *reconciler;
    char *key;
    uint64_t alarm_spec; /* a digest of the spec that the alarm is for */
};

struct hpa_reason {
    const char *reason, *message;
};

/* The outcome for one metric. */
struct hpa_proposal {
    const char *error; /* if set, nothing below is */
    int64_t replicas;
    json_t *current; /* a MetricValueStatus */
    /* If every pod was measured: the sums that ask for no other size, as a usage alarm has them. */
    json_t *range;
};

struct hpa_round {
    struct reconciler *reconciler;
    struct cluster *tenant;
    struct cache *autoscalers, *pods;
    struct usage *usage;
    struct usage_alarms *alarms;
    const struct map *memories; /* by key */
    struct hpa_memory *memory;
    const json_t *hpa;
    json_t *desired;
    struct scale scale;

    size_t metric_index;
    const json_t *metric, *source; /* its MetricSpec, and the member that the type selects */
    int64_t proposal;              /* the highest so far, or -1 */
    const char *deciding_metric;
    struct hpa_reason failure; /* of the first metric that failed */
    json_t *ranges;            /* of those metrics that have one */
    bool is_steady;
    int64_t new_size;
    const char *why;
};

/* metrics.c: fetches `round->metric`, and calls `hpa_take_proposal` unless it has to wait. */
void hpa_measure(struct plan *plan, struct hpa_round *round);
/* hpa.c */
void hpa_take_proposal(struct plan *plan, struct hpa_round *round, struct hpa_proposal proposal);

/* replicas.c. `samples` maps a pod's name to {value, time, window}, in thousandths. */
struct hpa_proposal hpa_propose_for_pods(const struct hpa_round *round, const json_t *samples,
                                         int64_t now);
struct hpa_proposal hpa_propose_for_value(const struct hpa_round *round, int64_t value);

/* behavior.c */
void hpa_log_add(struct hpa_log *log, int64_t time, int64_t value);
/* Records the proposal, and returns it after the stabilisation windows. */
int64_t hpa_stabilize(const struct hpa_round *round, int64_t now);
/* `size` within the rates and bounds. `why` is the ScalingLimited condition's. */
int64_t hpa_limit(const struct hpa_round *round, int64_t size, int64_t now, struct hpa_reason *why);

/* status.c: writes `round->desired`, unless it differs only by noise. */
void hpa_plan_status(struct plan *plan, const struct hpa_round *round);
/* The member of a MetricSpec or MetricStatus that its type selects, such as "containerResource". */
const char *hpa_member(const json_t *metric);
