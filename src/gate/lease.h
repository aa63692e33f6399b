/* A Lease as the store holds it, read and renewed as the API server would. */
#pragma once

#include "base/buf.h"
#include "base/json.h"
#include "base/jsonscan.h"

#include <stdint.h>

enum {
    LEASE_MAX_SIZE = 16 << 10
};

enum lease_format {
    LEASE_UNKNOWN_FORMAT,
    LEASE_JSON,
    LEASE_PROTOBUF,
};

struct lease {
    struct span value;
    int64_t revision;
};

/* What a Content-Type says, or an Accept prefers. Takes NULL. */
enum lease_format lease_format(const char *media_types);
const char *lease_media_type(enum lease_format format);

/* Appends the body of a reply. False if it has a field that is not known here, or is being deleted.
 */
bool lease_encode(struct lease lease, enum lease_format format, struct buf *out);
/* Likewise as a PartialObjectMetadata. */
bool lease_encode_metadata(struct lease lease, enum lease_format format, struct buf *out);
/* NULL where those two fail. */
json_t *lease_metadata(struct lease lease);
/* Whether the body of a PUT is this very version, but for its time of renewal. If so, appends the
 * value to store. */
bool lease_renew(struct lease lease, enum lease_format format, struct span body, struct buf *out);
