/* Images' names, and the credentials for their registries. */
#pragma once

#include "base/json.h"

/* With ":latest" if it has neither tag nor digest; NULL if it is malformed. */
const char *registry_tagged(const char *image);
/* What those of `secrets` that are Docker configurations hold for `image`, as the Auth of
 * cri.proto: secret by secret, and in each the closest match first. */
json_t *registry_credentials(const char *image, const json_t *secrets);
