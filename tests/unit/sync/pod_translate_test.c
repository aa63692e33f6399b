#include "support/sync_fixture.h"
#include "sync/to_host/pod/references.h"
#include "sync/to_host/pod/rules.h"
#include "sync/to_host/pod/translate.h"

#include <string.h>

#define REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"
#define AFFINITY "spec.affinity.podAffinity." REQUIRED
#define TERM(fields) "{'affinity':{'podAffinity':{'" REQUIRED "':[{" fields "}]}}}"
#define IN_TENANT "'sublet.dev/tenant':'blue'"
#define IN_NS "'sublet.dev/namespace':'ns'," IN_TENANT

static json_t *translated(const char *spec)
{
    return pod_to_host(&syncer, js_merge_patch(J("{'metadata':{'namespace':'ns','name':'p.q',"
                                                 "'uid':'u','labels':{'app':'web'}},"
                                                 "'spec':{'containers':[{'name':'app'}]}}"),
                                               J("{'spec':%s}", spec)));
}

static void host_names_are_a_stored_format(void **state UNUSED)
{
    expect_text("name", names_host("blue", "ns", "db.migrate"), "db-migrate-ns-wz4clbghclzqxcsw");
    expect_text("label", names_label("app.kubernetes.io/name"),
                "label.sublet.dev/name-zix3npqmtdbt");
    assert_string_not_equal(names_host("t", "b-c", "a"), names_host("t", "c", "a-b"));
    assert_string_not_equal(names_generated("t", "n", "a", "links"),
                            names_host("t", "n", "links-a"));
    assert_int_equal(strlen(names_host("t", "n", scratch_printf("%0253d", 0))), 63);
    assert_true(text_starts(names_host("t", "n", "0"), "x0-n-"));
}

static void fields_are_translated(void **state UNUSED)
{
    /* In `want`, APP and TEAM stand for the host's keys. */
    static const struct {
        const char *name, *spec, *pattern, *want;
    } rows[] = {
        {"unknown fields survive", "{'future':1}", "spec.future", "[1]"},
        {"host name", "{}", "spec.hostname", "['p-q']"},
        {"no host token", "{'automountServiceAccountToken':true}",
         "spec.automountServiceAccountToken", "[false]"},
        {"no host account", "{'serviceAccountName':'admin'}", "spec.serviceAccountName",
         "['default']"},
        {"granted account", "{'serviceAccountName':'s3'}", "spec.serviceAccountName", "['cloud']"},
        {"no host priority", "{'priorityClassName':'system-node-critical'}",
         "spec.priorityClassName", "[]"},
        {"granted priority", "{'priorityClassName':'high'}", "spec.priorityClassName", "['gold']"},
        {"tolerations", "{'tolerations':[{'key':'control-plane'},{'operator':'Exists'}]}",
         "spec.tolerations[].key", "['gpu']"},
        {"listed label", "{}", "metadata.labels.app", "['web']"},
        {"confined", "{}", "spec.nodeSelector", "[{'pool':'a'}]"},
        {"dns",
         "{'dnsConfig':{'nameservers':['1','2','3'],'searches':['cluster.local','x'],"
         "'options':[{'name':'ndots','value':'1'}]}}",
         "spec.dnsConfig",
         "[{'nameservers':['10.96.0.53','1','2'],'options':[{'name':'ndots','value':'1'}],"
         "'searches':['ns.svc.cluster.local','svc.cluster.local','cluster.local','x']}]"},
        {"own dns", "{'dnsPolicy':'Default'}", "spec.dnsPolicy", "['Default']"},
        {"unseen node", "{'nodeName':'n9'}", "spec.nodeName", "[]"},
        {"tainted node", "{'nodeName':'closed'}", "spec.nodeName", "[]"},
        {"open node", "{'nodeName':'open'}", "spec.nodeName", "['open']"},
        {"own namespace", TERM("'labelSelector':{},'matchLabelKeys':['app']"), AFFINITY "[]",
         "[{'labelSelector':{'matchLabels':{" IN_NS "}}}]"},
        {"null selects nothing", TERM("'namespaceSelector':{}"), AFFINITY "[]", "[{}]"},
        {"namespace selector",
         TERM("'labelSelector':{},'namespaceSelector':{'matchLabels':{'team':'a'}}"), AFFINITY "[]",
         "[{'labelSelector':{'matchLabels':{'TEAM':'a'," IN_TENANT "}}}]"},
        {"union", TERM("'labelSelector':{},'namespaces':['x'],'namespaceSelector':{}"),
         AFFINITY "[].labelSelector.matchExpressions[].values", "[['x','ns']]"},
        {"unmerged spread",
         "{'topologySpreadConstraints':[{'labelSelector':{},'matchLabelKeys':['app','none']}]}",
         "spec.topologySpreadConstraints[]",
         "[{'labelSelector':{'matchLabels':{" IN_NS "},"
         "'matchExpressions':[{'key':'APP','operator':'In','values':['web']}]}}]"},
        {"merged spread",
         "{'topologySpreadConstraints':[{'matchLabelKeys':['app'],'labelSelector':"
         "{'matchExpressions':[{'key':'app','operator':'In','values':['old']}]}}]}",
         "spec.topologySpreadConstraints[].labelSelector.matchExpressions[].values", "[['old']]"},
    };

    sync_begin(0, J("{'isolation':{'pods':{'tolerations':['gpu']}},'pods':{'labels':['app'],"
                    "'serviceAccounts':{'ns/s3':'cloud'},'priorityClasses':{'high':'gold'},"
                    "'nodeSelector':{'pool':'a'}}}"));
    world_put(HOST, &RES_NODES, J("{'metadata':{'name':'open','labels':{'pool':'a'}}}"));
    world_put(HOST, &RES_NODES,
              J("{'metadata':{'name':'closed','labels':{'pool':'a'}},'spec':{'taints':["
                "{'key':'control-plane','effect':'NoSchedule'}]}}"));
    world_settle();
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_json(rows[i].name, js_select(translated(rows[i].spec), rows[i].pattern),
                    text_replace(text_replace(rows[i].want, "APP", names_label("app")), "TEAM",
                                 names_namespace_label("team")));
    world_end();
}

static void no_reference_keeps_its_name(void **state UNUSED)
{
    sync_begin(0, NULL);

    const json_t *copy = translated(
        "{'imagePullSecrets':[{'name':'KEY'}],'ephemeralContainers':[{'name':'e','envFrom':"
        "[{'secretRef':{'name':'KEY'}}],'env':[{'valueFrom':{'configMapKeyRef':{'name':'KEY'}}}]}],"
        "'volumes':[{'secret':{'secretName':'KEY'}},{'persistentVolumeClaim':{'claimName':'KEY'}},"
        "{'projected':{'sources':[{'secret':{'name':'KEY'}},{'configMap':{'name':'KEY'}}]}},"
        "{'csi':{'nodePublishSecretRef':{'name':'KEY'}}},{'name':'v','ephemeral':{}}]}");
    assert_null(strstr(js_dump(copy), "KEY"));
    assert_non_null(js_find(pod_references(copy), "name", names_host("blue", "ns", "p.q-v")));
    world_end();
}

#define APP(fields) "{'containers':[{'name':'app'," fields "}]}"

static void forbidden_pods_never_reach_the_host_until_allowed(void **state UNUSED)
{
    static const struct {
        const char *spec, *field, *leave;
    } rows[] = {
        {"{'hostPID':true}", "spec.hostPID", "'hostNamespaces':true"},
        {"{'workloadRef':{'name':'w'}}", "spec.workloadRef", "'fields':['workloadRef']"},
        {"{'schedulingGroup':{'podGroupName':'g'}}", "spec.schedulingGroup",
         "'fields':['schedulingGroup']"},
        {"{'evictionResponders':[{'name':'r'}]}", "spec.evictionResponders",
         "'fields':['evictionResponders']"},
        {APP("'future':1"), "spec.containers[0].future", "'fields':['*']"},
        {"{'securityContext':{'future':1}}", "spec.securityContext.future", "'fields':['future']"},
        {"{'volumes':[{'name':'v','hostPath':{}}]}", "spec.volumes[0].hostPath",
         "'volumeTypes':['hostPath']"},
        {"{'volumes':[{'name':'v','fromTheFuture':{}}]}", "spec.volumes[0].fromTheFuture",
         "'volumeTypes':['*']"},
        {"{'volumes':[{'name':'v','projected':{'sources':[{'clusterTrustBundle':{}}]}}]}",
         "spec.volumes[0].projected.sources[0].clusterTrustBundle",
         "'volumeTypes':['clusterTrustBundle']"},
        {"{'securityContext':{'sysctls':[{'name':'kernel.msgmax'}]}}",
         "spec.securityContext.sysctls[0].name", "'sysctls':['kernel.msgmax']"},
        {"{'initContainers':[{'name':'i','securityContext':{'privileged':true}}]}",
         "spec.initContainers[0].securityContext.privileged", "'privileged':true"},
        {APP("'securityContext':{'capabilities':{'add':['CHOWN','ALL']}}"),
         "spec.containers[0].securityContext.capabilities.add[1]", "'capabilities':['ALL']"},
        {APP("'securityContext':{'seLinuxOptions':{'user':'false'}}"),
         "spec.containers[0].securityContext.seLinuxOptions.user", "'unconfined':true"},
        {APP("'ports':[{'hostPort':0},{'hostPort':80}]"), "spec.containers[0].ports[1].hostPort",
         "'hostPorts':true"},
        {APP("'lifecycle':{'preStop':{'httpGet':{'host':'0'}}}"),
         "spec.containers[0].lifecycle.preStop.httpGet.host", "'probeHosts':true"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        sync_begin(0, NULL);
        sync_put_pod("p", scratch_printf("{'spec':%s}", rows[i].spec));
        world_settle();
        expect_contains(rows[i].field, world_take_events(),
                        scratch_printf("Forbidden: %s: ", rows[i].field));
        expect_json(rows[i].field, world_list(HOST, &RES_PODS), "[]");
        world_expect_quiet(rows[i].field);
        world_end();
        expect_json(rows[i].leave,
                    pod_violations(J("{'isolation':{'pods':{%s}}}", rows[i].leave),
                                   J("%s", rows[i].spec), "spec"),
                    "[]");
    }
}

static void a_forbidden_ephemeral_container_is_held_back(void **state UNUSED)
{
    sync_begin(0, NULL);
    sync_put_pod("p", "{}");
    world_settle();
    world_patch(TENANT, &RES_PODS, "ns/p",
                J("{'spec':{'ephemeralContainers':[{'name':'root','securityContext':"
                  "{'privileged':true}},{'name':'plain'}]}}"));
    world_settle();
    expect_contains("event", world_take_events(), "spec.ephemeralContainers[0].securityContext");
    expect_json("sent", js_select(sync_copy(&RES_PODS, "p"), "spec.ephemeralContainers[].name"),
                "['plain']");
    world_expect_quiet("held back");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(host_names_are_a_stored_format),
        TEST(fields_are_translated),
        TEST(no_reference_keeps_its_name),
        TEST(forbidden_pods_never_reach_the_host_until_allowed),
        TEST(a_forbidden_ephemeral_container_is_held_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
