/* Numeric socket addresses, and sockets bound to them. Nothing here looks a name up. */
#pragma once

#include "base/err.h"

#include <netinet/in.h>
#include <sys/socket.h>

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
};

/* "10.0.0.1" or "fd00::1". */
bool address_from_ip(struct address *address, const char *ip, uint16_t port);
/* "IP:PORT", "[IPV6]:PORT", "localhost:PORT", or ":PORT" for every IPv4 interface. */
bool address_parse(struct address *address, const char *text);
/* "HOST:PORT" or "[IPV6]:PORT", where HOST is an IP address or has only a DNS name's letters.
 * `*host` is in scratch memory. */
bool address_split(const char *text, const char **host, uint16_t *port);

/* Strings are in scratch memory. The second is as a URL has it: "[::1]:443". */
const char *address_ip(const struct address *address);
const char *address_text(const struct address *address);
uint16_t address_port(const struct address *address);
socklen_t address_size(const struct address *address);
bool address_is_wildcard(const struct address *address);
bool address_is_loopback(const struct address *address);

/* These return a socket that does not block, or -1. Port 0 becomes the one that was chosen. */
int address_listen(struct address *address, struct err *err);
int address_bind_udp(struct address *address, struct err *err);
/* Picks a loopback port for a child to listen on. While the socket stays open, the kernel gives
 * that port to nobody who asks for a free one, also between two runs of the child. */
int address_reserve(struct address *address, struct err *err);
/* Replaces a socket file that an earlier run left. */
int address_listen_unix(const char *path, struct err *err);

/* For a TCP connection: sends small writes at once, and notices a peer that vanished. */
void address_tune_connection(int fd);

/* From the text of /proc/net/route, in scratch memory; "" if there is none. */
const char *address_default_gateway(const char *routes);
