/* Templates, and the pools of their tenants. */
#include "config/manifests.h"
#include "contract/pod_contract.h"
#include "manager/spare.h"
#include "manager/templates.h"
#include "support/fleet_fixture.h"
#include "support/folder.h"
#include "support/world_internal.h"

#include <string.h>

#define OWN_NAMESPACE "sublet-system"
#define NOTE(name) "{'content':'{apiVersion: v1, kind: ConfigMap, metadata: {name: " name "}}'}"

static void begin_with(uint64_t seed, const char *templates)
{
    policy = (struct policy){J("{'kubeVersion':'1.33'}"), .templates = J("%s", templates),
                             .namespace = OWN_NAMESPACE};
    world_begin(seed, start);
    world.hook = refuse_null;
}

static void restart_with(const char *templates)
{
    policy.templates = J("%s", templates);
    world_restart();
    world_settle();
}

static json_t *settings_in(const char *namespace)
{
    return objects_settings(world_get(TENANT, &RES_CONFIG_MAPS, key_join(namespace, OWN_NAME)));
}

static void publish(const char *namespace, const char *error)
{
    const json_t *stored = world_get(TENANT, &RES_CONFIG_MAPS, key_join(namespace, OWN_NAME));
    json_t *status = obj_new(&RES_CONFIG_MAPS, namespace, POD_STATUS);

    obj_set_label(status, LABEL_TENANT, obj_label(stored, LABEL_TENANT));
    js_set_str(status, "data." POD_STATUS_SETTINGS, objects_settings_digest(stored));
    js_set_str(status, "data." POD_STATUS_MANIFESTS,
               manifests_digest(js_get(objects_settings(stored), MANIFESTS_KEY)));
    js_set_str(status, "data." POD_STATUS_MANIFESTS_ERROR, error);
    world_put(TENANT, &RES_CONFIG_MAPS, status);
}

/* Empties deleted namespaces, and starts each tenant's pod. */
static void play_host(void)
{
    SCRATCH;

    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        JS_EACH (object, (*kind)->namespaced ? world_list(TENANT, *kind) : NULL)
            if (!text_eq(obj_namespace(object), "team") &&
                !world_get(TENANT, &RES_NAMESPACES, obj_namespace(object)))
                world_delete(TENANT, *kind, obj_key(object), 0);
    JS_EACH (set, world_list(TENANT, &RES_STATEFUL_SETS)) {
        world_patch(TENANT, &RES_STATEFUL_SETS, obj_key(set),
                    J("{'status':{'observedGeneration':%d,'readyReplicas':1,'updatedReplicas':1}}",
                      (int)js_int(set, "metadata.generation")));
        publish(obj_namespace(set), NULL);
    }
}

static void run_host(void)
{
    world_settle();
    play_host();
    world_settle();
}

static json_t *spares(void)
{
    return js_filter(world_list(TENANT, &RES_VIRTUAL_CLUSTERS), "metadata.namespace",
                     OWN_NAMESPACE);
}

static bool is_pooled(void)
{
    return js_get(cluster(), "status.tenantName");
}

static void test_a_template_gives_settings_and_says_what_may_change(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"{'template':'ci'}", "Pending"},
        {"{'template':'ci','labels':{'a.b/c':'d'},'sleepAfter':'1m'}", "Pending"},
        {"{'template':'ci','pod':{'tolerations':[{'key':'a'}]}}", "Pending"},
        {"{'template':'ci','sleepAfter':'9h'}",
         "Forbidden: the template ci fixes sleepAfter; it lets you change labels, publish, pod.t"},
        {"{'template':'ci','clusterVersionName':'1.34'}", "Forbidden: the template ci fixes kubeV"},
        {"{'template':'ci','clusterDomain':'a.test'}", "fixes config.dns.zone"},
        {"{'template':'ci','publish':{'secrets':[{'name':'a','namespace':'team'}]}}", "Pending"},
        {"{'template':'ci','publish':{'secrets':[{'name':'a','namespace':'b'}]}}", "Forbidden"},
        {"{'template':'team','sleepAfter':'9h','clusterVersionName':'1.34'}", "Pending"},
        {"{'template':'team','ttl':'9h'}", "Forbidden: spec.ttl"},
        {"{'template':'team','pod':{'tolerations':[{'key':'a'}]}}", "Forbidden"},
        {"{'template':'team','config':{'manifests':{'own':" NOTE("b") "}}}", "Pending"},
        {"{'template':'team','config':{'manifests':{'base':" NOTE("b") "}}}", "Forbidden"},
        {"{'template':'team','config':{'manifests':{'own':{'content':'a: ['}}}}", "InvalidSpec"},
        {"{'template':'gpu'}", "TemplateNotFound: this namespace is offered no template \"gpu\"; "
                               "it has ci, team"},
        {"{'template':'a.b'}", "TemplateNotFound"},
    };

    begin_with(0,
               "{'ci':{'settings':{'sleepAfter':'1m'},'editable':['labels','publish'],"
               "'allow':['pod.tolerations']},'gpu':{'namespaces':['ml']},'team':{'namespaces':"
               "['team'],'settings':{'ttl':'99h','config':{'manifests':{'base':" NOTE("a") "}}}}}");
    for (size_t i = 0; i < COUNT(rows); i++) {
        put(rows[i][0]);
        expect_state(rows[i][0], rows[i][1]);
        delete_cluster();
        play_host();
    }
    world_end();
}

static void test_a_tenant_keeps_its_template_as_it_was_until_it_asks(void **state UNUSED)
{
    begin_with(0, "{'default':{'settings':{'config':{'manifests':{'base':" NOTE("one") "}}}}}");
    put("{}");
    run_host();
    expect_state("made", "Running");
    assert_null(strstr(js_dump(own(&RES_STATEFUL_SETS)), "name: one"));
    world_take_writes();

    restart_with("{'default':{'settings':{'config':{'manifests':{'base':" NOTE(
        "two") "}}}},"
               "'big':{'settings':{'sleepAfter':'5h'}}}");
    expect_text("a new manager", world_take_writes(), "");
    world_patch(TENANT, &RES_VIRTUAL_CLUSTERS, VC,
                J("{'metadata':{'annotations':{'sublet.dev/refresh':'1'}}}"));
    world_settle();
    expect_contains("refreshed", js_dump(settings_in(home())), "name: two");
    expect_state("not applied yet", "Updating ApplyingManifests");
    publish(home(), "manifest base: no");
    world_settle();
    expect_state("refused", "Error ManifestsFailed: manifest base: no");
    world_expect_quiet("failed");
    run_host();
    expect_state("applied", "Running");

    change("{'template':'big'}");
    change("{'template':null}");
    expect_json("moved", js_get(settings_in(home()), "sleepAfter"), "'5h'");
    assert_null(js_get(settings_in(home()), MANIFESTS_KEY));
    world_expect_quiet("moved");
    world_end();
}

static void test_a_bad_file_of_templates_is_refused(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"", "is empty"},
        {"CI: {}", "unlike \"CI\""},
        {"ci:\n  pol: 1", "line 2: unknown key ci.pol; did you mean pool?"},
        {"ci: {pool: -1}", "ci.pool must be from 0 to 100"},
        {"ci: {allow: [pod.tolerate]}", "ci.allow[0] must be a setting's key"},
        {"ci: {settings: {ttl: soon}}", "ci.settings.ttl must be a duration"},
        {"ci: {settings: {storage: {size: 9Ti}}}", "template ci: quota.hard allows"},
        {"ci: {pool: 1, settings: {paused: true}}", "cannot all have paused"},
        {"ci: {pool: 1, editable: [], settings: {ttl: 1h}}", "fine"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct err err = {.text = "fine"};

        templates_read(&(struct policy){J("{}")}, folder_write("templates.yaml", rows[i][0]), &err);
        expect_contains(rows[i][0], err.text, rows[i][1]);
    }
}

static void test_a_new_virtual_cluster_takes_a_spare_and_the_pool_refills(void **state UNUSED)
{
    begin_with(0, "{'ci':{'pool':1,'settings':{'ttl':'5m','deletionPolicy':'Retain',"
                  "'config':{'hibernation':{'after':'5m'}}}}}");
    run_host();
    world_run_for(6 * MINUTE);
    world_expect_quiet("full");

    const json_t *spare = json_array_get(spares(), 0);
    const char *namespace = js_str(spare, "status.clusterNamespace");
    const json_t *set = world_get(TENANT, &RES_STATEFUL_SETS, key_join(namespace, OWN_NAME));
    assert_true(config_duration(settings_in(namespace), "sleepAfter") > 1000 * HOUR);
    assert_null(js_get(settings_in(namespace), "config.hibernation"));

    put("{'template':'ci','publish':{'secrets':[{'name':'s','namespace':'team'}]}}");
    expect_text("namespace", home(), namespace);
    expect_text("name", js_str(cluster(), "status.tenantName"), obj_name(spare));
    expect_state("before the pod has the settings", "Pending Starting");
    run_host();
    expect_state("taken", "Running");
    assert_true(json_equal(js_get(own(&RES_STATEFUL_SETS), "spec"), js_get(set, "spec")));
    expect_json("its own settings", js_get(settings_in(namespace), "sleepAfter"), "'10m'");
    assert_non_null(world_get(TENANT, &RES_SECRETS, "team/s"));
    assert_int_equal(objects_expiry(own(&RES_STATEFUL_SETS)), obj_created(cluster()) + 5 * MINUTE);
    assert_int_equal(js_len(spares(), ""), 1);
    assert_null(js_find(spares(), "metadata.name", obj_name(spare)));
    world_expect_quiet("refilled");

    delete_cluster();
    put("{'template':'ci','deletionPolicy':'Delete'}");
    expect_text("what was retained comes before a spare", home(), namespace);
    expect_text("under its name", obj_label(own(&RES_STATEFUL_SETS), LABEL_TENANT),
                obj_name(spare));
    delete_cluster();
    assert_null(cluster());
    assert_null(world_get(TENANT, &RES_NAMESPACES, namespace));
    assert_int_equal(count(&RES_NAMESPACES), 1);
    world_end();
}

static void test_only_a_ready_spare_that_fits_is_taken(void **state UNUSED)
{
    static const char *const unfit[] = {
        "{}",
        "{'template':'ci','clusterVersionName':'1.34'}",
        "{'template':'ci','storage':{'size':'9Gi'}}",
        "{'template':'ci','pod':{'resources':{'limits':{'cpu':'3'}}}}",
        "{'template':'ci','clusterDomain':'a.test'}",
        "{'template':'ci','sleepAfter':'0'}",
        "{'template':'ci','paused':true}",
        "{'template':'ci','image':'evil:1'}",
        "{'template':'other'}",
    };

    begin_with(0, "{'ci':{'pool':1},'other':{}}");
    world_settle();
    put("{'template':'ci'}");
    assert_false(is_pooled());
    delete_cluster();
    run_host();

    const json_t *before = spares();
    for (size_t i = 0; i < COUNT(unfit); i++) {
        put(unfit[i]);
        expect_text(unfit[i], js_dump(spares()), js_dump(before));
        delete_cluster();
        play_host();
    }
    world_end();
}

static void test_an_author_cannot_wish_for_what_is_not_offered(void **state UNUSED)
{
    begin_with(0, "{'ci':{'pool':1,'namespaces':['ml']},'other':{}}");
    run_host();
    put_named("green", "{}");
    world_put(TENANT, &RES_NAMESPACES, J("{'metadata':{'name':'kube-system'}}"));

    const json_t *before = world_list(TENANT, &RES_NAMESPACES);
    JS_EACH (namespace, before) {
        for (int i = 0; i < 2; i++) {
            world_put(
                TENANT, &RES_VIRTUAL_CLUSTERS,
                J("{'metadata':{'namespace':'team','name':'blue','finalizers':['" API_FINALIZER
                  "'],'labels':{'" LABEL_POOL "':'ci'},'annotations':{"
                  "'sublet.dev/from-pool':'%s'}},'spec':{'template':'%s'}}",
                  obj_name(namespace), i ? "ci" : "other"));
            world_settle();
            delete_cluster();
            assert_null(cluster());
            expect_text(obj_name(namespace), js_dump(world_list(TENANT, &RES_NAMESPACES)),
                        js_dump(before));
        }
    }
    world_end();
}

static void test_spares_follow_their_template(void **state UNUSED)
{
    begin_with(0, "{'ci':{'pool':3}}");
    run_host();
    assert_int_equal(count(&RES_NAMESPACES), 3);

    const json_t *first = spares();
    restart_with("{'ci':{'pool':1}}");
    assert_int_equal(count(&RES_NAMESPACES), 1);

    const json_t *kept = json_array_get(spares(), 0);
    assert_non_null(js_find(first, "metadata.uid", obj_uid(kept)));
    world_patch(TENANT, &RES_VIRTUAL_CLUSTERS, obj_key(kept), J("{'spec':{'owner':'me'}}"));
    world_settle();
    assert_null(js_find(spares(), "metadata.uid", obj_uid(kept)));

    restart_with("{'ci':{'pool':1,'settings':{'logLevel':'debug'}}}");
    assert_int_equal(count(&RES_NAMESPACES), 1);
    expect_json(
        "replaced",
        js_get(settings_in(obj_name(json_array_get(world_list(TENANT, &RES_NAMESPACES), 0))),
               "logLevel"),
        "'debug'");
    restart_with("{}");
    assert_int_equal(count(&RES_NAMESPACES) + count(&RES_VIRTUAL_CLUSTERS), 0);
    world_end();
}

/* What the property test has seen: UIDs of VirtualClusters and names of namespaces, each by the
 * other. */
static struct {
    struct arena *arena;
    json_t *takers, *homes;
    size_t handed_out;
    struct cluster *host; /* of a second manager that believes that it leads */
    struct executor *executor;
} seen;

static void expect_first(json_t *map, const char *key, const char *value)
{
    SCRATCH_IN(seen.arena);

    if (json_object_get(map, key))
        expect_text(key, value, js_str(json_object_get(map, key), ""));
    else
        json_object_set(map, key, js_string(value));
}

static json_t *holder_of(const json_t *namespace)
{
    const char *key = obj_annotation(namespace, ANNOTATION_VIRTUAL_CLUSTER);

    return text_starts(key ? key : "", "team/") ? world_get(TENANT, &RES_VIRTUAL_CLUSTERS, key)
                                                : NULL;
}

static void watch_handovers(enum side side UNUSED, const char *plural, const char *key,
                            const json_t *object)
{
    SCRATCH;
    const json_t *holder = text_eq(plural, "namespaces") ? holder_of(object) : NULL;

    if (obj_annotation(object, ANNOTATION_POOLED_AS)) {
        assert_non_null(holder);
        assert_null(obj_annotation(object, "sublet.dev/retired"));
        seen.handed_out++;
    }
    if (holder) {
        expect_first(seen.takers, key, obj_uid(holder));
        expect_first(seen.homes, obj_uid(holder), key);
    }
    if (object || !text_among(plural, "namespaces persistentvolumeclaims statefulsets"))
        return;

    const char *namespace = strchr(key, '/') ? key_namespace(key) : key;
    const json_t *user = js_find(world_list(TENANT, &RES_VIRTUAL_CLUSTERS), "metadata.uid",
                                 js_str(json_object_get(seen.takers, namespace), ""));
    if (user && !obj_deleting(user))
        fail_msg("%s %s was taken from %s", plural, key, obj_key(user));
}

static void toggle_second_manager(void)
{
    if (seen.host) {
        executor_free(seen.executor);
        cluster_free(seen.host);
        seen.host = NULL;
        return;
    }
    seen.host = cluster_new("tenant", (struct kube_client *)&world_sides[TENANT], NULL);
    seen.executor = executor_new(seen.host, NULL);
    planners_start(seen.executor, seen.host, &policy);
}

static void disturb(uint64_t *seed)
{
    const char *name = scratch_printf("t%u", seeded_below(seed, 4)), *key = key_join("team", name);
    const json_t *spare = json_array_get(spares(), seeded_below(seed, 3));
    uint32_t choice = seeded_below(seed, 16);

    if (choice < 6 && !world_get(TENANT, &RES_VIRTUAL_CLUSTERS, key))
        world_put(
            TENANT, &RES_VIRTUAL_CLUSTERS,
            J("{'metadata':{'namespace':'team','name':'%s'},'spec':{'template':'ci'}}", name));
    else if (choice < 8)
        world_delete(TENANT, &RES_VIRTUAL_CLUSTERS, key, 0);
    else if (choice < 10 && spare)
        world_delete(TENANT, &RES_VIRTUAL_CLUSTERS, obj_key(spare), 0);
    else if (choice == 10)
        world_restart();
    else if (choice == 11)
        toggle_second_manager();
    else if (choice < 14)
        world_hold_watches(TENANT, choice == 12);
    else
        play_host();
    world_run_for(seeded_below(seed, seeded_below(seed, 4) ? 80 : 1500));
}

static void test_no_tenant_is_handed_out_twice(void **state UNUSED)
{
    size_t handed_out = 0;

    EACH_SEED (round, 1, 2) {
        SCRATCH;
        const char *name = scratch_printf("seed %d", (int)round);
        uint64_t seed = round;

        begin_with(round, "{'ci':{'pool':2}}");
        seen = (__typeof__(seen)){scratch_arena(), json_object(), json_object()};
        world.observer = watch_handovers;
        run_host();
        toggle_second_manager();
        world_run_for(SECOND);
        for (int step = 0; step < 25; step++)
            disturb(&seed);
        world_hold_watches(TENANT, false);
        if (seen.host)
            toggle_second_manager();
        for (int i = 0; i < 2; i++) {
            world_run_for(20 * SECOND);
            run_host();
        }

        const json_t *clusters = world_list(TENANT, &RES_VIRTUAL_CLUSTERS);
        JS_EACH (each, clusters)
            expect_text(obj_key(each), js_str(each, "status.phase"), "Running");
        assert_int_equal(js_len(spares(), ""), 2);
        assert_int_equal(count(&RES_NAMESPACES), js_len(clusters, ""));
        world_expect_quiet(name);
        world_end();
        handed_out += seen.handed_out;
    }
    assert_true(handed_out > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_template_gives_settings_and_says_what_may_change),
        TEST(test_a_tenant_keeps_its_template_as_it_was_until_it_asks),
        TEST(test_a_bad_file_of_templates_is_refused),
        TEST(test_a_new_virtual_cluster_takes_a_spare_and_the_pool_refills),
        TEST(test_only_a_ready_spare_that_fits_is_taken),
        TEST(test_an_author_cannot_wish_for_what_is_not_offered),
        TEST(test_spares_follow_their_template),
        TEST(test_no_tenant_is_handed_out_twice),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
