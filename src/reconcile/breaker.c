#include "reconcile/breaker.h"

#include "base/alloc.h"
#include "base/arena.h"
#include "base/digest.h"

#include <string.h>

enum {
    REPEATS_ALLOWED = 5,
    FIELDS_TRACKED = 12,
    LEVELS_TRACKED = 8
};
/* Writes further apart than this are repairs, not a fight. */
#define MEMORY MINUTE
#define PAUSE (5 * MINUTE)

struct field {
    uint32_t path, value, writes;
    uint16_t within[LEVELS_TRACKED]; /* hashes of the paths that enclose it, or 0 */
    bool paused;
    int64_t until; /* of its pause, or else of being remembered */
};

struct history {
    struct field fields[FIELDS_TRACKED];
};

static bool is_paused(const struct field *field, int64_t now)
{
    return field->paused && field->until > now;
}

static void sweep(void *arg)
{
    struct breaker *breaker = arg;
    int64_t now = clock_monotonic();

    MAP_EACH (slot, &breaker->objects) {
        const struct history *history = slot->value;
        bool live = false;

        for (size_t i = 0; i < FIELDS_TRACKED; i++)
            live |= history->fields[i].until > now;
        if (!live)
            free(map_remove(&breaker->objects, slot->key));
    }
    if (breaker->objects.count)
        timer_start(&breaker->sweep, MEMORY);
}

/* The field's own slot, or else the least suspect one. */
static struct field *slot_for(struct history *history, uint32_t path, int64_t now)
{
    struct field *spare = history->fields;

    for (struct field *field = spare; field < history->fields + FIELDS_TRACKED; field++) {
        if (field->until <= now)
            *field = (struct field){0};
        if (field->path == path)
            return field;
        if (field->writes < spare->writes ||
            (field->writes == spare->writes && field->until < spare->until))
            spare = field;
    }
    return spare;
}

static uint16_t level_hash(const char *path)
{
    return (uint16_t)digest_number(path, NULL) | 1;
}

static struct field new_field(const char *path, uint32_t path_hash, uint64_t value_hash)
{
    struct field field = {path_hash, (uint32_t)value_hash};
    size_t level = 0;

    for (const char *end = path; *end && level < LEVELS_TRACKED && (end = strpbrk(end + 1, ".["));
         level++)
        field.within[level] = level_hash(scratch_strndup(path, end - path));
    return field;
}

/* A write to a list or map changes what is in it, which is then no other program's doing. */
static void forget_within(struct history *history, const char *path)
{
    uint16_t hash = level_hash(path);

    for (struct field *field = history->fields; field < history->fields + FIELDS_TRACKED; field++)
        for (size_t level = 0; level < LEVELS_TRACKED; level++)
            if (field->within[level] == hash)
                *field = (struct field){0};
}

void breaker_count(struct breaker *breaker, const char *uid, const char *path, uint64_t value_hash)
{
    struct history *history = map_ensure(&breaker->objects, uid, sizeof *history);
    uint32_t path_hash = (uint32_t)digest_number(path, NULL);
    int64_t now = clock_monotonic();

    if (!timer_pending(&breaker->sweep)) {
        breaker->sweep = (struct timer){sweep, breaker};
        timer_start(&breaker->sweep, MEMORY);
    }

    forget_within(history, path);

    struct field *field = slot_for(history, path_hash, now);
    if (field->path != path_hash || field->value != (uint32_t)value_hash)
        *field = new_field(path, path_hash, value_hash);
    field->writes++;
    field->until = now + MEMORY;
}

static struct field *find(const struct breaker *breaker, const char *uid, const char *path,
                          uint64_t value_hash)
{
    struct history *history = map_get(&breaker->objects, uid);
    uint32_t path_hash = history ? (uint32_t)digest_number(path, NULL) : 0;

    for (size_t i = 0; history && i < FIELDS_TRACKED; i++) {
        struct field *field = &history->fields[i];

        if (field->path == path_hash && field->value == (uint32_t)value_hash &&
            field->until > clock_monotonic())
            return field;
    }
    return NULL;
}

bool breaker_trip(struct breaker *breaker, const char *uid, const char *path, uint64_t value_hash)
{
    struct field *field = find(breaker, uid, path, value_hash);

    if (!field || field->writes < REPEATS_ALLOWED)
        return false;
    field->paused = true;
    field->until = clock_monotonic() + PAUSE;
    return true;
}

int64_t breaker_wait(const struct breaker *breaker, const char *uid, const char *path,
                     uint64_t value_hash)
{
    const struct field *field = find(breaker, uid, path, value_hash);

    return field && field->paused ? field->until - clock_monotonic() : 0;
}

bool breaker_is_tripped(const struct breaker *breaker, const char *uid)
{
    const struct history *history = map_get(&breaker->objects, uid);

    for (size_t i = 0; history && i < FIELDS_TRACKED; i++)
        if (is_paused(&history->fields[i], clock_monotonic()))
            return true;
    return false;
}

void breaker_free(struct breaker *breaker)
{
    timer_stop(&breaker->sweep);
    map_clear(&breaker->objects, free);
}
