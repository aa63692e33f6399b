/* Gives each ordinal of a StatefulSet its pod, and replaces them from the highest down. */
#include "controllers/lib/history.h"
#include "controllers/lib/pods.h"
#include "controllers/registry.h"
#include "controllers/workloads/statefulset/claims.h"

#include <inttypes.h>
#include <string.h>

#define NAME_LABEL "statefulset.kubernetes.io/pod-name"
#define INDEX_LABEL "apps.kubernetes.io/pod-index"

enum {
    ON_DELETE_COMPLETES_SINCE = 37
};

struct stateful_sets {
    struct controller_ref_manager pods, revisions;
    struct cache *claims;
    struct cache_index *by_claim_stem;
};

struct member {
    struct pod_brief pod;
    int64_t ordinal;
    const char *revision;
    bool ready, available; /* and running */
};

struct step {
    struct plan *plan;
    const struct stateful_sets *sets;
    const json_t *set;
    struct history history;
    const json_t *current; /* the revision that a rollout starts from */
    bool ordered;
    int64_t first, replicas;
    struct member *members; /* by ordinal */
    size_t count;
    struct member **slots; /* one for each wanted ordinal; NULL without a pod */
    int64_t slot_count;
    int64_t on_current, on_latest; /* of the pods that are not terminating */
    size_t writes, in_batch;
};

/* What stands before the last dash of a name or key. */
static const char *stem_of(const char *name)
{
    const char *dash = strrchr(name, '-');

    return scratch_strndup(name, dash ? (size_t)(dash - name) : 0);
}

/* The number after it, or -1. */
static int64_t ordinal_of(const char *name)
{
    const char *dash = strrchr(name, '-');
    int64_t ordinal;

    return dash && text_to_int(dash + 1, &ordinal) ? ordinal : -1;
}

static bool fits(const json_t *set, const char *pod_name)
{
    return ordinal_of(pod_name) >= 0 && text_eq(stem_of(pod_name), obj_name(set));
}

static int by_ordinal(const void *a, const void *b)
{
    return int_compare(((const struct member *)a)->ordinal, ((const struct member *)b)->ordinal);
}

static bool is_surplus(const struct step *step, const struct member *member)
{
    return member->ordinal < step->first || member->ordinal >= step->first + step->replicas;
}

static bool is_healthy(const struct member *member)
{
    return member && member->available && !member->pod.deleting;
}

static bool is_on(const struct member *member, const json_t *revision)
{
    return text_eq(member->revision, obj_name(revision));
}

static void load_members(struct step *step, const json_t *keys)
{
    const struct pod_brief *pods = pods_brief(step->sets->pods.children, keys);

    step->count = json_array_size(keys);
    step->members = scratch_alloc(step->count * sizeof *step->members);
    for (size_t i = 0; i < step->count; i++) {
        bool ready = pods[i].ready && pods[i].phase == POD_RUNNING;

        step->members[i] = (struct member){
            pods[i], ordinal_of(pods[i].key), pod_brief_entry(&pods[i], "labels", REVISION_LABEL),
            ready,
            ready && pod_brief_available(step->plan, &pods[i],
                                         js_int(step->set, "spec.minReadySeconds"))};
    }
    qsort(step->members, step->count, sizeof *step->members, by_ordinal);
    step->slot_count = int_min(step->replicas, PODS_PER_OWNER);
    step->slots = (struct member **)scratch_alloc((size_t)step->slot_count * sizeof *step->slots);
    for (struct member *member = step->members; member < step->members + step->count; member++) {
        if (member->ordinal >= step->first && member->ordinal < step->first + step->slot_count)
            step->slots[member->ordinal - step->first] = member;
        step->on_current += !member->pod.deleting && is_on(member, step->current);
        step->on_latest += !member->pod.deleting && is_on(member, step->history.latest);
    }
}

static bool is_full(const struct step *step)
{
    return step->writes >= PODS_PER_PLAN;
}

static struct claimant claimant_for(const struct step *step, const char *pod_name)
{
    return (struct claimant){step->plan, step->sets->claims, step->set, pod_name};
}

static const char *name_at(const struct step *step, int64_t slot)
{
    return scratch_printf("%s-%" PRId64, obj_name(step->set), step->first + slot);
}

struct deed {
    const json_t *set;
    const char *reason, *text, *preface;
};

static struct deed *deed_new(const struct step *step, const char *reason, const char *verb,
                             const char *pod_name)
{
    struct deed *deed = scratch_alloc(sizeof *deed);
    const char *text =
        scratch_printf("%s Pod %s in StatefulSet %s", claims_event_verb(step->sets->claims, verb),
                       pod_name, obj_name(step->set));

    *deed = (struct deed){step->set, reason, text, scratch_printf("%s failed error: ", text)};
    return deed;
}

static void report(struct plan *plan, void *arg, json_t *pod)
{
    const struct deed *deed = arg;

    if (pod)
        plan_event(plan, deed->set, "Normal", deed->reason, "%s successful", deed->text);
}

static void delete_member(struct step *step, const struct member *member)
{
    struct cache *pods = step->sets->pods.children;

    if (member->pod.deleting || is_full(step))
        return;

    struct deed *deed = deed_new(step, "SuccessfulDelete", "delete", key_name(member->pod.key));
    plan_delete(step->plan, pods, pods_stub(pods, member->pod.key), .subject = step->set,
                .alongside = pods_in_same_batch(step->in_batch++), .preface = deed->preface,
                .then = report, .arg = deed);
    step->writes++;
}

static void label_identity(json_t *pod)
{
    obj_set_label(pod, NAME_LABEL, obj_name(pod));
    obj_set_label(pod, INDEX_LABEL, scratch_printf("%" PRId64, ordinal_of(obj_name(pod))));
}

/* Without a partition, pods that the rollout has not reached come back as they were. */
static const json_t *revision_for(const struct step *step, int64_t slot)
{
    const json_t *strategy = js_get(step->set, "spec.updateStrategy");
    int64_t held_back = js_int(strategy, "rollingUpdate.partition");

    if (!js_get(strategy, "rollingUpdate") && js_is(strategy, "type", "RollingUpdate"))
        held_back = step->on_current;
    return slot < held_back ? step->current : step->history.latest;
}

static json_t *pod_for(const struct step *step, int64_t slot)
{
    const json_t *revision = revision_for(step, slot);
    json_t *pod = pods_from_template(step->set, history_template(revision));

    js_set_str(pod, "metadata.name", name_at(step, slot));
    label_identity(pod);
    obj_set_label(pod, REVISION_LABEL, obj_name(revision));
    js_set_str(pod, "spec.hostname", obj_name(pod));
    js_set(pod, "spec.subdomain", js_get(step->set, "spec.serviceName"));
    claims_mount(step->set, pod);
    return pod;
}

static void create_member(struct step *step, int64_t slot)
{
    struct cache *pods = step->sets->pods.children;
    struct claimant claimant = claimant_for(step, name_at(step, slot));
    struct deed *deed = deed_new(step, "SuccessfulCreate", "create", claimant.pod_name);

    if (cache_has(pods, key_join(obj_namespace(step->set), claimant.pod_name))) {
        plan_warn(step->plan, step->set, "FailedCreate", "%spods \"%s\" already exists",
                  deed->preface, claimant.pod_name);
        return;
    }
    if (claims_are_leaving(&claimant))
        return;

    /* The pod must not start before its claims exist, so it opens a batch of its own. */
    size_t claims = claims_create(&claimant);
    if (claims)
        step->in_batch = 0;
    plan_create(step->plan, pods, pod_for(step, slot), .subject = step->set,
                .alongside = pods_in_same_batch(step->in_batch++), .preface = deed->preface,
                .then = report, .arg = deed);
    step->writes += claims + 1;
}

static size_t repair_identity(const struct step *step, const struct member *member)
{
    struct cache *pods = step->sets->pods.children;

    if (text_eq(pod_brief_entry(&member->pod, "labels", NAME_LABEL), key_name(member->pod.key)))
        return 0;

    const json_t *pod = cache_get(pods, member->pod.key);
    json_t *desired = json_object();
    js_copy_fields(desired, pod, "metadata.name metadata.labels");
    label_identity(desired);
    return plan_update(step->plan, pods, pod, desired, .owned = "metadata.labels",
                       .subject = step->set);
}

/* Runs before any pod is deleted, since claims must have their new owner by then. */
static void tend_members(struct step *step)
{
    for (size_t i = 0; i < step->count && !is_full(step); i++) {
        const struct member *member = &step->members[i];
        struct claimant claimant = claimant_for(step, key_name(member->pod.key));

        if (is_surplus(step, member)) {
            step->writes +=
                claims_retain(&claimant, pods_stub(step->sets->pods.children, member->pod.key));
            continue;
        }
        step->writes += claims_retain(&claimant, NULL);
        if (member->pod.deleting)
            continue;
        step->writes += repair_identity(step, member);
        if (member->pod.phase == POD_PENDING)
            step->writes += claims_create(&claimant);
    }
}

/* False if an ordered set has to wait. */
static bool fill_slots(struct step *step)
{
    for (int64_t slot = 0; slot < step->slot_count && !is_full(step); slot++) {
        const struct member *member = step->slots[slot];

        if (!member)
            create_member(step, slot);
        else if (pod_brief_finished(&member->pod))
            delete_member(step, member);
        if (step->ordered && (!is_healthy(member) || pod_brief_finished(&member->pod)))
            return false;
    }
    return true;
}

/* Likewise. An ordered set lets go of an unhealthy pod only if it is the lowest such. */
static bool remove_surplus(struct step *step)
{
    const struct member *lowest_unhealthy = NULL;

    for (size_t i = 0; i < step->count && !lowest_unhealthy; i++)
        if (!is_healthy(&step->members[i]))
            lowest_unhealthy = &step->members[i];
    for (size_t i = step->count; i-- > 0;) {
        const struct member *member = &step->members[i];

        if (!is_surplus(step, member))
            continue;
        if (!step->ordered || is_healthy(member) || member == lowest_unhealthy)
            delete_member(step, member);
        if (step->ordered)
            return false;
    }
    return true;
}

static bool is_outdated(const struct step *step, const struct member *member)
{
    return member && !member->pod.deleting && !is_on(member, step->history.latest);
}

static void roll(struct step *step)
{
    const json_t *bounds = js_get(step->set, "spec.updateStrategy.rollingUpdate");
    /* Servers keep this field only where its feature gate is on. */
    const json_t *at_once = js_get(bounds, "maxUnavailable");
    int64_t room = int_max(pods_share(at_once, step->replicas, false), 1);

    for (int64_t slot = 0; at_once && slot < step->slot_count; slot++)
        room -= !is_healthy(step->slots[slot]);
    for (int64_t slot = step->slot_count - 1; slot >= js_int(bounds, "partition"); slot--) {
        const struct member *member = step->slots[slot];

        /* One that is down costs nothing more, and may never come up on its old revision. */
        if (is_outdated(step, member) && ((at_once && !is_healthy(member)) || room-- > 0))
            delete_member(step, member);
        else if (!at_once && !is_healthy(member))
            return;
    }
}

static bool may_complete(const struct step *step)
{
    return js_is(step->set, "spec.updateStrategy.type", "RollingUpdate") ||
           discovery_minor(cache_cluster(step->sets->claims)->discovery) >=
               ON_DELETE_COMPLETES_SINCE;
}

static void write_status(const struct step *step)
{
    json_t *desired = json_object();
    int64_t ready = 0, available = 0;

    for (size_t i = 0; i < step->count; i++) {
        ready += step->members[i].ready;
        available += step->members[i].available;
    }

    bool done = may_complete(step) && step->on_latest >= step->replicas && ready >= step->replicas;
    js_copy_fields(desired, step->set, "status");
    json_t *status = js_ensure(desired, "status");
    js_set_count(status, "observedGeneration", js_int(step->set, "metadata.generation"));
    js_set_int(status, "replicas", (int64_t)step->count);
    js_set_count(status, "readyReplicas", ready);
    js_set_int(status, "availableReplicas", available);
    js_set_count(status, "currentReplicas", done ? step->on_latest : step->on_current);
    js_set_count(status, "updatedReplicas", step->on_latest);
    js_set_str(status, "currentRevision", obj_name(done ? step->history.latest : step->current));
    js_set_str(status, "updateRevision", obj_name(step->history.latest));
    js_set_int(status, "collisionCount", js_int(status, "collisionCount"));
    plan_status(step->plan, step->sets->pods.owners, step->set, desired, .optional = true);
}

static bool is_live(const json_t *revision, const void *arg)
{
    const struct step *step = arg;

    for (size_t i = 0; i < step->count; i++)
        if (is_on(&step->members[i], revision))
            return true;
    return revision == step->current || revision == step->history.latest;
}

static void trim_history(const struct step *step)
{
    int64_t excess = -js_int_or(step->set, "spec.revisionHistoryLimit", 10);

    JS_EACH (revision, step->history.revisions)
        excess += !is_live(revision, step);
    history_trim(step->plan, &step->history, excess, is_live, step);
}

static void advance(struct step *step)
{
    pods_check_limit(step->plan, step->set, step->replicas);
    tend_members(step);
    if (fill_slots(step) && remove_surplus(step) && !step->writes &&
        !js_is(step->set, "spec.updateStrategy.type", "OnDelete"))
        roll(step);
    if (!step->writes)
        trim_history(step);
}

static void plan_stateful_set(struct plan *plan, void *context, const char *key)
{
    const struct stateful_sets *sets = context;
    const json_t *set = cache_get(sets->pods.owners, key);
    const json_t *keys = set ? controller_ref_claim(plan, &sets->pods, set) : NULL;
    struct step step = {plan, sets, set};

    if (!keys ||
        !history_load(&step.history, plan, &sets->revisions, set, "controller.kubernetes.io/hash"))
        return;
    step.current =
        js_find(step.history.revisions, "metadata.name", js_str(set, "status.currentRevision"));
    if (!step.current)
        step.current = step.history.latest;
    step.ordered = !js_is(set, "spec.podManagementPolicy", "Parallel");
    step.first = js_int(set, "spec.ordinals.start");
    step.replicas = int_max(js_int_or(set, "spec.replicas", 1), 0);
    load_members(&step, keys);
    /* First, because a refused pod ends the plan, and the revisions must be on record by then. */
    write_status(&step);
    if (!obj_deleting(set))
        advance(&step);
}

static void on_pod(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct stateful_sets *sets = context;

    if (pods_brief_changed(event))
        controller_ref_enqueue(reconciler, &sets->pods, event);
    /* A stranger may have been holding the name. */
    if (!event->after.len && cache_has(sets->pods.owners, stem_of(event->key)))
        reconciler_enqueue(reconciler, stem_of(event->key));
}

static void on_revision(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    controller_ref_enqueue(reconciler, &((struct stateful_sets *)context)->revisions, event);
}

static void index_claim_stems(const json_t *set, json_t *stems)
{
    JS_EACH (template, js_get(set, "spec.volumeClaimTemplates"))
        json_array_append(
            stems, js_string(key_join(obj_namespace(set), claims_name(template, obj_name(set)))));
}

static void on_claim(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct stateful_sets *sets = context;

    if (cache_event_changed(event, "metadata.uid") ||
        cache_event_changed(event, "metadata.ownerReferences"))
        reconciler_enqueue_all(reconciler,
                               cache_index_keys(sets->by_claim_stem, stem_of(event->key)));
}

void statefulset_start(const struct controllers *controllers)
{
    struct cluster *tenant = controllers->tenant;
    struct cache *owners = cluster_cache(tenant, &RES_STATEFUL_SETS);
    struct stateful_sets *sets = executor_alloc(controllers->executor, sizeof *sets);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "statefulset-controller", plan_stateful_set, sets);

    *sets = (struct stateful_sets){
        controller_ref_manager(owners, cluster_cache(tenant, &RES_PODS)),
        controller_ref_manager(owners, cluster_cache(tenant, &RES_CONTROLLER_REVISIONS)),
        cluster_cache(tenant, &RES_CLAIMS), cache_index(owners, index_claim_stems)};
    sets->pods.fits = fits;
    reconciler_watch(reconciler, owners, NULL);
    reconciler_watch(reconciler, sets->pods.children, on_pod);
    reconciler_watch(reconciler, sets->revisions.children, on_revision);
    reconciler_watch(reconciler, sets->claims, on_claim);
}
