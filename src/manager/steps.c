#include "manager/steps.h"

#include "admin/lifecycle.h"
#include "base/int.h"
#include "spec/objects.h"

#include <string.h>

#define SOON (2 * SECOND)
#define LOOK_AGAIN (15 * SECOND)
/* How long a namespace's contents are asked for while the host fails to tell. */
#define CONTENTS_TIMEOUT (5 * MINUTE)

struct execution {
    struct steps steps;
    struct lifecycle_plan *result;
    size_t unanswered;
};

/* The caches of `objects_kinds` hold only what has sublet's labels, so absence there proves
 * nothing. Of pods, the planners ask by name only for the tenant's own. */
static bool read_cached(const void *arg, const struct host_query *query, json_t **answer)
{
    const struct caches *caches = arg;
    struct cache *cache = caches_cache(caches, query->resource);

    if (!cache || (query->resource->namespaced && !query->name))
        return false;
    if (query->name)
        *answer = cache_get(cache, key_join(query->namespace, query->name));
    else
        *answer = cache_state(cache) == CACHE_SYNCED ? cache_list(cache, NULL) : NULL;
    return *answer || !objects_has_kind(query->resource);
}

/* Between two looks at what is being removed. It grows as a deletion drags on. */
static int64_t removal_pause(const struct plan *plan, const struct steps *steps)
{
    return steps->since ? int_min(SOON + (plan->now - steps->since) / 10, MINUTE) : 2 * SOON;
}

static void conclude(struct plan *plan, struct execution *execution)
{
    struct steps *steps = &execution->steps;
    const struct lifecycle_plan *result = execution->result;

    if (--execution->unanswered)
        return;
    if (result->diagnosis.reason || (result->stage && !result->left))
        plan_again_at(plan, plan->now + LOOK_AGAIN);
    else if (result->stage)
        plan_again_at(plan, plan->now + removal_pause(plan, steps));
    if (result->namespace_kept)
        plan_warn(plan, steps->subject, "NamespaceKept", "namespace %s stays, because %s",
                  steps->tenant.namespace, result->namespace_kept);
    steps->then(plan, steps, result);
}

static void on_deleted(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct execution *execution = arg;
    struct diagnosis *diagnosis = &execution->result->diagnosis;

    if (reply->status >= 400 && reply->status != STATUS_NOT_FOUND &&
        reply->status != STATUS_CONFLICT) {
        const char *message = scratch_printf("cannot delete: %s", text_cut(reply->message, 500));

        /* Answers come in any order, and the status must not follow that. */
        if (!diagnosis->message || strcmp(message, diagnosis->message) < 0)
            *diagnosis = (struct diagnosis){STEPS_REFUSED, message, true};
    }
    conclude(plan, execution);
}

static void plan_step(struct plan *plan, struct execution *execution,
                      const struct lifecycle_step *step)
{
    struct steps *steps = &execution->steps;
    struct cache *cache = caches_cache(steps->caches, step->resource);
    const json_t *object = step->object;
    const json_t *cached = cache ? cache_get(cache, obj_key(object)) : NULL;

    if (step->verb == STEP_PUT) {
        steps->writes |= steps->put(plan, steps, step);
    } else if (step->verb == STEP_STOP) {
        steps->writes |=
            plan_update(plan, cache, object, json_pack("{s{si}}", "spec", "replicas", 0),
                        .owned = "spec.replicas", .subject = steps->subject);
    } else if (cached && text_eq(obj_uid(cached), obj_uid(object))) {
        plan_delete(plan, cache, cached, .subject = steps->subject);
        steps->writes = true;
    } else {
        plan_request(plan, steps->caches->host, "DELETE",
                     resource_path(step->resource, obj_namespace(object), obj_name(object), NULL),
                     json_pack("{s{ss}}", "preconditions", "uid", obj_uid(object)),
                     .answered = on_deleted, .arg = execution,
                     .alongside = execution->unanswered > 1);
        execution->unanswered++;
    }
}

static void on_planned(struct plan *plan, void *arg, const struct host_survey *survey)
{
    struct execution *execution = arg;

    if (survey->failure && !survey->failure_status) {
        plan_again_at(plan, plan->now + SOON);
        return;
    }
    execution->result = survey->findings;
    if (survey->failure)
        *execution->result = (struct lifecycle_plan){
            .stage = "waiting for the host", .diagnosis = {STEPS_REFUSED, survey->failure, true}};
    for (const struct lifecycle_step *step = execution->result->steps; step; step = step->next)
        plan_step(plan, execution, step);
    conclude(plan, execution);
}

void steps_plan(struct plan *plan, host_check_fn *planner, struct steps steps)
{
    struct execution *execution = SCRATCH_NEW(struct execution, steps, .unanswered = 1);

    host_survey_plan(
        plan, steps.caches->host,
        (struct host_survey){planner, &execution->steps.tenant, read_cached, steps.caches},
        on_planned, execution);
}

static bool is_anothers(const struct steps *steps, const struct resource *resource)
{
    const json_t *object = caches_own(steps->caches, resource, steps->tenant.namespace);

    return object && !js_find(steps->tenant.objects, "metadata.uid", obj_uid(object));
}

void steps_delete(struct plan *plan, struct steps steps)
{
    steps.tenant.record = &RES_STATEFUL_SETS; /* it says that the tenant's time is up */
    steps.tenant.is_patient = plan->now < steps.since + CONTENTS_TIMEOUT;
    steps.tenant.is_superseded =
        is_anothers(&steps, &RES_STATEFUL_SETS) || is_anothers(&steps, &RES_CONFIG_MAPS);
    steps_plan(plan, delete_plan, steps);
}

bool steps_is_retained(const struct caches *caches, const char *namespace)
{
    return objects_is_retained(caches_own(caches, &RES_CLAIMS, namespace)) ||
           objects_is_retained(
               cache_get(caches_cache(caches, &RES_CONFIG_MAPS), key_join(namespace, OWN_VOLUMES)));
}
