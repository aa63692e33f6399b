#pragma once

#include "base/json.h"

/* A LabelSelector against a map of labels. NULL matches nothing, {} everything. */
bool selector_matches(const json_t *selector, const json_t *labels);
/* A plain map of required labels, as in a Service or a nodeSelector. Empty matches everything. */
bool selector_map_matches(const json_t *required, const json_t *labels);
/* One {key, operator, values}, of a label selector or a node selector term. */
bool selector_requirement_matches(const json_t *requirement, const json_t *labels);
/* A NodeSelector against a Node's name and labels. NULL matches every Node. */
bool selector_node_matches(const json_t *selector, const char *name, const json_t *labels);

/* Between a LabelSelector and the text form, "a=b,c in (d,e),!f". NULL if the text is malformed. */
json_t *selector_parse(const char *text);
const char *selector_format(const json_t *selector);
