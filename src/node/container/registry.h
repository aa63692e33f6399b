/* Images' names, and the credentials for their registries. */
#pragma once

#include "base/json.h"

/* With ":latest" if it has neither tag nor digest; NULL if it is malformed. */
const char *registry_tagged(const char *image);
/* Its full name without tag or digest, such as "docker.io/library/nginx". */
const char *registry_repository(const char *image);
/* Whether a key of a Docker configuration, such as "*.example.com/team", stands for `image`. */
bool registry_matches(const char *pattern, const char *image);
/* Likewise for each key of `entries`: their logins as the Auth of cri.proto, the closest first. */
json_t *registry_logins(const char *image, const json_t *entries);
/* What those of `secrets` that are Docker configurations hold for `image`, as the Auth of
 * cri.proto: secret by secret, and in each the closest match first. */
json_t *registry_credentials(const char *image, const json_t *secrets);
