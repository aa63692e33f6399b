/* A rotation that a tenant has yet to carry out. It is a file in the data folder, which `serve`
 * looks for when it starts and when it is asked for its status. keyring.h has its fields. */
#pragma once

#include "base/json.h"

/* NULL if there is none. */
json_t *rotation_request_read(const char *data_dir);
/* What of it the keyring's `record` does not show as done, or NULL. */
json_t *rotation_request_pending(const char *data_dir, const json_t *record);
/* Adds `request` to the one that is there, and gives the result a new id. */
bool rotation_request_add(const char *data_dir, const json_t *request, struct err *err);
void rotation_request_remove(const char *data_dir);
/* What the counters of `config` ask for beyond those of the keyring's `record`, or NULL. */
json_t *rotation_request_of_config(const json_t *config, const json_t *record);
