/* What translators share. */
#pragma once

#include "sync/to_host/kind.h"

struct admission_call;

/* The first refusal stands. */
void translation_refuse(struct translation *translation, const char *field, const char *fmt, ...)
    PRINTF_LIKE(3, 4);
/* Gives the host's name to each name that `pattern` reaches in the copy. */
void translation_rename(struct translation *translation, const char *pattern);
/* Refuses unless the list `isolation.LIST` has `name` or "*". A NULL `name` is the host's default.
 */
void translation_check_class(struct translation *translation, const char *field, const char *name,
                             const char *list);
/* `claims` are from model/hostnames.h. Any other refusal stands before this one. */
void translation_check_hostnames(struct translation *translation, const json_t *claims);
/* Likewise for a custom resource, and for the references that its rules do not list. */
void translation_check_custom(struct translation *translation);
/* Tells the client what the host will not get. */
void translation_warn(const struct translation *translation, struct admission_call *call);
/* Refuses a field that is set, unless `isolation.SETTING` is true. */
void translation_check_unset(struct translation *translation, const char *field,
                             const char *setting);

/* The original with the status of its copy, whose messages are put in the tenant's names. */
json_t *translation_with_status(const struct translation *translation);
/* Rewrites an `observedGeneration` of the copy. Each side counts its own generations, so what
 * carries over is how far the controller is behind. */
void translation_carry_generation(const struct translation *translation, json_t *observed);
