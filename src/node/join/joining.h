/* Turns a bootstrap token or kubeconfig into the node's own credentials, which stay in the data
 * folder: `kubeconfig`, `pki/ca.crt` and `pki/client.pem`. */
#pragma once

#include "node/node.h"

#define JOINING_AUTHORITY "ca.crt"
/* Those before a rotation, which only show that --ca-hash still means this cluster. */
#define JOINING_FORMER_AUTHORITIES "former-ca.crt"
#define JOINING_CLIENT "client.pem"
#define JOINING_SERVER "server.pem"

/* Runs the loop until the node has joined. If it has, now or earlier, it sets the node's
 * `has_joined` and `options.kubeconfig`. */
bool joining_start(struct node *node, struct err *err);
/* The PEM in the kubeconfig of JOIN_CLUSTER_INFO, or NULL. */
const char *joining_published_authority(const char *kubeconfig);
/* Of a file in `pki`. */
const char *joining_path(const struct node *node, const char *name);
/* Its text, or "". */
const char *joining_read(const struct node *node, const char *name);
