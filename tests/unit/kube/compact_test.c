/* Compacting a cluster changes nothing that its users can see. */
#include "kube/cluster.h"
#include "support/seeds.h"
#include "support/world.h"

#define NS WORLD_HOST_NAMESPACE

static struct cache *maps;
static struct cache_index *by_colour;
static int changes;

static void index_colour(const json_t *map, json_t *values)
{
    js_add_str(values, js_str(map, "data.colour"));
}

static void on_change(void *arg UNUSED, struct cache_event *event UNUSED)
{
    changes++;
}

static void start(void)
{
    maps = cluster_cache(world.host, &RES_CONFIG_MAPS);
    by_colour = cache_index(maps, index_colour);
    cache_subscribe(maps, (struct cache_listener){on_change});
}

static void put(const char *name, const char *colour)
{
    json_t *map = obj_new(&RES_CONFIG_MAPS, NS, name);

    js_set_str(map, "data.colour", colour);
    world_put(HOST, &RES_CONFIG_MAPS, map);
}

static void expect_colour(const char *colour, const char *keys)
{
    expect_text(colour, js_join(cache_index_keys(by_colour, colour), " "), keys);
}

static void nothing_is_lost_or_reported(void **state UNUSED)
{
    EACH_SEED (seed, 0, 19) {
        SCRATCH;

        world_begin(seed, start);
        put("a", "red");
        put("b", "red");
        world_run_for(MINUTE);

        const char *before = js_dump(cache_list(maps, NS));
        changes = 0;
        cluster_compact(world.host);
        expect_text("objects", js_dump(cache_list(maps, NS)), before);
        expect_colour("red", NS "/a " NS "/b");
        world_run_for(MINUTE);
        assert_int_equal(changes, 0);

        /* These come between two watches, and while the index is empty. */
        cluster_compact(world.host);
        put("a", "blue");
        put("c", "red");
        world_delete(HOST, &RES_CONFIG_MAPS, NS "/b", 0);
        world_run_for(MINUTE);
        expect_colour("red", NS "/c");
        put("c", "blue");
        world_run_for(MINUTE);
        expect_colour("red", "");
        expect_colour("blue", NS "/a " NS "/c");
        assert_int_equal(cache_count(maps, NS), 2);
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(nothing_is_lost_or_reported)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
