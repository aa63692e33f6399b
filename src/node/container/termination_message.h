#pragma once

#include "base/json.h"

#define ANNOTATION_MESSAGE_PATH "io.kubernetes.container.terminationMessagePath"
#define ANNOTATION_MESSAGE_POLICY "io.kubernetes.container.terminationMessagePolicy"

/* The message of a container that has exited, from its CRI status: the runtime's own, followed by
 * what it left in its termination file or, if it asks for that, the end of its log. Or NULL. */
const char *termination_message(const json_t *container);
