#include "cli/location_flags.h"

#include "cli/common_flags.h"
#include "config/checks.h"

bool location_flags_read(const struct args *args, const char *name, struct location *location,
                         struct err *err)
{
    const char *secret = flags_get(args, "s3-secret");
    AUTO_SESSION struct session session = {0};

    location->name = name;
    if (!location_is_url(name))
        return check_absent(args, "s3-secret", "an s3:// URL", err);
    if (!text_eq(js_str(js_string(name), ""), name) || check_bucket_url(js_string(name)))
        return err_set(err, ERR_USAGE, "expected %s", check_bucket_url(NULL));
    if (!secret)
        return s3_access_from_environment(&location->access, err);
    if (check_host_key(js_string(secret)))
        return flags_reject(args, "s3-secret", check_host_key(NULL), err);
    return session_open_timed(&session, args, err) &&
           s3_access_from_secret(&location->access, &session,
                                 session.namespace ? session.namespace : session.context_namespace,
                                 secret, err);
}
