/* PersistentVolumes that are made in the tenant, beside claims of the host's. */
#include "support/sync_fixture.h"

#define MODES "'accessModes':['ReadWriteOnce']"
#define NFS "'nfs':{'server':'files.test','path':'/a'}"

static void begin(uint64_t seed, const json_t *config)
{
    sync_begin(seed, config);
    world_put(HOST, &RES_STORAGE_CLASSES, J("{'metadata':{'name':'fast'},'provisioner':'a/b'}"));
    world_put(
        HOST, &RES_STORAGE_CLASSES,
        J("{'metadata':{'name':'lasting'},'provisioner':'csi.test','reclaimPolicy':'Retain'}"));
    world_settle();
}

static void end_quietly(const char *name)
{
    world_expect_quiet(name);
    world_end();
}

static void put_volume(const char *name, const char *spec)
{
    const json_t *usual = J("{'storageClassName':'manual','capacity':{'storage':'2Gi'}," MODES
                            ",'persistentVolumeReclaimPolicy':'Retain'," NFS "}");

    world_put(TENANT, &RES_VOLUMES,
              J("{'metadata':{'name':'%s','labels':{'a':'b'}},'spec':%s}", name,
                js_dump(js_merge_patch(usual, J("%s", spec)))));
}

static void put_claim(const char *name, const char *spec)
{
    const json_t *usual =
        J("{'storageClassName':'manual'," MODES ",'resources':{'requests':{'storage':'1Gi'}}}");

    sync_put(&RES_CLAIMS, name,
             scratch_printf("{'spec':%s,'status':{'phase':'Pending'}}",
                            js_dump(js_merge_patch(usual, J("%s", spec)))));
}

static json_t *claim(const char *name)
{
    return world_get(TENANT, &RES_CLAIMS, key_join("ns", name));
}

static json_t *volume(const char *name)
{
    return world_get(TENANT, &RES_VOLUMES, name);
}

/* Returns the name of its stand-in. */
static const char *put_provisioned(const char *name, const char *class, const char *notes)
{
    put_claim(name, scratch_printf("{'storageClassName':'%s'}", class));
    world_settle();
    world_patch(HOST, &RES_CLAIMS, sync_host_key(name),
                J("{'metadata':{'annotations':{%s}},'spec':{'volumeName':'disk'},"
                  "'status':{'phase':'Bound'}}",
                  notes));
    world_settle();
    return js_str(claim(name), "spec.volumeName");
}

static void a_claim_binds_as_on_a_plain_cluster_in_either_order(void **state UNUSED)
{
    static const struct {
        const char *volume, *claim;
        bool binds;
    } rows[] = {
        {"{}", "{}", true},
        {"{'storageClassName':null}", "{'storageClassName':''}", true},
        {"{'storageClassName':null}", "{'storageClassName':'','volumeName':'v'}", true},
        {"{}", "{'selector':{'matchLabels':{'a':'b'}}}", true},
        {"{'claimRef':{'namespace':'ns','name':'c'}}", "{}", true},
        {"{'claimRef':{'namespace':'ns','name':'other'}}", "{'volumeName':'v'}"},
        {"{}", "{'selector':{'matchLabels':{'a':'c'}}}"},
        {"{'capacity':{'storage':'1Mi'}}", "{}"},
        {"{'capacity':{'storage':'1Mi'}}", "{'volumeName':'v'}"},
        {"{'storageClassName':'other'}", "{}"},
    };

    for (size_t i = 0; i < 2 * COUNT(rows); i++) {
        const char *name = scratch_printf("row %zu, order %zu", i / 2, i % 2);
        bool binds = rows[i / 2].binds;

        begin(0, NULL);
        for (size_t turn = 0; turn < 2; turn++) {
            if (turn == i % 2)
                put_volume("v", rows[i / 2].volume);
            else
                put_claim("c", rows[i / 2].claim);
            world_settle();
        }
        expect_text(name, js_str(claim("c"), "status.phase"), binds ? "Bound" : "Pending");
        expect_text(name, js_str(volume("v"), "status.phase"), binds ? "Bound" : "Available");
        expect_json(name, world_list(HOST, &RES_CLAIMS), "[]");
        end_quietly(name);
    }
}

static void a_volume_is_released_and_a_claim_is_lost(void **state UNUSED)
{
    begin(0, J("{'isolation':{'storage':{'chooseVolumes':true}}}"));
    put_volume("v", "{'storageClassName':'fast'}");
    world_settle();
    expect_contains("event", world_take_events(), "NotOnHost: No pod can mount this volume");
    put_claim("c", "{'storageClassName':'fast'}");
    world_settle();
    world_delete(TENANT, &RES_CLAIMS, "ns/c", 0);
    world_settle();
    expect_text("released", js_str(volume("v"), "status.phase"), "Released");

    world_patch(TENANT, &RES_VOLUMES, "v", J("{'spec':{'claimRef':null}}"));
    put_claim("d", "{'storageClassName':'fast','volumeName':'v'}");
    world_settle();
    expect_text("again", js_str(claim("d"), "status.phase"), "Bound");
    world_delete(TENANT, &RES_VOLUMES, "v", 0);
    world_settle();
    expect_text("lost", js_str(claim("d"), "status.phase"), "Lost");
    expect_json("no empty one", world_list(HOST, &RES_CLAIMS), "[]");
    end_quietly("lost");
}

static void nothing_binds_while_own_volumes_are_off(void **state UNUSED)
{
    begin(0, J("{'isolation':{'storage':{'ownVolumes':false}}}"));
    put_volume("v", "{'storageClassName':'fast'}");
    put_claim("any", "{'storageClassName':'fast'}");
    put_claim("named", "{'storageClassName':'fast','volumeName':'v'}");
    world_settle();
    expect_text("volume", js_str(volume("v"), "status.phase"), "Available");
    assert_non_null(world_get(HOST, &RES_CLAIMS, sync_host_key("any")));
    assert_int_equal(json_array_size(world_list(HOST, &RES_CLAIMS)), 1);
    end_quietly("off");
}

static void racing_claims_get_a_volume_each(void **state UNUSED)
{
    EACH_SEED (seed, 1, 20) {
        size_t bound = 0;

        begin(seed, NULL);
        for (int i = 0; i < 5; i++) {
            put_claim(scratch_printf("c%d", i), "{}");
            if (i % 2 == 0)
                put_volume(scratch_printf("v%d", i), "{}");
        }
        world_run_for(MINUTE);
        JS_EACH (each, world_list(TENANT, &RES_CLAIMS)) {
            if (!js_is(each, "status.phase", "Bound"))
                continue;
            bound++;
            expect_text("mutual",
                        js_str(volume(js_str(each, "spec.volumeName")), "spec.claimRef.uid"),
                        obj_uid(each));
        }
        assert_int_equal(bound, 3);
        end_quietly("raced");
    }
}

static void a_claim_that_is_on_the_host_stays_there(void **state UNUSED)
{
    begin(0, NULL);
    put_claim("c", "{'storageClassName':'fast'}");
    world_settle();

    const json_t *before = world_list(HOST, &RES_CLAIMS);
    put_volume("v", "{'storageClassName':'fast','claimRef':{'namespace':'ns','name':'c'}}");
    world_settle();
    expect_text("copy", js_dump(world_list(HOST, &RES_CLAIMS)), js_dump(before));
    assert_null(js_get(claim("c"), "spec.volumeName"));
    end_quietly("pending");
}

/* While sublet is stopped, somebody puts a volume of their own in the place of a stand-in. */
static void replace_stand_in(const char *name, const char *spec)
{
    const json_t *notes = js_get(volume(name), "metadata.annotations");

    world_patch(TENANT, &RES_VOLUMES, name, J("{'metadata':{'finalizers':null}}"));
    world_delete(TENANT, &RES_VOLUMES, name, 0);
    put_volume(name, spec);
    world_patch(TENANT, &RES_VOLUMES, name, J("{'metadata':{'annotations':%s}}", js_dump(notes)));
}

static void a_volume_in_a_stand_ins_place_neither_deletes_nor_hands_on(void **state UNUSED)
{
    for (int is_released = 0; is_released < 2; is_released++) {
        begin(0, NULL);

        const char *name = put_provisioned("data", "lasting", "");
        if (is_released) {
            world_delete(TENANT, &RES_CLAIMS, "ns/data", 0);
            world_settle();
        }

        const json_t *before = world_list(HOST, &RES_CLAIMS);
        world_sleep();
        put_claim("other", scratch_printf("{'volumeName':'%s'}", name));
        replace_stand_in(name,
                         scratch_printf("{'persistentVolumeReclaimPolicy':'Delete','claimRef':"
                                        "{'namespace':'ns','name':'other','uid':'%s'}}",
                                        obj_uid(claim("other"))));
        if (!is_released)
            world_delete(TENANT, &RES_CLAIMS, "ns/data", 0);
        world_wake();
        world_run_for(MINUTE);
        expect_text("waits", js_str(claim("other"), "status.phase"), "Pending");
        world_delete(TENANT, &RES_CLAIMS, "ns/other", 0);
        world_delete(TENANT, &RES_VOLUMES, name, 0);
        world_settle();
        expect_text("copy", js_dump(world_list(HOST, &RES_CLAIMS)), js_dump(before));
        expect_text("shown again", js_str(volume(name), "status.phase"), "Released");
        end_quietly("replaced");
    }
}

static void a_pod_mounts_only_what_it_could_name_itself(void **state UNUSED)
{
    static const struct {
        const char *granted, *volume, *event;
    } rows[] = {
        {"'nfs'", "{}"},
        {"", "{}", "nfs is not in isolation.pods.volumeTypes"},
        {"'nfs'", "{'nfs':null,'hostPath':{'path':'/'}}", "hostPath is not in"},
        {"'*'", "{'nfs':null,'csi':{'driver':'a','volumeHandle':'b'}}", "only an nfs or hostPath"},
        {"'nfs'", "{'mountOptions':['ro']}", "cannot take along mountOptions"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, J("{'isolation':{'pods':{'volumeTypes':[%s]}}}", rows[i].granted));
        sync_put_pod("p", "{'spec':{'containers':[{'name':'app','volumeMounts':[{'name':'d'}]}],"
                          "'volumes':[{'name':'d','persistentVolumeClaim':{'claimName':'c',"
                          "'readOnly':true}}]}}");
        world_settle();
        put_volume("v", rows[i].volume);
        put_claim("c", "{}");
        world_run_for(MINUTE);

        const json_t *copy = sync_copy(&RES_PODS, "p");
        if (rows[i].event) {
            const char *events = world_take_events();

            assert_null(copy);
            expect_contains("pod", events, "NotOnHost: Cannot mount the volume v of claim c");
            expect_contains("cause", events, rows[i].event);
        } else {
            expect_json("source", js_get(copy, "spec.volumes"), "[{'name':'d'," NFS "}]");
            expect_json("mount", js_select(copy, "spec.containers[].volumeMounts[].readOnly"),
                        "[true]");
        }
        expect_text("phase", js_str(world_get(TENANT, &RES_PODS, "ns/p"), "status.reason"), "");
        end_quietly(rows[i].volume);
    }
}

static void a_stand_in_names_the_real_csi_driver(void **state UNUSED)
{
    static const char *const rows[][3] = {
        {"fast", "'volume.kubernetes.io/storage-provisioner':'ebs.csi.test'", "ebs.csi.test"},
        {"lasting", "", "csi.test"},
        {"fast", "", "stand-in.sublet.dev"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, NULL);

        const char *name = put_provisioned("c", rows[i][0], rows[i][1]);
        expect_text("new", js_str(volume(name), "spec.csi.driver"), rows[i][2]);

        /* The API server lets nobody change the source of one that 0.1.0 made. */
        world_patch(TENANT, &RES_VOLUMES, name, J("{'spec':{'csi':{'driver':'old.test'}}}"));
        world_settle();
        expect_text("old", js_str(volume(name), "spec.csi.driver"), "old.test");
        end_quietly(rows[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_claim_binds_as_on_a_plain_cluster_in_either_order),
        TEST(a_volume_is_released_and_a_claim_is_lost),
        TEST(nothing_binds_while_own_volumes_are_off),
        TEST(racing_claims_get_a_volume_each),
        TEST(a_claim_that_is_on_the_host_stays_there),
        TEST(a_volume_in_a_stand_ins_place_neither_deletes_nor_hands_on),
        TEST(a_pod_mounts_only_what_it_could_name_itself),
        TEST(a_stand_in_names_the_real_csi_driver),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
