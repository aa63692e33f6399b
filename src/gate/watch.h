/* One client's watch, which may outlast several requests to the API server. It passes on whole
 * events only, and notes how far they have come. */
#pragma once

#include "gate/changes.h"
#include "gate/request_info.h"

struct watch {
    /* The client has been sent all up to this revision; 0 if that is not known. */
    int64_t position;
    int64_t told; /* the last revision that the client has heard of, or 0 */
    bool client_wants_bookmarks;
    bool can_bookmark; /* the API server sends them, and they do no harm */
    bool is_protobuf;
    bool follows_leases; /* lease_watch.h can tell it of changes */
    struct evbuffer *partial;
    size_t searched; /* bytes of it that hold no end of an event */
};

struct watch *watch_new(const struct request_info *info, const struct message *request);
/* Takes NULL. */
void watch_free(struct watch *watch);

/* The target with which to ask the API server, for `timeout` or with 0 as long as it likes. It
 * starts as late as loses nothing, since a new API server knows no older revision. */
const char *watch_open(struct watch *watch, const struct request_info *info,
                       const struct changes *changes, int64_t timeout);
/* False if the reply's events cannot be told apart. */
bool watch_read_head(struct watch *watch, const struct message *reply);

enum watch_result {
    WATCH_GOING,
    WATCH_TOO_EARLY, /* it can be opened again from a later revision */
    WATCH_OVERSIZED,
};

/* Takes all of `from`. */
enum watch_result watch_pass(struct watch *watch, const struct changes *changes, struct scope scope,
                             struct evbuffer *from, struct evbuffer *to);
