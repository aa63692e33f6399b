#include "base/file.h"
#include "contract/pod_contract.h"
#include "net/grpc.h"
#include "store/bundle.h"
#include "store/state.h"
#include "support/expect.h"
#include "support/folder.h"
#include "tenant/state/migrate.h"
#include "tenant/state/snapshot.h"

#include <unistd.h>

/* As the API server stores it, with nothing but a UID. */
#define KUBE_SYSTEM                                                                                \
    "k8s\0\x12\x28\x0a\x26\x2a\x24"                                                                \
    "11111111-2222-4333-8444-555555555555"
#define OLD "{'image':'a:1','kubeVersion':'1.33'}"
#define NEWER "{'image':'a:2','kubeVersion':'1.33'}"

static struct err err;

static const char *make_snapshot(void)
{
    Etcd__KeyValue kv = ETCD__KEY_VALUE__INIT;
    AUTO_BUF struct buf manifest = {0}, page = {0};
    struct bundle_writer *bundle = bundle_create("blue.tar.zst", &err);

    kv.key = bytes_of("namespaces/kube-system");
    kv.value = (bytes_t){sizeof KUBE_SYSTEM - 1, (uint8_t *)KUBE_SYSTEM};
    kv.version = kv.create_revision = kv.mod_revision = 1;
    grpc_pack(&state_page((Etcd__KeyValue *[]){&kv}, 1)->base, &page);
    buf_add_str(&manifest, js_dump(J("{'format':1,'name':'blue','hostNamespace':'old',"
                                     "'kubeVersion':'1.33.4','revision':1,'settings':" OLD "}")));
    assert_true(bundle_add(bundle, SNAPSHOT_MANIFEST, &manifest, &err) &&
                bundle_add(bundle, SNAPSHOT_STATE "00000000", &page, &err) &&
                bundle_commit(bundle, &err));
    bundle_writer_free(bundle);
    return "blue.tar.zst";
}

static const char *settings_file(const char *settings)
{
    return folder_write("settings.json", js_dump(J("%s", settings)));
}

/* The steps of one start of the tenant in `folder`, which may end before it has served. */
static void start(const char *name, const char *folder, const char *settings, bool serves)
{
    struct tenant tenant = {.options = {.name = name,
                                        .data_dir = folder,
                                        .host_namespace = "new",
                                        .settings_path = settings_file(settings)},
                            .programs.version = {33, 4}};
    bool ok = migrate_restore(&tenant, &err) &&
              datadir_open(&tenant.dir, folder, name, "new", &err) &&
              migrate_snapshot(&tenant, &err) && (!serves || migrate_record(&tenant, &err));

    expect_text("error", ok ? "" : err.text, "");
    assert_non_null(tenant.dir.storage);
    datadir_close(&tenant.dir);
}

static const char *image_to_go_back_to(const char *folder, const char *settings)
{
    const char *file = migrate_last_snapshot(folder, settings_file(settings), &err);
    struct snapshot_summary summary;

    return file && snapshot_inspect(file, &summary, &err)
               ? js_str(summary.manifest, "settings.image")
               : err.text;
}

static void only_a_sound_snapshot_is_kept_and_it_is_restored_once(void **state UNUSED)
{
    assert_false(migrate_stage("once", folder_write("cut", "not a snapshot"), &err));
    assert_null(file_list("once", &err)[0]);
    assert_true(migrate_stage("once", make_snapshot(), &err));
    start("blue", "once", OLD, true);
    folder_write("once/pki/later.crt", "");
    start("blue", "once", OLD, true);
    assert_int_equal(access("once/pki/later.crt", F_OK), 0);
}

static void another_name_makes_a_clone_even_if_the_start_is_repeated(void **state UNUSED)
{
    for (int round = 0; round < 2; round++) {
        assert_true(migrate_stage("clone", make_snapshot(), &err));
        start("green", "clone", NEWER, false);
    }
    assert_int_not_equal(access("clone/" POD_UPGRADE_SNAPSHOT, F_OK), 0);
}

static void a_release_that_fails_does_not_replace_the_way_back(void **state UNUSED)
{
    const char *third = "{'image':'a:3','kubeVersion':'1.33'}";

    assert_true(migrate_stage("up", make_snapshot(), &err));
    start("blue", "up", OLD, true);
    expect_contains("same release", image_to_go_back_to("up", OLD), "never upgraded");

    start("blue", "up", NEWER, false);
    expect_text("begun", image_to_go_back_to("up", NEWER), "a:1");
    assert_int_equal(unlink("up/" POD_UPGRADE_SNAPSHOT), 0);
    start("blue", "up", NEWER, true);
    assert_int_not_equal(access("up/" POD_UPGRADE_SNAPSHOT, F_OK), 0);

    expect_contains("asked for", image_to_go_back_to("up", third), "never began");
    start("blue", "up", third, true);
    expect_text("done", image_to_go_back_to("up", third), "a:2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_a_sound_snapshot_is_kept_and_it_is_restored_once),
        TEST(another_name_makes_a_clone_even_if_the_start_is_repeated),
        TEST(a_release_that_fails_does_not_replace_the_way_back),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
