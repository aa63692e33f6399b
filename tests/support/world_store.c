/* What the simulated API servers do with a request. */
#include "support/world_internal.h"

#include <inttypes.h>

struct change *world_changes;
static struct change **changes_end;
static struct arena memory;
static json_t *stored[2]; /* plural -> key -> object */
static int64_t version;

void world_store_reset(void)
{
    arena_free(&memory);
    stored[TENANT] = stored[HOST] = NULL;
    world_changes = NULL;
    changes_end = &world_changes;
    version = 1;
}

int64_t world_store_version(void)
{
    return version;
}

static json_t *table(enum side side, const char *plural)
{
    SCRATCH_IN(&memory);

    if (!stored[side])
        stored[side] = json_object();
    return js_ensure(stored[side], plural);
}

json_t *world_store_list(enum side side, const char *plural)
{
    json_t *list = json_array();

    JS_EACH (key, js_keys(table(side, plural)))
        json_array_append(list, js_copy(json_object_get(table(side, plural), js_str(key, ""))));
    return list;
}

static void commit(struct world_request *request, const char *type)
{
    bool gone = text_eq(type, "DELETED");

    js_set_str(request->object, "metadata.resourceVersion", scratch_printf("%" PRId64, ++version));
    const char *line = js_dump(json_pack("{ss sO}", "type", type, "object", request->object));
    {
        SCRATCH_IN(&memory);
        json_t *object = js_copy(request->object), *objects = table(request->side, request->plural);
        struct change *change = scratch_alloc(sizeof *change);

        gone ? json_object_del(objects, request->key)
             : json_object_set(objects, request->key, object);
        *change = (struct change){NULL,
                                  request->side,
                                  version,
                                  scratch_strdup(request->plural),
                                  scratch_strdup(line),
                                  js_get(object, "metadata.labels")};
        *changes_end = change;
        changes_end = &change->next;
    }
    world_wire_notify();
    if (world.observer)
        world.observer(request->side, request->plural, request->key,
                       gone ? NULL : js_copy(request->object));
}

static void refuse(struct world_request *request, int status, const char *message)
{
    request->status = status;
    request->message = message;
}

static bool differs(const json_t *given, const char *path, const json_t *old, const char *old_path)
{
    return js_get(given, path) && !js_is(given, path, js_str(old, old_path));
}

static json_t *created(const struct world_request *request, bool from_sublet)
{
    json_t *object = js_copy(request->body);

    if (from_sublet && !text_eq(request->plural, "nodes"))
        js_del(object, "status");
    if (from_sublet || !*obj_uid(object))
        js_set_str(object, "metadata.uid", scratch_printf("uid-%" PRId64, version + 1));
    if (from_sublet || !js_get(object, "metadata.creationTimestamp"))
        js_set_str(object, "metadata.creationTimestamp", clock_format(clock_now()));
    if (js_get(object, "spec") && !js_get(object, "metadata.generation"))
        js_set_int(object, "metadata.generation", 1);
    if (text_eq(request->plural, "pods") && !js_get(object, "status.phase"))
        js_set_str(object, "status.phase", "Pending");
    return object;
}

static json_t *updated(const struct world_request *request, const json_t *old, bool from_sublet)
{
    json_t *object = text_eq(request->method, "PATCH") ? js_merge_patch(old, request->body)
                                                       : js_copy(request->body);

    js_copy_fields(object, old,
                   "metadata.uid metadata.creationTimestamp metadata.generation "
                   "metadata.resourceVersion");
    if (from_sublet)
        js_copy_fields(object, old, text_eq(request->subresource, "status") ? "spec" : "status");
    if (js_get(old, "spec") && !json_equal(js_get(old, "spec"), js_get(object, "spec")))
        js_set_int(object, "metadata.generation", js_int(old, "metadata.generation") + 1);
    return object;
}

static json_t *bound(const struct world_request *request, const json_t *old)
{
    json_t *pod = js_copy(old);

    js_set(pod, "spec.nodeName", js_get(request->body, "target.name"));
    return pod;
}

static json_t *deleted(const struct world_request *request, const json_t *old)
{
    json_t *object = js_copy(old);
    bool graceful = text_eq(request->plural, "pods") && js_get(old, "spec.nodeName") &&
                    !text_among(js_str(old, "status.phase"), "Succeeded Failed");
    int64_t grace = !graceful ? 0
                              : js_int_or(request->body, "gracePeriodSeconds",
                                          js_int_or(old, "spec.terminationGracePeriodSeconds", 30));

    if (js_is(request->body, "propagationPolicy", "Foreground"))
        obj_set_finalizer(object, "foregroundDeletion", true);
    if (js_is(request->body, "propagationPolicy", "Orphan"))
        obj_set_finalizer(object, "orphan", true);
    if (grace < js_int_or(old, "metadata.deletionGracePeriodSeconds", INT64_MAX)) {
        js_set_int(object, "metadata.deletionGracePeriodSeconds", grace);
        js_set_str(object, "metadata.deletionTimestamp",
                   clock_format(clock_now() + grace * SECOND));
    }
    return object;
}

static void prepare(struct world_request *request, const json_t *old, bool from_sublet)
{
    const json_t *body = request->body;
    bool post = text_eq(request->method, "POST");

    if (post && !*request->subresource) {
        if (old)
            refuse(request, 409, "already exists");
        else
            request->object = created(request, from_sublet);
    } else if (!old) {
        refuse(request, 404, "not found");
    } else if (differs(body, "metadata.uid", old, "metadata.uid") ||
               differs(body, "preconditions.uid", old, "metadata.uid") ||
               differs(body, "metadata.resourceVersion", old, "metadata.resourceVersion") ||
               differs(body, "preconditions.resourceVersion", old, "metadata.resourceVersion")) {
        refuse(request, 409, "the object has been modified");
    } else if (text_eq(request->method, "DELETE") || text_eq(request->subresource, "eviction")) {
        request->object = deleted(request, old);
    } else if (text_eq(request->subresource, "binding")) {
        request->object = bound(request, old);
    } else {
        request->object = post || !body ? js_copy(old) : updated(request, old, from_sublet);
    }
}

void world_store_serve(struct world_request *request, bool from_sublet)
{
    const json_t *old = json_object_get(table(request->side, request->plural), request->key);

    prepare(request, old, from_sublet);

    struct world_request seen = *request;
    seen.status = 0;
    if (from_sublet && world.hook)
        world.hook(&seen);
    if (seen.status)
        *request = seen;
    if (request->status)
        return;

    const json_t *object = request->reply = request->object;
    request->status = 200;
    if (text_starts(request->query, "dryRun") || json_equal(old, object))
        return;
    if (obj_deleting(object) && !js_int(object, "metadata.deletionGracePeriodSeconds") &&
        !js_len(object, "metadata.finalizers") && !js_len(object, "spec.finalizers"))
        commit(request, "DELETED");
    else
        commit(request, old ? "MODIFIED" : "ADDED");
}

static json_t *act(enum side side, const struct resource *resource, const char *method,
                   const char *key, const json_t *body)
{
    struct world_request request = {side, method, resource->plural, key, "", "", body};

    world_store_serve(&request, false);
    return request.reply;
}

json_t *world_get(enum side side, const struct resource *resource, const char *key)
{
    return act(side, resource, "GET", key, NULL);
}

json_t *world_list(enum side side, const struct resource *resource)
{
    return world_store_list(side, resource->plural);
}

json_t *world_put(enum side side, const struct resource *resource, const json_t *object)
{
    json_t *whole = js_merge_patch(obj_new(resource, NULL, NULL), object);

    js_del(whole, "metadata.resourceVersion");
    return act(side, resource, world_get(side, resource, obj_key(whole)) ? "PUT" : "POST",
               obj_key(whole), whole);
}

json_t *world_patch(enum side side, const struct resource *resource, const char *key,
                    const json_t *merge_patch)
{
    return act(side, resource, "PATCH", key, merge_patch);
}

void world_delete(enum side side, const struct resource *resource, const char *key, int64_t grace)
{
    act(side, resource, "DELETE", key, json_pack("{sI}", "gracePeriodSeconds", (json_int_t)grace));
}
