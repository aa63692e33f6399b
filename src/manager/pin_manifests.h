/* A pin (desired_state.h) is an annotation, so it holds only a digest of each manifest's content.
 */
#pragma once

#include "base/json.h"

/* Replaces each content in these settings by its digest. */
void pin_manifests_shrink(json_t *settings);
/* Undoes that with the contents of `stored`, the settings in the tenant's ConfigMap, and of the
 * manager's `defaults`. A manifest that is in neither becomes the default of its name, or goes. */
void pin_manifests_restore(json_t *settings, const json_t *stored, const json_t *defaults);
