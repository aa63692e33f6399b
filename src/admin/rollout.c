#include "admin/rollout.h"

#include "admin/grants.h"
#include "admin/priority_class.h"
#include "spec/objects.h"

/* Long enough for the host's own second try. */
#define GIVE_UP_AFTER (20 * SECOND)
#define MAX_ATTEMPTS 5

bool rollout_retained(struct session *session, const struct tenant_lookup *found, json_t **before,
                      struct err *err)
{
    json_t *claim = NULL, *given = json_pack("{ss}", "deletionPolicy", "Retain");

    *before = NULL;
    if (found->has_volumes &&
        !session_find(session, &RES_CLAIMS, found->namespace, OWN_NAME, &claim, err))
        return false;
    if (!claim || obj_deleting(claim))
        return true;
    js_set_str(given, "kubeVersion", obj_annotation(claim, ANNOTATION_KUBE_VERSION));
    js_set(given, "storage.className", js_get(claim, "spec.storageClassName"));
    js_set(given, "storage.size", js_get(claim, "spec.resources.requests.storage"));
    *before = settings_complete(given);
    return true;
}

const struct lifecycle_plan *rollout_check(struct session *session,
                                           const struct tenant_lookup *found,
                                           const json_t *settings,
                                           const struct settings_choice *choice, struct err *err)
{
    const char *name = found->name, *namespace = found->namespace;
    bool is_new = !found->config_map;
    const struct lifecycle tenant = {
        name,
        namespace,
        .settings = settings,
        .wanted = objects_make(name, namespace, settings),
        .asked = choice->has_file ? NULL : grants_asked(name, namespace, choice->given, is_new),
        .objects = found->settings ? objects_make(name, namespace, found->settings) : NULL};
    const struct host_survey survey = host_survey_run(session, apply_plan, &tenant);
    const struct lifecycle_plan *plan = survey.findings;
    bool ok = true;

    if (survey.failure)
        ok = err_set(err, ERR_FAILED, "%s%s", survey.failure,
                     is_new ? "; name a namespace of yours with -n" : "");
    else if (plan->diagnosis.reason)
        ok = err_set(err, ERR_INVALID, "%s", plan->diagnosis.message);
    for (const struct lifecycle_step *step = plan->steps; ok && step; step = step->next) {
        const char *what = scratch_printf("%s %s", step->resource->kind, obj_key(step->object));

        if (obj_deleting(step->current))
            ok = err_set(err, ERR_RETRY, "%s is being deleted; try again once it is gone", what);
        else if (step->current && step->resource->namespaced &&
                 !session_try_apply(session, step->resource, step->object, err))
            ok = err_wrap(err, "change %s", what);
    }
    return ok ? plan : NULL;
}

static const char *remedy(const struct session *session, const json_t *object)
{
    static const struct {
        const char *kind, *advice;
    } refusals[] = {
        {"ResourceQuota", "set quota.enabled: false"},
        {"LimitRange", "set limitRange.enabled: false"},
        {"NetworkPolicy", "set networkPolicy.enabled: false"},
    };

    for (size_t i = 0; session->status == STATUS_FORBIDDEN && i < COUNT(refusals); i++)
        if (js_is(object, "kind", refusals[i].kind))
            return scratch_printf("get that right, or %s", refusals[i].advice);
    return "put that right and run this again";
}

static bool scale(struct session *session, const char *namespace, int64_t replicas, struct err *err)
{
    return session_patch(session, &RES_STATEFUL_SETS, namespace, OWN_NAME,
                         json_pack("{s{si}}", "spec", "replicas", (int)replicas), err);
}

static bool make_namespace(struct session *session, const json_t *namespace, struct err *err)
{
    if (!session_create(session, &RES_NAMESPACES, namespace, err))
        return err_set(err, err->kind, "%s; name a namespace of yours with -n", err->text);
    session_progress("made namespace %s", obj_name(namespace));
    return true;
}

static bool holds_settings(const struct lifecycle_step *step)
{
    return step->resource == &RES_CONFIG_MAPS && text_eq(obj_name(step->object), OWN_NAME);
}

static bool perform(struct session *session, const struct lifecycle_step *step,
                    const char *namespace, struct err *err)
{
    const json_t *object = step->object;

    if (step->verb == STEP_DELETE)
        return session_delete(session, step->resource, object, err);
    if (step->verb == STEP_STOP)
        return scale(session, obj_namespace(object), 0, err) || err->kind == ERR_NOT_FOUND;
    if (step->resource == &RES_NAMESPACES)
        return make_namespace(session, object, err);
    if (grants_include(step, namespace))
        return grants_apply(session, step, namespace, err);
    if (step->resource == &RES_STATEFUL_SETS)
        priority_class_provide(session, object);
    /* Of two tenants that race for a namespace, only one can create its settings. */
    return ((step->current || !holds_settings(step) ||
             session_create(session, step->resource, object, err)) &&
            session_apply(session, step->resource, object, err)) ||
           err_set(err, err->kind, "make %s %s: %s; %s", step->resource->kind, obj_key(object),
                   err->text, remedy(session, object));
}

static bool perform_all(struct session *session, const struct lifecycle_plan *plan,
                        const char *namespace, struct err *err)
{
    for (const struct lifecycle_step *step = plan->steps; step; step = step->next)
        if (!perform(session, step, namespace, err))
            return false;
    grants_tell_withheld(plan);
    return true;
}

bool rollout_apply(struct session *session, struct tenant_lookup *found, const json_t *settings,
                   const struct settings_choice *choice, struct err *err)
{
    /* After a conflict with another verb, a new plan starts from what that one has made. */
    for (int attempt = 1;; attempt++) {
        const struct lifecycle_plan *plan = rollout_check(session, found, settings, choice, err);

        if (plan && perform_all(session, plan, found->namespace, err))
            break;
        if (!plan || session->status != STATUS_CONFLICT || attempt == MAX_ATTEMPTS)
            return false;
    }
    found->settings = js_copy(settings);
    found->config_map = session_get(session, &RES_CONFIG_MAPS, found->namespace, OWN_NAME, err);
    return found->config_map != NULL;
}

static bool apply_running_mark(struct session *session, const struct tenant_lookup *found,
                               struct err *err)
{
    const json_t *objects = objects_make(found->name, found->namespace, found->settings);

    return session_apply(session, &RES_CONFIG_MAPS, js_find(objects, "metadata.name", OWN_RUNNING),
                         err);
}

bool rollout_set_paused(struct session *session, struct tenant_lookup *found, bool paused,
                        struct err *err)
{
    js_set(found->settings, "paused", json_boolean(paused));

    const json_t *stored =
        json_pack("{s{ss}}", "data", OWN_SETTINGS_KEY, js_dump_like_go(found->settings));
    return session_patch(session, &RES_CONFIG_MAPS, found->namespace, OWN_NAME, stored, err) &&
           (paused || apply_running_mark(session, found, err)) &&
           scale(session, found->namespace, settings_pod_count(found->settings), err);
}

static void tell_once(json_t *told, const char *news)
{
    if (!news || json_object_get(told, news))
        return;
    json_object_set(told, news, json_true());
    session_progress("%s", news);
}

static const char *explain(const struct diagnosis *diagnosis)
{
    return diagnosis->detail ? scratch_printf("%s (%s)", diagnosis->message, diagnosis->detail)
                             : diagnosis->message;
}

/* Plans until one is done. Each stage has the whole timeout while objects are being removed. */
static bool converge(struct session *session, host_check_fn *planner, struct lifecycle *tenant,
                     bool writes, struct err *err)
{
    struct poll poll = session_poll(session);
    int64_t last_progress = clock_monotonic();
    json_t *told = json_object();

    for (;;) {
        const struct host_survey survey = host_survey_run(session, planner, tenant);
        const struct lifecycle_plan unknown = {.diagnosis.message = survey.failure};
        const struct lifecycle_plan *plan = survey.failure ? &unknown : survey.findings;
        const char *cause = explain(&plan->diagnosis);

        if (survey.failure && !host_survey_may_pass(&survey))
            return err_set(err, ERR_FAILED, "%s", survey.failure);
        if (plan->namespace_kept)
            tenant->namespace_kept = plan->namespace_kept;
        if (!plan->stage && !survey.failure)
            return true;
        if (!plan->diagnosis.is_lasting)
            last_progress = clock_monotonic();
        else if (clock_monotonic() - last_progress > GIVE_UP_AFTER)
            return err_set(err, ERR_FAILED, "tenant %s cannot start: %s", tenant->name, cause);
        if (plan->left && !json_object_get(told, plan->stage))
            poll = session_poll(session);
        tell_once(told, plan->stage);
        tell_once(told, cause);
        if (writes && !perform_all(session, plan, tenant->namespace, err))
            return false;
        if (session_pause(&poll))
            continue;
        if (plan->left)
            return session_give_up(plan->left, err);
        return err_set(
            err, ERR_FAILED,
            "tenant %s is not ready after --timeout: %s; see kubectl -n %s describe pods",
            tenant->name, cause ? cause : plan->stage, tenant->namespace);
    }
}

bool rollout_finish(struct session *session, const struct tenant_lookup *found, struct err *err)
{
    return converge(session, js_bool(found->settings, "paused") ? delete_plan_pods : progress_plan,
                    &(struct lifecycle){found->name, found->namespace}, true, err);
}

bool rollout_await(struct session *session, const struct tenant_lookup *found, bool holder,
                   struct err *err)
{
    return converge(session, holder ? progress_plan_holder : progress_plan,
                    &(struct lifecycle){found->name, found->namespace}, false, err);
}

bool rollout_delete(struct session *session, const struct tenant_lookup *found, bool retain,
                    const char **namespace_kept, struct err *err)
{
    /* Without a tenant there, what bears its labels is of a `serve` that runs elsewhere. */
    struct lifecycle tenant = {found->name,
                               found->namespace,
                               .settings = found->settings,
                               .objects =
                                   found->config_map || found->has_volumes ? NULL : json_array(),
                               .retains = retain,
                               .record = &RES_CONFIG_MAPS};
    bool ok = converge(session, delete_plan, &tenant, true, err);

    *namespace_kept = tenant.namespace_kept;
    return ok;
}
