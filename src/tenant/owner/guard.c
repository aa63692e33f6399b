/* What the owner does while it serves: it writes to the host only while the record is its own, and
 * marks what it writes. */
#include "base/int.h"
#include "sync/copy.h"
#include "tenant/ask.h"
#include "tenant/control/workers_state.h"
#include "tenant/lifecycle.h"
#include "tenant/owner/internal.h"
#include "tenant/owner/ownership.h"
#include "tenant/owner/refusal.h"
#include "tenant/owner/survey.h"

static struct moment now(void)
{
    return (struct moment){clock_monotonic(), clock_now()};
}

static bool is_recent(struct moment moment)
{
    return now().monotonic - moment.monotonic < OWNER_READ_LASTS &&
           now().wall - moment.wall < OWNER_READ_LASTS;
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
    if (!kube_ok(reply) && reply->status != 404) {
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
                                                                .timeout = ASK_TIMEOUT,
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

void ownership_begin(struct tenant *tenant)
{
    tenant->ownership->is_owner = true;
    heed(tenant, cache_get(host_services(tenant), tenant->ownership->front_key));
    kube_client_release(tenant->host, NULL);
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
    reconciler_watch(reconciler_new(executor, "sublet/owner", plan_record, tenant),
                     host_services(tenant), on_front);
}
