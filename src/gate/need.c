#include "gate/need.h"

#include "base/clock.h"

void need_free(struct need *need)
{
    free(need->user);
    free(need->request);
    free(need->why);
}

json_t *need_json(const struct need *need)
{
    json_t *entry =
        json_pack("{so ss ss ss ss}", "request", js_string(need->request), "why", need->why,
                  "address", address_text(&need->peer), "ip", address_ip(&need->peer), "time",
                  clock_format(clock_now() - (clock_monotonic() - need->at)));

    if (*need->user)
        js_set_str(entry, "user", need->user);
    return entry;
}
