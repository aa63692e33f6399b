/* How large each ReplicaSet is to be. */
#include "controllers/workloads/deployment/rollout.h"

int64_t rollout_total_size(const struct rollout *rollout)
{
    int64_t total = 0;

    ROLLOUT_EACH (set, rollout)
        total += set->size;
    return total;
}

static bool answers_to_another_size(const struct rollout *rollout, const struct rollout_set *set)
{
    return set->size &&
           rollout_annotation(set, DESIRED_REPLICAS, rollout->replicas) != rollout->replicas;
}

bool rollout_was_scaled(const struct rollout *rollout)
{
    ROLLOUT_EACH (set, rollout)
        if (answers_to_another_size(rollout, set))
            return true;
    return false;
}

/* A set whose size stays must still take note of the Deployment's, or scaling would never end. */
static void resize(const struct rollout *rollout, struct rollout_set *set, int64_t size)
{
    if (size != set->size || answers_to_another_size(rollout, set))
        rollout_resize(rollout, set, size);
}

/* A status that lags may count pods that are already on their way out. */
static int64_t available(const struct rollout_set *set)
{
    return int_min(js_int(set->stored, "status.availableReplicas"), set->size);
}

struct share {
    struct rollout_set *set;
    int64_t rank; /* among sets of one size */
    int64_t size;
};

static int largest_first(const void *left, const void *right)
{
    const struct share *a = left, *b = right;

    return a->size != b->size ? int_compare(b->size, a->size) : int_compare(a->rank, b->rank);
}

static int64_t proportional_change(const struct rollout *rollout, const struct rollout_set *set)
{
    int64_t before = rollout_annotation(set, MAX_REPLICAS, 0);

    if (!rollout->replicas)
        return -set->size;
    if (!before)
        before = js_int(rollout->deployment, "status.replicas");
    if (!before)
        return 0;
    return (set->size * int_min(rollout->replicas + rollout->surge, INT32_MAX) + before / 2) /
               before -
           set->size;
}

static void scale_in_proportion(const struct rollout *rollout)
{
    int64_t allowed = rollout->replicas ? rollout->replicas + rollout->surge : 0;
    int64_t change = allowed - rollout_total_size(rollout), left = change;
    struct share *shares = scratch_alloc(rollout->count * sizeof *shares);
    size_t count = 0;

    /* Growth favours the newer set, and shrinking takes from the older. */
    ROLLOUT_EACH (set, rollout)
        if (set->size)
            shares[count++] = (struct share){
                set, change > 0 ? rollout->sets - set : set - rollout->sets, set->size};
    qsort(shares, count, sizeof *shares, largest_first);
    for (size_t i = 0; i < count && left; i++) {
        int64_t part = proportional_change(rollout, shares[i].set);

        part = change > 0 ? int_min(part, left) : int_max(part, left);
        shares[i].size += part;
        left -= part;
    }
    shares[0].size = int_max(shares[0].size + left, 0);
    for (size_t i = 0; i < count; i++)
        rollout_resize(rollout, shares[i].set, shares[i].size);
}

static bool is_saturated(const struct rollout *rollout, const struct rollout_set *set)
{
    return set && set->size == rollout->replicas && available(set) == rollout->replicas &&
           rollout_annotation(set, DESIRED_REPLICAS, -1) == rollout->replicas;
}

void rollout_scale(struct rollout *rollout)
{
    struct rollout_set *only = rollout->current;
    size_t active = 0;

    if (!rollout->count)
        return;
    if (!only)
        only = &rollout->sets[rollout->count - 1];
    ROLLOUT_EACH (set, rollout) {
        active += set->size > 0;
        only = set->size ? set : only;
    }
    if (active <= 1) {
        resize(rollout, only, rollout->replicas);
    } else if (is_saturated(rollout, rollout->current)) {
        ROLLOUT_EACH (set, rollout)
            resize(rollout, set, set == rollout->current ? set->size : 0);
    } else if (!js_is(rollout->deployment, "spec.strategy.type", "Recreate")) {
        scale_in_proportion(rollout);
    } else {
        ROLLOUT_EACH (set, rollout)
            resize(rollout, set, set->size);
    }
}

/* Takes up to `budget` pods from the old sets, oldest first. */
static void shrink_old(const struct rollout *rollout, int64_t budget, bool unavailable_only)
{
    ROLLOUT_EACH (set, rollout) {
        int64_t part = int_min(budget, set->size - (unavailable_only ? available(set) : 0));

        if (set != rollout->current && part > 0) {
            rollout_resize(rollout, set, set->size - part);
            budget -= part;
        }
    }
}

void rollout_roll(struct rollout *rollout)
{
    struct rollout_set *current = rollout->current;
    int64_t total = rollout_total_size(rollout), all_available = 0;
    int64_t room = int_max(rollout->replicas + rollout->surge - total, 0);
    int64_t size = int_min(current->size + room, rollout->replicas);
    int64_t floor = rollout->replicas - rollout->unavailable;

    if (size != current->size || !current->stored) {
        resize(rollout, current, size);
        return;
    }

    /* New pods that are not available yet may never be, so they free nothing. */
    int64_t spare = total - floor - (current->size - available(current));
    ROLLOUT_EACH (set, rollout)
        all_available += available(set);
    if (spare > 0) {
        shrink_old(rollout, spare, true);
        shrink_old(rollout, all_available - floor, false);
    }
}
