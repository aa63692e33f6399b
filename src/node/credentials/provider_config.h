/* Upstream's CredentialProviderConfig, which names the programs that know registries' passwords. */
#pragma once

#include "base/json.h"

/* `path` is a file, or a folder of .json, .yaml and .yml files. Returns their providers in scratch
 * memory, each with `program`: its path in `program_folder`. */
json_t *provider_config_load(const char *path, const char *program_folder, struct err *err);
