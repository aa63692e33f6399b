#include "cli/session_flags.h"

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
    return flags_duration(args, "timeout", 1, INT64_MAX, "a duration such as 10m",
                          &session->timeout, err) &&
           session_open(session, args, "namespace", err);
}
