/* Who owns a tenant's objects on the host, and whether a state may be served against them.
 *
 * The front Service's ANNOTATION_SERVED_BY holds the record:
 *   epoch     goes up with each restore, and each move to another folder
 *   place     a digest of the machine and the very folder, or OWNER_REPLICAS
 *   revision  the store's, when the epoch began
 *   storage   the store's kind and prefix
 *   holder    the owner in words, and `folder`, its path
 * A copy's ANNOTATION_REVISION is "EPOCH.REVISION" of its last write. This is a stored format. */
#pragma once

#include "base/json.h"

/* In place of a record, from when the front Service is made until a state has been served. */
#define OWNER_NONE_YET "{}"
#define OWNER_REPLICAS "replicas"

enum {
    OWNER_FORMAT = 1
};

/* Revisions compare only within an epoch, since a restore may go to a store with lower ones. */
struct stamp {
    int64_t epoch, revision;
};

const char *stamp_text(struct stamp stamp);
/* Zero if it has none, or a malformed one. */
struct stamp stamp_of(const json_t *copy);
bool stamp_is_later(struct stamp a, struct stamp b);

/* The record on the front Service, or NULL. */
json_t *owner_record(const json_t *front);
/* Whether two records are of the same owner in the same epoch. */
bool owner_is_same(const json_t *a, const json_t *b);

/* What the host shows. */
struct owner_traces {
    const json_t *front; /* NULL if there is none */
    size_t pods;
    struct stamp newest;
    const char *newest_name; /* of the copy that has that stamp */
};

/* What this process would serve. */
struct owner_candidate {
    const json_t *held; /* the records that its folder has written, the latest last */
    const char *storage;
    int64_t revision;
    bool is_etcd, is_empty, is_restored;
};

enum owner_verdict {
    OWNER_FIT,
    OWNER_EMPTY,      /* the tenant has been served, and this is no state of it */
    OWNER_SUPERSEDED, /* another folder or store has been served since */
    OWNER_OLDER,      /* than an object on the host */
};

/* Whether the host shows that any state has been served. */
bool owner_has_served(const struct owner_traces *traces);
bool owner_has_held(const struct owner_candidate *candidate, const json_t *record);
enum owner_verdict owner_judge(const struct owner_traces *traces,
                               const struct owner_candidate *candidate);
/* Later than any that the host or the folder knows. */
int64_t owner_next_epoch(const struct owner_traces *traces,
                         const struct owner_candidate *candidate);
