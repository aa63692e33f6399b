/* What a node gives a pod: variables, volumes' recipes, names and resolver settings. */
#include "node/container/environment.h"
#include "node/pod/network.h"
#include "node/volume/desired.h"
#include "node/volume/inputs.h"
#include "support/expect.h"

#include <string.h>

static struct pod_facts facts_for(const char *spec)
{
    return (struct pod_facts){
        J("{'metadata':{'name':'p','namespace':'n','labels':{'a':'b'}},'spec':{%s},"
          "'status':{'podIPs':[{'ip':'10.0.0.5'},{'ip':'fd00::5'}]}}",
          spec),
        J("{'cpu':'2','memory':'1Gi'}"),
        J("{'c':{'metadata':{'name':'c','namespace':'n'},'data':{'K':'map','S':'map'},"
          "'binaryData':{'B':'AAE='}}}"),
        J("{'s':{'data':{'K':'c2VjcmV0'}},'binary':{'data':{'K':'/wA='}}}"),
        J("{'S':'service'}"),
        J("{'v/token':'jwt'}"),
        J("{'v':{'spec':{'local':{'path':'/disk'}}}}"),
    };
}

static void references_are_expanded_as_upstream_does(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"$(A)-$(A)", "1-1"},   {"$(NONE)", "$(NONE)"}, {"$$(A)", "$(A)"}, {"$$$(A)", "$1"},
        {"$A $", "$A $"},       {"$(A", "$(A"},         {"$()", "$()"},    {"$(REF)", "$(A)"},
        {"$($(A))", "$($(A))"}, {"$(A)$($$", "1$($"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i][0], environment_expand(rows[i][0], J("{'A':'1','REF':'$(A)'}")),
                    rows[i][1]);
}

#define FROM(source) "'env':[{'name':'X','valueFrom':{" source "}}]"

static void variables_come_from_each_source_in_order(void **state UNUSED)
{
    static const struct {
        const char *container, *want, *error;
    } rows[] = {
        {"'env':[{'name':'X','value':'$(S) $(Y)'},{'name':'Y','value':'$(X)!'}]",
         "{'S':'service','X':'service $(Y)','Y':'service $(Y)!'}"},
        {"'envFrom':[{'configMapRef':{'name':'c'}},{'secretRef':{'name':'s'}}]",
         "{'S':'map','K':'secret'}"},
        {"'envFrom':[{'prefix':'P','secretRef':{'name':'s'}}],'env':[{'name':'PK'}]",
         "{'S':'service','PK':''}"},
        {FROM("'fieldRef':{'fieldPath':'status.podIPs'}"),
         "{'S':'service','X':'10.0.0.5,fd00::5'}"},
        {FROM("'resourceFieldRef':{'resource':'limits.memory','divisor':'1M'}"),
         "{'S':'service','X':'1074'}"},
        {"'resources':{'requests':{'cpu':'250m'}}," FROM(
             "'resourceFieldRef':{'resource':'requests.cpu','divisor':'0'}"),
         "{'S':'service','X':'1'}"},
        {FROM("'secretKeyRef':{'name':'none','key':'K','optional':true}"), "{'S':'service'}"},
        {FROM("'secretKeyRef':{'name':'none','key':'K'}"), NULL, "secret \"none\" not found"},
        {FROM("'configMapKeyRef':{'name':'c','key':'B'}"), NULL,
         "couldn't find key B in ConfigMap n/c"},
        {FROM("'secretKeyRef':{'name':'binary','key':'K'}"), NULL, "is not text"},
        {FROM("'fileKeyRef':{'key':'K'}"), NULL, "no value for X"},
        {FROM("'fileKeyRef':{'key':'K','optional':true}"), "{'S':'service'}"},
    };
    const struct pod_facts facts = facts_for("");

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct err err = {0};

        expect_json(rows[i].container, environment_of(&facts, J("{%s}", rows[i].container), &err),
                    rows[i].want);
        if (rows[i].error)
            expect_contains(rows[i].container, err.text, rows[i].error);
    }
}

#define TOKEN "'projected':{'sources':[{'serviceAccountToken':{'path':'token'}}]}"
#define GROUP "'securityContext':{'fsGroup':5}"

static void each_kind_of_volume_has_its_recipe(void **state UNUSED)
{
    static const struct {
        const char *spec, *volume, *part, *want, *error;
    } rows[] = {
        {GROUP, "'emptyDir':{}", "", "{'name':'v','group':5}"},
        {"", "'emptyDir':{'medium':'Memory','sizeLimit':'1Ki'}", "memory", "1024"},
        {"'containers':[{'resources':{'limits':{'memory':'3k'}}}]",
         "'emptyDir':{'medium':'Memory','sizeLimit':'1Mi'}", "memory", "3000"},
        {"'containers':[{'resources':{'limits':{'memory':'3k'}}},{}]",
         "'emptyDir':{'medium':'Memory'}", "memory", "1073741824"},
        {"", "'configMap':{'name':'c','defaultMode':256,'items':[{'key':'B','path':'x/y'}]}", "",
         "{'name':'v','files':{'x/y':{'data':'AAE=','mode':256}}}"},
        {"", "'secret':{'secretName':'s'}", "files", "{'K':{'data':'c2VjcmV0','mode':420}}"},
        {"", "'secret':{'secretName':'none','optional':true}", "files", "{}"},
        {"",
         "'downwardAPI':{'items':[{'path':'l','mode':0,'fieldRef':{'fieldPath':'metadata.labels'}}]"
         "}",
         "files", "{'l':{'data':'YT0iYiI=','mode':0}}"},
        {"'containers':[{}]", TOKEN, "files.token", "{'data':'and0','mode':420}"},
        {"'securityContext':{'runAsUser':7},'containers':[{}]", TOKEN, "files.token",
         "{'data':'and0','mode':384,'user':7}"},
        {"'containers':[{'securityContext':{'runAsUser':7}},{}]", TOKEN, "files.token.mode", "420"},
        {GROUP, "'hostPath':{'path':'/x'}", "", "{'name':'v','path':'/x','hostType':''}"},
        {GROUP, "'persistentVolumeClaim':{'claimName':'c'}", "group", "5"},
        {GROUP, "'persistentVolumeClaim':{'claimName':'c','readOnly':true}", "group", NULL},
        {"", "'hostPath':{'path':'/x/../y'}", "", NULL, "must not contain '..'"},
        {"", "'configMap':{'name':'none'}", "", NULL, "configmap \"none\" not found"},
        {"", "'secret':{'secretName':'s','items':[{'key':'no','path':'p'}]}", "", NULL,
         "non-existent secret key: no"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct pod_facts facts = facts_for(rows[i].spec);
        struct err err = {0};
        const json_t *recipe = volume_desired(&facts, J("{'name':'v',%s}", rows[i].volume), &err);

        expect_json(rows[i].volume, js_get(recipe, rows[i].part), rows[i].want);
        expect_contains(rows[i].volume, err.text, rows[i].error ? rows[i].error : "");
        assert_int_equal(!recipe, !!rows[i].error);
    }
}

static void what_the_node_lacks_is_named_if_it_is_mounted(void **state UNUSED)
{
    const char *pod = "{'spec':{'volumes':[{'name':'v',%s}],"
                      "'containers':[{'volumeMounts':[{'name':'%s'}]}]}}";

    expect_contains("nfs", volumes_unsupported(J(pod, "'nfs':{}", "v")), "no nfs volumes");
    assert_null(volumes_unsupported(J(pod, "'csi':{}", "v")));
    expect_contains(
        "bundle",
        volumes_unsupported(J(pod, "'projected':{'sources':[{'clusterTrustBundle':{}}]}", "v")),
        "clusterTrustBundle");
    assert_null(volumes_unsupported(J(pod, "'nfs':{}", "other")));
    assert_null(volumes_unsupported(J(pod, TOKEN, "v")));
    expect_contains("bound", volume_bound_unsupported(J("{'spec':{'nfs':{}}}")), "but csi, local");
    assert_null(volume_bound_unsupported(J("{'spec':{'csi':{},'mountOptions':['sync']}}")));
    assert_null(volume_bound_unsupported(J("{'spec':{'local':{}}}")));
}

static int64_t renewal_of(int64_t granted, int64_t requested)
{
    const char *claims = js_dump(J("{'iat':1000,'exp':%d}", 1000 + (int)granted));
    const char *payload = text_replace(text_base64(claims, strlen(claims)), "=", "");

    return volume_token_renewal(scratch_printf("e30.%s.c2ln", payload), requested) / SECOND - 1000;
}

static void a_token_is_renewed_at_four_fifths_of_its_life(void **state UNUSED)
{
    assert_int_equal(renewal_of(600, 600), 480);
    assert_int_equal(renewal_of(31536000, 3607), 2885);
    assert_int_equal(renewal_of(3600, 7200), 2880);
    assert_int_equal(renewal_of(31536000, 31536000), 86400);
    assert_int_equal(volume_token_renewal("rubbish", 600), 0);
}

#define MACHINE "nameserver 1.1.1.1\nsearch lan. cl\noptions edns0 ndots:2\n"
#define OWN "'servers':['1.1.1.1'],'searches':['lan','cl'],'options':['edns0','ndots:2']"
#define CLUSTER "'servers':['10.0.0.10'],'searches':['n.svc.cl','svc.cl','cl','lan']"

static void the_dns_policy_decides_the_resolver(void **state UNUSED)
{
    static const char *const rows[][3] = {
        {"'dnsPolicy':'ClusterFirst'", MACHINE, "{" CLUSTER ",'options':['ndots:5']}"},
        {"'dnsPolicy':'ClusterFirst','hostNetwork':true", MACHINE, "{" OWN "}"},
        {"'dnsPolicy':'ClusterFirstWithHostNet','hostNetwork':true,"
         "'dnsConfig':{'options':[{'name':'ndots','value':'1'},{'name':'rotate'}]}",
         MACHINE, "{" CLUSTER ",'options':['ndots:1','rotate']}"},
        {"'dnsPolicy':'Default'", "", "{'servers':['127.0.0.1'],'searches':['.'],'options':[]}"},
        {"'dnsPolicy':'None','dnsConfig':{'nameservers':['::1','::1']}", MACHINE,
         "{'servers':['::1'],'searches':[],'options':[]}"},
    };
    const struct node_options options = {.cluster_dns = J("['10.0.0.10']"), .cluster_domain = "cl"};

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_json(rows[i][0],
                    pod_network_dns_from(&options, facts_for(rows[i][0]).pod, rows[i][1]),
                    rows[i][2]);
}

static void a_host_name_fits_the_kernel(void **state UNUSED)
{
    const struct node node = {.options.cluster_domain = "cl"};
    const char *full = "{'metadata':{'name':'%s','namespace':'n'},"
                       "'spec':{'subdomain':'s','setHostnameAsFQDN':true}}";
    const char *long_name = scratch_printf("%061d-.rest", 0);
    struct err err;

    expect_text("full", pod_network_hostname(&node, J(full, "p"), &err), "p.s.n.svc.cl");
    expect_text("cut",
                pod_network_hostname(&node, J("{'metadata':{'name':'%s'}}", long_name), &err),
                scratch_printf("%061d", 0));
    expect_text(
        "override",
        pod_network_hostname(&node, J("{'spec':{'hostname':'h','hostnameOverride':'a.b'}}"), &err),
        "a.b");
    assert_null(pod_network_hostname(&node, J(full, long_name), &err));
    expect_contains("too long", err.text, "64 characters is the max, 72");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(references_are_expanded_as_upstream_does),
        TEST(variables_come_from_each_source_in_order),
        TEST(each_kind_of_volume_has_its_recipe),
        TEST(what_the_node_lacks_is_named_if_it_is_mounted),
        TEST(a_token_is_renewed_at_four_fifths_of_its_life),
        TEST(the_dns_policy_decides_the_resolver),
        TEST(a_host_name_fits_the_kernel),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
