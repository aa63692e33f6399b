/* Reads that wait for their answers, for a command that has nothing else to do. The loop runs
 * meanwhile. Results are in scratch memory. */
#pragma once

#include "kube/client.h"

#define ACCEPT_METADATA_LIST                                                                       \
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

struct question {
    const char *path, *accept;
    struct kube_reply reply;
};

/* Side by side. */
void ask_all(struct kube_client *client, struct question *questions, size_t count);
/* NULL on failure: ERR_NOT_FOUND for 404, ERR_INVALID for 403, and else ERR_FAILED. */
json_t *ask_one(struct kube_client *client, const char *path, struct err *err);
/* The items of a paged list that `keep` (NULL: all) accepts, up to `limit`. `path` has a query. */
json_t *ask_list(struct kube_client *client, struct question question, size_t limit,
                 bool (*keep)(const json_t *item, const void *arg), const void *arg,
                 struct err *err);
