/* Whether deleting a tenant's namespace would take others' objects along. */
#pragma once

#include "admin/host_survey.h"

/* For a check: why the namespace must stay, or NULL. */
const char *foreign_objects_objection(struct host_survey *survey, const char *tenant,
                                      const char *namespace);
