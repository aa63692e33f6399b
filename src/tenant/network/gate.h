/* The tenant's public port. It hands TLS connections to a proxy if it has one, and otherwise relays
 * TCP. While there is no target it holds connections rather than refuse them; past its limits they
 * wait in the kernel's queue. */
#pragma once

#include "base/json.h"
#include "net/address.h"

struct gate;
struct proxy;

/* Starts out holding. A port of 0 in `address` becomes the one that was chosen. */
struct gate *gate_new(struct address *address, struct err *err);
/* Likewise on a socket that listens already, which it takes over. */
struct gate *gate_over(int fd);
/* For a later `gate_over`; -1 on a failure. */
int gate_copy_socket(const struct gate *gate);
/* Takes over a second socket that listens, for the host's pods. */
void gate_listen_also(struct gate *gate, int fd);
/* NULL holds new connections, and leaves those that are being relayed alone. */
void gate_set_target(struct gate *gate, const struct address *target);
/* Before the first target, which the proxy is told of too. NULL cuts the proxy's connections. */
void gate_set_proxy(struct gate *gate, struct proxy *proxy);
/* How many requests a proxy has descriptors for. */
size_t gate_request_limit(void);
/* A client is a connection that has begun a TLS handshake; a bare TCP probe is none. `on_clients`,
 * which may be NULL, is called when the first one comes and when the last one goes. */
void gate_watch_clients(struct gate *gate, void (*on_clients)(void *arg), void *arg);
bool gate_has_clients(const struct gate *gate);
/* Each as {address, ip, since}. */
json_t *gate_clients(const struct gate *gate);
/* Cuts every connection. */
void gate_free(struct gate *gate);
