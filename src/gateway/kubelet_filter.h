/* Cuts a host kubelet's reports to one tenant's pods, and puts them in the tenant's names. It works
 * piece by piece, so that no report is ever held whole. */
#pragma once

#include "base/buf.h"
#include "sync/syncer.h"

/* For one report. Zeroed but for `syncer`. */
struct kubelet_filter {
    const struct syncer *syncer;
    struct arena arena;
    struct map pods; /* by the host's name */

    struct buf comments; /* of a metric, until one of its samples is kept */
    bool follows_sample;

    size_t scanned, depth, pods_kept; /* of a summary */
    bool in_string, is_escaped, in_list, has_begun;
    const json_t *node;
};

/* Each consumes the whole pieces of `in`. The first is for Prometheus' text format, and the second
 * for /stats/summary. */
void kubelet_filter_metrics(struct kubelet_filter *filter, struct buf *in, struct buf *out);
void kubelet_filter_summary(struct kubelet_filter *filter, struct buf *in, struct buf *out);
/* Between pieces, whether the report may end here. */
bool kubelet_filter_is_whole(const struct kubelet_filter *filter);
void kubelet_filter_free(struct kubelet_filter *filter);

/* What may be said of the host's pod of that name, or NULL if it is not the tenant's: {name,
 * namespace, uid, hostName, hostUID, images: {CONTAINER: IMAGE}, claims: {VOLUME: CLAIM or ""}}. */
const json_t *kubelet_filter_pod(struct kubelet_filter *filter, const char *namespace,
                                 const char *name);
