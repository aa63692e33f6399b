/* The tenants that a command line chooses, by their labels and by what `list` shows of them. */
#pragma once

#include "cli/flags.h"
#include "kube/session.h"

// clang-format off
#define SELECTION_FLAGS                                                                            \
    {"selector", "LABELS", "Only tenants with these labels, as for kubectl", .letter = 'l'},       \
    {"field-selector", "FIELDS", "Only tenants with these fields, such as state=asleep,owner!=ci"}
// clang-format on

struct selection {
    const json_t *labels; /* a LabelSelector, or NULL */
    const json_t *fields; /* each {key, value, differs}; or NULL */
};

bool selection_parse(const struct args *args, struct selection *selection, struct err *err);
/* `tenant` is an item of admin/listing.h. */
bool selection_matches(const struct selection *selection, const json_t *tenant);
/* Those items, from the namespace of -n or else from wherever the user may look. */
json_t *selection_list(const struct selection *selection, struct session *session, struct err *err);
