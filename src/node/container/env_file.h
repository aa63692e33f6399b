/* The files behind `fileKeyRef`: lines of KEY='VALUE', which another container has written. */
#pragma once

#include "base/json.h"

/* "" if the key is absent. NULL if the text before it is malformed; the error quotes none of it. */
const char *env_file_value(const char *text, const char *key, struct err *err);

/* Names the value of a `fileKeyRef` among those that `env_files_read` finds. */
const char *env_file_key(const json_t *reference);
/* A background task's work: from {folder, references} to {values} or {error}. `folder` is the
 * pod's. An optional value that does not exist is left out. */
json_t *env_files_read(const json_t *order);
