#include "cli/session_flags.h"

#include "base/clock.h"
#include "spec/settings.h"

bool session_open(struct session *session, const struct args *args, const char *namespace_flag,
                  struct err *err)
{
    session->namespace = flags_get(args, namespace_flag);
    return (!session->namespace || settings_check_namespace(session->namespace, err)) &&
           session_connect(session, "host", flags_get(args, "kubeconfig"),
                           flags_get(args, "context"), err);
}

bool session_open_timed(struct session *session, const struct args *args, struct err *err)
{
    if (!clock_parse_duration(flags_get(args, "timeout"), &session->timeout) || !session->timeout)
        return flags_reject(args, "timeout", "a duration such as 10m", err);
    return session_open(session, args, "namespace", err);
}
