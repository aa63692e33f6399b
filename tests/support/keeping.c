#include "support/keeping.h"

#include "base/buf.h"

const struct resource RES_WIDGETS = {"example.com/v1", "Widget", "widgets", true},
                      RES_GLOBES = {"example.com/v1", "Globe", "globes", false};

static const struct resource *const served[] = {
    &RES_CONFIG_MAPS,
    &RES_EVENTS,
    &RES_NAMESPACES,
    &RES_PODS,
    &RES_SECRETS,
    &RES_WIDGETS,
    &RES_GLOBES,
    &(const struct resource){"networking.k8s.io/v1", "ServiceCIDR", "servicecidrs"},
    &(const struct resource){"networking.k8s.io/v1", "IPAddress", "ipaddresses"},
    &(const struct resource){"storage.k8s.io/v1", "VolumeAttributesClass",
                             "volumeattributesclasses"},
};

static enum custom_group custom_group;
static void (*test_hook)(struct world_request *);

static json_t *describe(const struct resource *resource)
{
    json_t *version =
        J("{'version':'v1','resources':[{'resource':'%s','responseKind':{'kind':'%s'},'scope':'%s',"
          "'verbs':['list','watch','delete']}]}",
          resource->plural, resource->kind, resource->namespaced ? "Namespaced" : "Cluster");
    const char *group = key_namespace(resource->api_version);

    if (text_eq(group, "example.com") && custom_group == CUSTOM_ABSENT)
        return NULL;
    if (text_eq(group, "example.com") && custom_group == CUSTOM_BROKEN)
        version = resource == &RES_WIDGETS ? J("{'version':'v1','freshness':'Stale'}") : NULL;
    return json_pack("{s{ss} s[o*]}", "metadata", "name", group, "versions", version);
}

static void answer_discovery(struct world_request *request)
{
    if (request->path && text_among(request->path, "/api /apis")) {
        request->status = 200;
        request->reply = J("{'items':[]}");
        for (size_t i = 0; i < COUNT(served); i++)
            if (text_eq(served[i]->api_version, "v1") == text_eq(request->path, "/api"))
                json_array_append(js_get(request->reply, "items"), describe(served[i]));
    }
    if (test_hook)
        test_hook(request);
}

void keeping_begin(uint64_t seed, void (*start)(void), void (*hook)(struct world_request *))
{
    custom_group = CUSTOM_SERVED;
    test_hook = hook;
    world_begin(seed, start);
    world.hook = answer_discovery;
}

void keeping_set_custom_group(enum custom_group state)
{
    custom_group = state;
    keeping_put(&RES_CRDS, "widgets.example.com", "'spec':{'state':%d}", state);
}

struct controllers keeping_controllers(void)
{
    return (struct controllers){world.executor, world.tenant, world.host, .ca_pem = KEEPING_CA};
}

json_t *keeping_put(const struct resource *resource, const char *key, const char *fields, ...)
{
    json_t *object = obj_new(resource, key_namespace(key), key_name(key));
    va_list args;

    va_start(args, fields);
    const json_t *given = J("{%s}", scratch_vprintf(fields, args));
    va_end(args);
    js_set_str(object, "metadata.uid", key_name(key));
    return world_put(TENANT, resource, js_merge_patch(object, given));
}

const char *keeping_names(const struct resource *resource)
{
    AUTO_BUF struct buf names = {0};

    JS_EACH (object, world_list(TENANT, resource))
        buf_printf(&names, "%s%s", names.len ? " " : "", obj_name(object));
    return buf_scratch(&names);
}

const char *keeping_writes(void)
{
    world_settle();
    return world_take_writes();
}
