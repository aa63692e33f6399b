/* What a server is and offers: read once for everyone, and again when its version changes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct discovery;
struct kube_client;

enum offer {
    OFFER_UNKNOWN,
    OFFER_YES,
    OFFER_NO
};

struct discovery *discovery_new(const char *cluster_name, struct kube_client *client);
void discovery_free(struct discovery *discovery);

/* As the server spells it, such as "v1.35.0-eks-1"; "" while it cannot be read. */
const char *discovery_version(const struct discovery *discovery);
/* The 35 of that; 0 if unknown. A last resort: prefer what the server offers and replies. */
int discovery_minor(const struct discovery *discovery);
/* A resource or subresource of the core group, such as "pods/resize". */
enum offer discovery_offers(const struct discovery *discovery, const char *name);

/* Reads the version again, at the latest after `delay`. */
void discovery_check_version(struct discovery *discovery, int64_t delay);

/* `on_change` is called whenever the answers above may have changed. */
void discovery_subscribe(struct discovery *discovery, void (*on_change)(void *arg), void *arg);
void discovery_unsubscribe(struct discovery *discovery, const void *arg);
