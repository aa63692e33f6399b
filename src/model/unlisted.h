/* A custom resource goes to the host as it is written, but for the paths that its rules list. An
 * unlisted reference would name the host's objects, such as the Secret with the tenant's keys. */
#pragma once

#include "base/json.h"

/* The path of the first field of `object` that has a reference's usual name and that `rules`, an
 * item of toHost.customResources, does not list. NULL if there is none. */
const char *unlisted_reference(const json_t *rules, const json_t *object);
