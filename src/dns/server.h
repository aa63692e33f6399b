/* The tenant's DNS server, on UDP and TCP (docs/reference/networking.md). */
#pragma once

#include "dns/clients.h"
#include "dns/settings.h"
#include "dns/table.h"

enum {
    DNS_MAX_CONNECTIONS = 128
};

struct dns_server;

/* Borrows all. The sockets are bound, and outlast it with what waits in them. `clients` is as in
 * access.h. */
struct dns_server *dns_server_new(const struct dns_table *table,
                                  const struct dns_settings *settings, struct dns_clients *clients,
                                  int udp_fd, int tcp_fd);
void dns_server_free(struct dns_server *server);
