#include "support/keeping.h"

#include <string.h>

#define MAPS (&RES_CONFIG_MAPS)
#define REF(version, kind, name, uid)                                                              \
    "{'apiVersion':'" version "','kind':'" kind "','name':'" name "','uid':'" uid                  \
    "','blockOwnerDeletion':true}"
#define MAP(name) REF("v1", "ConfigMap", name, name)
#define WIDGET(name) REF("example.com/v1", "Widget", name, name)

static void start(void)
{
    struct controllers controllers = keeping_controllers();

    controllers.caches = all_caches_start(&controllers);
    garbage_start(&controllers);
}

static void put(const struct resource *resource, const char *key, const char *references)
{
    keeping_put(resource, key, "'metadata':{'ownerReferences':[%s]}", references);
}

static void delete_with(const char *key, const char *finalizer)
{
    world_patch(TENANT, MAPS, key, J("{'metadata':{'finalizers':['%s']}}", finalizer));
    world_delete(TENANT, MAPS, key, 0);
}

static void references_decide(void **state UNUSED)
{
    static const struct {
        const char *name, *references, *want;
    } rows[] = {
        {"no owner", "", ""},
        {"owner present", MAP("owner"), ""},
        {"custom owner present", WIDGET("w"), ""},
        {"cluster-wide owner present", REF("example.com/v1", "Globe", "g", "g"), ""},
        {"owner named by another version", REF("example.com/v2", "Widget", "w", "w"), ""},
        {"owner absent", MAP("none"), "DELETE tenant configmaps ns/x"},
        {"a namesake", REF("v1", "ConfigMap", "owner", "old"), "DELETE tenant configmaps ns/x"},
        {"owner in another namespace", MAP("far"), "DELETE tenant configmaps ns/x"},
        {"one of two absent", MAP("owner") "," MAP("none"), "PATCH tenant configmaps ns/x"},
        {"unknown kind", REF("other.com/v1", "Thing", "t", "t") "," MAP("none"), ""},
        {"impossible name", MAP("../a"), ""},
        {"its own owner", MAP("x"), ""},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        keeping_begin(0, start, NULL);
        put(MAPS, "ns/owner", "");
        put(MAPS, "other/far", "");
        put(&RES_WIDGETS, "ns/w", "");
        put(&RES_GLOBES, "g", "");
        put(MAPS, "ns/x", rows[i].references);
        expect_text(rows[i].name, keeping_writes(), rows[i].want);
        world_expect_quiet(rows[i].name);
        world_end();
    }
}

static void a_cluster_wide_object_with_a_namespaced_owner_is_reported(void **state UNUSED)
{
    keeping_begin(0, start, NULL);
    put(&RES_GLOBES, "g", MAP("none"));
    expect_text("writes", keeping_writes(), "");
    expect_contains("Event", world_take_events(), "OwnerRefInvalidNamespace");
    world_expect_quiet("reported");
    world_end();
}

static void hide_widgets(struct world_request *request)
{
    if (text_eq(request->plural, "widgets") && !*request->key) {
        request->status = 200;
        request->reply = J("{'metadata':{'resourceVersion':'999'},'items':[]}");
    }
}

static void the_server_is_asked_before_anything_is_deleted(void **state UNUSED)
{
    keeping_begin(0, start, hide_widgets);
    put(&RES_WIDGETS, "ns/w", "");
    put(MAPS, "ns/x", WIDGET("w"));
    world_run_for(MINUTE);
    expect_text("owner missing only from the cache", world_take_writes(), "");
    world_end();
}

static void break_widgets(struct world_request *request)
{
    if (text_eq(request->plural, "widgets"))
        request->status = 503;
}

static void a_broken_kind_is_not_empty_and_stops_no_other(void **state UNUSED)
{
    keeping_begin(0, start, break_widgets);
    put(MAPS, "ns/kept", WIDGET("w"));
    put(MAPS, "ns/stray", MAP("none"));
    put(MAPS, "ns/top", "");
    put(MAPS, "ns/under", MAP("top"));
    delete_with("ns/top", "foregroundDeletion");
    world_run_for(MINUTE);
    expect_text("lists fail", keeping_names(MAPS), "kept");
    keeping_set_custom_group(CUSTOM_BROKEN);
    world_run_for(MINUTE);
    expect_text("discovery fails", keeping_names(MAPS), "kept");
    world_end();
}

static void kinds_come_and_go(void **state UNUSED)
{
    keeping_begin(0, start, NULL);
    keeping_set_custom_group(CUSTOM_ABSENT);
    put(MAPS, "ns/early", WIDGET("none"));
    expect_text("unknown kind", keeping_writes(), "");
    keeping_set_custom_group(CUSTOM_SERVED);
    put(&RES_WIDGETS, "ns/w", "");
    put(MAPS, "ns/x", WIDGET("w"));
    expect_text("known kind", keeping_writes(), "DELETE tenant configmaps ns/early");
    keeping_set_custom_group(CUSTOM_ABSENT);
    expect_text("no longer served", keeping_writes(), "");
    world_end();
}

static unsigned discoveries;

static void count_discoveries(struct world_request *request)
{
    discoveries += text_eq(request->path, "/apis");
}

static void discovery_is_not_polled(void **state UNUSED)
{
    keeping_begin(0, start, count_discoveries);
    world_run_for(MINUTE);
    assert_true(discoveries > 0);
    discoveries = 0;
    world_run_for(HOUR);
    assert_int_equal(discoveries, 0);
    world_end();
}

static void foreground_deletion_waits_for_blocking_dependents(void **state UNUSED)
{
    keeping_begin(0, start, NULL);
    put(MAPS, "ns/a", "");
    put(MAPS, "ns/b", MAP("a"));
    keeping_put(MAPS, "ns/c", "'metadata':{'finalizers':['x/y'],'ownerReferences':[%s]}", MAP("b"));
    world_settle();
    delete_with("ns/a", "foregroundDeletion");
    expect_text("top down", keeping_writes(),
                "DELETE tenant configmaps ns/b; DELETE tenant configmaps ns/c");
    world_expect_quiet("blocked");
    world_patch(TENANT, MAPS, "ns/c", J("{'metadata':{'finalizers':null}}"));
    expect_text("bottom up", keeping_writes(),
                "PATCH tenant configmaps ns/b; PATCH tenant configmaps ns/a");
    expect_text("left", keeping_names(MAPS), "");
    world_end();
}

static void foreground_deletion_breaks_cycles(void **state UNUSED)
{
    for (int all_at_once = 0; all_at_once < 2; all_at_once++) {
        keeping_begin(0, start, NULL);
        put(MAPS, "ns/a", MAP("c"));
        put(MAPS, "ns/b", MAP("a"));
        put(MAPS, "ns/c", MAP("b"));
        expect_text("a cycle at rest", keeping_writes(), "");
        delete_with("ns/a", "foregroundDeletion");
        if (all_at_once) {
            delete_with("ns/b", "foregroundDeletion");
            delete_with("ns/c", "foregroundDeletion");
        }
        world_settle();
        expect_text("left", keeping_names(MAPS), "");
        world_end();
    }
}

enum {
    OBJECTS = 12
};

/* A random forest with extra edges, whose first root is deleted in one of the three ways. */
static void any_graph_ends_as_it_must(void **state UNUSED)
{
    static const char *const finalizers[] = {NULL, "foregroundDeletion", "orphan"};

    EACH_SEED (round, 1, 3 * KEEPING_SEEDS) {
        SCRATCH;
        uint64_t seed = round;
        const char *finalizer = finalizers[round % 3], *want = "";
        bool stays[OBJECTS] = {false, true};

        keeping_begin(round, start, NULL);
        put(MAPS, "ns/a", "");
        put(MAPS, "ns/b", "");
        for (uint32_t i = 2; i < OBJECTS; i++) {
            uint32_t first = seeded_below(&seed, i), second = seeded_below(&seed, 3 * i);
            const char *references = scratch_printf(MAP("%c"), 'a' + first, 'a' + first);

            stays[i] = stays[first] || text_eq(finalizer, "orphan");
            if (second < i && second != first) {
                references =
                    scratch_printf("%s," MAP("%c"), references, 'a' + second, 'a' + second);
                stays[i] |= stays[second];
            }
            put(MAPS, scratch_printf("ns/%c", 'a' + i), references);
        }
        world_run_for(seeded_below(&seed, 2000));
        finalizer ? delete_with("ns/a", finalizer) : world_delete(TENANT, MAPS, "ns/a", 0);
        world_run_for(20 * SECOND);
        for (int i = 0; i < OBJECTS; i++)
            if (stays[i])
                want = scratch_printf("%s%s%c", want, *want ? " " : "", 'a' + i);
        expect_text(scratch_printf("seed %d", (int)round), keeping_names(MAPS), want);
        assert_null(strstr(js_dump(world_list(TENANT, MAPS)), "\"uid\":\"a\""));
        world_expect_quiet("collected");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(references_decide),
        TEST(a_cluster_wide_object_with_a_namespaced_owner_is_reported),
        TEST(the_server_is_asked_before_anything_is_deleted),
        TEST(a_broken_kind_is_not_empty_and_stops_no_other),
        TEST(kinds_come_and_go),
        TEST(discovery_is_not_polled),
        TEST(foreground_deletion_waits_for_blocking_dependents),
        TEST(foreground_deletion_breaks_cycles),
        TEST(any_graph_ends_as_it_must),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
