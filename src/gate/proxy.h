/* The gate of a tenant that can sleep. It ends TLS and passes each request to the API server. While
 * that is stopped, it keeps watches open and answers what has a precedent
 * (docs/internals/gate.md). */
#pragma once

#include "gate/proxy_options.h"

struct proxy;
struct proxy_client;

/* Starts out awake, and holding requests. NULL if the files cannot be used. */
struct proxy *proxy_new(const struct proxy_options *options, struct err *err);
/* After its clients. Takes NULL. */
void proxy_free(struct proxy *proxy);
/* Reads the certificates again, for new connections. */
bool proxy_reload(struct proxy *proxy, struct err *err);
/* After a change to what `objection` goes by that the store does not show. */
void proxy_forget_precedents(struct proxy *proxy);

/* Takes over `fd`; NULL on a failure. `on_end` must free the client. */
struct proxy_client *proxy_accept(struct proxy *proxy, int fd, void (*on_end)(void *arg),
                                  void *arg);
void proxy_client_free(struct proxy_client *client);

/* NULL while the API server does not serve. */
void proxy_set_target(struct proxy *proxy, const struct address *target);
/* For an API server that serves, but does not call itself healthy yet. */
void proxy_hold_health_checks(struct proxy *proxy, bool holds);
/* PROXY_ASLEEP only while `proxy_is_settled`. */
void proxy_set_state(struct proxy *proxy, enum proxy_state state);

/* Whether a request is open that needs the API server for as long as it lasts. */
bool proxy_is_busy(const struct proxy *proxy);
/* Whether every request could do without it now. */
bool proxy_is_settled(struct proxy *proxy);
/* Works towards that, which takes a few seconds. */
void proxy_settle(struct proxy *proxy);
/* When a request last needed the API server, on the monotonic clock; 0 for never. */
int64_t proxy_last_need(const struct proxy *proxy);
/* Some of those requests, and the last that ended after `since`: {user, request, why, address, ip,
 * time}. */
json_t *proxy_needs(struct proxy *proxy, int64_t since);
