#include "controllers/lib/definition.h"

#include "base/digest.h"
#include "base/int.h"
#include "base/yaml.h"
#include "contract/names.h"
#include "kube/client.h"
#include "model/condition.h"
#include "reconcile/crd.h"

#include <assert.h>
#include <string.h>

#define REVISION NAMES_DOMAIN "/definition"

struct installer {
    struct cache *objects, *crds;
    const char *yaml;
};

static const char *name_of(const struct installer *self)
{
    return crd_name(cache_resource(self->objects));
}

static const char *revision(const struct installer *self)
{
    return digest_text(10, self->yaml, NULL);
}

static json_t *wanted_crd(const struct installer *self, const json_t *current)
{
    struct yaml_tree tree;
    bool parsed UNUSED = yaml_parse(&tree, self->yaml, strlen(self->yaml), &(struct err){0});

    assert(parsed);

    json_t *crd = js_merge_patch(obj_new(&RES_CRDS, NULL, name_of(self)), tree.root);
    json_object_update_missing(js_ensure(crd, "metadata.annotations"),
                               js_get(current, "metadata.annotations"));
    obj_set_annotation(crd, REVISION, revision(self));
    return crd;
}

static void on_read(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct installer *self = arg;
    const json_t *crd = kube_ok(reply) ? js_parse(reply->body.start, reply->body.len, NULL) : NULL;
    const char *stored = obj_annotation(crd, REVISION);
    int64_t age = crd ? plan->now - js_time(crd, "metadata.creationTimestamp") : 0;

    if (reply->status == 404 || (stored && !text_eq(stored, revision(self)))) {
        crd_install(plan, self->crds, crd, wanted_crd(self, crd));
    } else if (condition_is_true(crd, "Established")) {
        if (cache_state(self->objects) == CACHE_SYNCED)
            return;
        cache_retry(self->objects);
    }
    /* The shared cache of definitions tells only of their coming and going. */
    plan_again_at(plan, plan->now + int_min(int_max(age, SECOND), MINUTE));
}

static void plan_crd(struct plan *plan, void *context, const char *key)
{
    struct installer *self = context;

    plan_request(plan, cache_cluster(self->objects), "GET",
                 resource_path(&RES_CRDS, NULL, key, NULL), NULL, .answered = on_read, .arg = self);
}

static void on_crd(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    if (text_eq(event->key, name_of(context)))
        reconciler_enqueue(reconciler, event->key);
}

void definition_install(const struct controllers *controllers, struct cache *objects,
                        const char *yaml)
{
    struct installer *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "definition-installer", plan_crd, self);

    *self = (struct installer){objects,
                               cluster_cache_with(controllers->tenant, &RES_CRDS,
                                                  (struct cache_options){.skeleton = true}),
                               yaml};
    reconciler_watch(reconciler, self->crds, on_crd);
    reconciler_enqueue(reconciler, name_of(self));
}
