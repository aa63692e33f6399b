#include "base/digest.h"
#include "reconcile/internal.h"

enum {
    FREE_CONFLICTS = 4,
    EAGER_RETRIES = 30
};
/* A changed request need not sit out the back-off, but may not spin either. */
#define SHORTEST_HOLD SECOND

struct hold *backoff_find(struct hold *holds, const char *id)
{
    while (holds && !text_eq(holds->id, id))
        holds = holds->next;
    return holds;
}

const struct hold *backoff_refused(const struct hold *holds)
{
    while (holds && !holds->refusal)
        holds = holds->next;
    return holds;
}

static uint64_t fingerprint(const struct action *action)
{
    SCRATCH;

    return digest_number(js_dump(action->desired ? action->desired : action->body), NULL);
}

int64_t backoff_wait(const struct action *action)
{
    struct hold *hold = backoff_find(*action->run->holds, action->id);

    if (!hold)
        return 0;
    hold->wanted_by = action->run->serial;

    int64_t delay = hold->delay;
    if (delay > SHORTEST_HOLD && hold->fingerprint != fingerprint(action))
        delay = SHORTEST_HOLD;

    int64_t left = hold->failed_at + delay - clock_monotonic();
    return left > 0 ? left : 0;
}

static int64_t delay_after(enum failure failure, unsigned earlier)
{
    switch (failure) {
    case FAILURE_CONFLICT:
        return earlier < FREE_CONFLICTS ? 0 : clock_backoff(earlier - FREE_CONFLICTS, 20, MINUTE);
    case FAILURE_PASSING:
        return clock_backoff(earlier, 200, 10 * SECOND);
    case FAILURE_REFUSED:
        return clock_backoff(earlier, SECOND / 2, earlier < EAGER_RETRIES ? 16 * SECOND : MINUTE);
    default:
        return 10 * MINUTE;
    }
}

struct hold *backoff_add(const struct action *action, enum failure failure)
{
    struct hold *hold = backoff_find(*action->run->holds, action->id);

    if (!hold) {
        hold = NEW(struct hold);
        *hold = (struct hold){*action->run->holds, xstrdup(action->id)};
        *action->run->holds = hold;
    } else if (hold->failed_in == action->run->serial) {
        return hold; /* a batch of like creates fails once */
    }

    int64_t delay = delay_after(failure, hold->failures++);
    hold->delay = delay + (int64_t)random_below(delay / 8 + 1);
    hold->failed_at = clock_monotonic();
    hold->fingerprint = fingerprint(action);
    hold->failed_in = action->run->serial;
    hold->wanted_by = action->run->serial;
    return hold;
}

static void drop(struct hold **link)
{
    struct hold *hold = *link;

    *link = hold->next;
    free(hold->id);
    free(hold->refusal);
    free(hold->failure);
    free(hold);
}

void backoff_release(const struct action *action)
{
    struct hold **link = action->run->holds;

    while (*link && !text_eq((*link)->id, action->id))
        link = &(*link)->next;
    if (*link && (*link)->failed_in != action->run->serial)
        drop(link);
}

void backoff_sweep(struct hold **holds, const struct run *run)
{
    while (*holds) {
        if (!run || (*holds)->wanted_by != run->serial)
            drop(holds);
        else
            holds = &(*holds)->next;
    }
}
