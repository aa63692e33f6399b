/* The parts of a pod's life that need no runtime: images, manifests, sizes and cgroups. */
#include "base/yaml.h"
#include "model/resources.h"
#include "net/loop.h"
#include "node/container/registry.h"
#include "node/cri/cri.h"
#include "node/cri/runtime.h"
#include "node/pod/static_pod.h"
#include "node/resources/cgroups.h"
#include "node/resources/fit.h"
#include "node/resources/sizing.h"
#include "support/expect.h"
#include "support/folder.h"

#include <string.h>
#include <sys/stat.h>

#define HEAD "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\n"
#define SIZED                                                                                      \
    "{'metadata': {'uid': 'a-b'}, 'spec': {'containers': [{'resources': {"                         \
    "'requests': {'cpu': '250m'}, 'limits': {'cpu': '500m', 'memory': '1Mi'}}}]}}"

static void test_image_names(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"nginx", "nginx:latest"}, {"example.com:5000/a/b", "example.com:5000/a/b:latest"},
        {"a/b:V1.0", "a/b:V1.0"},  {"a@sha256:00ff", "a@sha256:00ff"},
        {"Nginx", "(malformed)"},  {"a b", "(malformed)"},
        {"a:", "(malformed)"},     {"", "(malformed)"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *tagged = registry_tagged(rows[i][0]);

        expect_text(rows[i][0], tagged ? tagged : "(malformed)", rows[i][1]);
    }
}

static void test_credentials_go_only_to_their_registry(void **state UNUSED)
{
    static const struct {
        const char *key, *image;
        size_t matches;
    } rows[] = {
        {"https://index.docker.io/v1/", "nginx", 1},
        {"docker.io", "team/app:1", 1},
        {"docker.io", "example.com/app", 0},
        {"example.com", "example.com/team/app", 1},
        {"example.com", "example.com.test/app", 0},
        {"example.com", "example.com:5000/app", 0},
        {"example.com:5000", "example.com:5000/app", 1},
        {"example.com/team", "example.com/other/app", 0},
        {"*.example.com", "eu.example.com/app", 1},
        {"*.example.com", "a.eu.example.com/app", 0},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *config = js_dump(J("{'auths': {'%s': {'auth': 'bWU6YTpi'}}}", rows[i].key));
        const json_t *secrets =
            J("[{'type': 'kubernetes.io/dockerconfigjson', 'data': {'.dockerconfigjson': '%s'}}]",
              text_base64(config, strlen(config)));
        const json_t *found = registry_credentials(rows[i].image, secrets);

        assert_int_equal(json_array_size(found), rows[i].matches);
        JS_EACH (auth, found)
            assert_true(js_is(auth, "username", "me") && js_is(auth, "password", "a:b"));
    }
}

static json_t *read_manifest(const char *text, struct err *err)
{
    struct yaml_tree tree;

    return yaml_parse(&tree, text, strlen(text), err) ? static_pod_from(tree.root, "f", "n1", err)
                                                      : NULL;
}

static void test_a_bad_manifest_names_its_fault(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"", "kind: Pod"},
        {HEAD, "spec.containers must list"},
        {HEAD "spec: {containers: [a]}", "container's name"},
        {HEAD "spec: {containers: [{name: ../a, image: i}]}", "container's name"},
        {HEAD "spec: {initContainers: [null], containers: [{name: a, image: i}]}",
         "container's name"},
        {HEAD "spec: {containers: [{name: a}]}", "needs an image"},
        {HEAD "spec: {containers: [{name: a, image: i}, {name: a, image: i}]}", "two containers"},
        {HEAD "spec: {containers: [{name: a, image: i, command: ls}]}", "command must be a list"},
        {HEAD "spec: {containers: [{name: a, image: i, args: [5]}]}", "put it in quotes"},
        {HEAD "spec: {containers: [{name: a, image: i, resources: {limits: {cpu: lots}}}]}",
         "cpu must be a quantity"},
        {HEAD "spec: {containers: [{name: a, image: i}], volumes: [{name: v, secret: {}}]}",
         "needs the API server"},
        {HEAD "spec: {containers: [{name: a, image: i, volumeMounts: [{name: v}]}]}",
         "not in spec.volumes"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct err err = {0};

        assert_null(read_manifest(rows[i][0], &err));
        expect_contains(rows[i][0], err.text, rows[i][1]);
    }
}

static void test_a_manifest_is_the_same_pod_however_it_is_saved(void **state UNUSED)
{
    const char *text =
        HEAD "spec: {containers: [{name: a, image: i, resources: {limits: {cpu: 0.5}}}]}\n";
    const char *saved =
        scratch_printf("\xef\xbb\xbf# note\r\n%s", text_replace(text, "\n", "\r\n"));
    const json_t *pod = read_manifest(text, &(struct err){0});

    expect_text("name", obj_key(pod), "default/web-n1");
    expect_json("requests", js_select(pod, "spec.containers[].resources.requests"),
                "[{'cpu': '500m'}]");
    expect_text("saved", js_dump(read_manifest(saved, &(struct err){0})), js_dump(pod));
}

static void test_classes_of_service(void **state UNUSED)
{
#define BOTH                                                                                       \
    "{'requests': {'cpu': '1', 'memory': '1Gi'}, 'limits': {'cpu': '1000m', 'memory': '1Gi'}}"
    static const char *const rows[][2] = {
        {"'containers': [{}]", "BestEffort"},
        {"'containers': [{'resources': {'requests': {'cpu': '0'}}}]", "BestEffort"},
        {"'containers': [{'resources': " BOTH "}]", "Guaranteed"},
        {"'containers': [{'resources': " BOTH "}], 'initContainers': [{}]", "Burstable"},
        {"'containers': [{}], 'resources': " BOTH, "Guaranteed"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i][0], pod_qos(J("{'spec': {%s}}", rows[i][0])), rows[i][1]);
}

static void test_pressure_and_taints_bar_pods(void **state UNUSED)
{
    static const struct {
        const char *pressures, *taints, *spec, *reason;
    } rows[] = {
        {"'MemoryPressure'", "", "'containers': [{}]", "Evicted"},
        {"'MemoryPressure'", "", "'containers': [{'resources': {'requests': {'cpu': '1'}}}]", ""},
        {"'DiskPressure'", "", "'containers': [{'resources': {'requests': {'cpu': '1'}}}]",
         "Evicted"},
        {"'DiskPressure'", "", "'priority': 2000000000", ""},
        {"", "{'key': 'k', 'effect': 'NoSchedule'}", "", ""},
        {"", "{'key': 'k', 'effect': 'NoExecute'}", "", "TaintToleration"},
        {"", "{'key': 'k', 'effect': 'NoExecute'}", "'tolerations': [{'operator': 'Exists'}]", ""},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct room room = {.node = J("{'spec': {'taints': [%s]}}", rows[i].taints),
                                  .allocatable = J("{'cpu': '1', 'pods': '1'}"),
                                  .pressures = J("[%s]", rows[i].pressures)};

        expect_text(rows[i].spec,
                    js_str(fit_objection(&room, J("{'spec': {%s}}", rows[i].spec)), "reason"),
                    rows[i].reason);
    }
}

static struct node node;

static void on_result(struct node *own UNUSED, const char *uid)
{
    expect_text("pod", uid, "a-b");
    loop_stop();
}

static void begin_on_v2(const char *driver)
{
    folder_write("v2/cgroup.controllers", "");
    node = (struct node){.options = {.cgroup_mount = "v2",
                                     .cgroup_root = "/",
                                     .cgroup_driver = driver,
                                     .cri = "none"},
                         .cri = cri_new("none", &(struct err){0})};
    assert_true(runtime_start(&node, NULL));
    cgroups_start(&node, on_result);
}

static void end_on_v2(void)
{
    cgroups_stop(&node);
    runtime_stop(&node);
    cri_free(node.cri);
    loop_free();
}

static void test_cgroup_v2_files(void **state UNUSED)
{
    static const char *const files[][2] = {
        {"v2/cgroup.subtree_control", "+cpu +memory"},
        {"v2/kubepods/cgroup.subtree_control", "+cpu +memory"},
        {"v2/kubepods/burstable/cgroup.subtree_control", "+cpu +memory"},
        {"v2/kubepods/burstable/poda-b/cpu.weight", "10"},
        {"v2/kubepods/burstable/poda-b/cpu.max", "50000 100000"},
        {"v2/kubepods/burstable/poda-b/memory.max", "1048576"},
    };

    begin_on_v2("cgroupfs");
    for (size_t i = 0; i < COUNT(files); i++)
        folder_write(files[i][0], "");
    assert_true(cgroups_set_pod(&node, J(SIZED), sizing_of_pod(J(SIZED)), &(struct err){0}));
    for (size_t i = 0; i < COUNT(files); i++)
        expect_text(files[i][0], folder_read(files[i][0]), files[i][1]);
    end_on_v2();
}

static void test_a_container_gets_no_swap(void **state UNUSED)
{
    static const struct {
        const char *mount, *file, *sizes, *want;
    } rows[] = {
        {"v2", NULL, "{}", "{'unified': {'memory.oom.group': '1'}}"},
        {"v2", "v2/kubepods/burstable/poda-b/memory.swap.max", "{}",
         "{'unified': {'memory.oom.group': '1', 'memory.swap.max': '0'}}"},
        {"v1", NULL, "{'memory_limit_in_bytes': 9}", "{'memory_limit_in_bytes': 9}"},
        {"v1", "v1/memory/kubepods/burstable/poda-b/memory.memsw.limit_in_bytes",
         "{'memory_limit_in_bytes': 9}",
         "{'memory_limit_in_bytes': 9, 'memory_swap_limit_in_bytes': 9}"},
        {"v1", NULL, "{}", "{}"},
    };

    begin_on_v2("cgroupfs");
    for (size_t i = 0; i < COUNT(rows); i++) {
        json_t *sizes = J("%s", rows[i].sizes);

        cgroups_stop(&node);
        node.options.cgroup_mount = rows[i].mount;
        cgroups_start(&node, on_result);
        if (rows[i].file)
            folder_write(rows[i].file, "");
        cgroups_confine_container(&node, J(SIZED), sizes);
        expect_json(rows[i].want, sizes, rows[i].want);
    }
    end_on_v2();
}

#define SLICE "kubepods-burstable-poda_b.slice"
#define SET_SLICE "set-property --runtime " SLICE " CPUWeight=10 CPUQuota=50% MemoryMax=1048576\n"

/* Its systemctl fails while the file `fault` has text. */
static void begin_on_systemd(const char *fault)
{
    chmod(folder_write("bin/systemctl", "#!/bin/sh\necho \"$@\" >>told\nread -r why <fault\n"
                                        "echo \"$why\" >&2\n[ -z \"$why\" ]\n"),
          0755);
    folder_write("told", "");
    folder_write("fault", fault);
    setenv("PATH", folder_path("bin"), true);
    begin_on_v2("systemd");
}

static struct err set_pod(void)
{
    struct err err = {0};
    bool is_set = cgroups_set_pod(&node, J(SIZED), sizing_of_pod(J(SIZED)), &err);

    assert_int_equal(is_set, !err.kind);
    return err;
}

static void test_systemd_gets_slices(void **state UNUSED)
{
    struct err err;

    begin_on_systemd("");
    expect_text("parent", cgroups_pod_parent(&node, J(SIZED)),
                "/kubepods.slice/kubepods-burstable.slice/" SLICE);
    assert_int_equal(set_pod().kind, ERR_RETRY);
    assert_int_equal(set_pod().kind, ERR_RETRY);
    loop_run();
    assert_int_equal(set_pod().kind, ERR_NONE);
    expect_text("set once", folder_read("told"), SET_SLICE);
    while (!cgroups_remove_pod(&node, "a-b", &err)) {
        assert_int_equal(err.kind, ERR_RETRY);
        loop_run();
    }
    expect_text("removed", folder_read("told"),
                SET_SLICE "stop " SLICE "\nrevert --no-reload " SLICE "\n");
    end_on_v2();
}

static void test_under_systemd_the_root_is_a_slice(void **state UNUSED)
{
    begin_on_v2("systemd");
    expect_text("the top", cgroups_root(&node), "");
    node.options.cgroup_root = "/a/b-c";
    expect_text("below it", cgroups_root(&node), "/a.slice/a-b_c.slice");
    end_on_v2();
}

static void test_a_failure_of_systemd_is_returned_and_retried(void **state UNUSED)
{
    begin_on_systemd("Access denied\n");
    assert_int_equal(set_pod().kind, ERR_RETRY);
    loop_run();
    folder_write("fault", "");

    struct err err = set_pod();
    assert_int_equal(err.kind, ERR_FAILED);
    assert_non_null(strstr(err.text, "Access denied"));
    loop_run();
    assert_int_equal(set_pod().kind, ERR_NONE);
    expect_text("two tries", folder_read("told"), SET_SLICE SET_SLICE);
    end_on_v2();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_image_names),
        TEST(test_credentials_go_only_to_their_registry),
        TEST(test_a_bad_manifest_names_its_fault),
        TEST(test_a_manifest_is_the_same_pod_however_it_is_saved),
        TEST(test_classes_of_service),
        TEST(test_pressure_and_taints_bar_pods),
        TEST(test_cgroup_v2_files),
        TEST(test_a_container_gets_no_swap),
        TEST(test_systemd_gets_slices),
        TEST(test_under_systemd_the_root_is_a_slice),
        TEST(test_a_failure_of_systemd_is_returned_and_retried),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
