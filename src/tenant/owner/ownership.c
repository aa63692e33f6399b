/* How a start becomes the owner. */
#include "tenant/owner/ownership.h"

#include "base/file.h"
#include "base/log.h"
#include "sync/copy.h"
#include "tenant/ask.h"
#include "tenant/lifecycle.h"
#include "tenant/owner/internal.h"
#include "tenant/owner/refusal.h"
#include "tenant/owner/survey.h"
#include "tenant/state/storage.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#define HELD_FILE "owner.json"
#define ON_ETCD "etcd " /* how a record's `storage` then starts */
#define HANDOVER (OWNER_READ_LASTS + SECOND)

enum {
    MAX_CONFLICTS = 10
};

static bool is_there(const struct tenant *tenant, const char *name)
{
    return !access(datadir_path(&tenant->dir, name), F_OK);
}

static bool save_held(const struct tenant *tenant, const json_t *held, struct err *err)
{
    const char *text = js_dump(json_pack("{si sO}", "format", OWNER_FORMAT, "held", held));

    return datadir_write(&tenant->dir, HELD_FILE, text, err);
}

/* Before the API server starts, which writes: each refused start would bring the state nearer to
 * passing. */
static bool read_state(struct tenant *tenant, struct owner_candidate *candidate, struct err *err)
{
    const json_t *storage = storage_wanted(tenant);
    const char *namespaces = scratch_printf("%s/namespaces", js_str(storage, "prefix"));
    struct state *state = storage_open_state(storage, datadir_path(&tenant->dir, STATE_FILE), err);
    const Snapshot__Page *page =
        state ? state->ops->read(state, state_keys_under(namespaces), err) : NULL;

    if (page) {
        candidate->revision = state->revision;
        candidate->is_empty = !page->n_entries;
        tenant->state_is_verified = true;
    } else if (candidate->is_etcd) {
        err_set(err, err->kind, "%s; check that etcd answers at --etcd-servers", err->text);
    }
    state_close(state);
    return page != NULL;
}

static const char *own_place(const struct tenant *tenant)
{
    return tenant->options.replicated ? OWNER_REPLICAS : survey_place(tenant->dir.path);
}

/* Whether the record stands for this process as it is, so that a start need not write. */
static bool is_own(const struct tenant *tenant, const json_t *record)
{
    const struct owner_candidate *candidate = &tenant->ownership->candidate;

    return record && !candidate->is_restored && js_is(record, "place", own_place(tenant)) &&
           js_is(record, "storage", candidate->storage);
}

static void remember(struct tenant *tenant, const json_t *found)
{
    struct ownership *self = tenant->ownership;
    SCRATCH_IN(&tenant->arena);
    const json_t *storage = storage_wanted(tenant);

    self->front_key = survey_front_key(tenant);
    self->found = js_copy(found);
    self->candidate = (struct owner_candidate){
        .held = js_get(datadir_read_json(datadir_path(&tenant->dir, HELD_FILE)), "held"),
        .storage = scratch_printf("%s %s", js_str(storage, "kind"), js_str(storage, "prefix")),
        .is_etcd = storage_is_etcd(storage),
        /* A replica's folder may be new: it takes the keys from the host. */
        .is_empty = !tenant->dir.storage && !tenant->options.replicated,
        .is_restored = is_there(tenant, DATADIR_RESTORED),
    };
}

/* A mistyped prefix would look like an empty state, and get the advice for that. */
static bool check_prefix(const struct tenant *tenant, struct err *err)
{
    const struct ownership *self = tenant->ownership;
    const char *used = js_str(self->found, "storage"), *wanted = self->candidate.storage;

    return self->candidate.is_restored || !self->candidate.is_etcd || !text_starts(used, ON_ETCD) ||
           text_eq(used, wanted) ||
           err_set(
               err, ERR_INVALID,
               "tenant %s keeps its state under the etcd prefix %s, not %s; check --etcd-prefix",
               tenant->options.name, used + strlen(ON_ETCD), wanted + strlen(ON_ETCD));
}

bool ownership_check(struct tenant *tenant, struct err *err)
{
    struct ownership *self = tenant->ownership = tenant_alloc(tenant, sizeof *self);
    struct owner_candidate *candidate = &self->candidate;
    struct owner_traces traces;
    const char *rival = NULL;

    self->tenant = tenant;
    if (!survey_traces(tenant, &traces, err))
        return false;
    remember(tenant, owner_record(traces.front));
    if (js_int(self->found, "format") > OWNER_FORMAT)
        return err_set(err, ERR_INVALID,
                       "tenant %s was last served by a newer sublet; upgrade sublet",
                       tenant->options.name);
    if (!check_prefix(tenant, err))
        return false;

    bool joins_replicas = tenant->options.replicated && !candidate->is_restored &&
                          (!self->found || is_own(tenant, self->found));
    if (traces.front && !joins_replicas && !survey_rival(tenant, self->found, &rival, err))
        return false;
    if (rival)
        return refuse_second(tenant, self->found, rival, err);
    if (!candidate->is_empty && (owner_has_served(&traces) || traces.newest.epoch) &&
        !read_state(tenant, candidate, err))
        return false;
    /* Copies are stamped with this as they are planned, which can be before `ownership_take`. */
    self->epoch = is_own(tenant, self->found) ? js_int(self->found, "epoch")
                                              : owner_next_epoch(&traces, candidate);

    enum owner_verdict verdict = owner_judge(&traces, candidate);
    return verdict == OWNER_FIT || refuse_state(tenant, verdict, &traces, err);
}

static json_t *new_record(const struct tenant *tenant)
{
    const struct ownership *self = tenant->ownership;
    const struct tenant_options *options = &tenant->options;
    char machine[HOST_NAME_MAX + 1] = "";
    json_t *record =
        json_pack("{si sI ss sI so}", "format", OWNER_FORMAT, "epoch", (json_int_t)self->epoch,
                  "place", own_place(tenant), "revision", (json_int_t)self->candidate.revision,
                  "storage", js_string(self->candidate.storage));

    gethostname(machine, sizeof machine - 1);
    if (options->replicated) {
        js_set_str(record, "holder", "its replicas");
    } else if (options->pod_name) {
        js_set_str(record, "holder", scratch_printf("the pod %s", options->pod_name));
    } else {
        js_set_str(record, "holder",
                   scratch_printf("the folder %s on %s", tenant->dir.path, machine));
        js_set_str(record, "folder", tenant->dir.path);
    }
    return record;
}

static struct kube_reply write_record(struct tenant *tenant, const json_t *front,
                                      const json_t *record)
{
    json_t *patch = json_object();

    js_copy_fields(patch, front, "metadata.resourceVersion");
    obj_set_annotation(patch, ANNOTATION_SERVED_BY, js_dump(record));
    return ask_host(tenant, (struct kube_request){.method = "PATCH",
                                                  .path = survey_front_path(tenant),
                                                  .body = js_dump(patch),
                                                  .content_type = "application/merge-patch+json",
                                                  .unguarded = true});
}

/* The record that the host has afterwards. The folder first notes both the old and the new one, so
 * that a crash at any point leaves it able to start. */
static const json_t *claim(struct tenant *tenant, struct err *err)
{
    const struct ownership *self = tenant->ownership;
    const json_t *wanted = new_record(tenant);
    const json_t *kept = owner_has_held(&self->candidate, self->found) ? self->found : NULL;
    struct kube_reply reply = {.status = 409};

    for (int i = 0; i < MAX_CONFLICTS && reply.status == 409; i++) {
        reply = ask_host(tenant, (struct kube_request){.path = survey_front_path(tenant)});
        if (!kube_ok(&reply))
            break;

        const json_t *front = ask_body(reply);
        const json_t *record = owner_record(front);
        if (is_own(tenant, record))
            return record;
        if (record && !owner_is_same(record, self->found)) {
            refuse_displaced(tenant, record, err);
            return NULL;
        }
        if (!save_held(tenant, json_pack("[O*O]", kept, wanted), err))
            return NULL;
        reply = write_record(tenant, front, wanted);
    }
    if (kube_ok(&reply))
        return wanted;
    err_set(err, ERR_RETRY,
            "record the tenant's owner on the host's Service %s: %s; check the host",
            self->front_key, text_cut(reply.message, 400));
    return NULL;
}

/* The last owner may be alive and out of reach, and may have written since the check. */
static bool await_handover(struct tenant *tenant, struct err *err)
{
    const struct ownership *self = tenant->ownership;
    const struct owner_candidate *candidate = &self->candidate;
    struct owner_traces traces;

    log_info("taking the tenant over from %s", js_str(self->found, "holder"));
    lifecycle_wait_for(tenant, NULL, HANDOVER);
    if (candidate->is_restored || candidate->is_etcd)
        return true;
    if (!survey_traces(tenant, &traces, err))
        return false;
    if (!stamp_is_later(traces.newest,
                        (struct stamp){js_int(self->found, "epoch"), candidate->revision}))
        return true;
    /* Its revision has moved on meanwhile, so this folder gives up its right. */
    if (!save_held(tenant, json_array(), err))
        return false;
    if (owner_is_same(owner_record(traces.front), self->record))
        write_record(tenant, traces.front, self->found);
    traces.front = NULL; /* its record is no longer there */
    return refuse_state(tenant, OWNER_OLDER, &traces, err);
}

/* By a rename, which lasts: coming back after a crash, the mark would vouch for any state. */
static bool consume_mark(const struct tenant *tenant, struct err *err)
{
    const char *used = datadir_path(&tenant->dir, "run/" DATADIR_RESTORED);

    return !is_there(tenant, DATADIR_RESTORED) ||
           (file_move(datadir_path(&tenant->dir, DATADIR_RESTORED), used, err) &&
            (!unlink(used) || err_errno(err, "remove %s", used)));
}

bool ownership_take(struct tenant *tenant, struct err *err)
{
    struct ownership *self = tenant->ownership;

    if (!self)
        return consume_mark(tenant, err);

    const json_t *record = claim(tenant, err);
    if (!record)
        return false;
    self->record = tenant_copy(tenant, record);
    self->epoch = js_int(record, "epoch");
    if (self->found && !js_is(self->found, "place", js_str(record, "place")) &&
        !await_handover(tenant, err))
        return false;
    if (!consume_mark(tenant, err))
        return false;
    ownership_begin(tenant);
    return true;
}
