/* Carries out StorageVersionMigrations. A patch that changes nothing has the API server store an
 * object again if its stored form is out of date. Each plan does that for one page of objects.
 * After a restart the pages begin again, which changes nothing either. */
#include "controllers/lib/all_caches.h"
#include "controllers/registry.h"
#include "kube/client.h"
#include "kube/session.h"
#include "model/condition.h"

#include <string.h>

#define MIGRATIONS "storageversionmigrations.storagemigration.k8s.io"
#define CRD_CONDITION "StorageMigrating"
/* For a new CRD to reach discovery. */
#define KIND_GRACE MINUTE
/* For every API server to take up a storage version that was changed just before. */
#define START_DELAY (2 * SECOND)
#define RETRY (5 * SECOND)

enum {
    PAGE_SIZE = 100
};

struct migrator {
    struct all_caches *caches;
    struct reconciler *reconciler;
    struct map next_pages; /* a running migration's UID -> its `continue` token */
};

struct step {
    struct migrator *self;
    struct cache *migrations;
    const json_t *migration;
    const char *next_page, *failure;
    size_t unanswered;
    bool is_ending, must_retry;
};

static const char *kind_id(const json_t *migration)
{
    const char *group = js_str(migration, "spec.resource.group");

    return scratch_printf("%s%s%s", js_str(migration, "spec.resource.resource"), *group ? "." : "",
                          group);
}

static bool has_ended(const json_t *migration)
{
    return condition_is_true(migration, "Succeeded") || condition_is_true(migration, "Failed");
}

static bool is_passing(const struct kube_reply *reply)
{
    return !reply->status || reply->status == 429 || reply->status >= 500;
}

static void plan_retry(struct plan *plan, int64_t delay)
{
    plan_again_at(plan, plan->now + delay);
    plan_stay_awake(plan);
}

/* The other versions are gone from storage only if the CRD has not changed since the start. */
static json_t *crd_change(const struct step *step, const json_t *crd, int64_t now)
{
    json_t *change = js_pick(crd, "metadata.resourceVersion status.conditions"), *condition;
    int64_t generation = js_int(crd, "metadata.generation");
    bool is_same = js_int(condition_find(crd, CRD_CONDITION), "observedGeneration") == generation;

    if (!step->is_ending)
        condition =
            condition_set(change, CRD_CONDITION, "True", "MigrationRunning",
                          scratch_printf("Migration %s is running", obj_name(step->migration)));
    else if (step->failure)
        condition = condition_set(change, CRD_CONDITION, "False", "MigrationFailed",
                                  "The migration has failed");
    else
        condition = condition_set(change, CRD_CONDITION, "False", "MigrationSucceeded",
                                  is_same ? "The migration has updated the stored versions"
                                          : "The stored versions stay, since the CRD has changed");
    js_set_int(condition, "observedGeneration", generation);
    js_set_str(condition, "lastTransitionTime", clock_format(now));
    JS_EACH (version, js_get(crd, "spec.versions"))
        if (step->is_ending && !step->failure && is_same && js_bool(version, "storage"))
            js_append(change, "status.storedVersions", js_get(version, "name"));
    return change;
}

static json_t *migration_change(const struct step *step)
{
    json_t *desired = js_pick(step->migration, "status");

    if (!step->is_ending) {
        condition_set(desired, "Running", "True", "MigrationRunning", "The migration is running");
        return desired;
    }
    condition_set(desired, "Running", "False", "MigrationCompleted", "Migration completed");
    if (step->failure)
        condition_set(desired, "Failed", "True", "StorageVersionMigrationFailed", step->failure);
    else
        condition_set(desired, "Succeeded", "True", "StorageVersionMigrationSucceeded",
                      "Every object is stored in the current version");
    return desired;
}

static void on_crd(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct step *step = arg;
    const json_t *crd = kube_ok(reply) ? scan_tree(reply->body, "") : NULL;

    if (!crd && reply->status != STATUS_NOT_FOUND) {
        plan_retry(plan, RETRY);
        return;
    }
    /* An end that the CRD already shows must not be judged again. */
    if (crd && (!step->is_ending || condition_is_true(crd, CRD_CONDITION)))
        plan_request(plan, cache_cluster(step->migrations), "PATCH",
                     resource_path(&RES_CRDS, NULL, obj_name(crd), "status"),
                     crd_change(step, crd, plan->now), .silent = true);
    plan_status(plan, step->migrations, step->migration, migration_change(step));
}

/* Records the start or the end: on the kind's CRD, if it has one, and then on the migration. */
static void plan_record(struct plan *plan, struct step *step, bool is_ending)
{
    step->is_ending = is_ending;
    plan_request(plan, cache_cluster(step->migrations), "GET",
                 resource_path(&RES_CRDS, NULL, kind_id(step->migration), NULL), NULL,
                 .answered = on_crd, .arg = step);
}

static void remember_page(const struct step *step, const char *token)
{
    free(map_remove(&step->self->next_pages, obj_uid(step->migration)));
    map_put(&step->self->next_pages, obj_uid(step->migration), xstrdup(token));
}

static void end_page(struct plan *plan, struct step *step)
{
    if (step->must_retry && !step->failure) {
        plan_retry(plan, RETRY);
    } else if (step->failure || !*step->next_page) {
        plan_record(plan, step, true);
    } else {
        remember_page(step, step->next_page);
        plan_retry(plan, 1);
    }
}

static void note_answer(struct step *step, const struct kube_reply *reply)
{
    if (is_passing(reply))
        step->must_retry = true;
    else if (!step->failure)
        step->failure = scratch_strdup(text_cut(reply->message, 1024));
}

static void on_patched(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct step *step = arg;

    /* One that has changed or gone since the list needs nothing more. */
    if (!kube_ok(reply) && reply->status != 409 && reply->status != STATUS_NOT_FOUND)
        note_answer(step, reply);
    if (!--step->unanswered)
        end_page(plan, step);
}

static void on_page(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct step *step = arg;
    const struct kind *kind =
        catalog_get(all_caches_catalog(step->self->caches), kind_id(step->migration));

    step->next_page = scan_str(reply->body, "metadata.continue");
    /* For a token that has expired, the answer has one that goes on from the same object. */
    if (!kind || reply->status == 410) {
        remember_page(step, kind ? step->next_page : "");
        plan_retry(plan, SECOND);
        return;
    }
    if (!kube_ok(reply)) {
        note_answer(step, reply);
    } else if (!js_get(step->migration, "status.resourceVersion")) {
        json_t *desired = js_pick(step->migration, "status");

        js_set_str(desired, "status.resourceVersion",
                   scan_str(reply->body, "metadata.resourceVersion"));
        if (plan_status(plan, step->migrations, step->migration, desired))
            return;
    }
    for (struct span item = {0}; scan_next_item(scan_get(reply->body, "items"), &item);) {
        const char *path = resource_path(&kind->resource, scan_str(item, "metadata.namespace"),
                                         scan_str(item, "metadata.name"), NULL);

        step->unanswered++;
        plan_request(plan, cache_cluster(step->migrations), "PATCH", path,
                     json_pack("{s{ss}}", "metadata", "resourceVersion",
                               scan_str(item, "metadata.resourceVersion")),
                     .background = true, .answered = on_patched, .arg = step);
    }
    if (!step->unanswered)
        end_page(plan, step);
}

static void plan_page(struct plan *plan, struct step *step, const struct kind *kind)
{
    const char *token = map_get(&step->self->next_pages, obj_uid(step->migration));
    const char *path =
        session_list_path(&kind->resource, NULL, (struct session_query){0}, PAGE_SIZE);

    plan_request(plan, cache_cluster(step->migrations), "GET",
                 scratch_printf("%s&continue=%s", path, text_url_escape(token ? token : "")), NULL,
                 .accept = ACCEPT_METADATA_LIST, .background = true, .answered = on_page,
                 .arg = step);
}

/* A kind's migrations run one at a time, because they share its CRD's condition. */
static bool has_turn(const struct cache *migrations, const json_t *migration)
{
    const json_t *first = NULL;

    JS_EACH (other, cache_list(migrations, NULL)) {
        if (has_ended(other) || !text_eq(kind_id(other), kind_id(migration)))
            continue;
        if (condition_is_true(other, "Running"))
            return false;
        if (!first || obj_created(other) < obj_created(first))
            first = other;
    }
    return text_eq(obj_name(first), obj_name(migration));
}

static void plan_migration(struct plan *plan, void *context, const char *name)
{
    struct migrator *self = context;
    struct cache *migrations = all_caches_synced(self->caches, MIGRATIONS);
    const json_t *migration = migrations ? cache_get(migrations, name) : NULL;

    /* The alpha API has other fields. */
    if (!migration || has_ended(migration) || strstr(js_str(migration, "apiVersion"), "alpha"))
        return;

    struct step *step = SCRATCH_NEW(struct step, self, migrations, migration);
    const struct kind *kind = catalog_get(all_caches_catalog(self->caches), kind_id(migration));
    if (!kind) {
        step->failure = "resource does not exist in discovery";
        if (plan_is_due(plan, obj_created(migration) + KIND_GRACE))
            plan_record(plan, step, true);
    } else if (condition_is_true(migration, "Running")) {
        plan_page(plan, step, kind);
    } else if (plan_is_due(plan, obj_created(migration) + START_DELAY) &&
               has_turn(migrations, migration)) {
        plan_record(plan, step, false);
    }
}

static void on_kinds(void *arg)
{
    const struct migrator *self = arg;
    const struct cache *migrations = all_caches_synced(self->caches, MIGRATIONS);

    if (migrations)
        reconciler_enqueue_all(self->reconciler, cache_keys(migrations, NULL));
}

static void on_object(void *arg, const struct kind_cache *kind_cache, struct cache_event *event)
{
    struct migrator *self = arg;

    if (!text_eq(kind_cache->id, MIGRATIONS))
        return;
    if (cache_event_changed(event, "metadata.uid") || has_ended(cache_event_after(event)))
        free(map_remove(&self->next_pages, scan_str(event->before, "metadata.uid")));
    on_kinds(self);
}

void storage_migration_start(const struct controllers *controllers)
{
    struct migrator *self = executor_alloc(controllers->executor, sizeof *self);

    *self = (struct migrator){
        controllers->caches,
        reconciler_new(controllers->executor, "storage-version-migrator", plan_migration, self)};
    all_caches_join(controllers->caches,
                    (struct all_caches_user){self->reconciler, on_object, on_kinds, self});
    executor_own_map(controllers->executor, &self->next_pages, free);
}
