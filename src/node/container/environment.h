/* A container's environment variables. */
#pragma once

#include "node/pod/facts.h"

/* A map of names to values, or NULL with the words that the container's status is to show. */
json_t *environment_of(const struct pod_facts *facts, const json_t *container, struct err *err);
/* Replaces each $(NAME) that `variables` has; $$ is a dollar sign. */
const char *environment_expand(const char *text, const json_t *variables);
