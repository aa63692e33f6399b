/* What the node's port offers, and to whom. */
#pragma once

#include "net/http_server.h"
#include "node/node.h"

struct routes *routes_new(struct node *node);
/* After the HTTP server. */
void routes_free(struct routes *routes);

/* Takes over `call`. `user` is from the client's certificate (access.h), or NULL. */
void routes_serve(struct routes *routes, struct http_call *call, const struct http_head *head,
                  const json_t *user);
