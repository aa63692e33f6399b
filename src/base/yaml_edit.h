/* Changes a file that a person keeps, and leaves their comments, order and line ends as they are.
 */
#pragma once

#include "base/buf.h"
#include "base/json.h"

/* In the list at the top-level `key` of a YAML or JSON `text`, puts `item` in the place of the one
 * whose `name` field is `name`, or at the end; a NULL `item` removes it. A text that cannot be
 * changed line by line, such as JSON, is written anew with the same meaning. */
bool yaml_edit_item(struct buf *text, const char *key, const char *name, const json_t *item,
                    struct err *err);
