#include "controllers/registry.h"

#include "controllers/autoscale/usage.h"
#include "controllers/lib/all_caches.h"

#define ROW(start, modes) {start, modes},

static const struct {
    void (*start)(const struct controllers *controllers);
    unsigned modes;
} rows[] = {CONTROLLERS(ROW)};

void controllers_start(struct controllers *controllers, unsigned modes)
{
    controllers->usage = usage_start(controllers);
    if (modes & MODE_BUILT_IN)
        controllers->caches = all_caches_start(controllers);
    for (size_t i = 0; i < COUNT(rows); i++)
        if ((rows[i].modes & modes) == rows[i].modes)
            rows[i].start(controllers);
}
