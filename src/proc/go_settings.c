#include "proc/go_settings.h"

#include "base/int.h"

#include <inttypes.h>
#include <sched.h>

/* For sublet itself. */
#define OWN_MEMORY (INT64_C(32) << 20)

static void add_setting(json_t *settings, const char *name, int64_t value)
{
    if (value > 0 && !getenv(name))
        js_add_str(settings, scratch_printf("%s=%" PRId64, name, value));
}

json_t *go_settings(struct cgroup_limits limits, int64_t cpus)
{
    json_t *settings = json_array();

    add_setting(settings, "GOGC", 25);
    /* The rest is for the program's code, the kernel's buffers and what Go does not count. */
    add_setting(settings, "GOMEMLIMIT", limits.memory - limits.memory / 8 - OWN_MEMORY);
    /* With one, a collection would stop all requests. */
    if (limits.cpus && int_max(limits.cpus, 2) < cpus)
        add_setting(settings, "GOMAXPROCS", int_max(limits.cpus, 2));
    return settings;
}

json_t *go_settings_own(void)
{
    cpu_set_t cpus;

    return go_settings(cgroup_limits_read(""),
                       sched_getaffinity(0, sizeof cpus, &cpus) ? INT64_MAX : CPU_COUNT(&cpus));
}
