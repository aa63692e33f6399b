/* Whether deleting a tenant's namespace would take others' objects along. */
#pragma once

#include "admin/host_survey.h"

/* For a check: those objects, of any kind, each as "Kind NAME". */
json_t *foreign_objects_find(struct host_survey *survey, const char *tenant, const char *namespace);
/* From such a survey: why the namespace must stay, or NULL. */
const char *foreign_objects_objection(const struct host_survey *survey);
