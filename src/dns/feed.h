/* Keeps a DNS table in step with the tenant's caches. */
#pragma once

#include "dns/table.h"
#include "kube/cluster.h"

struct dns_feed;

/* `table` keeps what it holds until both caches are synced. Then it is filled anew, and `on_filled`
 * is called, perhaps before this returns. */
struct dns_feed *dns_feed_new(struct dns_table *table, struct cluster *tenant,
                              void (*on_filled)(void *arg), void *arg);
/* Before the caches go. The table stays as it is. */
void dns_feed_free(struct dns_feed *feed);
