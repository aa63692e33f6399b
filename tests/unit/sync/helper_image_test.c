/* Which image the helper runs, and what sublet's own writes in /etc/hosts. */
#include "model/etc_hosts.h"
#include "support/sync_fixture.h"
#include "sync/to_host/pod/translate.h"

#define FIXED "# managed\n127.0.0.1\tlocalhost\nfe00::2\tip6-allrouters\n"
#define ALIASES "\n# aliases\n10.0.0.9\tweb\n"

static void sublets_image_is_the_default_where_every_pod_can_run_it(void **state UNUSED)
{
    static const struct {
        const char *given, *own_spec, *image, *program;
    } rows[] = {
        {NULL, "", "sublet:1", "/sublet/sublet"},
        {"busybox", "", "busybox", "sh"},
        {"none", "", "", ""},
        {NULL, ",'imagePullSecrets':[{'name':'s'}]", "", ""},
        {NULL, ",'nodeSelector':{'kubernetes.io/arch':'arm64'}", "", ""},
        {"sublet:1", ",'imagePullSecrets':[{'name':'s'}]", "sublet:1", "/sublet/sublet"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        sync_begin(0, NULL);
        world_put(HOST, &RES_PODS,
                  J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'sublet-0'},"
                    "'spec':{'initContainers':[{'name':'install','image':'sublet:1'}]%s}}",
                    rows[i].own_spec));
        world_settle();

        struct syncer in_pod = syncer;
        in_pod.own_pod = "sublet-0";
        in_pod.helper_image = rows[i].given;

        const json_t *copy = pod_to_host(&in_pod, sync_put_pod("p", "{'spec':{'subdomain':'s'}}"));
        const json_t *helper = json_array_get(js_get(copy, "spec.initContainers"), 0);
        expect_text("image", js_str(helper, "image"), rows[i].image);
        expect_text("program", js_str(json_array_get(js_get(helper, "command"), 0), ""),
                    rows[i].program);
        world_end();
    }
}

static void only_the_pods_own_lines_get_its_full_name(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {FIXED "10.0.0.1\tweb\n" ALIASES, FIXED "10.0.0.1\tweb.s\tweb\n" ALIASES},
        {FIXED "10.0.0.1\tweb.s\nfd00::1\tweb.s",
         FIXED "10.0.0.1\tweb.s\tweb\nfd00::1\tweb.s\tweb\n"},
        {FIXED "10.0.0.1\tweb-v1\n", FIXED "10.0.0.1\tweb.s\tweb\tweb-v1\n"},
        {FIXED ALIASES, FIXED ALIASES},
        {"", ""},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i][0], etc_hosts_with_name(rows[i][0], "web", "web.s"), rows[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(sublets_image_is_the_default_where_every_pod_can_run_it),
        TEST(only_the_pods_own_lines_get_its_full_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
