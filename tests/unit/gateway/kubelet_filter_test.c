/* What a tenant is shown of a host kubelet's reports. */
#include "gateway/kubelet_filter.h"
#include "gateway/kubelet_reports.h"
#include "support/sync_fixture.h"

#include <string.h>

/* Pod "web" runs on n1 with a sidecar that the host added, beside another tenant's pod. */
static void begin(void)
{
    sync_begin(0, J("{'isolation':{'storageClasses':['fast']}}"));
    sync_put(&RES_CLAIMS, "db", "{'spec':{'storageClassName':'fast'}}");
    sync_put_pod("web", "{'spec':{'volumes':[{'name':'tmp','emptyDir':{}},"
                        "{'name':'data','persistentVolumeClaim':{'claimName':'db'}}]}}");
    world_put(HOST, &RES_PODS,
              J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'stranger','labels':"
                "{'sublet.dev/tenant':'blue'}},'spec':{'nodeName':'n2'}}"));
    world_settle();
    world_patch(HOST, &RES_PODS, sync_host_key("web"),
                J("{'spec':{'nodeName':'n1','containers':[{'name':'app','image':'app:1'},"
                  "{'name':'mesh'}]}}"));
    world_settle();
}

static const char *expand(const char *text)
{
    const char *host_uid = obj_uid(sync_copy(&RES_PODS, "web"));
    const char *uid = obj_uid(world_get(TENANT, &RES_PODS, "ns/web"));
    const char *const words[][2] = {
        {"'", "\""},
        {"$NS", WORLD_HOST_NAMESPACE},
        {"$POD", key_name(sync_host_key("web"))},
        {"$CLAIM", key_name(sync_host_key("db"))},
        {"$HOST_UID", host_uid},
        {"$HOST_SLICE", text_replace(host_uid, "-", "_")},
        {"$UID", uid},
        {"$SLICE", text_replace(uid, "-", "_")},
    };

    for (size_t i = 0; i < COUNT(words); i++)
        text = text_replace(text, words[i][0], words[i][1]);
    return text;
}

/* It must not matter where the network cuts the report. */
static const char *filtered(void (*run)(struct kubelet_filter *, struct buf *, struct buf *),
                            const char *report)
{
    static const size_t sizes[] = {1, 2, 7, 100, 1 << 20};
    const char *text = expand(report), *first = NULL;

    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct kubelet_filter filter = {&syncer};
        AUTO_BUF struct buf in = {0};
        AUTO_BUF struct buf out = {0};

        for (size_t at = 0; at < strlen(text); at += sizes[i]) {
            buf_add(&in, text + at, strnlen(text + at, sizes[i]));
            run(&filter, &in, &out);
        }
        assert_int_equal(in.len, 0);
        assert_true(kubelet_filter_is_whole(&filter));
        kubelet_filter_free(&filter);
        first = first ? first : buf_scratch(&out);
        expect_text("in other pieces", buf_str(&out), first);
    }
    return first;
}

static void samples_are_the_tenants_and_in_its_names(void **state UNUSED)
{
    static const char *const rows[][3] = {
        {"a container", "m{container='app',namespace='$NS',pod='$POD'} 1 2\n",
         "m{container='app',namespace='ns',pod='web'} 1 2\n"},
        {"its cgroup, and an image under another's name",
         "m{container='app',id='/kubepods/pod$HOST_UID/c',image='their:1',namespace='$NS',"
         "pod='$POD'} 1\n",
         "m{container='app',id='/kubepods/pod$UID/c',image='app:1',namespace='ns',pod='web'} 1\n"},
        {"a sandbox under systemd",
         "m{container='POD',id='/kubepods-pod$HOST_SLICE.slice',image='corp/pause',"
         "name='k8s_POD_$POD_$NS_$HOST_UID_0',namespace='$NS',pod='$POD'} 1\n",
         "m{container='POD',id='/kubepods-pod$SLICE.slice',image='pause',"
         "name='k8s_POD_web_ns_$UID_0',namespace='ns',pod='web'} 1\n"},
        {"a probe", "m{container='app',namespace='$NS',pod='$POD',pod_uid='$HOST_UID'} 1\n",
         "m{container='app',namespace='ns',pod='web',pod_uid='$UID'} 1\n"},
        {"escapes", "m{a='\\'},\\\\',namespace='$NS',pod='$POD'} 1\n",
         "m{a='\\'},\\\\',namespace='ns',pod='web'} 1\n"},
        {"a claim", "m{namespace='$NS',persistentvolumeclaim='$CLAIM'} 1\n",
         "m{namespace='ns',persistentvolumeclaim='db'} 1\n"},
        {"the node's total", "node_cpu_usage_seconds_total 1 2\n",
         "node_cpu_usage_seconds_total 1 2\n"},
        {"only the comments of what is kept",
         "# HELP a x\n# TYPE a gauge\na 1\n# TYPE m gauge\nm{pod='x'} 1\n"
         "m{namespace='$NS',pod='$POD'} 1\nm{namespace='$NS',pod='$POD'} 2\n",
         "# TYPE m gauge\nm{namespace='ns',pod='web'} 1\nm{namespace='ns',pod='web'} 2\n"},
        {"a sidecar", "m{container='mesh',namespace='$NS',pod='$POD'} 1\n", ""},
        {"a stranger", "m{namespace='$NS',pod='stranger'} 1\n", ""},
        {"a stranger's claim", "m{namespace='$NS',persistentvolumeclaim='other'} 1\n", ""},
        {"a namesake elsewhere", "m{a='',namespace='$NS-2',pod='$POD'} 1\n", ""},
        {"an earlier pod's cgroup", "m{id='/kubepods/pod1',namespace='$NS',pod='$POD'} 1\n", ""},
        {"an earlier pod's probe", "m{namespace='$NS',pod='$POD',pod_uid='1'} 1\n", ""},
        {"a mount point", "m{device='/run/other/shm',namespace='$NS',pod='$POD'} 1\n", ""},
        {"a host's service", "container_cpu_usage_seconds_total{id='/ssh',pod=''} 1\n", ""},
        {"the host's interfaces", "container_network_errors{id='/',interface='veth1'} 1\n", ""},
        {"the kubelet's own", "kubelet_running_pods 9\n", ""},
        {"malformed", "m{\nm{a\nm{a='\nm{a='\\\nm{a='b'\n\n{}\n", ""},
    };

    begin();
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i][0], filtered(kubelet_filter_metrics, rows[i][1]), expand(rows[i][2]));
    world_end();
}

static void a_summary_is_cut_likewise(void **state UNUSED)
{
    begin();

    const char *got = filtered(
        kubelet_filter_summary,
        "{\n 'node': {'nodeName':'n1','cpu':{'a':1},'systemContainers':[{'name':'}]\\'['}]},\n"
        " 'pods': [ {'podRef':{'namespace':'$NS','name':'stranger'}},\n"
        "{'podRef':{'namespace':'$NS','name':'$POD','uid':'earlier'}},"
        "{'podRef':{'namespace':'$NS','name':'$POD','uid':'$HOST_UID'},'memory':{'a':5000000000},"
        "'containers':[{'name':'mesh'},{'name':'app'}],'volume':[{'name':'mesh'},{'name':'tmp'},"
        "{'name':'data','pvcRef':{'namespace':'$NS','name':'$CLAIM'}}]} ]\n}\n");
    expect_json("summary", js_parse_text(got),
                expand("{'node':{'nodeName':'n1','cpu':{'a':1}},'pods':[{'podRef':{'namespace':"
                       "'ns','name':'web','uid':'$UID'},'memory':{'a':5000000000},'containers':"
                       "[{'name':'app'}],'volume':[{'name':'tmp'},{'name':'data','pvcRef':"
                       "{'namespace':'ns','name':'db'}}]}]}"));
    expect_json(
        "no pods",
        js_parse_text(filtered(kubelet_filter_summary, "{'node':{'nodeName':'n1'},'pods':null}")),
        "{'node':{'nodeName':'n1'},'pods':[]}");
    world_end();
}

static void only_a_shown_nodes_own_address_leads_to_it(void **state UNUSED)
{
    begin();
    for (int i = 1; i <= 3; i += 2)
        world_put(HOST, &RES_NODES,
                  J("{'metadata':{'name':'n%d'},'status':{'addresses':[{'type':'InternalIP',"
                    "'address':'10.0.0.%d'}]}}",
                    i, i));
    world_patch(HOST, &RES_NODES, "n3",
                J("{'spec':{'taints':[{'key':'reserved','effect':'NoSchedule'}]}}"));
    world_put(TENANT, &RES_NODES,
              J("{'metadata':{'name':'mine'},'status':{'addresses':[{'address':'10.0.0.9'}]}}"));
    world_settle();
    expect_text("by address", kubelet_reports_node(&syncer, "10.0.0.1"), "n1");
    expect_text("by name", kubelet_reports_node(&syncer, "n1"), "n1");
    assert_null(kubelet_reports_node(&syncer, "10.0.0.3"));
    assert_null(kubelet_reports_node(&syncer, "10.0.0.9"));
    assert_null(kubelet_reports_node(&syncer, "mine"));
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(samples_are_the_tenants_and_in_its_names),
        TEST(a_summary_is_cut_likewise),
        TEST(only_a_shown_nodes_own_address_leads_to_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
