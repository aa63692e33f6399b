/* An object's status.conditions. The executor keeps and stamps `lastTransitionTime`. */
#pragma once

#include "base/json.h"

json_t *condition_find(const json_t *object, const char *type);
bool condition_is_true(const json_t *object, const char *type);

/* Replaces the condition of the same type where it stands, or adds it at the end. */
void condition_put(json_t *object, json_t *condition);
/* Puts and returns a new condition. An empty or NULL `reason` or `message` is left out. */
json_t *condition_set(json_t *object, const char *type, const char *status, const char *reason,
                      const char *message);
void condition_remove(json_t *object, const char *type);
