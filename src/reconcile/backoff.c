#include "base/digest.h"
#include "reconcile/internal.h"

enum {
    FREE_CONFLICTS = 4,
    EAGER_RETRIES = 30
};
/* A changed request need not sit out the back-off, but may not spin either. */
#define SHORTEST_HOLD SECOND

struct backoff *backoff_find(struct backoff *backoffs, const char *id)
{
    while (backoffs && !text_eq(backoffs->id, id))
        backoffs = backoffs->next;
    return backoffs;
}

const struct backoff *backoff_refused(const struct backoff *backoffs)
{
    while (backoffs && !backoffs->refusal)
        backoffs = backoffs->next;
    return backoffs;
}

static uint64_t fingerprint(const struct action *action)
{
    SCRATCH;

    return digest_number(js_dump(action->desired ? action->desired : action->body), NULL);
}

int64_t backoff_wait(const struct action *action)
{
    struct backoff *backoff = backoff_find(*action->run->backoffs, action->id);

    if (!backoff)
        return 0;
    backoff->wanted_by = action->run->serial;

    int64_t delay = backoff->delay;
    if (delay > SHORTEST_HOLD && backoff->fingerprint != fingerprint(action))
        delay = SHORTEST_HOLD;

    int64_t left = backoff->failed_at + delay - clock_monotonic();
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

struct backoff *backoff_add(const struct action *action, enum failure failure)
{
    struct backoff *backoff = backoff_find(*action->run->backoffs, action->id);

    if (!backoff) {
        backoff = NEW(struct backoff);
        *backoff = (struct backoff){*action->run->backoffs, xstrdup(action->id)};
        *action->run->backoffs = backoff;
    } else if (backoff->failed_in == action->run->serial) {
        return backoff; /* a batch of like creates fails once */
    }

    int64_t delay = delay_after(failure, backoff->failures++);
    backoff->delay = delay + (int64_t)random_below(delay / 8 + 1);
    backoff->failed_at = clock_monotonic();
    backoff->fingerprint = fingerprint(action);
    backoff->failed_in = action->run->serial;
    backoff->wanted_by = action->run->serial;
    return backoff;
}

static void drop(struct backoff **link)
{
    struct backoff *backoff = *link;

    *link = backoff->next;
    free(backoff->id);
    free(backoff->refusal);
    free(backoff->failure);
    free(backoff);
}

void backoff_release(const struct action *action)
{
    struct backoff **link = action->run->backoffs;

    while (*link && !text_eq((*link)->id, action->id))
        link = &(*link)->next;
    if (*link && (*link)->failed_in != action->run->serial)
        drop(link);
}

void backoff_sweep(struct backoff **backoffs, const struct run *run)
{
    while (*backoffs) {
        if (!run || (*backoffs)->wanted_by != run->serial)
            drop(backoffs);
        else
            backoffs = &(*backoffs)->next;
    }
}
