/* Translates the vcluster.yaml of vCluster 0.20 and later. All of it is in scratch memory. */
#pragma once

#include "base/yaml.h"

/* {settings, notes}, or NULL for a document of another sort. Each note is {line, key, message}, in
 * the order of the lines. None quotes a value, since the file may hold passwords. */
json_t *vcluster_convert(const struct yaml_tree *tree, struct err *err);
