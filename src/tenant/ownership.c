#include "tenant/ownership.h"

#include "base/file.h"
#include "base/int.h"
#include "base/log.h"
#include "sync/copy.h"
#include "tenant/owner_refusal.h"
#include "tenant/owner_survey.h"
#include "tenant/storage.h"
#include "tenant/workers.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#define HELD_FILE "owner.json"
/* How long a read of the record allows writes, and how long a successor waits for those. */
#define READ_LASTS (3 * SECOND)
#define HANDOVER (READ_LASTS + SECOND)
#define TIMEOUT (15 * SECOND)

enum {
    MAX_HELD_SIZE = 64 << 10,
    MAX_CONFLICTS = 10,
    STATUS_NOT_FOUND = 404,
    STATUS_CONFLICT = 409,
};

struct moment {
    int64_t monotonic, wall; /* the first stands still while the machine is suspended */
};

struct ownership {
    struct tenant *tenant;
    struct arena arena;
    const char *front_key;
    struct owner_candidate candidate;
    const json_t *found;  /* the record as `ownership_check` saw it, or NULL */
    const json_t *record; /* this process's */
    int64_t epoch;
    bool is_owner;

    struct kube_call *read;
    struct moment asked_at, confirmed_at;
    bool was_late;
};

static bool is_there(const struct tenant *tenant, const char *name)
{
    return !access(datadir_path(&tenant->dir, name), F_OK);
}

static const json_t *load_held(const struct tenant *tenant)
{
    AUTO_BUF struct buf text = {0};

    return file_read(datadir_path(&tenant->dir, HELD_FILE), MAX_HELD_SIZE, &text, &(struct err){0})
               ? js_get(js_parse(text.data, text.len, NULL), "held")
               : NULL;
}

static bool save_held(const struct tenant *tenant, const json_t *held, struct err *err)
{
    const char *text = js_dump(json_pack("{si sO}", "format", OWNER_FORMAT, "held", held));

    return file_replace(datadir_path(&tenant->dir, HELD_FILE), text, strlen(text), 0600, err);
}

/* Before the API server starts, which writes: each refused start would bring the state nearer to
 * passing. */
static bool read_state(const struct tenant *tenant, struct owner_candidate *candidate,
                       struct err *err)
{
    const json_t *storage = storage_wanted(tenant);
    const char *namespaces = scratch_printf("%s/namespaces", js_str(storage, "prefix"));
    struct state *state = storage_open_state(storage, datadir_path(&tenant->dir, STATE_FILE), err);
    const Snapshot__Page *page =
        state ? state->ops->read(state, state_keys_under(namespaces), err) : NULL;

    if (page) {
        candidate->revision = state->revision;
        candidate->is_empty = !page->n_entries;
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
    SCRATCH_IN(&self->arena);
    const json_t *storage = storage_wanted(tenant);

    self->front_key = survey_front_key(tenant);
    self->found = js_copy(found);
    self->candidate = (struct owner_candidate){
        .held = load_held(tenant),
        .storage = scratch_printf("%s %s", js_str(storage, "kind"), js_str(storage, "prefix")),
        .is_etcd = storage_is_etcd(storage),
        /* A replica's folder may be new: it takes the keys from the host. */
        .is_empty = !tenant->dir.storage && !tenant->options.replicated,
        .is_restored = is_there(tenant, DATADIR_RESTORED),
    };
}

bool ownership_check(struct tenant *tenant, struct err *err)
{
    struct ownership *self = tenant->ownership = NEW(struct ownership);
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

    bool joins_replicas = tenant->options.replicated && !candidate->is_restored &&
                          (!self->found || is_own(tenant, self->found));
    if (traces.front && !joins_replicas && !survey_rival(tenant, self->found, &rival, err))
        return false;
    if (rival)
        return refuse_second(tenant, self->found, rival, err);
    if (!candidate->is_empty && (owner_has_served(&traces) || traces.newest.epoch) &&
        !read_state(tenant, candidate, err))
        return false;
    self->epoch = owner_next_epoch(&traces, candidate);

    enum owner_verdict verdict = owner_judge(&traces, candidate);
    return verdict == OWNER_FIT || refuse_state(tenant, verdict, &traces, err);
}

void ownership_free(struct tenant *tenant)
{
    arena_free(&tenant->ownership->arena);
    free(tenant->ownership);
    tenant->ownership = NULL;
}

static struct moment now(void)
{
    return (struct moment){clock_monotonic(), clock_now()};
}

static bool is_recent(struct moment moment)
{
    return now().monotonic - moment.monotonic < READ_LASTS && now().wall - moment.wall < READ_LASTS;
}

/* A cache may still show the record that this process replaced. */
static void heed(struct tenant *tenant, const json_t *front)
{
    struct ownership *self = tenant->ownership;
    const json_t *record = owner_record(front);
    struct err err;

    if (!self->is_owner || !record || owner_is_same(record, self->record) ||
        owner_is_same(record, self->found))
        return;
    self->is_owner = false;
    refuse_displaced(tenant, record, &err);
    tenant_fail(tenant, "%s", err.text);
}

static void on_read(void *arg, const struct kube_reply *reply)
{
    struct tenant *tenant = arg;
    struct ownership *self = tenant->ownership;

    self->read = NULL;
    if (!kube_ok(reply) && reply->status != STATUS_NOT_FOUND) {
        kube_client_release(tenant->host, reply);
        return;
    }
    heed(tenant, js_parse(reply->body.start, reply->body.len, NULL));
    /* One late answer may have lain there while the process was frozen. Two mean a slow host. */
    self->confirmed_at = self->was_late ? now() : self->asked_at;
    self->was_late = !is_recent(self->confirmed_at);
    kube_client_release(tenant->host, NULL);
}

static bool may_write(void *arg)
{
    struct tenant *tenant = arg;
    struct ownership *self = tenant->ownership;
    SCRATCH;

    if (!self->is_owner || self->read)
        return false;
    if (is_recent(self->confirmed_at))
        return true;
    self->asked_at = now();
    self->read = kube_send(tenant->host, &(struct kube_request){.path = survey_front_path(tenant),
                                                                .timeout = TIMEOUT,
                                                                .on_done = on_read,
                                                                .arg = tenant});
    return false;
}

static struct cache *host_services(const struct tenant *tenant)
{
    return cluster_cache(tenant->workers->host, &RES_SERVICES);
}

static void on_service(void *arg, struct cache_event *event)
{
    const struct ownership *self = arg;

    if (text_eq(event->key, self->front_key))
        heed(self->tenant, cache_event_after(event));
}

bool ownership_guard(struct tenant *tenant, struct err *err UNUSED)
{
    kube_client_guard(tenant->host, may_write, tenant);
    cache_subscribe(host_services(tenant),
                    (struct cache_listener){on_service, NULL, tenant->ownership});
    return true;
}

void ownership_unguard(struct tenant *tenant)
{
    struct ownership *self = tenant->ownership;

    cache_unsubscribe(host_services(tenant), self);
    kube_client_guard(tenant->host, NULL, NULL);
    if (self->read)
        kube_cancel(self->read);
    self->read = NULL;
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
    return survey_ask(tenant, (struct kube_request){.method = "PATCH",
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
    struct kube_reply reply = {.status = STATUS_CONFLICT};

    for (int i = 0; i < MAX_CONFLICTS && reply.status == STATUS_CONFLICT; i++) {
        reply = survey_ask(tenant, (struct kube_request){.path = survey_front_path(tenant)});
        if (!kube_ok(&reply))
            break;

        const json_t *front = js_parse(reply.body.start, reply.body.len, NULL);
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

static void end_wait(void *arg UNUSED)
{
    loop_stop();
}

/* The last owner may be alive and out of reach, and may have written since the check. */
static bool await_handover(struct tenant *tenant, struct err *err)
{
    const struct ownership *self = tenant->ownership;
    const struct owner_candidate *candidate = &self->candidate;
    struct timer wait = {end_wait};
    struct owner_traces traces;

    log_info("taking the tenant over from %s", js_str(self->found, "holder"));
    timer_start(&wait, HANDOVER);
    while (timer_pending(&wait) && !tenant->stopping)
        loop_run();
    timer_stop(&wait);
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
    {
        SCRATCH_IN(&self->arena);
        self->record = js_copy(record);
    }
    self->epoch = js_int(record, "epoch");
    if (self->found && !js_is(self->found, "place", js_str(record, "place")) &&
        !await_handover(tenant, err))
        return false;
    if (!consume_mark(tenant, err))
        return false;
    self->is_owner = true;
    heed(tenant, cache_get(host_services(tenant), self->front_key));
    kube_client_release(tenant->host, NULL);
    return true;
}

static int64_t revision_of(const char *version)
{
    int64_t revision;

    return text_to_int(version, &revision) ? revision : 0;
}

/* A copy also carries the labels of its namespace. */
static const char *stamp(void *arg, const json_t *object, const json_t *subject)
{
    const struct tenant *tenant = arg;
    struct span namespace = cache_peek(tenant->workers->syncer.namespaces, obj_namespace(subject));
    int64_t revision = int_max(revision_of(js_str(subject, "metadata.resourceVersion")),
                               revision_of(scan_str(namespace, "metadata.resourceVersion")));

    return obj_annotation(object, ANNOTATION_STORE)
               ? stamp_text((struct stamp){tenant->ownership->epoch, revision})
               : NULL;
}

static void plan_record(struct plan *plan, void *context, const char *key)
{
    const struct tenant *tenant = context;
    struct cache *services = host_services(tenant);
    const json_t *front = cache_get(services, key);
    json_t *desired = js_copy(front);

    if (!tenant->ownership->is_owner || !names_origin(tenant->options.name, front) ||
        obj_deleting(front) || owner_record(front))
        return;
    obj_set_annotation(desired, ANNOTATION_SERVED_BY, js_dump(tenant->ownership->record));
    plan_confirm_current(plan, services, front);
    plan_update(plan, services, front, desired, .owned = "metadata.annotations");
}

static void on_front(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    if (text_eq(event->key, ((struct tenant *)context)->ownership->front_key))
        reconciler_enqueue(reconciler, event->key);
}

void ownership_govern(struct tenant *tenant)
{
    struct executor *executor = tenant->workers->syncer.executor;

    executor_set_stamp(executor, ANNOTATION_REVISION, stamp, tenant);
    reconciler_watch(reconciler_new(executor, "sublet", plan_record, tenant), host_services(tenant),
                     on_front);
}
