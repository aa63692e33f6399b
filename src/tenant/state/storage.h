/* Where a tenant keeps its state: in the built-in store, or in etcd. */
#pragma once

#include "store/state.h"
#include "tenant/tenant.h"

#define STATE_FILE "state.db"

/* Steps. The first changes nothing, and refuses a folder whose state is in the other store. */
bool storage_check(struct tenant *tenant, struct err *err);
bool storage_open(struct tenant *tenant, struct err *err);
bool storage_listen(struct tenant *tenant, struct err *err);
void storage_close(struct tenant *tenant);
/* Once the API server has worked with it. */
bool storage_record(struct tenant *tenant, struct err *err);

void storage_add_args(const struct tenant *tenant, json_t *command);
/* The last value that the configuration gives the API server for a flag, or else `value`. */
const char *storage_extra_arg(const json_t *config, const char *flag, const char *value);

/* The record that a data folder keeps: `kind` ("builtin" or "etcd"), `prefix`, and for etcd how to
 * reach it. `etcd_servers` may be NULL. */
json_t *storage_describe(const struct datadir *dir, const char *etcd_servers,
                         const struct etcd_options *etcd, const json_t *config);
/* The one that `serve` was asked for. */
json_t *storage_wanted(const struct tenant *tenant);
/* The folder's record. NULL, with the reason, if it has no usable state. */
json_t *storage_of(const struct datadir *dir, struct err *err);
bool storage_is_etcd(const json_t *storage);
/* `file` is the database, if the store is the built-in one. */
struct state *storage_open_state(const json_t *storage, const char *file, struct err *err);

/* While a restore replaces the folder's files, this is its record. */
#define STORAGE_RESTORING "{\"kind\":\"restoring\"}"
