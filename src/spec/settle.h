/* From what someone chose to the complete settings of a tenant, with every check of their values.
 * `before` are those that it has, or NULL for a new tenant. */
#pragma once

#include "base/json.h"

struct settings_choice {
    json_t *given;          /* checked */
    bool has_file;          /* that stands for all settings */
    bool host_chooses_user; /* unless one is given */
    bool drops_manifests;   /* all but those that are given */
};

/* Flags change only what they name. A file stands for all the rest, but for what no default should
 * ever move: versions, images, storage, the deletion policy and a pause. */
json_t *settle_choice(const struct settings_choice *choice, const json_t *before, struct err *err);
/* The checks alone, of complete `settings` that were made from `given`. */
bool settle_check(const json_t *before, const json_t *given, const json_t *settings,
                  struct err *err);
/* Of those, the one that refuses sizes such as 500m or 512. An amount that stays as it was passes.
 */
bool settle_check_sizes(const json_t *before, const json_t *settings, struct err *err);
