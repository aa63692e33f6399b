/* Whether the API server's audit log would have seen a request. In doubt, yes. */
#pragma once

#include "base/json.h"
#include "gate/request_info.h"

/* `rules` are those of an audit Policy. `user` is "" if it is not known. */
bool audit_policy_may_log(const json_t *rules, const struct request_info *info, const char *user);
