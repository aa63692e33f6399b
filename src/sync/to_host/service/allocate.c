/* The webhook that writes a Service on the host first, and gives the tenant's the same addresses
 * and node ports. Each request is a key of its own reconciler, so that its writes pass through the
 * executor and no refusal of one request holds back the next. */
#include "admission/admission.h"
#include "base/digest.h"
#include "net/loop.h"
#include "reconcile/diff.h"
#include "sync/kinds.h"
#include "sync/to_host/service/internal.h"
#include "sync/to_host/service/ranges.h"

#include <string.h>

#define PATIENCE ((ADMISSION_TIMEOUT - 10) * SECOND)
/* How long an admitted create is expected to take until it is stored. */
#define STORE_TIME (2 * SECOND)
/* The host frees an address or a port a moment after it reports the change. */
#define RELEASE_TIME SECOND
#define RECHECK (SECOND / 5)
#define LABEL_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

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

/* For a reply, which may come after the deadline has ended the request. */
struct request_ref {
    struct allocator *allocator;
    const char *key;
};

static struct request_ref *refer_to(const struct request *request)
{
    struct request_ref *ref = scratch_alloc(sizeof *ref);

    *ref = (struct request_ref){request->allocator, scratch_strdup(request->key)};
    return ref;
}

static struct request *referred(const struct request_ref *ref)
{
    return map_get(&ref->allocator->requests, ref->key);
}

static void free_request(void *request)
{
    timer_stop(&((struct request *)request)->deadline);
    free(request);
}

static void answer(struct request *request)
{
    admission_finish(request->call);
    free_request(map_remove(&request->allocator->requests, scratch_strdup(request->key)));
}

static void deny(struct request *request, struct denial denial)
{
    admission_deny_as(request->call, denial.code, denial.reason, NULL, denial.message);
    answer(request);
}

static void on_deadline(void *request)
{
    deny(request, ((struct request *)request)->overdue);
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

static bool uses_node_port(const json_t *service, int64_t number)
{
    JS_EACH (port, js_get(service, "spec.ports"))
        if (js_int(port, "nodePort") == number)
            return true;
    return js_int(service, "spec.healthCheckNodePort") == number;
}

/* An update may leave out what is allocated; the API server restores it after admission. */
static json_t *with_kept_values(const json_t *object, const json_t *old)
{
    json_t *service = js_copy(object);
    const char *fields = SERVICE_ADDRESSES " spec.ipFamilyPolicy";

    if (service_is_external(service) || service_is_external(old))
        return service;
    for (const char *field; (field = text_next(&fields, ' '));)
        if (!*js_str(service, field) && !js_len(service, field))
            js_copy_fields(service, old, field);
    if (service_has_health_port(service) && !js_int(service, "spec.healthCheckNodePort"))
        js_copy_fields(service, old, "spec.healthCheckNodePort");
    JS_EACH (port, service_gets_node_ports(service) ? js_get(service, "spec.ports") : NULL) {
        const json_t *kept = js_find(js_get(old, "spec.ports"), "name", js_str(port, "name"));

        if (!js_int(port, "nodePort") && !uses_node_port(object, js_int_or(kept, "nodePort", -1)))
            js_copy_fields(port, kept, "nodePort");
    }
    return service;
}

static bool needs_node_port(const json_t *service, const json_t *old)
{
    bool automatic = service_gets_node_ports(service);

    JS_EACH (port, service_has_node_ports(service) ? js_get(service, "spec.ports") : NULL)
        if (js_int(port, "nodePort") ? !uses_node_port(old, js_int(port, "nodePort")) : automatic)
            return true;
    return service_has_health_port(service) && !service_has_health_port(old);
}

/* Whatever only gives something back can wait until the tenant has stored it. */
static bool needs_host(const json_t *service, const json_t *old)
{
    const char *fields = "spec.ipFamilyPolicy spec.ipFamilies spec.clusterIPs";

    if (service_is_external(service) || service_addresses_clash(service, old))
        return false;
    if (!old || service_is_external(old) || needs_node_port(service, old) ||
        (js_is(service, "spec.type", "LoadBalancer") && !js_is(old, "spec.type", "LoadBalancer")))
        return true;
    for (const char *field; (field = text_next(&fields, ' '));)
        if (!diff_equal(js_get(service, field), js_get(old, field)))
            return true;
    return false;
}

static json_t *intended(const json_t *review, const char *id)
{
    const json_t *old = js_get(review, "oldObject");

    return old ? with_kept_values(named_object(review, id), old) : named_object(review, id);
}

static void adopt(struct request *request, const json_t *copy)
{
    json_t *service = named_object(request->review, request->key);

    /* A dry run is given the network's own address, which nobody may ask for. */
    if (!js_bool(request->review, "dryRun")) {
        service_take_addresses(service, copy);
        js_copy_fields(service, copy, "spec.ipFamilyPolicy");
        service_take_node_ports(service, copy);
    }
    admission_mutate(request->call, service);
    answer(request);
}

static void on_dry_run(struct plan *plan UNUSED, void *ref, json_t *reply)
{
    if (referred(ref))
        adopt(referred(ref), reply);
}

static bool shares_allocation(const json_t *service, const json_t *other)
{
    JS_EACH (number, js_select(service, "spec.ports[].nodePort"))
        if (js_int(number, "") && uses_node_port(other, js_int(number, "")))
            return true;
    return !service_is_headless(service) && *js_str(service, "spec.clusterIP") &&
           js_is(other, "spec.clusterIP", js_str(service, "spec.clusterIP"));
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
    if (service_read_pending(holder, &pending) && plan->now < pending.since + STORE_TIME) {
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
            if (!shares_allocation(service,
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

        js_set(desired, "spec", js_get(with_kept_values(wanted, copy), "spec"));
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

/* The host's own dry run shows what its quota and policies would say. */
static void plan_dry_run(struct plan *plan, struct request *request, const json_t *service,
                         const json_t *copy)
{
    if (copy)
        adopt(request, copy);
    else
        plan_create(plan, request->allocator->services->pair.host,
                    pending_copy(plan, request, service, NULL), .dry_run = true, .subject = service,
                    .silent = true, .then = on_dry_run, .arg = refer_to(request));
}

static void on_duplicate(struct plan *plan UNUSED, void *ref, json_t *reply UNUSED)
{
    if (referred(ref))
        answer(referred(ref));
}

/* True if the create may go on to the host. */
static bool plan_name_check(struct plan *plan, struct request *request, const json_t *service,
                            const json_t *copy)
{
    struct cache *tenant = request->allocator->services->pair.tenant;
    const json_t *namesake = cache_get(tenant, obj_key(service));
    struct pending rival;

    if (namesake) {
        /* Left as it is, it gets the API server's own AlreadyExists. */
        plan_confirm_current_with(plan, tenant, namesake,
                                  ACTION_OPTIONS(.then = on_duplicate, .arg = refer_to(request)));
        return false;
    }
    if (!copy)
        return true;
    plan_confirm_gone(plan, tenant, obj_key(service), NULL);
    /* A request that comes by a second time brings the address along. */
    if (service_read_pending(copy, &rival) && plan->now < rival.since + STORE_TIME &&
        !shares_allocation(service, copy)) {
        plan_again_at(plan, plan->now + RECHECK);
        return false;
    }
    return true;
}

static void plan_own_copy(struct plan *plan, struct request *request, const json_t *service,
                          const json_t *copy)
{
    const struct services *services = request->allocator->services;

    if (*js_str(service, "spec.clusterIP") || ranges_admit(services->syncer, copy)) {
        adopt(request, copy);
        return;
    }
    request->picks_address = true;
    plan_delete(plan, services->pair.host, copy, .subject = service, .silent = true);
}

static bool is_dual(const json_t *service)
{
    return text_ends(js_str(service, "spec.ipFamilyPolicy"), "DualStack");
}

static bool cannot_become(const json_t *copy, const json_t *service, const json_t *old)
{
    return copy && !service_is_external(copy) &&
           (service_addresses_clash(copy, service) || (!old && is_dual(copy) != is_dual(service)) ||
            service_is_headless(copy) != service_is_headless(service));
}

static void plan_request_of(struct plan *plan, struct request *request, const json_t *service,
                            const json_t *copy)
{
    const struct services *services = request->allocator->services;
    const json_t *old = js_get(request->review, "oldObject");
    struct pending pending;

    if (service_read_pending(copy, &pending) && text_eq(pending.request, key_name(request->key)) &&
        !obj_deleting(copy)) {
        plan_own_copy(plan, request, service, copy);
    } else if (js_bool(request->review, "dryRun")) {
        plan_dry_run(plan, request, service, copy);
    } else if (!old && !plan_name_check(plan, request, service, copy)) {
        return;
    } else if (obj_deleting(copy)) {
        plan_again_at(plan, plan->now + RECHECK);
    } else if (cannot_become(copy, service, old) && old && !service_is_external(old)) {
        answer(request); /* it is being repaired */
    } else if (cannot_become(copy, service, old)) {
        plan_delete(plan, services->pair.host, copy, .if_unchanged = true, .subject = service,
                    .silent = true);
    } else if (plan_room(plan, services, service, old)) {
        plan_write(plan, request, service, copy);
    }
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

static void plan_allocation(struct plan *plan, void *context, const char *key)
{
    struct allocator *allocator = context;
    const struct syncer *syncer = allocator->services->syncer;
    struct request *request = map_get(&allocator->requests, key);

    if (!request)
        return;
    plan_without_lead(plan);

    const json_t *service = intended(request->review, key);
    const json_t *copy =
        cache_get(allocator->services->pair.host, syncer_host_key(syncer, obj_key(service)));
    const char *refusal = plan_any_refusal(plan);
    const json_t *failure = plan_any_failure(plan);

    request->overdue = denial_when_overdue(failure, copy);
    if (may_be_released(request, failure)) {
        /* A plan that asks for nothing ends the refusal's hold. */
        request->has_waited = true;
        plan_again_at(plan, plan->now + RELEASE_TIME);
    } else if (refusal && !(request->picks_address && refusal_blames_address(failure))) {
        deny(request, refusal_denial(failure, refusal));
    } else if (copy_is_foreign(plan, syncer, copy, NULL)) {
        deny(request, refusal_denial(NULL, "metadata.name: it has a Service for this name that "
                                           "sublet did not make"));
    } else {
        plan_request_of(plan, request, service, copy);
    }
}

static bool is_valid_name(const char *name)
{
    size_t len = strlen(name);

    return len && len <= MAX_NAME && strspn(name, LABEL_LETTERS) == len && *name >= 'a' &&
           name[len - 1] != '-';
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
    if (!is_valid_name(obj_name(service)) || !needs_host(service, js_get(review, "oldObject")))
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

static void drop_requests(void *allocator)
{
    map_clear(&((struct allocator *)allocator)->requests, free_request);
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
    executor_on_free(syncer->executor, drop_requests, allocator);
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
