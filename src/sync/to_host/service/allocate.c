/* The webhook that writes a Service on the host first, and gives the tenant's the same addresses
 * and node ports. Each request is a key of its own reconciler, so that its writes pass through the
 * executor and no refusal of one request holds back the next. */
#include "admission/admission.h"
#include "base/digest.h"
#include "kube/dns_name.h"
#include "net/loop.h"
#include "reconcile/diff.h"
#include "sync/kinds.h"
#include "sync/messages.h"
#include "sync/to_host/service/allocation.h"
#include "sync/to_host/service/internal.h"
#include "sync/to_host/service/ranges.h"

#include <string.h>

#define PATIENCE ((ADMISSION_TIMEOUT - 10) * SECOND)
/* The host frees an address or a port a moment after it reports the change. */
#define RELEASE_TIME SECOND
#define RECHECK (SECOND / 5)

enum {
    MAX_NAME = 63,
    GENERATED_SUFFIX = 5
};

struct allocator {
    const struct services *services;
    struct reconciler *reconciler;
    struct map requests;
    int64_t last_release;
};

struct request {
    struct allocator *allocator;
    struct admission_call *call;
    const json_t *review;
    const char *key; /* "NAMESPACE/ID" */
    int64_t since;
    /* Its plan may hang on the host, or wait for a cache, for longer than the API server waits. */
    struct timer deadline;
    struct denial overdue; /* the answer at that time; its strings are static */
    bool has_waited;       /* for a release */
    bool picks_address;    /* because the host chose one that the tenant cannot hold */
};

static void free_request(void *request)
{
    timer_stop(&((struct request *)request)->deadline);
    free(request);
}

static void finish(struct request *request)
{
    admission_finish(request->call);
    free_request(map_remove(&request->allocator->requests, scratch_strdup(request->key)));
}

static void on_deadline(void *arg)
{
    struct request *request = arg;
    struct denial denial = request->overdue;

    admission_deny_as(request->call, denial.code, denial.reason, NULL, denial.message);
    finish(request);
}

/* The API server generates a name only after admission, too late for the copy. */
static json_t *named_object(const json_t *review, const char *id)
{
    static const char letters[] = "bcdfghjklmnpqrstvwxz2456789";
    json_t *service = js_copy(js_get(review, "object"));
    const char *prefix = js_str(service, "metadata.generateName");
    uint64_t number = digest_number(id, NULL);
    char suffix[GENERATED_SUFFIX + 1] = "";

    js_set_str(service, "metadata.namespace", js_str(review, "namespace"));
    if (*obj_name(service) || !*prefix)
        return service;
    for (size_t i = 0; i < GENERATED_SUFFIX; i++, number /= strlen(letters))
        suffix[i] = letters[number % strlen(letters)];
    js_set_str(service, "metadata.name",
               scratch_printf("%s%s", text_cut(prefix, MAX_NAME - GENERATED_SUFFIX), suffix));
    return service;
}

static json_t *intended(const json_t *review, const char *id)
{
    const json_t *old = js_get(review, "oldObject");

    return old ? allocation_keep(named_object(review, id), old) : named_object(review, id);
}

/* `details` has the request's key, and a `denial`, or the `copy` whose values it gets, or neither.
 */
static bool answer(void *allocator, const json_t *details, struct err *err UNUSED)
{
    struct request *request =
        map_get(&((struct allocator *)allocator)->requests, js_str(details, "key"));
    const json_t *denial = js_get(details, "denial"), *copy = js_get(details, "copy");

    if (!request) /* its deadline came first */
        return true;
    if (denial) {
        admission_deny_as(request->call, (int)js_int(denial, "code"), js_str(denial, "reason"),
                          NULL, js_str(denial, "message"));
        JS_EACH (cause, js_get(denial, "causes"))
            admission_add_cause(request->call, cause);
    } else if (copy) {
        json_t *service = named_object(request->review, request->key);

        /* A dry run is given the network's own address, which nobody may ask for. */
        if (!js_bool(request->review, "dryRun")) {
            service_take_addresses(service, copy);
            js_copy_fields(service, copy, "spec.ipFamilyPolicy");
            service_take_node_ports(service, copy);
        }
        admission_mutate(request->call, service);
    }
    finish(request);
    return true;
}

static const struct operation answering = {"answer", answer};

/* It runs once the actions before it have succeeded. */
static void plan_allow(struct plan *plan, const struct request *request, const json_t *copy)
{
    plan_operate(plan, &answering, request->allocator,
                 json_pack("{ss sO*}", "key", request->key, "copy", copy));
}

static void plan_deny(struct plan *plan, const struct request *request, struct denial denial)
{
    json_t *causes = js_copy(denial.causes);

    JS_EACH (cause, causes)
        js_set_str(cause, "message",
                   message_to_tenant(request->allocator->services->syncer, js_str(cause, "message"),
                                     named_object(request->review, request->key)));
    plan_operate(plan, &answering, request->allocator,
                 json_pack("{ss s{si ss so so*}}", "key", request->key, "denial", "code",
                           denial.code, "reason", denial.reason, "message",
                           js_string(denial.message), "causes", causes));
}

/* Lets go of what `holder`, a copy, has and the tenant no longer does. False if that must wait. */
static bool plan_release(struct plan *plan, const struct services *services, const json_t *holder,
                         const char *key)
{
    const json_t *original = cache_get(services->pair.tenant, key);
    struct pending pending;

    if (original) {
        plan_confirm_current(plan, services->pair.tenant, original);
        plan_await(plan, services->reconciler, key, NULL);
        return true;
    }
    if (service_read_pending(holder, &pending) &&
        plan->now < pending.since + ALLOCATION_STORE_TIME) {
        plan_again_at(plan, plan->now + RECHECK);
        return false;
    }
    plan_confirm_gone(plan, services->pair.tenant, key, NULL);
    if (copy_may_delete(services->syncer, holder) && !obj_deleting(holder))
        plan_delete(plan, services->pair.host, holder, .if_unchanged = true, .silent = true);
    return true;
}

/* An address or a port that one Service gave up a moment ago is free for the next. */
static bool plan_room(struct plan *plan, const struct services *services, const json_t *service,
                      const json_t *old)
{
    bool chooses = json_array_size(js_select(service, "spec.ports[].nodePort")) ||
                   (!old && *js_str(service, "spec.clusterIP") && !service_is_headless(service));

    JS_EACH (host_key, chooses ? cache_keys(services->pair.host, NULL) : NULL) {
        {
            SCRATCH;
            if (!allocation_is_shared(service,
                                      cache_get_fields(services->pair.host, js_str(host_key, ""),
                                                       "spec.clusterIP spec.ports")))
                continue;
        }

        const json_t *holder = cache_get(services->pair.host, js_str(host_key, ""));
        const char *key = copy_origin(services->syncer, holder);
        if (key && !text_eq(key, obj_key(service)) && !plan_release(plan, services, holder, key))
            return false;
    }
    return true;
}

static json_t *pending_copy(struct plan *plan, const struct request *request, const json_t *service,
                            const json_t *copy)
{
    const struct syncer *syncer = request->allocator->services->syncer;
    const json_t *old = js_get(request->review, "oldObject");
    json_t *wanted = service_to_host(NULL, syncer, service, copy);
    struct pending pending = {plan->now, key_name(request->key)};

    text_to_int(js_str(old, "metadata.resourceVersion"), &pending.version);
    service_set_pending(wanted, pending);
    obj_set_annotation(wanted, ANNOTATION_UID, old ? obj_uid(old) : NULL);
    /* Nothing new is exposed until the tenant's own admission has agreed. */
    if (old && copy)
        js_copy_fields(wanted, copy, "spec.selector");
    else if (js_get(wanted, "spec.selector"))
        js_set(wanted, "spec.selector", service_empty_selector(syncer));
    return wanted;
}

static void plan_write(struct plan *plan, struct request *request, const json_t *service,
                       const json_t *copy)
{
    const struct services *services = request->allocator->services;
    json_t *wanted = pending_copy(plan, request, service, copy);

    if (copy) {
        json_t *desired = js_copy(copy);

        js_set(desired, "spec", js_get(allocation_keep(wanted, copy), "spec"));
        service_ask_for_node_ports(desired);
        copy_merge_metadata(desired, wanted);
        plan_update(plan, services->pair.host, copy, desired, .owned = SERVICE_OWNED,
                    .subject = service, .shared = true, .silent = true);
        return;
    }
    if (request->picks_address)
        ranges_pick(services->syncer, wanted, js_dump(wanted));
    copy_record_keys(wanted);
    plan_create(plan, services->pair.host, wanted, .owned = "spec", .overlaid = COPY_METADATA,
                .subject = service, .silent = true);
}

static bool may_be_released(const struct request *request, const json_t *failure)
{
    return refusal_is_taken(failure) && !request->has_waited &&
           request->allocator->last_release >= request->since - RELEASE_TIME;
}

static struct denial denial_when_overdue(const json_t *failure, const json_t *copy)
{
    if (obj_deleting(copy))
        return (struct denial){503, "ServiceUnavailable",
                               "metadata.name: the host is still deleting an earlier Service of "
                               "this name; try again"};
    return refusal_denial(failure, NULL);
}

static struct allocation observe(struct plan *plan, const struct request *request)
{
    const struct services *services = request->allocator->services;
    const json_t *service = intended(request->review, request->key);
    const json_t *copy =
        cache_get(services->pair.host, syncer_host_key(services->syncer, obj_key(service)));
    const json_t *failure = plan_any_failure(plan);

    return (struct allocation){
        .id = key_name(request->key),
        .now = plan->now,
        .service = service,
        .old = js_get(request->review, "oldObject"),
        .namesake = cache_get(services->pair.tenant, obj_key(service)),
        .copy = copy,
        .dry_run = js_bool(request->review, "dryRun"),
        .refused =
            plan_any_refusal(plan) && !(request->picks_address && refusal_blames_address(failure)),
        .may_be_released = may_be_released(request, failure),
        .copy_is_foreign = copy_is_foreign(plan, services->syncer, copy, NULL),
        .copy_is_in_range = ranges_admit(services->syncer, copy),
    };
}

/* A create may take a copy's place only if the tenant itself says that no Service has it. */
static void plan_confirm_unused(struct plan *plan, const struct services *services,
                                const struct allocation *is)
{
    if (!is->old && is->copy)
        plan_confirm_gone(plan, services->pair.tenant, obj_key(is->service), NULL);
}

static void plan_allocation(struct plan *plan, void *context, const char *key)
{
    const struct allocator *allocator = context;
    const struct services *services = allocator->services;
    struct request *request = map_get(&allocator->requests, key);

    if (!request)
        return;
    plan_without_lead(plan);

    const struct allocation is = observe(plan, request);
    request->overdue = denial_when_overdue(plan_any_failure(plan), is.copy);
    switch (allocation_decide(&is)) {
    case ALLOCATION_AWAITS_RELEASE:
        /* A plan that asks for nothing ends the refusal's hold. */
        request->has_waited = true;
        plan_again_at(plan, plan->now + RELEASE_TIME);
        break;
    case ALLOCATION_REFUSED:
        plan_deny(plan, request, refusal_denial(plan_any_failure(plan), plan_any_refusal(plan)));
        break;
    case ALLOCATION_COPY_FOREIGN:
        plan_deny(plan, request,
                  refusal_denial(NULL, "metadata.name: it has a Service for this "
                                       "name that sublet did not make"));
        break;
    case ALLOCATION_DONE:
        plan_allow(plan, request, is.copy);
        break;
    case ALLOCATION_OUT_OF_RANGE:
        request->picks_address = true;
        plan_delete(plan, services->pair.host, is.copy, .subject = is.service, .silent = true);
        break;
    case ALLOCATION_DRY_RUN:
        /* The host's own dry run shows what its quota and policies would say. */
        plan_create(plan, services->pair.host, pending_copy(plan, request, is.service, NULL),
                    .dry_run = true, .subject = is.service, .silent = true);
        plan_allow(plan, request, is.service);
        break;
    case ALLOCATION_DUPLICATE:
        /* Left as it is, it gets the API server's own AlreadyExists. */
        plan_confirm_current(plan, services->pair.tenant, is.namesake);
        plan_allow(plan, request, NULL);
        break;
    case ALLOCATION_COPY_BUSY:
        plan_confirm_unused(plan, services, &is);
        plan_again_at(plan, plan->now + RECHECK);
        break;
    case ALLOCATION_IN_REPAIR:
        plan_allow(plan, request, NULL);
        break;
    case ALLOCATION_COPY_UNFIT:
        plan_confirm_unused(plan, services, &is);
        plan_delete(plan, services->pair.host, is.copy, .if_unchanged = true, .subject = is.service,
                    .silent = true);
        break;
    case ALLOCATION_TO_WRITE:
        plan_confirm_unused(plan, services, &is);
        if (plan_room(plan, services, is.service, is.old))
            plan_write(plan, request, is.service, is.copy);
        break;
    }
}

/* What was stored while the webhook was away does not stand in the way of other changes. */
static bool deny_forbidden(struct admission_call *call, const json_t *config, const json_t *review)
{
    const json_t *service = js_get(review, "object"), *old = js_get(review, "oldObject");

    JS_EACH_KEY (field, reason, service_forbidden(config, service)) {
        if (!diff_equal(js_get(service, field), js_get(old, field))) {
            admission_deny(call, field, js_str(reason, ""));
            return true;
        }
    }
    return false;
}

/* The API server puts its own Service back with the first address of the range: the host's API. */
static void admit_api_service(const struct syncer *syncer, struct admission_call *call,
                              const json_t *review)
{
    json_t *service = js_copy(js_get(review, "object"));

    if (js_get(review, "oldObject") || !syncer->api_ip)
        return;
    js_set_str(service, "spec.clusterIP", syncer->api_ip);
    js_set(service, "spec.clusterIPs", json_pack("[s]", syncer->api_ip));
    admission_mutate(call, service);
}

static void admit(void *arg, struct admission_call *call, const json_t *review)
{
    struct allocator *allocator = arg;
    const struct syncer *syncer = allocator->services->syncer;
    const char *key = key_join(js_str(review, "namespace"),
                               scratch_printf("%llx", (unsigned long long)random_below(INT64_MAX)));
    const json_t *service = intended(review, key);

    if (deny_forbidden(call, syncer->config, review))
        return;
    if (text_eq(obj_key(service), API_SERVICE)) {
        admit_api_service(syncer, call, review);
        return;
    }
    if (imports_has_service(syncer, js_get(review, "oldObject")))
        return;
    /* The host never sees the name, so it would take what the tenant is about to refuse. */
    if (!is_dns_label(obj_name(service)) || *obj_name(service) < 'a' ||
        !allocation_needs_host(service, js_get(review, "oldObject")))
        return;

    struct map_entry *slot = map_entry(&allocator->requests, key);
    struct request *request = slot->value = NEW(struct request);
    *request = (struct request){allocator,
                                call,
                                review,
                                slot->key,
                                clock_now(),
                                .deadline = {on_deadline, request},
                                .overdue = refusal_denial(NULL, NULL)};
    timer_start(&request->deadline, PATIENCE);
    admission_defer(call);
    reconciler_enqueue(allocator->reconciler, key);
}

static void on_copy(struct reconciler *reconciler UNUSED, void *allocator,
                    struct cache_event *event)
{
    if (event->before.len &&
        (cache_event_changed(event, "spec.ports") || cache_event_changed(event, "spec.clusterIP")))
        ((struct allocator *)allocator)->last_release = clock_now();
}

void allocate_start(struct services *services)
{
    struct syncer *syncer = services->syncer;
    struct allocator *allocator = executor_alloc(syncer->executor, sizeof *allocator);

    allocator->services = services;
    allocator->reconciler =
        reconciler_new(syncer->executor, "sublet/service-allocation", plan_allocation, allocator);
    reconciler_needs(allocator->reconciler, services->pair.tenant);
    reconciler_watch(allocator->reconciler, services->pair.host, on_copy);
    ranges_need(allocator->reconciler, syncer);
    executor_own_map(syncer->executor, &allocator->requests, free_request);
    admission_register(
        syncer->admission,
        &(struct admission_hook){
            .name = "services",
            .resources = "services",
            .condition = "request.operation == 'CREATE' || object.spec != oldObject.spec",
            .mutating = true,
            .handler = admit,
            .arg = allocator,
        });
}
