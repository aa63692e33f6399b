/* What a pod's containers read: tokens, mounted objects, search domains and the downward API. */
#include "dns/searches.h"
#include "model/downward.h"
#include "support/sync_fixture.h"
#include "sync/to_host/pod/refresh.h"
#include "sync/to_host/pod/translate.h"
#include "sync/to_host/service/network.h"

#include <stdio.h>
#include <string.h>

#define MOUNTS                                                                                     \
    "{'spec':{'volumes':[{'name':'c','configMap':{'name':'c'}},"                                   \
    "{'name':'s','projected':{'sources':[{'secret':{'name':'s'}}]}}]}}"

static char subject[64];

static json_t *translated(const char *spec)
{
    return pod_to_host(&syncer, J("{'metadata':{'namespace':'ns','name':'p'},'spec':{%s}}", spec));
}

static void a_token_is_readable_wherever_a_kubelets_would_be(void **state UNUSED)
{
    static const char *const rows[][3] = {
        {"{}", "{}", "[]"},
        {"{'runAsUser':1000}", "{}", "[420]"},
        {"{'runAsUser':1000}", "{'runAsUser':1001}", "[]"},
        {"{}", "{'runAsUser':1000}", "[]"},
        {"{'runAsUser':0}", "{}", "[384]"},
        {"{'runAsUser':1000,'fsGroup':5}", "{}", "[384]"},
    };

    sync_begin(0, NULL);
    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *copy = translated(scratch_printf(
            "'securityContext':%s,'containers':[{'name':'a'},{'name':'b','securityContext':%s}],"
            "'volumes':[{'projected':{'sources':[{'serviceAccountToken':{'path':'t'}}]}}]",
            rows[i][0], rows[i][1]));

        expect_json(rows[i][0],
                    js_select(copy, "spec.volumes[].projected.sources[].secret.items[].mode"),
                    rows[i][2]);
    }
    world_end();
}

static void annotate(int64_t number)
{
    world_patch(TENANT, &RES_PODS, "ns/p",
                J("{'metadata':{'annotations':{'n':'%d'}}}", (int)number));
}

static void begin_mounting(uint64_t seed)
{
    sync_begin(seed, NULL);
    sync_put(&RES_CONFIG_MAPS, "c", "{'data':{'k':'old'}}");
    sync_put(&RES_SECRETS, "s", "{'data':{'k':'AA=='}}");
    world_settle();
    sync_put_pod("p", MOUNTS);
    world_settle();
    world_take_writes();
}

static void annotating_a_pod_touches_its_copy_after_what_it_mounts(void **state UNUSED)
{
    begin_mounting(0);
    annotate(1);
    world_settle();
    expect_text("nothing to read", sync_take_writes(), "");

    world_patch(TENANT, &RES_CONFIG_MAPS, "ns/c", J("{'data':{'k':'new'}}"));
    annotate(2);
    world_settle();
    expect_text("at once", sync_take_writes(), "PATCH host configmaps c-ns; PATCH host pods p-ns");

    world_patch(TENANT, &RES_SECRETS, "ns/s", J("{'data':{'k':'AQ=='}}"));
    world_settle();
    expect_text("an edit alone", sync_take_writes(), "PATCH host secrets s-ns");
    world_expect_quiet("an edit alone");
    annotate(3);
    world_settle();
    expect_text("later", sync_take_writes(), "PATCH host pods p-ns");
    world_expect_quiet("later");
    world_end();
}

static void a_copy_without_the_record_is_left_until_the_pod_is_annotated(void **state UNUSED)
{
    EACH_SEED (seed, 0, 20) {
        begin_mounting(seed);
        world_patch(HOST, &RES_PODS, sync_host_key("p"),
                    J("{'metadata':{'annotations':{'" ANNOTATION_MOUNTED "':null}}}"));
        world_expect_quiet("older copy");
        assert_null(obj_annotation(sync_copy(&RES_PODS, "p"), ANNOTATION_MOUNTED));
        annotate(1);
        world_run_for(MINUTE);
        assert_non_null(obj_annotation(sync_copy(&RES_PODS, "p"), ANNOTATION_MOUNTED));
        world_expect_quiet("annotated");
        world_end();
    }
}

static void search_domains_leave_out_the_hosts_cluster(void **state UNUSED)
{
    static const char *const rows[][3] = {
        {"{}", "search t.svc.big.k8s svc.big.k8s big.k8s Corp.Example. lan",
         "['corp.example','lan']"},
        {"{}", "search . under_score.example t.svc.cluster.local", "[]"},
        {"{'dns':{'resolvers':[]}}", "search lan", "[]"},
        {"{'dns':{'searches':['given']}}", "search lan", "['given']"},
        {"{'dns':{'searches':[]}}", "search lan", "[]"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *config =
            js_merge_patch(J("{'dns':{'zone':'cluster.local'}}"), J("%s", rows[i][0]));
        const char *file = scratch_printf("nameserver 192.0.2.1\n%s\n", rows[i][1]);
        struct dns_settings settings = dns_settings_from(config, file, J("[]"), "10.96.0.53");

        expect_json(rows[i][1], dns_searches(&settings, config, file), rows[i][2]);
    }
}

static json_t *searches_with(size_t count, int width)
{
    json_t *own = json_array();

    for (size_t i = 0; i < count; i++)
        js_add_str(own, scratch_printf("%0*zu", width, i));
    return js_get(translated(scratch_printf("'dnsConfig':{'searches':%s}", js_dump(own))),
                  "spec.dnsConfig.searches");
}

static void a_pod_searches_the_nodes_domains_before_its_own_within_the_limits(void **state UNUSED)
{
    const struct host_network network = {.searches = J("['lan','0']")};

    sync_begin(0, NULL);
    syncer.network = &network;
    expect_json("order", searches_with(2, 1),
                "['ns.svc.cluster.local','svc.cluster.local','cluster.local','lan','0','1']");
    assert_int_equal(json_array_size(searches_with(32, 2)), 32);
    assert_in_range(strlen(js_join(searches_with(10, 203), " ")), 2048 - 204, 2048);
    syncer.network = NULL;
    world_end();
}

static void downward_files_escape_what_cannot_be_printed(void **state UNUSED)
{
    expect_text("escapes",
                downward_format_map(
                    J("{'k':'\\u00e9\\u0085\\u00a0\\u200b\\u4e16\\ud83d\\ude00\\udb40\\udc01.'}")),
                "k=\"\u00e9\\u0085\\u00a0\\u200b\u4e16\U0001f600\\U000e0001.\"");
}

static void annotations_for_the_tenants_own_monitoring_cause_no_warning(void **state UNUSED)
{
    sync_begin(0, NULL);
    sync_put_pod("p", "{'metadata':{'annotations':{'prometheus.io/scrape':'true',"
                      "'k8s.grafana.com/job':'a'}}}");
    world_settle();
    expect_text("events", world_take_events(), "");
    assert_null(obj_annotation(sync_copy(&RES_PODS, "p"), "prometheus.io/scrape"));
    world_end();
}

static void note_subject(struct world_request *request)
{
    if (text_eq(request->plural, "events") && text_eq(request->method, "POST"))
        (void)snprintf(subject, sizeof subject, "%s", js_str(request->body, "involvedObject.uid"));
}

static void an_event_that_comes_after_its_pod_has_gone_is_shown(void **state UNUSED)
{
    sync_begin(0, NULL);
    sync_put_pod("p", "{}");
    world_settle();

    const char *uid = obj_uid(world_get(TENANT, &RES_PODS, "ns/p"));
    json_t *event = obj_new(&RES_EVENTS, WORLD_HOST_NAMESPACE, "late.1");
    js_set(event, "involvedObject", obj_reference(sync_copy(&RES_PODS, "p")));
    js_set_str(event, "reason", "FailedPreStopHook");
    world_delete(TENANT, &RES_PODS, "ns/p", 0);
    world_delete(HOST, &RES_PODS, sync_host_key("p"), 0);
    world_settle();
    sync_put_pod("p", "{}");
    world_settle();
    world.hook = note_subject;
    world_put(HOST, &RES_EVENTS, event);
    world_settle();
    expect_text("subject", subject, uid);
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_token_is_readable_wherever_a_kubelets_would_be),
        TEST(annotating_a_pod_touches_its_copy_after_what_it_mounts),
        TEST(a_copy_without_the_record_is_left_until_the_pod_is_annotated),
        TEST(search_domains_leave_out_the_hosts_cluster),
        TEST(a_pod_searches_the_nodes_domains_before_its_own_within_the_limits),
        TEST(downward_files_escape_what_cannot_be_printed),
        TEST(annotations_for_the_tenants_own_monitoring_cause_no_warning),
        TEST(an_event_that_comes_after_its_pod_has_gone_is_shown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
