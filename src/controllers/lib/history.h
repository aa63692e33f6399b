/* The ControllerRevisions of a StatefulSet or a DaemonSet. */
#pragma once

#include "controllers/lib/controller_ref.h"

#define REVISION_LABEL "controller-revision-hash"

struct history {
    struct cache *cache;
    const json_t *owner;
    json_t *revisions;    /* oldest first */
    const json_t *latest; /* the one that holds the owner's template */
};

/* False if it first plans to adopt, create or renumber a revision; a new plan then follows.
 * A new revision gets its hash as the label `hash_label`. */
bool history_load(struct history *history, struct plan *plan,
                  const struct controller_ref_manager *refs, const json_t *owner,
                  const char *hash_label);
/* Deletes the oldest `count` revisions that `is_live` does not hold back. */
void history_trim(struct plan *plan, const struct history *history, int64_t count,
                  bool (*is_live)(const json_t *revision, const void *arg), const void *arg);

const json_t *history_template(const json_t *revision);
