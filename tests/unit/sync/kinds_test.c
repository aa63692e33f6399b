/* Claims, Ingresses, policies, budgets, custom resources and imports. The tests play the host. */
#include "support/sync_fixture.h"
#include "sync/from_host/classes.h"
#include "sync/kinds.h"

#define CLAIM "{'spec':{'storageClassName':'fast','resources':{'requests':{'storage':'1Gi'}}}}"
#define BOUND                                                                                      \
    "{'spec':{'volumeName':'pvc-host'},'status':{'phase':'Bound','capacity':{'storage':'1Gi'}}}"
#define INGRESS "{'spec':{'rules':[{'host':'a.blue.test'}],'tls':[{'secretName':'tls'}]}}"
#define WIDGETS                                                                                    \
    "{'toHost':{'customResources':[{'apiVersion':'a.test/v1','kind':'Widget','definition':'host'," \
    "'status':'subresource','names':['spec.refs[].name'],'secrets':['spec.key'],"                  \
    "'madeSecrets':['spec.out'],'selectors':['spec.pods'],'labelMaps':['spec.labels'],"            \
    "'refuse':['spec.raw'],'shared':[{'namespace':'pub','name':'gate'}]}]}}"
#define GRANTED "{'isolation':{'hostnames':['*.blue.test']}}"
#define STRICT                                                                                     \
    "{'isolation':{'hostnames':['*.blue.test'],'storageClasses':['fast'],"                         \
    "'ingressClasses':['public'],'snapshotClasses':['daily']}}"

static const struct resource widgets = {"a.test/v1", "Widget", "widgets", true};

static const char *host_name(const char *name)
{
    return key_name(sync_host_key(name));
}

static json_t *original(const struct resource *resource)
{
    return world_get(TENANT, resource, "ns/x");
}

static json_t *put(const struct resource *resource, const char *fields)
{
    sync_put(resource, "x", fields);
    world_settle();
    return sync_copy(resource, "x");
}

static void change(enum side side, const struct resource *resource, const char *patch)
{
    world_patch(side, resource, side == HOST ? sync_host_key("x") : "ns/x", J("%s", patch));
    world_settle();
}

static void end_quietly(const char *name)
{
    world_expect_quiet(name);
    world_end();
}

static void what_could_reach_out_is_refused_by_field(void **state UNUSED)
{
    static const struct {
        const struct resource *resource;
        const char *spec, *field;
    } rows[] = {
        {&RES_CLAIMS, "{'storageClassName':'fast','volumeName':'v'}", "spec.volumeName"},
        {&RES_CLAIMS, "{'storageClassName':'fast','selector':{}}", "spec.selector"},
        {&RES_CLAIMS, "{'storageClassName':'gold'}", "spec.storageClassName"},
        {&RES_CLAIMS, "{}", "spec.storageClassName"},
        {&RES_CLAIMS, "{'dataSourceRef':{'namespace':'b'}}", "spec.dataSourceRef.namespace"},
        {&RES_SNAPSHOTS, "{'source':{'volumeSnapshotContentName':'c'}}",
         "spec.source.volumeSnapshotContentName"},
        {&RES_SNAPSHOTS, "{'volumeSnapshotClassName':'c'}", "spec.volumeSnapshotClassName"},
        {&RES_INGRESSES, "{'ingressClassName':'private'}", "spec.ingressClassName"},
        {&RES_INGRESSES, "{'ingressClassName':'public','rules':[{'host':'a.blue.test'},{}]}",
         "spec.rules[1].host"},
        {&RES_INGRESSES, "{'ingressClassName':'public','tls':[{'hosts':['red.test']}]}",
         "spec.tls[0].hosts[0]"},
        {&RES_INGRESSES, "{'ingressClassName':'public','defaultBackend':{}}",
         "spec.defaultBackend"},
        {&widgets, "{'refs':[{'name':'gate','namespace':'other'}]}", "spec.refs[].namespace"},
        {&widgets, "{'refs':[{'name':'ca','kind':'ClusterIssuer'}]}", "spec.refs[].name"},
        {&widgets, "{'raw':'x'}", "spec.raw"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        sync_begin(0, js_merge_patch(J(STRICT), J(WIDGETS)));
        assert_null(put(rows[i].resource, scratch_printf("{'spec':%s}", rows[i].spec)));
        expect_contains(rows[i].spec, world_take_events(),
                        scratch_printf("Forbidden: %s: ", rows[i].field));
        end_quietly(rows[i].spec);
    }
}

static void begin_with_class(uint64_t seed, const json_t *config)
{
    sync_begin(seed, config);
    world_put(HOST, &RES_STORAGE_CLASSES,
              J("{'metadata':{'name':'fast','annotations':{"
                "'storageclass.kubernetes.io/is-default-class':'true'}},'provisioner':'p'}"));
}

static void begin_bound(void)
{
    begin_with_class(0, NULL);
    put(&RES_CLAIMS, CLAIM);
    change(HOST, &RES_CLAIMS, BOUND);
    expect_text("phase", js_str(original(&RES_CLAIMS), "status.phase"), "Bound");
    sync_take_writes();
}

static void a_lost_claim_is_not_made_again(void **state UNUSED)
{
    begin_bound();
    world_delete(HOST, &RES_CLAIMS, sync_host_key("x"), 0);
    world_settle();
    assert_null(sync_copy(&RES_CLAIMS, "x"));
    expect_text("phase", js_str(original(&RES_CLAIMS), "status.phase"), "Lost");
    expect_json("volumes", world_list(TENANT, &RES_VOLUMES), "[]");
    end_quietly("lost");
}

static void a_clones_claim_starts_afresh(void **state UNUSED)
{
    begin_with_class(0, NULL);
    expect_json("spec",
                js_get(put(&RES_CLAIMS,
                           "{'metadata':{'uid':'u','annotations':{'sublet.dev/bound-in':"
                           "'red'}},'spec':{'volumeName':'pvc-u'},'status':{'phase':'Bound'}}"),
                       "spec"),
                "{}");
    end_quietly("clone");
}

static void another_datastores_claim_is_held_until_it_is_handed_over(void **state UNUSED)
{
    begin_bound();
    change(HOST, &RES_CLAIMS,
           "{'metadata':{'annotations':{'sublet.dev/uid':'earlier','sublet.dev/store':'0'}}}");
    sync_put_pod("p", "{'spec':{'volumes':[{'persistentVolumeClaim':{'claimName':'x'}}]}}");
    world_settle();
    expect_contains("event", world_take_events(), "HeldForOperator");
    assert_non_null(sync_copy(&RES_CLAIMS, "x"));
    assert_null(sync_copy(&RES_PODS, "p"));
    change(HOST, &RES_CLAIMS,
           scratch_printf("{'metadata':{'annotations':{'sublet.dev/uid':'%s'}}}",
                          obj_uid(original(&RES_CLAIMS))));
    assert_non_null(sync_copy(&RES_PODS, "p"));
    end_quietly("handed over");
}

static void another_datastores_claim_is_never_deleted(void **state UNUSED)
{
    begin_bound();
    world_patch(HOST, &RES_CLAIMS, sync_host_key("x"),
                J("{'metadata':{'annotations':{'sublet.dev/store':'0','sublet.dev/uid':'0'}}}"));
    world_delete(TENANT, &RES_CLAIMS, "ns/x", 0);
    world_settle();
    assert_non_null(sync_copy(&RES_CLAIMS, "x"));
    end_quietly("spared");
}

static void a_claim_grows_but_never_undoes_the_hosts_growth(void **state UNUSED)
{
    begin_bound();
    change(TENANT, &RES_CLAIMS, "{'spec':{'resources':{'requests':{'storage':'2Gi'}}}}");
    expect_text("growth", sync_take_writes(), "PATCH host persistentvolumeclaims x-ns");
    change(HOST, &RES_CLAIMS,
           "{'spec':{'resources':{'requests':{'storage':'5Gi'}}},"
           "'status':{'capacity':{'storage':'5Gi'}}}");
    expect_text("kept", js_str(sync_copy(&RES_CLAIMS, "x"), "spec.resources.requests.storage"),
                "5Gi");
    expect_json("volume", js_select(world_list(TENANT, &RES_VOLUMES), "[].spec.capacity.storage"),
                "['5Gi']");
    end_quietly("grown");
}

static void an_ingress_takes_its_secret_along_unless_its_class_is_the_tenants(void **state UNUSED)
{
    sync_begin(0, J(GRANTED));
    sync_put(&RES_SECRETS, "tls", "{}");
    world_settle();
    expect_json("names", js_select(put(&RES_INGRESSES, INGRESS), "spec.tls[].secretName"),
                scratch_printf("['%s']", host_name("tls")));
    expect_text("order", sync_take_writes(), "POST host secrets tls-ns; POST host ingresses x-ns");
    change(TENANT, &RES_INGRESSES, "{'spec':{'ingressClassName':'own'}}");
    world_put(TENANT, &RES_INGRESS_CLASSES, J("{'metadata':{'name':'own'}}"));
    world_settle();
    assert_null(sync_copy(&RES_INGRESSES, "x"));
    world_delete(TENANT, &RES_INGRESSES, "ns/x", 0);
    world_settle();
    assert_null(sync_copy(&RES_SECRETS, "tls"));
    end_quietly("own class");
}

static void the_hosts_caches_outlive_the_reconcilers(void **state UNUSED)
{
    sync_begin(0, J(WIDGETS));
    put(&widgets, "{'spec':{'key':'k'}}");
    world_sleep();
    world_patch(HOST, &widgets, sync_host_key("x"), J("{'status':{'seen':true}}"));
    world_set_version(HOST, "v1.34.4");
    world_run_for(MINUTE);
    world_wake();
    world_settle();
    assert_true(js_bool(original(&widgets), "status.seen"));
    end_quietly("woken");
}

static void snapshot_classes_are_shown_after_a_wake(void **state UNUSED)
{
    sync_begin(0, J("{'sync':{'volumeSnapshots':true}}"));
    world_sleep();
    world_put(HOST, &RES_SNAPSHOT_CLASSES, J("{'metadata':{'name':'daily'}}"));
    world_wake();
    world_settle();
    assert_non_null(world_get(TENANT, &RES_SNAPSHOT_CLASSES, "daily"));
    world_end();
}

static void break_ingresses(struct world_request *request)
{
    if (text_eq(request->plural, "ingresses"))
        request->status = 500;
}

static void a_kind_that_cannot_be_listed_stops_neither_pods_nor_sleep(void **state UNUSED)
{
    sync_begin(0, J(GRANTED));
    sync_put(&RES_SECRETS, "tls", "{}");
    sync_put(&RES_SECRETS, "old", "{}");
    sync_put(&RES_SECRETS, "new", "{}");
    put(&RES_INGRESSES, INGRESS);
    sync_put_pod("q", "{'spec':{'imagePullSecrets':[{'name':'old'}]}}");
    world_settle();

    world.hook = break_ingresses;
    world_restart();
    world_delete(TENANT, &RES_PODS, "ns/q", 0);
    sync_put_pod("p", "{'spec':{'imagePullSecrets':[{'name':'new'}]}}");
    world_settle();
    assert_non_null(sync_copy(&RES_PODS, "p"));
    assert_true(sync_copy(&RES_SECRETS, "tls") && sync_copy(&RES_SECRETS, "old"));
    world_run_for(MINUTE);
    assert_false(executor_activity(world.executor).busy);

    world.hook = NULL;
    world_run_for(MINUTE);
    assert_true(sync_copy(&RES_SECRETS, "tls") && !sync_copy(&RES_SECRETS, "old"));
    end_quietly("listed at last");
}

static void policies_are_scoped_and_clipped(void **state UNUSED)
{
    const char *tenant = "{'podSelector':{'matchLabels':{'sublet.dev/tenant':'blue'}}}";
    const char *outside = "{'ipBlock':{'cidr':'0.0.0.0/0','except':['10.0.0.0/8']}}";
    const struct {
        const char *rule, *want;
    } rows[] = {
        {"{'from':[{'podSelector':{}}]}", "[{'podSelector':{'matchLabels':{'sublet.dev/tenant':"
                                          "'blue','sublet.dev/namespace':'ns'}}}]"},
        {"{'from':[{'namespaceSelector':{}}]}", scratch_printf("[%s]", tenant)},
        {"{'from':[{'namespaceSelector':{'matchLabels':{'team':'a'}}}]}",
         scratch_printf("[{'podSelector':{'matchLabels':{'sublet.dev/tenant':'blue','%s':'a'}}}]",
                        names_namespace_label("team"))},
        {"{}", scratch_printf("[%s,%s,{'ipBlock':{'cidr':'::/0'}}]", tenant, outside)},
        {"{'from':[{'ipBlock':{'cidr':'0.0.0.0/0'}}]}", scratch_printf("[%s,%s]", outside, tenant)},
        {"{'from':[{'ipBlock':{'cidr':'192.0.2.0/24'}}]}", "[{'ipBlock':{'cidr':'192.0.2.0/24'}}]"},
        {"{'from':[{'ipBlock':{'cidr':'10.1.0.0/16'}}]}", NULL},
        {"{'from':[{'ipBlock':{'cidr':'010.1.0.0/16'}}]}", NULL},
        {"{'from':[{'ipBlock':{'cidr':'::ffff:10.1.0.0/112'}}]}", NULL},
    };

    sync_begin(0, J("{'isolation':{'network':{'blocked':['10.0.0.0/8']}}}"));
    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *copy =
            put(&RES_NETWORK_POLICIES,
                scratch_printf("{'spec':{'policyTypes':['Ingress','Egress'],'ingress':[%s]}}",
                               rows[i].rule));

        expect_json(rows[i].rule, js_get(copy, "spec.ingress"),
                    rows[i].want ? scratch_printf("[{'from':%s}]", rows[i].want) : NULL);
        expect_contains("DNS", js_dump(js_get(copy, "spec.egress")), "10.96.0.53/32");
    }
    end_quietly("policies");
}

static void the_fence_opens_only_for_pods_that_no_policy_governs(void **state UNUSED)
{
    sync_begin(0, J("{'isolation':{'network':{'fence':true}}}"));
    assert_int_equal(json_array_size(world_list(HOST, &RES_NETWORK_POLICIES)), 3);
    sync_put_pod("p", "{'metadata':{'labels':{'app':'a'}}}");
    sync_put_pod("q", "{}");
    world_settle();
    put(&RES_NETWORK_POLICIES,
        "{'spec':{'policyTypes':['Ingress'],'podSelector':{'matchLabels':{'app':'a'}}}}");
    assert_non_null(obj_label(sync_copy(&RES_PODS, "p"), "sublet.dev/ingress-policy"));
    assert_null(obj_label(sync_copy(&RES_PODS, "p"), "sublet.dev/egress-policy"));
    assert_null(obj_label(sync_copy(&RES_PODS, "q"), "sublet.dev/ingress-policy"));
    world_delete(TENANT, &RES_NETWORK_POLICIES, "ns/x", 0);
    world_settle();
    assert_null(obj_label(sync_copy(&RES_PODS, "p"), "sublet.dev/ingress-policy"));
    end_quietly("fence");
}

static void a_budget_goes_down_as_a_number(void **state UNUSED)
{
    sync_begin(0, NULL);
    assert_null(put(&RES_DISRUPTION_BUDGETS, "{'spec':{'maxUnavailable':'50%'}}"));
    change(TENANT, &RES_DISRUPTION_BUDGETS,
           "{'status':{'observedGeneration':1,'desiredHealthy':2}}");
    expect_json("no selector", js_get(sync_copy(&RES_DISRUPTION_BUDGETS, "x"), "spec"),
                "{'minAvailable':2}");
    end_quietly("budget");
}

static void a_custom_resource_shares_its_spec_with_the_host(void **state UNUSED)
{
    sync_begin(0, J(WIDGETS));
    sync_put(&RES_SECRETS, "key", "{}");

    const json_t *copy =
        put(&widgets, "{'spec':{'size':1,'key':'key','out':'out','pods':{},'labels':{},'refs':"
                      "[{'name':'a','namespace':'ns'},{'name':'gate','namespace':'pub'}]}}");
    expect_json("references", js_get(copy, "spec.refs"),
                scratch_printf("[{'name':'%s','namespace':'sublet-blue'},"
                               "{'name':'gate','namespace':'pub'}]",
                               host_name("a")));
    expect_json("selector", js_get(copy, "spec.pods.matchLabels"),
                js_dump(js_get(copy, "spec.labels")));
    assert_int_equal(js_len(copy, "spec.labels"), 2);
    assert_non_null(sync_copy(&RES_SECRETS, "key"));

    change(HOST, &widgets,
           scratch_printf("{'spec':{'theirs':1},'status':{'observedGeneration':2,"
                          "'target':'%s'}}",
                          host_name("a")));
    expect_json("status", js_get(original(&widgets), "status"),
                "{'observedGeneration':1,'target':'a'}");
    change(TENANT, &widgets, "{'spec':{'size':null}}");
    assert_null(js_get(sync_copy(&widgets, "x"), "spec.size"));
    assert_non_null(js_get(sync_copy(&widgets, "x"), "spec.theirs"));
    assert_int_equal(js_int(original(&widgets), "status.observedGeneration"), 1);

    world_put(HOST, &RES_SECRETS, obj_new(&RES_SECRETS, WORLD_HOST_NAMESPACE, host_name("out")));
    world_settle();
    world_delete(TENANT, &widgets, "ns/x", 0);
    world_settle();
    assert_null(sync_copy(&RES_SECRETS, "key"));
    assert_non_null(sync_copy(&RES_SECRETS, "out"));
    assert_non_null(world_get(TENANT, &RES_SECRETS, "ns/out"));
    end_quietly("widget");
}

static void an_import_follows_the_host_and_spares_the_tenants_own(void **state UNUSED)
{
    sync_begin(0, J("{'fromHost':{'secrets':[{'from':'vault/a','to':'late/b'},"
                    "{'from':'vault/a','to':'ns/own'}]}}"));
    sync_put(&RES_SECRETS, "own", "{}");
    world_put(HOST, &RES_SECRETS,
              J("{'metadata':{'namespace':'vault','name':'a'},'data':{'k':'1'}}"));
    world_settle();
    expect_text("waiting", sync_take_writes(), "");
    world_put(TENANT, &RES_NAMESPACES, J("{'metadata':{'name':'late'}}"));
    world_settle();
    world_patch(TENANT, &RES_SECRETS, "late/b", J("{'data':{'k':'2','l':'3'}}"));
    world_settle();

    json_t *shown = world_get(TENANT, &RES_SECRETS, "late/b");
    expect_json("restored", js_get(shown, "data"), "{'k':'1'}");
    js_set_str(shown, "metadata.namespace", "ns");
    world_put(TENANT, &RES_SECRETS, shown);
    world_delete(HOST, &RES_SECRETS, "vault/a", 0);
    world_settle();
    expect_json("a user's copy stays",
                js_select(world_list(TENANT, &RES_SECRETS), "[].metadata.name"), "['b','own']");
    assert_null(world_get(TENANT, &RES_SECRETS, "late/b"));
    end_quietly("import");
}

static void put_host_slice(const char *name, const char *service, const char *address)
{
    world_put(HOST, &RES_ENDPOINT_SLICES,
              J("{'metadata':{'namespace':'data','name':'%s','labels':{"
                "'kubernetes.io/service-name':'%s'}},'addressType':'IPv4',"
                "'endpoints':[{'addresses':['%s'],'hostname':'h','nodeName':'n'}]}",
                name, service, address));
}

static json_t *from_host_endpoints(void)
{
    world_settle();
    return js_select(world_get(TENANT, &RES_ENDPOINT_SLICES, "ns/db.pg-1"), "endpoints[]");
}

static void forbid_host_slices(struct world_request *request)
{
    if (request->side == HOST && text_eq(request->plural, "endpointslices"))
        request->status = 403;
}

static void a_headless_import_brings_its_endpoints_and_no_others(void **state UNUSED)
{
    sync_begin(0, J("{'fromHost':{'services':[{'from':'data/pg','to':'ns/db'},"
                    "{'from':'data/web','to':'ns/web'}]}}"));
    put_host_slice("pg-1", "pg", "10.1.0.1");
    put_host_slice("web-1", "web", "10.1.0.2");
    put_host_slice("private-1", "private", "10.1.0.3");
    world_put(HOST, &RES_SERVICES,
              J("{'metadata':{'namespace':'data','name':'pg'},'spec':{'clusterIP':'None'}}"));
    world_put(HOST, &RES_SERVICES,
              J("{'metadata':{'namespace':'data','name':'web'},'spec':{'clusterIP':'10.9.0.9'}}"));
    expect_json("shown", from_host_endpoints(), "[{'addresses':['10.1.0.1'],'hostname':'h'}]");
    expect_json("alone", js_select(world_list(TENANT, &RES_ENDPOINT_SLICES), "[].metadata.name"),
                "['db.pg-1']");

    world_patch(HOST, &RES_ENDPOINT_SLICES, "data/pg-1",
                J("{'endpoints':[{'addresses':['10.1.0.4']}]}"));
    expect_json("follows", from_host_endpoints(), "[{'addresses':['10.1.0.4']}]");
    world_delete(TENANT, &RES_ENDPOINT_SLICES, "ns/db.pg-1", 0);
    expect_json("put back", from_host_endpoints(), "[{'addresses':['10.1.0.4']}]");

    world.hook = forbid_host_slices;
    world_restart();
    expect_json("kept while unreadable", from_host_endpoints(), "[{'addresses':['10.1.0.4']}]");
    world.hook = NULL;
    world_restart();
    world_expect_quiet("restart");
    world_delete(HOST, &RES_SERVICES, "data/pg", 0);
    expect_json("gone with its Service", from_host_endpoints(), "[]");
    end_quietly("headless import");
}

static void forbid_classes_and_ingresses(struct world_request *request)
{
    if (request->side == HOST && text_among(request->plural, "storageclasses ingresses"))
        request->status = 403;
}

static void missing_rights_fall_back_and_are_said_once(void **state UNUSED)
{
    sync_begin(
        0, js_merge_patch(J(GRANTED),
                          J("{'classes':{'storageClasses':[{'name':'told','provisioner':'p'}]}}")));
    world_put(HOST, &RES_STORAGE_CLASSES, J("{'metadata':{'name':'seen'}}"));
    world_settle();
    world.hook = forbid_classes_and_ingresses;
    world_restart();
    put(&RES_INGRESSES, INGRESS);
    expect_json("classes", js_select(world_list(TENANT, &RES_STORAGE_CLASSES), "[].metadata.name"),
                "['seen','told']");
    expect_contains("event", world_take_events(), "NotOnHost: The host has no ingresses");
    world_expect_quiet("no rights");
    world.hook = NULL;
    world_run_for(10 * MINUTE);
    assert_non_null(sync_copy(&RES_INGRESSES, "x"));
    assert_null(world_get(TENANT, &RES_STORAGE_CLASSES, "told"));
    end_quietly("rights granted");
}

static void hold(const struct resource *resource, const char *key, bool held)
{
    json_t *object = world_get(TENANT, resource, key);

    if (!object)
        return;
    obj_set_finalizer(object, "a", held);
    world_put(TENANT, resource, object);
}

static void act_at_random(uint64_t *seed, const struct resource *resource, const char *fields)
{
    const char *name = scratch_printf("n%u", seeded_below(seed, 3)), *key = key_join("ns", name);

    switch (seeded_below(seed, 4)) {
    case 0:
        /* As its protection makes a claim linger. */
        hold(resource, key, true);
        world_delete(TENANT, resource, key, 0);
        world_run_for(2 * SECOND);
        hold(resource, key, false);
        break;
    case 1:
        world_patch(HOST, resource, sync_host_key(name), J(resource == &RES_CLAIMS ? BOUND : "{}"));
        break;
    default:
        if (!world_get(TENANT, resource, key))
            sync_put(resource, name, fields);
        world_patch(TENANT, resource, key,
                    J("{'metadata':{'labels':{'v':'%u'}}}", seeded_below(seed, 9)));
    }
    world_run_for(seeded_below(seed, 300));
}

static void any_history_ends_with_one_copy_of_each_original(void **state UNUSED)
{
    static const struct resource *const resources[] = {&RES_CLAIMS, &RES_INGRESSES, &widgets};
    static const char *const fields[] = {CLAIM, INGRESS, "{'spec':{'key':'tls'}}"};

    EACH_SEED (round, 1, 30) {
        SCRATCH;
        uint64_t seed = round;

        begin_with_class(round, js_merge_patch(J(GRANTED), J(WIDGETS)));
        for (int step = 0; step < 40; step++) {
            size_t i = seeded_below(&seed, COUNT(resources));

            act_at_random(&seed, resources[i], fields[i]);
        }
        world_run_for(MINUTE);
        for (size_t i = 0; i < COUNT(resources); i++) {
            const json_t *originals = world_list(TENANT, resources[i]);

            assert_int_equal(json_array_size(world_list(HOST, resources[i])),
                             json_array_size(originals));
            JS_EACH (one, originals)
                expect_text(scratch_printf("seed %d", (int)round),
                            obj_annotation(sync_copy(resources[i], obj_name(one)), ANNOTATION_UID),
                            obj_uid(one));
        }
        assert_int_equal(
            json_array_size(world_list(TENANT, &RES_VOLUMES)),
            json_array_size(js_select(world_list(HOST, &RES_CLAIMS), "[].spec.volumeName")));
        end_quietly(scratch_printf("seed %d", (int)round));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(what_could_reach_out_is_refused_by_field),
        TEST(a_lost_claim_is_not_made_again),
        TEST(a_clones_claim_starts_afresh),
        TEST(another_datastores_claim_is_held_until_it_is_handed_over),
        TEST(another_datastores_claim_is_never_deleted),
        TEST(a_claim_grows_but_never_undoes_the_hosts_growth),
        TEST(an_ingress_takes_its_secret_along_unless_its_class_is_the_tenants),
        TEST(snapshot_classes_are_shown_after_a_wake),
        TEST(a_kind_that_cannot_be_listed_stops_neither_pods_nor_sleep),
        TEST(the_hosts_caches_outlive_the_reconcilers),
        TEST(policies_are_scoped_and_clipped),
        TEST(the_fence_opens_only_for_pods_that_no_policy_governs),
        TEST(a_budget_goes_down_as_a_number),
        TEST(a_custom_resource_shares_its_spec_with_the_host),
        TEST(an_import_follows_the_host_and_spares_the_tenants_own),
        TEST(a_headless_import_brings_its_endpoints_and_no_others),
        TEST(missing_rights_fall_back_and_are_said_once),
        TEST(any_history_ends_with_one_copy_of_each_original),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
