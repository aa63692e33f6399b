/* Each field of a pod is honoured, or else named in its rejection. */
#include "node/container/security_context.h"
#include "node/cri/features.h"
#include "node/pod/support.h"
#include "support/expect.h"

#define RUNTIME(name, version) "'runtime_name': '" name "', 'runtime_version': '" version "'"
#define OLD RUNTIME("containerd", "1.6.20~ds1")
#define HANDLERS                                                                                   \
    "'runtime_handlers': [{'name': 'vm'}, "                                                        \
    "{'features': {'user_namespaces': true, 'recursive_read_only_mounts': true}}]"
#define NEWER RUNTIME("containerd", "v2.1.9") ", " HANDLERS
#define MAIN(fields) "'containers': [{'name': 'c', " fields "}]"
#define IMAGE(fields)                                                                              \
    "'volumes': [{'name': 'v', 'image': {}}], " MAIN("'volumeMounts': [{'name': 'v'" fields "}]")
#define RECURSIVE(how) MAIN("'volumeMounts': [{'name': 'v', 'recursiveReadOnly': '" how "'}]")

static void test_what_is_lacking_is_named(void **state UNUSED)
{
    static const struct {
        const char *traits, *spec, *lack, *handler;
    } rows[] = {
        {OLD, "'hostUsers': true, 'schedulingGroup': {}, 'resourceClaims': []"},
        {OLD, "'hostUsers': false", "containerd 1.6.20~ds1, has no user namespaces"},
        {NEWER, "'hostUsers': false"},
        {NEWER, "'hostUsers': false", "with the handler vm, has no user namespaces", "vm"},
        {NEWER, "'hostUsers': false, 'hostNetwork': true", "together with hostNetwork"},
        {OLD, IMAGE(""), "has no image volumes; they need containerd 2.1"},
        {OLD, "'volumes': [{'name': 'unused', 'image': {}}]"},
        {RUNTIME("containerd", "2.0.11"), IMAGE(""), "has no image volumes"},
        {RUNTIME("unheard-of", "9.0"), IMAGE(""), "has no image volumes"},
        {NEWER, IMAGE("")},
        {NEWER, IMAGE(", 'subPath': 'a'"), "has no subPaths in image volumes"},
        {NEWER, IMAGE(", 'subPathExpr': '$(A)'"), "has no subPaths in image volumes"},
        {RUNTIME("containerd", "v2.10.0"), IMAGE(", 'subPath': 'a'")},
        {RUNTIME("cri-o", "1.33.1"), IMAGE(", 'subPath': 'a'")},
        {OLD, RECURSIVE("Enabled"), "has no recursively read-only mounts"},
        {OLD, RECURSIVE("IfPossible")},
        {NEWER, RECURSIVE("Enabled")},
        {NEWER, "'resourceClaims': [{}]", "resource claims"},
        {NEWER, "'novel': false", "spec.novel"},
        {NEWER, "'novel': null"},
        {NEWER, "'securityContext': {'privileged': true}", "spec.securityContext.privileged"},
        {NEWER, "'volumes': [{'emptyDir': {'mode': 448}}]", "spec.volumes[].emptyDir.mode"},
        {NEWER, "'initContainers': [{'name': 's', 'lifecycle': {'stopSignal': 'SIGHUP'}}]",
         "container \"s\": sublet node does not support lifecycle.stopSignal"},
        {NEWER, MAIN("'volumeMounts': [{'bindMountOptions': ['noexec']}]"), "bindMountOptions"},
        {NEWER, MAIN("'livenessProbe': {'grpc': {'mode': 'TLS'}}"), "grpc.mode"},
        {NEWER, MAIN("'restartPolicyRules': [{'action': 'Terminate'}]"),
         "restart action Terminate"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *lack =
            support_lacked_by_pod(J("{'spec': {%s}}", rows[i].spec), J("{%s}", rows[i].traits),
                                  rows[i].handler ? rows[i].handler : "");

        if (rows[i].lack)
            expect_contains(rows[i].spec, lack ? lack : "", rows[i].lack);
        else
            expect_text(rows[i].spec, lack ? lack : "", "");
    }
}

static void test_a_node_tells_of_its_runtimes_features(void **state UNUSED)
{
    json_t *node = json_object();

    features_describe(node, J("{" NEWER "}"), 32);
    expect_json("a server that might drop them", node, "{}");
    features_describe(node, J("{" NEWER "}"), 33);
    features_describe(node, J("{}"), 33);
    expect_json(
        "kept until the runtime answers", js_get(node, "status.runtimeHandlers"),
        "[{'name': '', 'features': {'recursiveReadOnlyMounts': true, 'userNamespaces': true}},"
        " {'name': 'vm', 'features': {'recursiveReadOnlyMounts': false, 'userNamespaces': "
        "false}}]");
    features_describe(node, J("{" OLD "}"), 33);
    expect_json("an older runtime", node, "{'status': {}}");
}

static void test_an_apparmor_annotation_comes_between_container_and_pod(void **state UNUSED)
{
    const json_t *pod =
        J("{'metadata': {'annotations': {"
          "'container.apparmor.security.beta.kubernetes.io/c': 'localhost/mine'}},"
          "'spec': {'securityContext': {'appArmorProfile': {'type': 'Unconfined'}}}}");
    static const char *const rows[][2] = {
        {"{'name': 'c'}", "{'type': 'Localhost', 'localhostProfile': 'mine'}"},
        {"{'name': 'other'}", "{'type': 'Unconfined'}"},
        {"{'name': 'c', 'securityContext': {'appArmorProfile': {'type': 'RuntimeDefault'}}}",
         "{'type': 'RuntimeDefault'}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_json(rows[i][0], security_context_apparmor(pod, J("%s", rows[i][0])), rows[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_what_is_lacking_is_named),
        TEST(test_a_node_tells_of_its_runtimes_features),
        TEST(test_an_apparmor_annotation_comes_between_container_and_pod),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
