#include "tenant/own_requests.h"

#include "contract/own_objects.h"
#include "kube/quantity.h"

static bool is_same(const json_t *a, const json_t *b)
{
    return a && b && quantity_equal(quantity_text(a), quantity_text(b));
}

/* An amount that is of neither state is another program's choice, and stays. */
static void plan_requests(struct plan *plan, void *context, const char *key)
{
    const struct own_requests *self = context;
    struct cache *pods = cluster_cache(self->host, &RES_PODS);
    const json_t *pod = cache_get(pods, key);
    json_t *desired = js_copy(pod);
    json_t *requests =
        js_get(js_find(js_get(desired, "spec.containers"), "name", OWN_NAME), "resources.requests");
    const json_t *from = self->is_asleep ? self->awake : self->asleep;

    if (!text_eq(obj_uid(pod), self->pod_uid) || obj_deleting(pod) ||
        discovery_offers(self->host->discovery, "pods/resize") != OFFER_YES)
        return;
    JS_EACH_KEY (resource, amount, self->is_asleep ? self->asleep : self->awake)
        if (quantity_exceeds(quantity_text(json_object_get(self->awake, resource)),
                             quantity_text(json_object_get(self->asleep, resource))) &&
            is_same(json_object_get(requests, resource), json_object_get(from, resource)))
            json_object_set(requests, resource, js_string(quantity_text(amount)));
    plan_update(plan, pods, pod, desired, .subresource = "resize", .owned = "spec.containers");
}

static void enqueue(void *arg)
{
    const struct own_requests *self = arg;

    reconciler_enqueue(self->reconciler, key_join(self->host->namespace, self->pod));
}

static void on_pod(struct reconciler *reconciler UNUSED, void *context, struct cache_event *event)
{
    if (text_eq(key_name(event->key), ((struct own_requests *)context)->pod))
        enqueue(context);
}

static void stop(void *self)
{
    discovery_unsubscribe(((struct own_requests *)self)->host->discovery, self);
}

void own_requests_set_asleep(struct own_requests *self, bool is_asleep)
{
    self->is_asleep = is_asleep;
    enqueue(self);
}

void own_requests_start(struct own_requests *self, struct executor *executor)
{
    self->reconciler = reconciler_new(executor, "sublet/own-requests", plan_requests, self);
    reconciler_watch(self->reconciler, cluster_cache(self->host, &RES_PODS), on_pod);
    discovery_subscribe(self->host->discovery, enqueue, self);
    executor_on_free(executor, stop, self);
}
