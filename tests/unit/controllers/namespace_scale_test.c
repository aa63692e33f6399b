/* Emptying a namespace costs the same for each object, however many it holds. */
#include "support/keeping.h"

struct span counted_peek(const struct cache *cache, const char *key) __asm__("__wrap_cache_peek");
struct span real_peek(const struct cache *cache, const char *key) __asm__("__real_cache_peek");

static int64_t reads, deletes, last_delete;

struct span counted_peek(const struct cache *cache, const char *key)
{
    reads++;
    return real_peek(cache, key);
}

static void note_delete(struct world_request *request)
{
    if (text_eq(request->method, "DELETE")) {
        deletes++;
        last_delete = clock_now();
    }
}

static void start(void)
{
    struct controllers controllers = keeping_controllers();

    controllers.caches = all_caches_start(&controllers);
    namespace_start(&controllers);
}

struct cost {
    int64_t reads, simulated_time;
};

static struct cost cost_of(int64_t objects)
{
    SCRATCH;

    keeping_begin(0, start, note_delete);
    keeping_put(&RES_NAMESPACES, "ns", "'spec':{'finalizers':['kubernetes']}");
    for (int i = 0; i < objects; i++)
        keeping_put(&RES_CONFIG_MAPS, scratch_printf("ns/m%d", i), "'data':{}");
    world_settle();

    int64_t began = clock_now();
    reads = deletes = 0;
    world_delete(TENANT, &RES_NAMESPACES, "ns", 0);
    world_settle();
    expect_text("namespaces", keeping_names(&RES_NAMESPACES), "");
    assert_int_equal(deletes, objects);
    world_end();
    return (struct cost){reads, last_delete - began};
}

/* The larger takes more plans in a row than a key is usually allowed at full speed. */
static void eight_times_the_objects_cost_eight_times_as_much(void **state UNUSED)
{
    struct cost small = cost_of(256), large = cost_of(2048);

    assert_in_range(large.reads, 2048, small.reads * 9);
    assert_in_range(large.simulated_time, 1, small.simulated_time * 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(eight_times_the_objects_cost_eight_times_as_much)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
