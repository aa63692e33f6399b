/* The manager's planners. */
#include "admin/overlay.h"
#include "model/condition.h"
#include "support/fleet_fixture.h"
#include "sync/from_host/classes.h"

static void test_a_tenant_is_made_reported_upgraded_and_removed(void **state UNUSED)
{
    begin(0, "{}", NULL);
    put("{'clusterDomain':'blue.test','pkiExpireDays':365,'opaqueMetaPrefixes':['a']}");
    expect_state("made", "Pending Starting");
    expect_text("namespace", home(), api_namespace(cluster()));
    expect_contains("zone", js_dump(own(&RES_CONFIG_MAPS)), "blue.test");
    become_ready();
    expect_state("ready", "Running Ready");
    assert_true(condition_is_true(cluster(), "Ready"));
    world_expect_quiet("running");

    change("{'clusterVersionName':'1.34'}");
    expect_state("upgrade", "Updating Upgrading: to Kubernetes 1.34.3");
    assert_false(condition_is_true(cluster(), "Ready"));
    become_ready();
    expect_json("version", js_get(cluster(), "status.kubeVersion"), "'1.34.3'");

    delete_cluster();
    assert_null(cluster());
    assert_int_equal(count(&RES_NAMESPACES), 0);
    world_end();
}

static void test_a_tenant_without_a_version_keeps_the_one_that_it_runs(void **state UNUSED)
{
    static const char *const rows[][2] = {{"null", "'1.36.2'"}, {"'1.33'", "'1.33.4'"}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, "{}", NULL);
        put(scratch_printf("{'clusterVersionName':%s}", rows[i][0]));
        world_settle();
        become_ready();
        change("{'clusterVersionName':null}");
        expect_state(rows[i][0], "Running Ready");
        expect_json(rows[i][0], js_get(cluster(), "status.kubeVersion"), rows[i][1]);
        world_expect_quiet(rows[i][0]);
        world_end();
    }
}

static void test_a_newer_version_runs_with_a_warning(void **state UNUSED)
{
    begin(0, "{}", NULL);
    put("{'clusterVersionName':'1.99'}");
    expect_state("made", "Pending Starting");
    expect_contains("image", js_dump(own(&RES_STATEFUL_SETS)), "kube-apiserver:v1.99.0");
    expect_contains("event", world_take_events(), "NewerVersion: Kubernetes 1.99.0 is newer");
    world_end();
}

static void test_namespaces_are_named_as_the_api_has_it(void **state UNUSED)
{
    const char *wide = "aaaaaaaaaaaaaaaaaaaaaaaaaaa-aaaaaaaaaaaaaaaaaaaaaaaaaa-aaaaaaaa";

    expect_text("short", api_namespace(J("{'metadata':{'namespace':'a','name':'b','uid':'abc'}}")),
                "a-ba7816-b");
    for (int len = 1; len <= 63; len++) {
        const char *name = api_namespace(
            J("{'metadata':{'namespace':'%s','name':'%.*sz','uid':'abc'}}", wide, len - 1, wide));

        assert_true(settings_check_namespace(name, &(struct err){0}));
        expect_contains("long", name, "-ba7816-");
    }
}

static void test_a_bad_object_makes_nothing_and_holds_up_no_other(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"{'clusterVersionName':'gold'}", "ClusterVersionNotFound: there is no ClusterVersion"},
        {"{'clusterVersionName':'1.22.13'}", "UnknownVersion: Kubernetes 1.22.13 is not"},
        {"{'clusterVersionName':'empty'}", "UnknownVersion: the ClusterVersion empty has no"},
        {"{'storage':{'className':'gold'}}", "StorageClassNotFound"},
        {"{'storage':{'size':'lots'}}", "InvalidSpec: storage.size must be"},
        {"{'storage':{'size':'500m'}}", "InvalidSpec: storage.size is 500m"},
        {"{'storage':{'size':'9Ti'}}", "InvalidSpec: quota.hard allows"},
        {"{'pod':{'resources':{'requests':{'cpu':99},'limits':{'cpu':99}}}}", "InvalidSpec: quota"},
        {"{'config':{'dsn':{}}}", "InvalidSpec: unknown key config.dsn"},
        {"{'clusterDomain':'a b'}", "InvalidSpec"},
        {"{'expose':{'url':'https://me@host'}}", "InvalidSpec: expose.url must be"},
        {"{'expose':{'url':'https://host?x'}}", "InvalidSpec: expose.url must be"},
        {"{'image':'evil/x:1'}", "Forbidden: spec.image needs"},
        {"{'apiServerImage':'evil/x:v1.33.1'}", "Forbidden: spec.apiServerImage"},
        {"{'helperImage':'evil/x:1'}", "Forbidden: spec.helperImage"},
        {"{'registry':'evil.example'}", "Forbidden: spec.registry"},
        {"{'imagePullSecrets':['a']}", "Forbidden"},
        {"{'pod':{'priorityClassName':'system-node-critical'}}", "Forbidden"},
        {"{'pod':{'tolerations':[{'operator':'Exists'}]}}", "--allow=team/pod.tolerations"},
        {"{'pod':{'annotations':{'a.b/role':'x'}}}", "--allow=team/pod.annotations"},
        {"{'pod':{'labels':{'a':'x'}}}", "Forbidden"},
        {"{'pod':{'user':1}}", "Forbidden"},
        {"{'pod':{'resources':{'limits':{'a.b/gpu':1}}}}", "Forbidden"},
        {"{'pod':{'resources':{'limits':{'cpu.a/gpu':1}}}}", "Forbidden"},
        {"{'pod':{'nodeSelector':{'pool':'other'}}}", "Forbidden: spec.pod.nodeSelector.pool"},
        {"{'ttl':0}", "Forbidden"},
        {"{'quota':{'enabled':false}}", "Forbidden"},
        {"{'quota':{'hard':{'pods':999}}}", "Forbidden"},
        {"{'networkPolicy':{'enabled':false}}", "Forbidden"},
        {"{'expose':{'service':{'annotations':{'a':'b'}}}}", "Forbidden"},
        {"{'expose':{'ingress':{'annotations':{'a':'b'}}}}", "Forbidden"},
        {"{'expose':{'ingress':{'host':'bank.example'}}}", "Forbidden"},
        {"{'expose':{'tlsRoute':{'host':'bank.example'}}}", "Forbidden: spec.expose.tlsRoute.host"},
        {"{'expose':{'tlsRoute':{'host':'b.a.example','gateway':'gw/private'}}}",
         "Forbidden: spec.expose.tlsRoute.gateway"},
        {"{'expose':{'tlsRoute':{'host':'b.a.example'}}}", "needs expose.tlsRoute.gateway"},
        {"{'expose':{'tlsRoute':{'host':'b.a.example','gateway':'gw/public'}}}", "KindNotFound"},
        {"{'config':{'isolation':{'gateways':['gw/private']}}}", "Forbidden"},
        {"{'publish':{'secrets':[{'name':'a','namespace':'argocd'}]}}", "in another namespace"},
        {"{'config':{'isolation':{'pods':{'privileged':true}}}}", "Forbidden"},
        {"{'config':{'isolation':{'network':{'blocked':[]}}}}", "Forbidden"},
        {"{'config':{'apiServer':{'extraArgs':['--a']}}}", "Forbidden"},
        {"{'config':{'fromHost':{'secrets':[{'from':'a','to':'b/c'}]}}}", "Forbidden"},
        {"{'config':{'pods':{'defaultServiceAccount':'sublet'}}}", "Forbidden"},
    };

    begin(0,
          "{'ttl':'100h','pod':{'nodeSelector':{'pool':'teams'}},"
          "'config':{'isolation':{'hostnames':['*.a.example'],'gateways':['gw/public']}}}",
          "other/*,teams/image");
    world_put(TENANT, &RES_CLUSTER_VERSIONS, J("{'metadata':{'name':'empty'}}"));
    for (size_t i = 0; i < COUNT(rows); i++) {
        put(rows[i][0]);
        expect_state(rows[i][0], "Error ");
        expect_state(rows[i][0], rows[i][1]);
        assert_int_equal(count(&RES_NAMESPACES) + count(&RES_CONFIG_MAPS), 0);
        delete_cluster();
        assert_null(cluster());
    }
    put_named("a.b", "{}");
    expect_json("name",
                js_get(world_get(TENANT, &RES_VIRTUAL_CLUSTERS, "team/a.b"), "status.reason"),
                "'InvalidName'");
    put("{}");
    expect_state("beside a broken one", "Pending Starting");
    world_expect_quiet("broken");
    world_end();
}

static void test_the_administrator_can_allow_more(void **state UNUSED)
{
    begin(0, "{}", "pod.annotations,team/config.isolation.pods");
    put("{'pod':{'annotations':{'a.b/c':'d'},'user':65532},"
        "'config':{'isolation':{'pods':{'privileged':true}}}}");
    expect_state("allowed", "Pending Starting");
    change("{'config':{'isolation':{'externalNames':true}}}");
    expect_state("beside it", "Error Forbidden");
    world_end();
}

static void test_what_was_missing_is_noticed_when_it_comes(void **state UNUSED)
{
    begin(0, "{}", NULL);
    put("{'clusterVersionName':'gold','storage':{'className':'fast'}}");
    world_put(TENANT, &RES_CLUSTER_VERSIONS,
              J("{'metadata':{'name':'gold'},'spec':{'apiServer':{'statefulset':{'spec':{'template'"
                ":{'spec':{'containers':[{'image':'virtualcluster/apiserver-v1.32.1'}]}}}}}}}"));
    world_settle();
    expect_state("version", "StorageClassNotFound");
    world_put(TENANT, &RES_STORAGE_CLASSES, J("{'metadata':{'name':'fast'}}"));
    world_settle();
    expect_contains("image", js_dump(pod_template()), "registry.k8s.io/kube-apiserver:v1.32.1");
    world_end();
}

static void test_classes_that_retain_are_recorded_and_restart_nothing(void **state UNUSED)
{
    const char *storage = "sublet.dev/retaining-storageclasses";

    begin(0, "{}", NULL);
    world_put(TENANT, &RES_STORAGE_CLASSES,
              J("{'metadata':{'name':'a'},'reclaimPolicy':'Retain'}"));
    world_put(TENANT, &RES_STORAGE_CLASSES,
              J("{'metadata':{'name':'b'},'reclaimPolicy':'Delete'}"));
    put("{}");
    become_ready();
    expect_text("made", obj_annotation(own(&RES_CONFIG_MAPS), storage), "a");

    const char *set = js_dump(own(&RES_STATEFUL_SETS));
    world_put(TENANT, &RES_STORAGE_CLASSES,
              J("{'metadata':{'name':'c'},'reclaimPolicy':'Retain'}"));
    world_settle();
    expect_text("added", obj_annotation(own(&RES_CONFIG_MAPS), storage), "a c");
    world_put(TENANT, &RES_SNAPSHOT_CLASSES,
              J("{'metadata':{'name':'s'},'deletionPolicy':'Retain'}"));
    world_settle();
    expect_text("snapshots",
                obj_annotation(own(&RES_CONFIG_MAPS), "sublet.dev/retaining-volumesnapshotclasses"),
                "s");
    world_expect_quiet("recorded");

    world_delete(TENANT, &RES_STORAGE_CLASSES, "a", 0);
    world_delete(TENANT, &RES_STORAGE_CLASSES, "c", 0);
    world_settle();
    assert_null(obj_annotation(own(&RES_CONFIG_MAPS), storage));
    expect_text("pod", js_dump(own(&RES_STATEFUL_SETS)), set);
    world_end();
}

static void test_versions_move_one_step_from_what_has_run(void **state UNUSED)
{
    begin(0, "{}", NULL);
    put("{'clusterVersionName':'1.34'}");
    change("{'clusterVersionName':'1.31'}");
    become_ready();
    expect_state("nothing had run", "Running");
    change("{'clusterVersionName':'1.33'}");
    expect_state("skip", "Error ChangeRefused: cannot skip");
    assert_true(condition_is_true(cluster(), "Available"));
    change("{'clusterVersionName':'1.30'}");
    expect_state("downgrade", "Error ChangeRefused: cannot downgrade");
    expect_contains("untouched", js_dump(pod_template()), ":v1.31.");
    change("{'clusterVersionName':'1.32'}");
    change("{'clusterVersionName':'1.33'}");
    expect_state("1.32 has not run", "cannot skip");
    change("{'clusterVersionName':'1.31'}");
    expect_state("so it can be taken back", "Updating Starting");
    world_patch(TENANT, &RES_VIRTUAL_CLUSTERS, VC,
                J("{'metadata':{'annotations':{'sublet.dev/restored':'1.30.3'}}}"));
    change("{'clusterVersionName':'1.30'}");
    expect_contains("after a restore", js_dump(pod_template()), ":v1.30.3");
    world_end();
}

static void test_a_new_manager_restarts_no_tenant(void **state UNUSED)
{
    begin(0, "{'image':'sublet:1'}", NULL);
    put("{}");
    /* As an earlier release would have left them. */
    world_patch(TENANT, &RES_STATEFUL_SETS, key_join(home(), OWN_NAME),
                J("{'spec':{'template':{'spec':{'terminationGracePeriodSeconds':7}}}}"));
    world_patch(TENANT, &RES_CONFIG_MAPS, key_join(home(), OWN_NAME),
                J("{'data':{'" OWN_CONFIG_KEY "':'old'}}"));
    become_ready();

    const json_t *before = pod_template();
    policy.defaults = J("{'image':'sublet:2','sleepAfter':'1h','quota':{'hard':{'pods':'9'}}}");
    world_restart();
    change("{'expose':{'service':{'type':'NodePort'}}}");
    assert_true(json_equal(pod_template(), before));
    expect_contains("config", js_dump(js_get(own(&RES_CONFIG_MAPS), "data")), "\"old\"");
    expect_json("the quota follows", js_get(own(&RES_RESOURCE_QUOTAS), "spec.hard.pods"), "'9'");
    expect_state("still", "Running");

    change("{'image':'sublet:2'}");
    expect_text("the present image is open to all", sublet_image(), "sublet:2");
    assert_int_not_equal(js_int(pod_template(), "spec.terminationGracePeriodSeconds"), 7);
    policy.defaults = J("{'image':'sublet:3','sleepAfter':'1h'}");
    world_restart();
    world_settle();
    expect_state("and stays so", "Updating");
    change("{'image':null}");
    expect_text("no way back", sublet_image(), "sublet:2");

    world_patch(TENANT, &RES_VIRTUAL_CLUSTERS, VC,
                J("{'metadata':{'annotations':{'sublet.dev/refresh':'1'}}}"));
    world_settle();
    expect_text("refreshed", sublet_image(), "sublet:3");
    expect_text("refreshed", js_str(own(&RES_CONFIG_MAPS), "data.sleepAfter"), "1h");
    policy.defaults = J("{'image':'sublet:4'}");
    world_restart();
    world_settle();
    expect_text("only once", sublet_image(), "sublet:3");
    world_end();
}

static void test_a_retained_tenant_is_adopted(void **state UNUSED)
{
    begin(0, "{}", NULL);
    put("{'deletionPolicy':'Retain','publish':{'secrets':[{'name':'s','namespace':'team'}]}}");

    const char *namespace = home(), *claim = obj_uid(own(&RES_CLAIMS));
    put_workload(&RES_CLAIMS, namespace);
    put_workload(&RES_PODS, namespace);
    put_workload(&RES_SERVICES, namespace);
    world_put(TENANT, &RES_STATEFUL_SETS,
              js_merge_patch(own(&RES_STATEFUL_SETS),
                             J("{'metadata':{'namespace':'a','uid':null,'finalizers':['x']}}")));
    delete_cluster();
    assert_null(cluster());
    world_patch(TENANT, &RES_STATEFUL_SETS, "a/sublet", J("{'metadata':{'finalizers':null}}"));
    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        assert_int_equal(count(*kind), *kind == &RES_CLAIMS ? 2 : *kind == &RES_CONFIG_MAPS);
    assert_int_equal(count(&RES_PODS), 0);

    put("{'clusterVersionName':'typo'}");
    delete_cluster();
    assert_int_equal(count(&RES_NAMESPACES), 1);

    put("{}");
    expect_text("namespace", home(), namespace);
    expect_text("claim", obj_uid(own(&RES_CLAIMS)), claim);
    delete_cluster();
    assert_int_equal(count(&RES_NAMESPACES), 0);
    world_end();
}

static void test_what_is_not_the_tenants_is_left_alone(void **state UNUSED)
{
    begin(0, "{}", NULL);
    world_put(TENANT, &RES_SECRETS, J("{'metadata':{'namespace':'team','name':'tls'}}"));
    put("{'publish':{'secrets':[{'name':'tls','namespace':'team'}]}}");
    expect_state("Secret", "Error NameTaken: the Secret team/tls");
    assert_int_equal(count(&RES_ROLES) + count(&RES_NAMESPACES), 0);

    world_put(TENANT, &RES_NAMESPACES, J("{'metadata':{'name':'%s'}}", home()));
    change("{'publish':null}");
    expect_state("namespace", "Error NamespaceTaken: the namespace");
    world_put(TENANT, &RES_NAMESPACES, J("{'metadata':{'name':'kube-system'}}"));
    world_patch(TENANT, &RES_VIRTUAL_CLUSTERS, VC,
                J("{'status':{'clusterNamespace':'kube-system'}}"));
    world_settle();
    expect_text("the status is not believed", home(), api_namespace(cluster()));
    delete_cluster();
    assert_null(cluster());
    assert_int_equal(count(&RES_NAMESPACES) + count(&RES_SECRETS), 3);

    world_put(TENANT, &RES_NAMESPACES,
              J("{'metadata':{'name':'given','annotations':{'" ANNOTATION_VIRTUAL_CLUSTER "':'" VC
                "'}}}"));
    world_put(TENANT, &RES_STATEFUL_SETS, J("{'metadata':{'namespace':'given','name':'sublet'}}"));
    put("{}");
    expect_state("occupied", "Error NamespaceTaken: the StatefulSet given/sublet");
    world_delete(TENANT, &RES_STATEFUL_SETS, "given/sublet", 0);
    world_run_for(MINUTE);
    expect_state("given by the administrator", "Pending Starting");
    delete_cluster();
    assert_int_equal(count(&RES_NAMESPACES), 3);
    assert_int_equal(count(&RES_CLAIMS) + count(&RES_STATEFUL_SETS), 0);
    world_end();
}

static void refuse_ingresses(struct world_request *request)
{
    if (text_eq(request->plural, "ingresses") && text_eq(request->method, "POST")) {
        request->status = 422;
        request->message = "that host is taken";
    }
}

static void test_troubles_are_reported_until_they_pass(void **state UNUSED)
{
    begin(0, "{'config':{'isolation':{'hostnames':['a.example']}}}", NULL);
    world.hook = refuse_ingresses;
    put("{'expose':{'ingress':{'host':'a.example'}}}");
    expect_state("refused", "Error HostRefused: that host is taken");
    change("{'expose':null}");
    expect_state("no longer wanted", "Pending Starting");

    world_put(TENANT, &RES_EVENTS,
              J("{'metadata':{'namespace':'%s','name':'e'},'reason':'FailedCreate',"
                "'message':'exceeded quota'}",
                home()));
    world_run_for(MINUTE);
    expect_state("no pod", "Error PodRefused: exceeded quota");

    world_patch(TENANT, &RES_STATEFUL_SETS, key_join(home(), OWN_NAME),
                J("{'status':{'observedGeneration':1,'updateRevision':'r'}}"));
    world_put(TENANT, &RES_PODS,
              J("{'metadata':{'namespace':'%s','name':'sublet-0','labels':{"
                "'sublet.dev/control-plane':'blue','controller-revision-hash':'r'}},'status':{"
                "'containerStatuses':[{'name':'sublet','restartCount':2,'lastState':{'terminated':"
                "{'exitCode':1,'message':'starting\\nsublet: no room\\n'}}}]}}",
                home()));
    world_settle();
    expect_state("crash", "Error ContainerFailed: container sublet ended: sublet: no room");
    world_patch(TENANT, &RES_PODS, key_join(home(), OWN_POD),
                J("{'status':{'containerStatuses':[{'name':'sublet','restartCount':2,'lastState':"
                  "{'terminated':{'exitCode':137,'reason':'OOMKilled'}}}]}}"));
    world_settle();
    expect_state("memory", "Error OutOfMemory: its pod ran out of memory");

    change("{'paused':true}");
    expect_state("pausing", "Pausing");
    assert_non_null(world_get(TENANT, &RES_CONFIG_MAPS, key_join(home(), OWN_RUNNING)));
    world_delete(TENANT, &RES_PODS, key_join(home(), OWN_POD), 0);
    world_settle();
    expect_state("paused", "Paused");
    assert_null(world_get(TENANT, &RES_CONFIG_MAPS, key_join(home(), OWN_RUNNING)));
    world_end();
}

static void test_a_quota_does_not_fall_below_what_is_in_use(void **state UNUSED)
{
    begin(0, "{}", "*");
    put("{'quota':{'hard':{'pods':9}}}");
    world_patch(TENANT, &RES_RESOURCE_QUOTAS, key_join(home(), OWN_NAME),
                J("{'status':{'used':{'pods':'5'}}}"));
    change("{'quota':{'hard':{'pods':4}},'sleepAfter':'7h'}");
    expect_state("lowered", "Error QuotaInUse: quota.hard would allow 4 of pods, but 5");
    expect_json("it stays", js_get(own(&RES_RESOURCE_QUOTAS), "spec.hard.pods"), "9");
    expect_text("all else follows", js_str(own(&RES_CONFIG_MAPS), "data.sleepAfter"), "7h");
    world_expect_quiet("held");
    world_patch(TENANT, &RES_RESOURCE_QUOTAS, key_join(home(), OWN_NAME),
                J("{'status':{'used':{'pods':'4'}}}"));
    world_settle();
    expect_json("once there is room", js_get(own(&RES_RESOURCE_QUOTAS), "spec.hard.pods"), "4");

    /* The host counts nothing for a limit that it does not have yet. */
    const char *key = "count/networkpolicies.networking.k8s.io";
    change(scratch_printf("{'quota':{'hard':{'%s':1}}}", key));
    put_workload(&RES_NETWORK_POLICIES, home());
    world_patch(TENANT, &RES_RESOURCE_QUOTAS, key_join(home(), OWN_NAME),
                J("{'spec':{'hard':{'%s':null}}}", key));
    world_settle();
    expect_state("a new count", "Error QuotaInUse: networkpolicies: the host has 2");
    world_end();
}

static void test_an_outdated_pod_that_is_not_ready_is_deleted(void **state UNUSED)
{
    begin(0, "{}", NULL);
    put("{}");

    const json_t *set = world_patch(TENANT, &RES_STATEFUL_SETS, key_join(home(), OWN_NAME),
                                    J("{'status':{'observedGeneration':1,'updateRevision':'b'}}"));
    json_t *pod = J("{'metadata':{'namespace':'%s','name':'sublet-0','labels':{"
                    "'sublet.dev/control-plane':'blue','controller-revision-hash':'a'}}}",
                    home());
    obj_set_controller(pod, set);
    world_put(TENANT, &RES_PODS, pod);
    world_settle();
    assert_int_equal(count(&RES_PODS), 0);
    world_end();
}

static void test_tenants_expire(void **state UNUSED)
{
    begin(0, "{}", NULL);
    put("{'ttl':'2m'}");
    world_put(TENANT, &RES_NAMESPACES,
              J("{'metadata':{'name':'made','annotations':{'" ANNOTATION_MADE_FOR "':'made'}}}"));
    world_put(TENANT, &RES_NAMESPACES, J("{'metadata':{'name':'blue'}}"));
    put_tenant("made", "{'ttl':'4m'}");
    put_tenant("blue", "{'ttl':'4m','publish':{'secrets':[{'name':'s','namespace':'argocd'}]}}");
    put_tenant("kept", "{'ttl':'4m','deletionPolicy':'Retain'}");
    put_tenant("lasting", "{}");
    put_workload(&RES_PODS, "blue");

    world_run_for(110 * SECOND);
    assert_non_null(cluster());
    world_run_for(10 * SECOND);
    assert_null(cluster());
    assert_int_equal(count(&RES_NAMESPACES), 2);
    world_run_for(3 * MINUTE);
    expect_text("namespaces", obj_name(json_array_get(world_list(TENANT, &RES_NAMESPACES), 0)),
                "blue");
    assert_int_equal(count(&RES_NAMESPACES), 1);
    assert_int_equal(count(&RES_PODS), 0);
    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        JS_EACH (object, world_list(TENANT, *kind))
            assert_false(text_among(obj_namespace(object), "blue argocd"));
    expect_json("bindings",
                js_select(world_list(TENANT, &RES_CLUSTER_ROLE_BINDINGS), "[].metadata.name"),
                "['sublet:lasting']");
    assert_null(world_get(TENANT, &RES_STATEFUL_SETS, "kept/sublet"));
    assert_non_null(world_get(TENANT, &RES_CLAIMS, "kept/sublet"));
    assert_non_null(world_get(TENANT, &RES_STATEFUL_SETS, "lasting/sublet"));
    world_end();
}

static void test_a_tenant_from_before_the_cluster_role_gets_it_on_a_refresh(void **state UNUSED)
{
    begin(0, "{}", NULL);
    put("{}");
    assert_int_equal(count(&RES_CLUSTER_ROLES) + count(&RES_CLUSTER_ROLE_BINDINGS), 2);

    json_t *set = own(&RES_STATEFUL_SETS), *template = pod_template();
    json_t *pin = js_parse_text(obj_annotation(set, "sublet.dev/pin"));
    js_del_fields(pin, "defaults.clusterRole settings.clusterRole");
    obj_set_annotation(set, "sublet.dev/pin", js_dump(pin));
    world_put(TENANT, &RES_STATEFUL_SETS, set);
    world_settle();
    assert_int_equal(count(&RES_CLUSTER_ROLES) + count(&RES_CLUSTER_ROLE_BINDINGS), 0);
    world_expect_quiet("pinned");

    world_patch(TENANT, &RES_VIRTUAL_CLUSTERS, VC,
                J("{'metadata':{'annotations':{'sublet.dev/refresh':'1'}}}"));
    world_settle();
    assert_int_equal(count(&RES_CLUSTER_ROLES) + count(&RES_CLUSTER_ROLE_BINDINGS), 2);
    assert_true(json_equal(pod_template(), template));
    delete_cluster();
    assert_int_equal(count(&RES_CLUSTER_ROLES) + count(&RES_CLUSTER_ROLE_BINDINGS), 0);
    world_end();
}

static void test_an_overlay_keeps_what_others_add(void **state UNUSED)
{
    static const struct {
        const char *name, *first, *others, *then, *want;
    } rows[] = {
        {"a default stays", "{'p':[{'a':1}]}", "{'p':[{'a':1,'b':2}]}", "{'p':[{'a':1}]}",
         "{'p':[{'a':1,'b':2}]}"},
        {"drift is put right", "{'p':[{'a':1}]}", "{'p':[{'a':2}]}", "{'p':[{'a':1}]}",
         "{'p':[{'a':1}]}"},
        {"an item loses a field", "{'p':[{'a':1,'b':2}]}", "{}", "{'p':[{'a':1}]}",
         "{'p':[{'a':1}]}"},
        {"only our keys go", "{'m':{'a':1}}", "{'m':{'b':2}}", "{}", "{'m':{'b':2}}"},
        {"an emptied map goes", "{'m':{'a':1}}", "{}", "{}", "{}"},
        {"quantities", "{'max':{'cpu':2}}", "{'max':{'cpu':'2'}}", "{'max':{'cpu':'2000m'}}",
         "{'max':{'cpu':'2'}}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *stored =
            js_merge_patch(overlay_onto(json_object(), J("{'spec':%s}", rows[i].first)),
                           J("{'spec':%s}", rows[i].others));

        expect_json(rows[i].name,
                    js_get(overlay_onto(stored, J("{'spec':%s}", rows[i].then)), "spec"),
                    rows[i].want);
    }
}

static json_t *tenant_as_stored(void)
{
    json_t *objects = json_array();

    for (const struct resource *const *kind = objects_kinds; *kind; kind++) {
        JS_EACH (object, world_list(TENANT, *kind)) {
            js_del_fields(object, "metadata.uid metadata.resourceVersion metadata.generation "
                                  "metadata.creationTimestamp status");
            json_array_append(objects, object);
        }
    }
    return objects;
}

static void disturb(uint64_t *seed)
{
    static const char *const changes[] = {
        "{'paused':true}",
        "{'paused':null}",
        "{'expose':{'ingress':{'host':'a.example'},'service':{'annotations':{'a':'b'}}}}",
        "{'expose':{'service':{'type':'NodePort','nodePort':30001}}}",
        "{'expose':null}",
        "{'pod':{'tolerations':[{'key':'a','value':'b'}],'nodeSelector':{'a':'b'}}}",
        "{'pod':null}",
        "{'publish':{'secrets':[{'name':'s','namespace':'argocd'}]}}",
        "{'publish':null}",
        "{'quota':{'enabled':false},'limitRange':{'max':{'cpu':8}}}",
        "{'quota':null,'limitRange':null}",
        "{'deletionPolicy':'Retain'}",
        "{'deletionPolicy':null}",
        "{'logLevel':'loud'}",
    };
    static const struct resource *const victims[] = {&RES_CONFIG_MAPS, &RES_SERVICES, &RES_ROLES,
                                                     &RES_STATEFUL_SETS};
    uint32_t choice = seeded_below(seed, COUNT(changes) + 3);

    if (choice < COUNT(changes))
        world_patch(TENANT, &RES_VIRTUAL_CLUSTERS, VC, J("{'spec':%s}", changes[choice]));
    else if (choice == COUNT(changes))
        world_restart();
    else
        world_delete(TENANT, victims[seeded_below(seed, COUNT(victims))], "given/sublet", 0);
    world_run_for(seeded_below(seed, 600));
}

static void begin_in_given_namespace(uint64_t seed, const char *spec)
{
    begin(seed, "{}", "*");
    world_put(TENANT, &RES_NAMESPACES,
              J("{'metadata':{'name':'given','annotations':{'" ANNOTATION_VIRTUAL_CLUSTER "':'" VC
                "'}}}"));
    put(spec);
}

static void test_any_history_ends_where_a_fresh_start_does(void **state UNUSED)
{
    EACH_SEED (round, 1, 6) {
        SCRATCH;
        const char *name = scratch_printf("seed %d", (int)round);
        uint64_t seed = round;

        begin_in_given_namespace(round, "{}");
        for (int step = 0; step < 15; step++)
            disturb(&seed);
        change("{'logLevel':null}");
        world_run_for(30 * SECOND);
        world_expect_quiet(name);

        const char *spec = js_dump(js_get(cluster(), "spec")), *got = js_dump(tenant_as_stored());
        change("{'deletionPolicy':'Delete'}");
        delete_cluster();
        world_run_for(30 * SECOND);
        assert_null(cluster());
        expect_json(name, tenant_as_stored(), "[]");
        world_end();

        begin_in_given_namespace(0, spec);
        expect_text(name, got, js_dump(tenant_as_stored()));
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_tenant_is_made_reported_upgraded_and_removed),
        TEST(test_a_tenant_without_a_version_keeps_the_one_that_it_runs),
        TEST(test_a_newer_version_runs_with_a_warning),
        TEST(test_namespaces_are_named_as_the_api_has_it),
        TEST(test_a_bad_object_makes_nothing_and_holds_up_no_other),
        TEST(test_the_administrator_can_allow_more),
        TEST(test_what_was_missing_is_noticed_when_it_comes),
        TEST(test_classes_that_retain_are_recorded_and_restart_nothing),
        TEST(test_versions_move_one_step_from_what_has_run),
        TEST(test_a_new_manager_restarts_no_tenant),
        TEST(test_a_retained_tenant_is_adopted),
        TEST(test_what_is_not_the_tenants_is_left_alone),
        TEST(test_troubles_are_reported_until_they_pass),
        TEST(test_a_quota_does_not_fall_below_what_is_in_use),
        TEST(test_an_outdated_pod_that_is_not_ready_is_deleted),
        TEST(test_tenants_expire),
        TEST(test_a_tenant_from_before_the_cluster_role_gets_it_on_a_refresh),
        TEST(test_an_overlay_keeps_what_others_add),
        TEST(test_any_history_ends_where_a_fresh_start_does),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
