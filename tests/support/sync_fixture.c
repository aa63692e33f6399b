#include "support/sync_fixture.h"

#include "base/buf.h"
#include "config/config.h"
#include "sync/start.h"

#include <string.h>

struct syncer syncer;
bool sync_has_owners, sync_is_hibernating;
int64_t sync_hibernated_until;
static const json_t *settings;

static void start(void)
{
    syncer = (struct syncer){
        .executor = world.executor,
        .tenant = world.tenant,
        .host = world.host,
        .name = "blue",
        .config = settings,
        .store = "store-1",
        .helper_image = "busybox",
        .has_owners = sync_has_owners,
        .is_hibernating = sync_is_hibernating,
        .hibernated_until = sync_hibernated_until,
        .api_ip = "10.96.0.53",
        .dns_ip = "10.96.0.53",
    };
    syncer_start(&syncer);
}

void sync_begin(uint64_t seed, const json_t *config)
{
    struct err err;

    settings = js_merge_patch(config_load(NULL, &err), config ? config : json_object());
    world_begin(seed, start);
    world_put(TENANT, &RES_NAMESPACES, J("{'metadata':{'name':'ns','labels':{'team':'a'}}}"));
    world_put(TENANT, &RES_SERVICES,
              J("{'metadata':{'namespace':'default','name':'kubernetes'},"
                "'spec':{'clusterIP':'10.96.0.53','ports':[{'name':'https','port':443}]}}"));
    world_settle();
    world_take_writes();
    world_take_events();
}

const char *sync_host_key(const char *name)
{
    return syncer_host_key(&syncer, key_join("ns", name));
}

json_t *sync_copy(const struct resource *resource, const char *name)
{
    return world_get(HOST, resource, sync_host_key(name));
}

json_t *sync_put(const struct resource *resource, const char *name, const char *fields)
{
    return world_put(TENANT, resource,
                     js_merge_patch(obj_new(resource, "ns", name), J("%s", fields)));
}

json_t *sync_put_pod(const char *name, const char *fields)
{
    const json_t *plain = J("{'spec':{'containers':[{'name':'app','image':'app:1'}]},"
                            "'status':{'qosClass':'BestEffort'}}");

    return sync_put(&RES_PODS, name, js_dump(js_merge_patch(plain, J("%s", fields))));
}

const char *sync_take_writes(void)
{
    const char *rest = text_replace(world_take_writes(), WORLD_HOST_NAMESPACE "/", "");
    AUTO_BUF struct buf out = {0};

    while (*rest) {
        size_t len = strcspn(rest, " ;/");
        const char *word = scratch_strndup(rest, len ? len : 1);

        buf_add(&out, word,
                names_looks_like_host(word) ? (size_t)(strrchr(word, '-') - word) : strlen(word));
        rest += strlen(word);
    }
    return buf_scratch(&out);
}
