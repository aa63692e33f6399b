/* One key of a vcluster.yaml on its way to the settings. */
#pragma once

#include "base/yaml.h"

struct conversion {
    const struct yaml_tree *tree;
    json_t *settings, *notes;

    const char *path; /* of the key in hand */
    int line;
    const json_t *value, *parent;
    const char *to; /* from its rule */
};

struct conversion conversion_member(const struct conversion *it, const char *key);
struct conversion conversion_item(const struct conversion *it, size_t index);

/* Adds to a list or a mapping that is there already. If the settings refuse the value, it notes
 * why, and returns false. */
bool conversion_put(const struct conversion *it, const char *setting, const json_t *value);
/* `message` goes on from the key's name. */
void conversion_note(const struct conversion *it, const char *message);
/* `advice` may be NULL. */
void conversion_no_equal(const struct conversion *it, const char *advice);
/* The same for each member that holds something, but for the space-separated `known`. */
void conversion_no_equal_but(const struct conversion *it, const char *known);

/* Whether it asks for nothing: null, "", or a list or mapping with nothing else. */
bool conversion_is_empty(const json_t *value);
/* vCluster also takes some truth values as text. */
bool conversion_is(const json_t *value, bool truth);
