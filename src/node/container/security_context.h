/* From security contexts to the Security messages of cri.proto. Seccomp profiles of the type
 * Localhost are in `data_dir`/seccomp. */
#pragma once

#include "base/json.h"

json_t *security_context_of_sandbox(const json_t *pod);
/* `image` has its `uid` or `username`. `target` is the ID of the container whose processes it is to
 * see, or "". NULL if it must not run as the user that it would. */
json_t *security_context_of_container(const json_t *pod, const json_t *container,
                                      const json_t *image, const char *target, const char *data_dir,
                                      struct err *err);
/* By their dotted names. */
json_t *security_context_sysctls(const json_t *pod);
/* Whether a pod may set it: it must concern that pod alone. */
bool security_context_allows_sysctl(const json_t *pod, const char *dotted_name);
/* The container's appArmorProfile, or else its annotation's or its pod's; or NULL. */
const json_t *security_context_apparmor(const json_t *pod, const json_t *container);
