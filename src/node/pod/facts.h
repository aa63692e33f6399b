/* What a pod's variables and files are made from. */
#pragma once

#include "base/json.h"

struct pod_facts {
    const json_t *pod; /* with the addresses in its status, as far as they are known */
    const json_t *allocatable;
    const json_t *config_maps, *secrets; /* by name; one that is absent does not exist */
    const json_t *service_variables;
    const json_t *tokens; /* by `volume_token_key` */
    const json_t *bound;  /* the PersistentVolume behind each claim, by the pod's name for it */
    const json_t *file_values; /* by `env_file_key` */
};
