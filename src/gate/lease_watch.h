/* Tells a watch of Leases of their changes, as the API server would. */
#pragma once

#include "gate/watch.h"

/* In scratch memory. */
struct lease_watch {
    enum lease_format format;
    bool is_metadata;
    const char *namespace;
    const json_t *labels, *fields; /* as LabelSelectors */
};

/* NULL unless it watches Leases, with selectors and in a form that are known here. */
const struct lease_watch *lease_watch_of(const struct request_info *info,
                                         const struct message *request);
/* Whether every change after that revision can be told. */
bool lease_watch_can_follow(const struct lease_watch *self, const struct changes *changes,
                            int64_t revision);
/* Appends the events after the watch's position, as far as they can be told and `to` has room. */
void lease_watch_follow(const struct lease_watch *self, const struct changes *changes,
                        struct watch *watch, struct evbuffer *to);
