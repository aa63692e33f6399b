/* The API server's connections to anything but sublet itself, and the rules for them. */
#pragma once

#include "net/http_server.h"
#include "sync/tenant_addresses.h"

#define TUNNEL_ACCEPTED "HTTP/1.1 200 OK\r\n\r\n"

enum {
    TUNNELS_MAX = 1000,
    TUNNELS_MAX_LOOKUPS = 32
};

/* What may be dialled besides the tenant's own pods and Services. */
struct tunnel_rule {
    bool public_addresses;
    const char *ranges; /* the key of a list in the configuration */
    const char *refusal;
};

extern const struct tunnel_rule TUNNEL_CLUSTER, TUNNEL_URLS;

bool tunnel_rule_allows(const struct tunnel_rule *rule, const json_t *config,
                        const struct address *address);

struct tunnels;

struct tunnels *tunnels_new(const json_t *config);
/* While it has no syncer. */
void tunnels_set_config(struct tunnels *tunnels, const json_t *config);
/* For a tenant with private nodes, before `tunnels_set_syncer`. A node may claim any address, so a
 * private one is dialled only if it is listed, or if `is_client` says that the machine there is
 * talking to the tenant. */
void tunnels_reach_nodes(struct tunnels *tunnels, bool (*is_client)(void *arg, const char *ip),
                         void *arg);
/* Cuts them all. NULL is fine. */
void tunnels_free(struct tunnels *tunnels);
/* Only while it has a syncer does the tenant have pods and Services. NULL takes it away. */
void tunnels_set_syncer(struct tunnels *tunnels, const struct syncer *syncer);
bool tunnels_is_own(const struct tunnels *tunnels, const char *host, uint16_t port);

/* Ends `call`, a CONNECT, with a tunnel or a refusal. */
void tunnel_open(struct tunnels *tunnels, const struct tunnel_rule *rule, struct http_call *call,
                 const char *host, uint16_t port);
