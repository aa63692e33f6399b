/* The record of a tenant's rotations (docs/internals/keys.md). It is one file beside the keys, and
 * holds each key that a rotation made, so that a rotation is one write. Calls that take a folder
 * touch the disk: keep them off the loop. */
#pragma once

#include "base/json.h"

#define KEYRING_FILE "rotation.json"

/* A tenant's administrator can have anything signed by this one, through a signing request. */
#define TENANT_CA "ca"
/* Signs the certificates of kubeconfigs and nothing else, so that they can be revoked alone. */
#define CLIENT_CA "client-ca"
#define FRONT_PROXY_CA "front-proxy-ca"
/* Signs only what sublet asks for, so the API server and sublet's endpoints know each other by it.
 */
#define PRIVATE_CA "private-ca"
/* Signs what private nodes serve with. A node states its own addresses, so the tenant's authority
 * would let one pass for the API server. */
#define NODE_CA "node-ca"
#define ACCOUNT_KEY "service-account"

/* What can be rotated. A request has each that it asks for under "overlaps", in milliseconds. */
#define KEYRING_CREDENTIALS "credentials"
#define KEYRING_ACCOUNT_KEY "serviceAccountKey"
#define KEYRING_AUTHORITIES "authorities"
#define KEYRING_KINDS KEYRING_CREDENTIALS " " KEYRING_ACCOUNT_KEY " " KEYRING_AUTHORITIES
#define KEYRING_USUAL_OVERLAP (-1)

/* Empty if there has been no rotation; NULL if it is damaged. */
json_t *keyring_read(const char *folder, struct err *err);
/* Brings the folder's files in line with it. */
bool keyring_install(const char *folder, struct err *err);
/* `request` is {id, overlaps, counters}. The record keeps the first and the last. */
bool keyring_rotate(const char *folder, const json_t *request, int64_t now, struct err *err);

/* The PEM of the earlier certificates or public keys of `name` that still count. */
const char *keyring_overlapping(const json_t *record, const char *name, int64_t now);
/* When the last of those ends, and the first of any name; 0 if there is none. */
int64_t keyring_last_end(const json_t *record, const char *name, int64_t now);
int64_t keyring_next_end(const json_t *record, int64_t now);
/* Credentials from before this time are revoked. 0 if none are. */
int64_t keyring_revoked_before(const json_t *record, int64_t now);

/* These take a folder's files as snapshots and replicas have them: in base64, by their names.
 * The origin is the same for all of one tenant's keys, and the serial counts rotations. */
const char *keyring_origin(const json_t *files);
int64_t keyring_serial(const json_t *files);
