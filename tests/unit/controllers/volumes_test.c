/* The binder, local storage and two nodes' folders together, on real files. */
#include "base/file.h"
#include "contract/folder_order.h"
#include "controllers/registry.h"
#include "model/condition.h"
#include "node/volume/folders.h"
#include "node/volume/tree.h"
#include "support/folder.h"
#include "support/keeping.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRIVER "sublet.dev/folder"
#define SPEC(size, more)                                                                           \
    "'accessModes':['ReadWriteOnce'],'resources':{'requests':{'storage':'" size "'}}" more
#define FROM_SNAPSHOT(name)                                                                        \
    ",'dataSource':{'apiGroup':'snapshot.storage.k8s.io','kind':'VolumeSnapshot','name':'" name "'}"

static bool nodes_run;

static void start(void)
{
    struct controllers controllers = keeping_controllers();
    static const char *const names[] = {"a", "b"};

    volume_binder_start(&controllers);
    local_storage_start(&controllers);
    for (size_t i = 0; nodes_run && i < COUNT(names); i++)
        folders_start(&(struct folders_options){world.executor, world.tenant,
                                                cluster_cache(world.tenant, &RES_NODES), names[i],
                                                folder_path(names[i])});
}

static void run_nodes(bool run)
{
    nodes_run = run;
    world_restart();
    world_settle();
}

static void begin(uint64_t seed)
{
    struct err err;

    assert_true(tree_remove(folder_path("a"), &err) && tree_remove(folder_path("b"), &err));
    nodes_run = true;
    keeping_begin(seed, start, NULL);
    keeping_put(&RES_NODES, "a", "'status':{'conditions':[{'type':'Ready','status':'True'}]}");
    keeping_put(&RES_NODES, "b", "'status':{'conditions':[{'type':'Ready','status':'True'}]}");
    keeping_put(&RES_STORAGE_CLASSES, "now", "'provisioner':'" DRIVER "'");
    keeping_put(&RES_STORAGE_CLASSES, "kept",
                "'provisioner':'" DRIVER "','reclaimPolicy':'Retain'");
    keeping_put(&RES_STORAGE_CLASSES, "late",
                "'provisioner':'" DRIVER "','volumeBindingMode':'WaitForFirstConsumer'");
    keeping_put(&RES_SNAPSHOT_CLASSES, "local",
                "'metadata':{'annotations':{'snapshot.storage.kubernetes.io/is-default-class':"
                "'true'}},'driver':'" DRIVER "','deletionPolicy':'Delete'");
    world_settle();
}

static json_t *claim(const char *name)
{
    return world_get(TENANT, &RES_CLAIMS, key_join("ns", name));
}

static json_t *volume(const char *name)
{
    return world_get(TENANT, &RES_VOLUMES, name);
}

static json_t *snapshot(const char *name)
{
    return world_get(TENANT, &RES_SNAPSHOTS, key_join("ns", name));
}

static void put_volume(const char *name, const char *size, const char *more)
{
    keeping_put(&RES_VOLUMES, name,
                "'spec':{'accessModes':['ReadWriteOnce'],'capacity':{'storage':'%s'},"
                "'persistentVolumeReclaimPolicy':'Retain'%s}",
                size, more);
}

static void put_claim_on(const char *name, const char *class, const char *node, const char *more)
{
    keeping_put(&RES_CLAIMS, key_join("ns", name),
                "'metadata':{'annotations':{'volume.kubernetes.io/selected-node':'%s'}},"
                "'spec':{'storageClassName':'%s'," SPEC("1Gi", "%s") "}",
                node, class, more);
}

static void put_snapshot(const char *name, const char *source)
{
    keeping_put(&RES_SNAPSHOTS, key_join("ns", name),
                "'spec':{'source':{'persistentVolumeClaimName':'%s'}}", source);
}

/* Hidden ones too. */
static const char *folders_of(const char *node)
{
    AUTO_BUF struct buf names = {0};
    struct err err;
    const char **listed = file_list(folder_path(node), &err);
    struct stat status;
    size_t count = 0;

    for (; listed && listed[count]; count++)
        buf_printf(&names, "%s%s", count ? " " : "",
                   text_starts(listed[count], "snapshot-") ? "snapshot" : listed[count]);
    if (!stat(folder_path(node), &status) && status.st_nlink > count + 2)
        buf_add_str(&names, " and a hidden one");
    return buf_scratch(&names);
}

static void a_claim_gets_the_best_volume_that_fits(void **state UNUSED)
{
    static const struct {
        const char *name, *claim, *first_size, *first, *want;
    } rows[] = {
        {"the smallest", SPEC("1Gi", ""), "2Gi", "", "first"},
        {"not one too small", SPEC("1Gi", ""), "1G", "", "second"},
        {"not one larger", SPEC("1Gi", ""), "9Gi", "", "second"},
        {"none large enough", SPEC("10Gi", ""), "9Gi", "", ""},
        {"not another class", SPEC("1Gi", ""), "2Gi", ",'storageClassName':'x'", "second"},
        {"its own class", SPEC("1Gi", ",'storageClassName':'x'"), "9Gi", ",'storageClassName':'x'",
         "first"},
        {"not a device", SPEC("1Gi", ""), "2Gi", ",'volumeMode':'Block'", "second"},
        {"no labels match", SPEC("1Gi", ",'selector':{'matchLabels':{'a':'b'}}"), "2Gi", "", ""},
        {"not one kept for another", SPEC("1Gi", ""), "2Gi",
         ",'claimRef':{'namespace':'ns','name':'other'}", "second"},
        {"one kept for it, of any class", SPEC("1Gi", ""), "9Gi",
         ",'storageClassName':'x','claimRef':{'namespace':'ns','name':'c'}", "first"},
        {"the one that it names", SPEC("1Gi", ",'volumeName':'first'"), "9Gi", "", "first"},
        {"nor that if it is too small", SPEC("1Gi", ",'volumeName':'first'"), "1Mi", "", ""},
        {"none before a consumer", SPEC("1Gi", ",'storageClassName':'late'"), "2Gi",
         ",'storageClassName':'late'", ""},
        {"the scheduler's choice", SPEC("1Gi", ",'storageClassName':'late'"), "2Gi",
         ",'storageClassName':'late','claimRef':{'namespace':'ns','name':'c','uid':'c'}", "first"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0);
        put_volume("first", rows[i].first_size, rows[i].first);
        put_volume("second", "5Gi", "");
        if (!strstr(rows[i].first, "'uid'"))
            world_settle();
        keeping_put(&RES_CLAIMS, "ns/c", "'spec':{%s}", rows[i].claim);
        world_expect_quiet(rows[i].name);
        expect_text(rows[i].name, js_str(claim("c"), "status.phase"),
                    *rows[i].want ? "Bound" : "Pending");
        if (*rows[i].want) {
            expect_text(rows[i].name, js_str(claim("c"), "spec.volumeName"), rows[i].want);
            expect_text(rows[i].name, js_str(volume(rows[i].want), "status.phase"), "Bound");
        }
        world_end();
    }
}

static void rival_claims_never_share_a_volume(void **state UNUSED)
{
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        begin(seed);
        for (int i = 0; i < 6; i++) {
            keeping_put(&RES_CLAIMS, scratch_printf("ns/c%d", i), "'spec':{" SPEC("1Gi", "") "}");
            if (i < 4)
                put_volume(scratch_printf("v%d", i), "1Gi", "");
        }
        world_run_for((int64_t)seed * 20);
        world_restart();
        world_expect_quiet("bound");
        assert_int_equal(count_in(js_dump(world_list(TENANT, &RES_CLAIMS)), "\"Bound\""), 4);
        JS_EACH (each, world_list(TENANT, &RES_VOLUMES))
            expect_text("mutual",
                        js_str(claim(js_str(each, "spec.claimRef.name")), "spec.volumeName"),
                        obj_name(each));
        world_end();
    }
}

static void a_volume_is_released_and_a_claim_is_lost(void **state UNUSED)
{
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        begin(seed);
        put_volume("v", "1Gi", "");
        keeping_put(&RES_CLAIMS, "ns/c", "'spec':{" SPEC("1Gi", "") "}");
        world_settle();
        world_delete(TENANT, &RES_CLAIMS, "ns/c", 0);
        keeping_put(&RES_CLAIMS, "ns/c", "'metadata':{'uid':'c2'},'spec':{" SPEC("1Gi", "") "}");
        world_expect_quiet("released");
        expect_text("old data", js_str(volume("v"), "status.phase"), "Released");
        expect_text("a namesake", js_str(claim("c"), "status.phase"), "Pending");
        world_patch(TENANT, &RES_VOLUMES, "v", J("{'spec':{'claimRef':null}}"));
        world_settle();
        expect_text("freed", js_str(claim("c"), "status.phase"), "Bound");
        world_delete(TENANT, &RES_VOLUMES, "v", 0);
        world_expect_quiet("lost");
        expect_json("lost", js_get(claim("c"), "status"), "{'phase':'Lost'}");
        world_end();
    }
}

static void a_later_default_class_reaches_claims_that_name_none(void **state UNUSED)
{
    begin(0);
    keeping_put(&RES_CLAIMS, "ns/open", "'spec':{" SPEC("1Gi", "") "}");
    keeping_put(&RES_CLAIMS, "ns/static", "'spec':{" SPEC("1Gi", ",'storageClassName':''") "}");
    world_settle();
    world_patch(TENANT, &RES_STORAGE_CLASSES, "now",
                J("{'metadata':{'annotations':{'storageclass.kubernetes.io/is-default-class':"
                  "'true'}}}"));
    world_expect_quiet("given");
    expect_text("open", js_str(claim("open"), "status.phase"), "Bound");
    expect_text("static", js_str(claim("static"), "status.phase"), "Pending");
    world_end();
}

static void a_folder_comes_and_goes_with_its_claim(void **state UNUSED)
{
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        begin(seed);
        put_claim_on("c", "late", "b", "");
        put_claim_on("k", "kept", "b", "");
        world_expect_quiet("made");
        expect_text("made", folders_of("b"), "pvc-c pvc-k");
        expect_text("path", js_str(volume("pvc-c"), "spec.local.path"), folder_path("b/pvc-c"));
        expect_text("orders", keeping_names(&RES_FOLDER_ORDERS), "");
        world_patch(TENANT, &RES_CLAIMS, "ns/c", J("{'spec':{" SPEC("3Gi", "") "}}"));
        world_settle();
        expect_text("grown", js_str(claim("c"), "status.capacity.storage"), "3Gi");
        if (seed % 2)
            world_delete(TENANT, &RES_VOLUMES, "pvc-c", 0);
        world_settle();
        expect_text("in use", folders_of("b"), "pvc-c pvc-k");
        world_delete(TENANT, &RES_CLAIMS, "ns/c", 0);
        world_delete(TENANT, &RES_CLAIMS, "ns/k", 0);
        world_expect_quiet("reclaimed");
        expect_text("volumes", keeping_names(&RES_VOLUMES), "pvc-k");
        world_delete(TENANT, &RES_VOLUMES, "pvc-k", 0);
        world_settle();
        expect_text("retained", folders_of("b"), "pvc-k");
        expect_text("the other node", folders_of("a"), "");
        expect_text("orders", keeping_names(&RES_FOLDER_ORDERS), "");
        world_end();
    }
}

static void a_claim_from_a_snapshot_has_the_data_of_that_time(void **state UNUSED)
{
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        begin(seed);
        put_claim_on("c", "late", "a", "");
        world_settle();
        folder_write("a/pvc-c/file", "then");
        put_claim_on("back", "late", "b", FROM_SNAPSHOT("s"));
        put_snapshot("s", "c");
        world_run_for((int64_t)seed * 30);
        world_restart();
        world_expect_quiet("taken");

        const json_t *ready = snapshot("s");
        assert_true(js_bool(ready, "status.readyToUse") && js_time(ready, "status.creationTime"));
        expect_text("size", js_str(ready, "status.restoreSize"), "1Gi");
        folder_write("a/pvc-c/file", "now");
        put_claim_on("twin", "now", "b",
                     ",'dataSource':{'kind':'PersistentVolumeClaim','name':'c'}");
        put_claim_on("later", "now", "b", FROM_SNAPSHOT("s"));
        world_settle();
        world_delete(TENANT, &RES_CLAIMS, "ns/c", 0);
        world_expect_quiet("restored");
        expect_text("waited for it", folder_read("a/pvc-back/file"), "then");
        expect_text("came later", folder_read("a/pvc-later/file"), "then");
        expect_text("a clone", folder_read("a/pvc-twin/file"), "now");
        assert_true(json_equal(ready, snapshot("s")));
        world_delete(TENANT, &RES_SNAPSHOTS, "ns/s", 0);
        world_expect_quiet("deleted");
        expect_text("left", folders_of("a"), "pvc-back pvc-later pvc-twin");
        expect_text("contents", keeping_names(&RES_SNAPSHOT_CONTENTS), "");
        expect_text("snapshots", keeping_names(&RES_SNAPSHOTS), "");
        world_end();
    }
}

static void a_source_stays_until_it_is_copied(void **state UNUSED)
{
    begin(0);
    put_claim_on("c", "now", "a", "");
    put_claim_on("d", "now", "a", "");
    world_settle();
    folder_write("a/pvc-d/file", "kept");
    run_nodes(false);
    put_snapshot("s", "c");
    put_claim_on("twin", "now", "a", ",'dataSource':{'kind':'PersistentVolumeClaim','name':'d'}");
    world_settle();
    world_delete(TENANT, &RES_CLAIMS, "ns/c", 0);
    world_delete(TENANT, &RES_CLAIMS, "ns/d", 0);
    world_settle();
    expect_text("held", keeping_names(&RES_CLAIMS), "c twin");
    folder_write("a/.pvc-twin/half", "left by a crash");
    run_nodes(true);
    assert_true(js_bool(snapshot("s"), "status.readyToUse"));
    expect_text("copied", folder_read("a/pvc-twin/file"), "kept");
    assert_int_equal(access(folder_path("a/pvc-twin/half"), F_OK), -1);
    expect_text("left", folders_of("a"), "pvc-twin snapshot");
    world_end();
}

static void a_retained_snapshot_can_be_bound_again(void **state UNUSED)
{
    begin(0);
    put_claim_on("c", "now", "a", "");
    put_snapshot("s", "c");
    world_settle();

    const char *handle = js_str(world_patch(TENANT, &RES_SNAPSHOT_CONTENTS, "snapcontent-s",
                                            J("{'spec':{'deletionPolicy':'Retain'}}")),
                                "status.snapshotHandle");
    folder_write(scratch_printf("%s/file", handle), "old");
    world_delete(TENANT, &RES_SNAPSHOTS, "ns/s", 0);
    world_delete(TENANT, &RES_SNAPSHOT_CONTENTS, "snapcontent-s", 0);
    keeping_put(&RES_SNAPSHOT_CONTENTS, "found",
                "'spec':{'driver':'" DRIVER
                "','deletionPolicy':'Retain','source':{'snapshotHandle':"
                "'%s'},'volumeSnapshotRef':{'namespace':'ns','name':'again'}}",
                handle);
    keeping_put(&RES_SNAPSHOTS, "ns/again",
                "'spec':{'source':{'volumeSnapshotContentName':'found'}}");
    keeping_put(&RES_SNAPSHOTS, "ns/other",
                "'spec':{'source':{'volumeSnapshotContentName':'found'}}");
    put_claim_on("back", "now", "a", FROM_SNAPSHOT("again"));
    world_expect_quiet("imported");
    expect_text("data", folder_read("a/pvc-back/file"), "old");
    expect_contains("other", js_str(snapshot("other"), "status.error.message"), "another snapshot");
    world_end();
}

static void what_cannot_be_made_says_why_once(void **state UNUSED)
{
    static const struct {
        const char *spec, *why;
    } rows[] = {
        {",'volumeMode':'Block'", "cannot be a block device"},
        {",'selector':{}", "cannot have a selector"},
        {FROM_SNAPSHOT("none"), "VolumeSnapshot none does not exist"},
        {",'dataSource':{'kind':'PersistentVolumeClaim','name':'big'}", "a size of 5Gi"},
        {",'dataSourceRef':{'kind':'PersistentVolumeClaim','name':'big','namespace':'x'}",
         "own namespace"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0);
        keeping_put(&RES_CLAIMS, "ns/big", "'spec':{'storageClassName':'now'," SPEC("5Gi", "") "}");
        world_settle();
        put_claim_on("c", "now", "a", rows[i].spec);
        world_settle();
        assert_int_equal(count_in(world_take_events(), rows[i].why), 1);
        world_expect_quiet(rows[i].why);
        expect_text(rows[i].why, js_str(claim("c"), "status.phase"), "Pending");
        world_end();
    }
}

static void no_order_reaches_outside_the_nodes_folders(void **state UNUSED)
{
    begin(0);
    folder_write("outside/file", "safe");
    folder_write("a/own/file", "safe");
    assert_int_equal(symlink("../outside", folder_path("a/link")), 0);
    keeping_put(&RES_FOLDER_ORDERS, "up",
                "'spec':{'node':'a','action':'Make','source':'../outside'}");
    keeping_put(&RES_FOLDER_ORDERS, "via", "'spec':{'node':'a','action':'Make','source':'link'}");
    keeping_put(&RES_FOLDER_ORDERS, "own", "'spec':{'node':'b','action':'Remove'}");
    keeping_put(&RES_VOLUMES, "v",
                "'metadata':{'annotations':{'pv.kubernetes.io/provisioned-by':'" DRIVER "','" DRIVER
                "':'a/../outside'}},'spec':{'persistentVolumeReclaimPolicy':'Delete','local':"
                "{'path':'%s'},'claimRef':{'namespace':'ns','name':'gone','uid':'gone'}}",
                folder_path("outside"));
    world_settle();
    expect_text("made", folders_of("a"), "link own");
    world_delete(TENANT, &RES_FOLDER_ORDERS, "via", 0);
    keeping_put(&RES_FOLDER_ORDERS, "link", "'spec':{'node':'a','action':'Remove'}");
    world_settle();
    expect_text("removed", folders_of("a"), "own");
    expect_text("outside", folder_read("outside/file"), "safe");
    world_end();
}

static void a_node_that_is_deleted_holds_nothing_up(void **state UNUSED)
{
    begin(0);
    put_claim_on("old", "late", "a", "");
    world_settle();
    run_nodes(false);
    put_claim_on("new", "late", "a", "");
    world_delete(TENANT, &RES_CLAIMS, "ns/old", 0);
    world_settle();
    world_delete(TENANT, &RES_NODES, "a", 0);
    world_run_for(MINUTE);
    expect_text("volumes", keeping_names(&RES_VOLUMES), "");
    expect_text("orders", keeping_names(&RES_FOLDER_ORDERS), "");
    assert_null(obj_annotation(claim("new"), "volume.kubernetes.io/selected-node"));
    world_end();
}

static void churn(uint64_t *seed, int step)
{
    const char *name = scratch_printf("n%u", seeded_below(seed, 4));
    const char *other = scratch_printf("n%u", seeded_below(seed, 4)), *key = key_join("ns", name);
    const char *sources[] = {
        "", scratch_printf(FROM_SNAPSHOT("%s"), other),
        scratch_printf(",'dataSource':{'kind':'PersistentVolumeClaim','name':'%s'}", other), ""};
    uint32_t choice = seeded_below(seed, 8);

    if (choice < 3 && !claim(name))
        keeping_put(
            &RES_CLAIMS, key,
            "'metadata':{'uid':'c%d'},'spec':{'storageClassName':'now'," SPEC("1Gi", "%s") "}",
            step, sources[seeded_below(seed, COUNT(sources))]);
    else if (choice < 5 && !snapshot(name))
        keeping_put(&RES_SNAPSHOTS, key,
                    "'metadata':{'uid':'s%d'},'spec':{'source':{'persistentVolumeClaimName':'%s'}}",
                    step, other);
    else if (choice == 5 || choice == 6)
        world_delete(TENANT, choice == 5 ? &RES_CLAIMS : &RES_SNAPSHOTS, key, 0);
    else if (choice == 7)
        world_restart();
    world_run_for(seeded_below(seed, 400));
}

static void nothing_is_left_after_any_history(void **state UNUSED)
{
    EACH_SEED (seed, 1, KEEPING_SEEDS) {
        SCRATCH;
        uint64_t dice = seed;

        begin(seed);
        for (int step = 0; step < 40; step++)
            churn(&dice, step);
        world_run_for(MINUTE);
        world_expect_quiet("settled");
        JS_EACH (each, world_list(TENANT, &RES_VOLUMES))
            assert_int_equal(access(js_str(each, "spec.local.path"), F_OK), 0);
        JS_EACH (each, world_list(TENANT, &RES_CLAIMS))
            world_delete(TENANT, &RES_CLAIMS, obj_key(each), 0);
        JS_EACH (each, world_list(TENANT, &RES_SNAPSHOTS))
            world_delete(TENANT, &RES_SNAPSHOTS, obj_key(each), 0);
        world_run_for(MINUTE);
        expect_text(scratch_printf("seed %d", (int)seed),
                    scratch_printf("%s%s%s%s%s%s%s", folders_of("a"), folders_of("b"),
                                   keeping_names(&RES_CLAIMS), keeping_names(&RES_VOLUMES),
                                   keeping_names(&RES_SNAPSHOTS),
                                   keeping_names(&RES_SNAPSHOT_CONTENTS),
                                   keeping_names(&RES_FOLDER_ORDERS)),
                    "");
        world_end();
    }
}

static void start_unused_claims(void)
{
    unused_claims_start(&(struct controllers){world.executor, world.tenant});
}

static const char *unused(void)
{
    world_settle();
    return js_str(condition_find(world_get(TENANT, &RES_CLAIMS, "ns/c"), "Unused"), "status");
}

static void a_bound_claim_says_whether_it_is_unused_from_1_37(void **state UNUSED)
{
    world_begin(0, start_unused_claims);
    world_put(TENANT, &RES_CLAIMS,
              J("{'metadata':{'namespace':'ns','name':'c'},'status':{'phase':'Bound'}}"));
    expect_text("1.34", unused(), "");
    world_set_version(TENANT, "v1.37.0");
    world_restart();
    expect_text("no pod", unused(), "True");
    world_put(TENANT, &RES_PODS,
              J("{'metadata':{'namespace':'ns','name':'p'},'spec':{'volumes':"
                "[{'name':'v','persistentVolumeClaim':{'claimName':'c'}}]}}"));
    expect_text("a pod", unused(), "False");
    world_patch(TENANT, &RES_PODS, "ns/p", J("{'status':{'phase':'Succeeded'}}"));
    expect_text("a finished pod", unused(), "True");
    world_expect_quiet("unused");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_claim_gets_the_best_volume_that_fits),
        TEST(rival_claims_never_share_a_volume),
        TEST(a_volume_is_released_and_a_claim_is_lost),
        TEST(a_later_default_class_reaches_claims_that_name_none),
        TEST(a_folder_comes_and_goes_with_its_claim),
        TEST(a_claim_from_a_snapshot_has_the_data_of_that_time),
        TEST(a_source_stays_until_it_is_copied),
        TEST(a_retained_snapshot_can_be_bound_again),
        TEST(what_cannot_be_made_says_why_once),
        TEST(no_order_reaches_outside_the_nodes_folders),
        TEST(a_node_that_is_deleted_holds_nothing_up),
        TEST(nothing_is_left_after_any_history),
        TEST(a_bound_claim_says_whether_it_is_unused_from_1_37),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
