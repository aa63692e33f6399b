#include "cli/monitoring.h"

#include "base/log.h"
#include "base/text.h"

bool monitoring_apply(const struct args *args, struct address *health_listen, struct err *err)
{
    enum log_level level;

    if (!address_parse(health_listen, flags_get(args, "health-listen")))
        return flags_reject(args, "health-listen",
                            "an IP address and a port, such as 127.0.0.1:8443", err);
    if (!log_parse_level(flags_get(args, "log-level"), &level))
        return flags_reject(args, "log-level", "debug, info, warn or error", err);
    log_set_level(level);
    log_set_json(text_eq(flags_get(args, "log-format"), "json"));
    return true;
}
