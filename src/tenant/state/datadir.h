/* A tenant's data folder: who it belongs to, and the lock that keeps a second sublet out. */
#pragma once

#include "base/err.h"
#include "base/json.h"

/* In place of a host namespace, for a tenant with private nodes. No namespace has this name. */
#define DATADIR_NO_HOST "-"
#define DATADIR_IDENTITY "tenant.json"
/* An empty file that each restore leaves: the state may be older than the host's objects. */
#define DATADIR_RESTORED "restored"

struct datadir {
    char *path; /* absolute */
    int fd;     /* holds the lock; -1 while the folder does not exist */
    bool is_new;
    bool is_damaged; /* it was refused, being a tenant's folder that no longer says whose */
    char *name, *host_namespace;
    char *kube_version; /* the one that served last, or NULL */
    char *storage;      /* where its state is, as JSON (see storage.h); NULL before it has any */
};

/* Changes nothing. A folder that exists is locked, and must be this tenant's or nobody's.
 * `host_namespace` may be NULL: the folder's, or the default. Close it also after a failure. */
bool datadir_open(struct datadir *dir, const char *path, const char *name,
                  const char *host_namespace, struct err *err);
/* Reads whose folder it is, without the lock. Close it also after a failure. */
bool datadir_inspect(struct datadir *dir, const char *path, struct err *err);
/* Creates whatever is missing. */
bool datadir_claim(struct datadir *dir, struct err *err);
bool datadir_set_kube_version(struct datadir *dir, const char *version, struct err *err);
bool datadir_set_storage(struct datadir *dir, const char *storage, struct err *err);
void datadir_close(struct datadir *dir);

/* Both in scratch memory. */
const char *datadir_path(const struct datadir *dir, const char *name);
/* Where the Unix socket run/`name` is, for sublet and its children, until the folder is closed.
 * However deep the folder, this fits a socket address and needs no escaping in a URL or in YAML. */
const char *datadir_socket_path(const struct datadir *dir, const char *name);

/* Replaces one of the folder's files, which only its owner may read. */
bool datadir_write(const struct datadir *dir, const char *name, const char *text, struct err *err);
/* The files under pki/ whose names `is_wanted` accepts, in base64 by their names. NULL on failure.
 */
json_t *datadir_read_keys(const struct datadir *dir, bool (*is_wanted)(const char *name),
                          struct err *err);
/* One of its records, or a pod's settings. NULL if the file is missing or holds no JSON. */
json_t *datadir_read_json(const char *path);
