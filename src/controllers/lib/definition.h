/* Installs the definition of a kind that a built-in controller serves. One that the tenant has
 * installed itself is left as it is. */
#pragma once

#include "controllers/controllers.h"

/* For writing a schema. */
#define TEXT "{type: string}"
#define ONE_OF(values) "{type: string, enum: [" values "]}"
#define LIST(items) "{type: array, items: " items "}"
#define OBJECT(required, fields)                                                                   \
    "{type: object, required: [" required "], properties: {" fields "}}"

/* `objects` is the kind's cache. `yaml` is static, and holds all of the definition but its name. */
void definition_install(const struct controllers *controllers, struct cache *objects,
                        const char *yaml);
