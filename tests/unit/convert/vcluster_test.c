/* vCluster's keys, and the settings and notes that they become. */
#include "convert/vcluster.h"

#include "convert/keys.h"
#include "spec/settings.h"
#include "spec/settle.h"
#include "support/expect.h"

#include <string.h>

/* `value` is YAML for the key at `path`. `notes` has a part of each, with bars between. */
struct row {
    const char *path, *value, *settings, *notes;
};

static json_t *convert(const char *text, struct err *err)
{
    struct yaml_tree tree;

    assert_true(yaml_parse(&tree, text, strlen(text), err));
    return vcluster_convert(&tree, err);
}

static const char *nested(const char *path, const char *value)
{
    const char *key = text_next(&path, '.');

    return key ? scratch_printf("{%s: %s}", key, nested(path, value)) : value;
}

static void check(const struct row *rows, size_t count)
{
    for (const struct row *row = rows; row < rows + count; row++) {
        const char *text = nested(row->path, row->value), *due = row->notes ? row->notes : "";
        struct err err;
        const json_t *result = convert(text, &err);

        expect_json(text, js_get(result, "settings"), row->settings);
        assert_non_null(
            settle_choice(&(struct settings_choice){js_get(result, "settings"), true}, NULL, &err));
        JS_EACH (note, js_get(result, "notes")) {
            const char *part = text_next(&due, '|');

            expect_contains(text,
                            scratch_printf("%s %s", js_str(note, "key"), js_str(note, "message")),
                            part ? part : "(no further note)");
        }
        expect_text(text, due, "");
        assert_int_equal(count_in(js_dump(result), "hunter2"), 0);
    }
}

static void the_control_plane_becomes_the_tenants_pod(void **state UNUSED)
{
    static const struct row rows[] = {
        {"controlPlane.distro.k8s", "{enabled: true, image: {tag: v1.33.2-fips}}",
         "{'kubeVersion':'1.33.2'}"},
        {"controlPlane.distro.k8s", "{version: v1.34.1, image: {tag: v1.33.2}}",
         "{'kubeVersion':'1.34.1'}"},
        {"controlPlane.distro.k8s.version", "1.30", "{}", "must be a version such as v1.34.3"},
        {"controlPlane.distro.k8s.version", "v1.27.1", "{}", "kubeVersion must be 1.30 or later"},
        {"controlPlane.distro.k8s.apiServer.extraArgs",
         "[--event-ttl=5m, --audit-log-path=/a, --token-auth-file=/b]",
         "{'config':{'apiServer':{'extraArgs':['--event-ttl=5m']}}}",
         "[1] has no equal|[2] has no equal"},
        {"controlPlane.advanced.virtualScheduler.enabled", "true",
         "{'config':{'scheduler':{'enabled':true}}}"},
        {"controlPlane.statefulSet.resources.requests.memory", "3Gi",
         "{'pod':{'resources':{'limits':{'memory':'3Gi'},'requests':{'memory':'3Gi'}}}}"},
        {"controlPlane.statefulSet.persistence.volumeClaim",
         "{enabled: auto, size: 9Gi, storageClass: fast, retentionPolicy: Retain}",
         "{'deletionPolicy':'Retain','storage':{'className':'fast','size':'9Gi'}}"},
        {"controlPlane.statefulSet.pods.labels", "{a.b/c: d}", "{'pod':{'labels':{'a.b/c':'d'}}}"},
        {"controlPlane.statefulSet.highAvailability.replicas", "3", "{}", "replicas need an etcd"},
        {"controlPlane",
         "{statefulSet: {highAvailability: {replicas: 3}}, backingStore: {etcd: {external: "
         "{enabled: true, endpoint: 'a:2379,b:2379', tls: {caFile: /ca}}}}}",
         "{'etcd':{'servers':['https://a:2379','https://b:2379']},'replicas':3}",
         "tls has no equal"},
        {"controlPlane.backingStore.database.external",
         "{enabled: true, dataSource: 'mysql://a:hunter2@b'}", "{}",
         "database.external has no equal"},
        {"controlPlane.advanced.serviceAccount.imagePullSecrets", "[{name: a}, {name: b}]",
         "{'imagePullSecrets':['a','b']}"},
    };

    check(rows, COUNT(rows));
}

static void the_api_stays_as_open_as_it_was(void **state UNUSED)
{
    static const struct row rows[] = {
        {"controlPlane.ingress",
         "{enabled: true, host: a.test, spec: {ingressClassName: x, tls: []}}",
         "{'expose':{'ingress':{'className':'x','host':'a.test'}}}"},
        {"controlPlane.ingress", "{enabled: false, host: a.test}", "{}"},
        {"controlPlane.ingress", "{enable: true, host: a.test}", "{}", "lacks enabled: true"},
        {"controlPlane.tlsRoute",
         "{enabled: true, host: a.test, parentRefs: [{namespace: g, name: p, sectionName: tls}, "
         "{name: q}]}",
         "{'expose':{'tlsRoute':{'gateway':'g/p','host':'a.test','sectionName':'tls'}}}",
         "parentRefs[1] has no equal"},
        {"controlPlane.tlsRoute", "{enabled: true, host: a.test}", "{}", "must name a Gateway"},
        {"controlPlane.proxy.extraSANs", "[a.test, $HOST, 10.0.0.1]",
         "{'expose':{'names':['a.test','10.0.0.1']}}", "[1] is left out"},
        {"exportKubeConfig",
         "{secret: {name: a, namespace: ''}, additionalSecrets: [{name: b, namespace: c, context: "
         "d}]}",
         "{'publish':{'secrets':[{'name':'a'},{'name':'b','namespace':'c'}]}}",
         "[0].context has no equal"},
        {"exportKubeConfig.additionalSecrets", "[{name: b, serviceAccount: {clusterRole: view}}]",
         "{}", "an administrator's"},
        {"exportKubeConfig", "{secret: {name: a}, serviceAccount: {name: v}}", "{}",
         "an administrator's|connect --role"},
    };

    check(rows, COUNT(rows));
}

static void syncing_and_policies_become_the_configuration(void **state UNUSED)
{
    static const struct row rows[] = {
        {"sync.toHost",
         "{pods: {enabled: true}, secrets: {all: false}, namespaces: {enabled: false}}", "{}"},
        {"experimental.deploy.vcluster",
         "{manifests: '{apiVersion: v1, kind: Namespace, metadata: {name: a}}', helm: [{a: b}]}",
         "{'config':{'manifests':{'vcluster':{'content':"
         "'{apiVersion: v1, kind: Namespace, metadata: {name: a}}'}}}}",
         "helm has no equal: render those"},
        {"sync.toHost.services.enabled", "false", "{}", "services.enabled has no equal"},
        {"sync.toHost.ingresses.enabled", "true", "{'config':{'sync':{'ingresses':true}}}",
         "needs more: grant their host names"},
        {"sync.toHost.ingresses.enabled", "'false'", "{'config':{'sync':{'ingresses':false}}}"},
        {"sync.toHost.ingresses.enabled", "maybe", "{}", "must be true or false"},
        {"sync.toHost.pods.hybridScheduling", "{enabled: true, hostSchedulers: [s]}",
         "{'config':{'isolation':{'pods':{'schedulers':['s']}}}}"},
        {"sync.fromHost.nodes", "{enabled: true, selector: {labels: {pool: a}}}",
         "{'config':{'pods':{'nodeSelector':{'pool':'a'}}}}"},
        {"sync.fromHost.secrets",
         "{enabled: true, mappings: {byName: {/a: n/a, 'x/*': 'n/*', x/b: n/b}}}",
         "{'config':{'fromHost':{'secrets':[{'from':'a','to':'n/a'},{'from':'x/b','to':'n/b'}]}}}",
         "x/* has no equal|x/b needs more"},
        {"networking.replicateServices",
         "{fromHost: [{from: db, to: db}], toHost: [{from: a/b, to: b}]}",
         "{'config':{'fromHost':{'services':[{'from':'db','to':'default/db'}]}}}",
         "toHost has no equal"},
        {"policies.resourceQuota", "{enabled: auto, quota: {pods: 9, limits.cpu: 8, cpu: null}}",
         "{'quota':{'hard':{'limits.cpu':8,'pods':9}}}", "limits.cpu needs more"},
        {"policies.podSecurityStandard", "baseline", "{}"},
        {"policies.podSecurityStandard", "privileged", "{}", "config.isolation.pods"},
    };

    check(rows, COUNT(rows));
}

static void schedules_carry_over(void **state UNUSED)
{
    static const struct row rows[] = {
        {"sleep.auto",
         "{afterInactivity: 2h, timezone: UTC, schedule: 0 19 * * *, wakeup: {schedule: 0 7 * * "
         "*}, exclude: {selector: {labels: {a: b}}}}",
         "{'config':{'hibernation':{'after':'2h','schedule':'CRON_TZ=UTC 0 19 * * "
         "*','wakeSchedule':'CRON_TZ=UTC 0 7 * * *'}}}",
         "exclude has no equal"},
        {"sleepMode", "{enabled: true, timeZone: UTC, autoSleep: {schedule: 0 19 * * *}}",
         "{'config':{'hibernation':{'schedule':'CRON_TZ=UTC 0 19 * * *'}}}"},
        {"sleepMode", "{enabled: false, autoSleep: {afterInactivity: 2h}}", "{}"},
        {"snapshots.auto",
         "{schedule: 0 3 * * *, timezone: UTC, retention: {maxSnapshots: 4, period: 9}, storage: "
         "{type: s3, s3: {url: 's3://b/p', credential: {secretName: s, secretNamespace: ns}}}}",
         "{'config':{'backup':{'keep':4,'schedule':'CRON_TZ=UTC 0 3 * * "
         "*','secret':'ns/s','url':'s3://b/p'}}}",
         "period is left out"},
        {"snapshots.auto",
         "{retention: {period: 2}, storage: {type: s3, s3: {url: "
         "'s3://b/p?secret-access-key=hunter2'}}}",
         "{'config':{'backup':{'keepFor':'48h','url':'s3://b/p'}}}", "needs more"},
        {"snapshots.auto", "{schedule: 0 3 * * *, storage: {type: oci, oci: {password: hunter2}}}",
         "{}", "only to S3"},
    };

    check(rows, COUNT(rows));
}

static void nothing_is_dropped_in_silence(void **state UNUSED)
{
    static const struct row rows[] = {
        {"", "{}", "{}"},
        {"", "{sync: null, plugins: {}, deploy: {a: []}}", "{}"},
        {"", "{sync: {}, snyc: {a: false}}", "{}", "snyc has no equal"},
        {"sync", "[1]", "{}", "must be a mapping"},
        {"sync", "{toHost.ingresses.enabled: true}", "{}", "each part as a key of its own"},
        {"controlPlane.ingress", "true", "{}", "lacks enabled: true"},
        {"controlPlane.proxy.extraSANs", "a.test", "{}", "must be a list"},
    };
    struct err err;

    check(rows, COUNT(rows));
    expect_json("lines",
                js_select(convert("sync:\n  a: 1\n\n  toHost:\n    b: 2\n", &err), "notes[].line"),
                "[2,5]");
}

static void another_sort_of_document_is_refused(void **state UNUSED)
{
    static const struct {
        const char *text, *error;
    } rows[] = {
        {"# nothing", "it is empty"},
        {"[sync]", "none of a vcluster.yaml's keys"},
        {"{apiVersion: v1, kind: Pod}", "none of a vcluster.yaml's keys"},
        {"{sync: {ingresses: {enabled: true}}, syncer: {extraArgs: []}}",
         "vcluster convert config"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct err err;

        assert_null(convert(rows[i].text, &err));
        expect_contains(rows[i].text, err.text, rows[i].error);
    }
}

static bool is_setting(const char *key)
{
    const struct config_row *row = settings_schema();

    key = text_replace(key, "manifests.vcluster", "manifests.*");
    while (row->path && !(text_starts(row->path, key) && strchr(".[", row->path[strlen(key)])))
        row++;
    return row->path != NULL;
}

static void each_rule_names_settings_that_exist(void **state UNUSED)
{
    for (const struct key_rule *rule = keys_rules(); rule->names; rule++) {
        const char *rest = text_replace(rule->advice ? rule->advice : "", ",", "");

        if (rule->to && !is_setting(rule->to))
            fail_msg("%s is no setting", rule->to);
        for (const char *word; (word = text_next(&rest, ' '));)
            if (text_starts(word, "config.") && !is_setting(word))
                fail_msg("%s is no setting", word);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_control_plane_becomes_the_tenants_pod),
        TEST(the_api_stays_as_open_as_it_was),
        TEST(syncing_and_policies_become_the_configuration),
        TEST(schedules_carry_over),
        TEST(nothing_is_dropped_in_silence),
        TEST(another_sort_of_document_is_refused),
        TEST(each_rule_names_settings_that_exist),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
