/* The tenant's public port. It relays TCP and never ends TLS. While there is no target it holds
 * connections rather than refuse them; past its limits they wait in the kernel's queue. */
#pragma once

#include "net/address.h"

struct gate;

/* Starts out holding. A port of 0 in `address` becomes the one that was chosen. */
struct gate *gate_new(struct address *address, struct err *err);
/* Takes over a second socket that listens, for the host's pods. */
void gate_listen_also(struct gate *gate, int fd);
/* NULL holds new connections, and leaves those that are being relayed alone. */
void gate_set_target(struct gate *gate, const struct address *target);
/* Cuts every connection. */
void gate_free(struct gate *gate);
