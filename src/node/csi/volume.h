/* One CSI volume on this node, and the work on it: one call or one change to the disk at a time.
 *
 * It has a slot for each pod, by UID, and one for its staging. Its `record` is on disk before the
 * driver hears of a place, so a node that was killed knows what to take down:
 *   driver, handle
 *   isAttached    it belongs in the Node's volumesInUse
 *   places.SLOT   as in requests.h
 *
 * Its `notes` are lost in a restart, after which the driver is asked for everything again:
 *   expansion     expansion.c's
 *   slots.SLOT    use, released, context (the attachment's metadata), prepared (its folder is
 *                 made), unused (the driver has nothing there), doneAt, ready, needsGroup, tokens,
 *                 failure {count, retryAt, message} */
#pragma once

#include "node/background_task.h"
#include "node/csi/requests.h"
#include "node/node.h"
#include "node/plugin/call.h"

#define SLOT_STAGING "staging"

struct csi {
    struct map volumes; /* by "DRIVER^HANDLE" */
    struct reconciler *reconciler;
    struct cache *policies; /* the CSIDrivers; NULL until a pod needs one */
    void (*on_pod)(struct node *node, const char *uid);
    void (*on_attached)(struct node *node);
};

struct csi_volume {
    struct node *node;
    const char *key;
    char *record, *notes; /* JSON */
    char *step;           /* the one under way, without its request */
    void (*on_step)(struct csi_volume *volume, const json_t *step,
                    const struct grpc_status *status);
    struct plugin_call call;
    struct background_task task;
};

/* A step is {slot}, and either {socket, method, request} or {record, make, remove}: the folders to
 * make and the place to remove before that record is stored. One with a `problem` fails at once. */
struct csi_step {
    struct csi_volume *volume;
    json_t *details;
    void (*done)(struct csi_volume *volume, const json_t *details,
                 const struct grpc_status *status);
};

struct csi_volume *csi_volume_ensure(struct node *node, const char *key);
void csi_volume_free(void *arg);
/* Makes one for each record on disk. */
bool csi_volumes_load(struct node *node, struct err *err);
/* Their names as a Node's volumesInUse has them, sorted. */
json_t *csi_volumes_attached(const struct node *node);
const char *csi_volume_status_name(const struct csi_volume *volume);

json_t *csi_volume_record(const struct csi_volume *volume);
json_t *csi_volume_notes(const struct csi_volume *volume);
/* A NULL `value` removes the note. */
void csi_volume_note(struct csi_volume *volume, const char *path, json_t *value);
json_t *csi_volume_slot(const struct csi_volume *volume, const char *slot);
void csi_volume_note_slot(struct csi_volume *volume, const char *slot, const char *path,
                          json_t *value);
/* Its `driver` is NULL unless that is registered, and its `pod` unless that is known. */
struct csi_facts csi_volume_facts(const struct csi_volume *volume, const char *uid);

/* The volume is queued when the step has ended. */
void csi_plan_step(struct plan *plan, struct csi_step *step);
struct csi_step *csi_call_step(struct csi_volume *volume, const char *slot, const json_t *driver,
                               const char *method, json_t *request);
/* Before the step: puts that Secret in its request. `reference` may be NULL. */
void csi_plan_secret(struct plan *plan, struct csi_step *step, const json_t *reference);
/* Likewise the tokens that the driver's CSIDriver asks for. */
void csi_plan_tokens(struct plan *plan, struct csi_step *step, const struct csi_facts *facts);
