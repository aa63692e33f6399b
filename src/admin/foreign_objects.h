/* Whether deleting a tenant's namespace would take others' objects along. */
#pragma once

#include "admin/host_survey.h"

/* For an examiner: those objects, of any kind, each as "Kind NAME". */
json_t *occupants_find(struct census *census, const char *tenant, const char *namespace);
/* From such a census: why the namespace must stay, or NULL. */
const char *occupants_objection(const struct census *census);
