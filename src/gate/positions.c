#include "gate/positions.h"

#include "base/digest.h"
#include "base/int.h"

enum {
    MAX_COUNT = 4096
};

struct stretch {
    int64_t from, until;
};

/* What a watch is told does not depend on who asks. */
static const char *key_of(const struct request_info *info)
{
    return digest_sha256(scratch_printf("%s?%s", info->path, info->query));
}

void positions_clear(struct positions *positions)
{
    map_clear(&positions->by_target, free);
}

void positions_remember(struct positions *positions, const struct request_info *info,
                        const struct watch *watch)
{
    if (!watch->told || watch->position <= watch->told)
        return;
    if (positions->by_target.count >= MAX_COUNT)
        positions_clear(positions);

    struct stretch *known = map_ensure(&positions->by_target, key_of(info), sizeof *known);
    if (watch->told > known->until)
        *known = (struct stretch){watch->told, watch->position};
    else if (watch->position >= known->from)
        *known = (struct stretch){int_min(known->from, watch->told),
                                  int_max(known->until, watch->position)};
}

void positions_recall(const struct positions *positions, const struct request_info *info,
                      struct watch *watch)
{
    const struct stretch *known = map_get(&positions->by_target, key_of(info));

    if (known && watch->position >= known->from)
        watch->position = int_max(watch->position, known->until);
}
