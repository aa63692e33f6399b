#include "controllers/registry.h"

#include "controllers/autoscale/usage.h"
#include "controllers/lib/all_caches.h"

#define ROW(start, modes) {start, modes},

static const struct {
    void (*start)(const struct controllers *controllers);
    unsigned modes;
} rows[] = {CONTROLLERS(ROW)};

/* These would pile up Jobs, or act on the usage of pods that do not run. */
static bool rests(const struct controllers *controllers, void (*start)(const struct controllers *))
{
    return controllers->is_hibernating &&
           (start == cronjob_start || start == hpa_start || start == vpa_start);
}

void controllers_start(struct controllers *controllers, unsigned modes)
{
    controllers->usage = usage_start(controllers);
    if (modes & MODE_BUILT_IN)
        controllers->caches = all_caches_start(controllers);
    for (size_t i = 0; i < COUNT(rows); i++)
        if ((rows[i].modes & modes) == rows[i].modes && !rests(controllers, rows[i].start))
            rows[i].start(controllers);
}
