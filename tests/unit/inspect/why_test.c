/* Diagnoses of made-up tenants. */
#include "inspect/why/why.h"

#include "base/buf.h"
#include "contract/names.h"
#include "support/expect.h"

#define CONTAINERS "'containers':[{'name':'app','image':'web:1'}]"
#define POD_WITH(spec, status)                                                                     \
    "{'kind':'Pod','spec':{'restartPolicy':'Always'," CONTAINERS spec "},'status':{" status "}}"
#define PENDING "'phase':'Pending'"
#define WAITS(reason, message)                                                                     \
    PENDING ",'conditions':[{'type':'PodScheduled','status':'False','reason':'" reason             \
            "','message':'" message "'}]"
#define PLACED "'conditions':[{'type':'PodScheduled','status':'True'}]"
#define APP(phase, fields)                                                                         \
    "'phase':'" phase "'," PLACED ",'containerStatuses':[{'name':'app'," fields "}]"
#define STATE(name, fields) "'state':{'" name "':{" fields "}}"
#define LOOPS(exit)                                                                                \
    STATE("waiting", "'reason':'CrashLoopBackOff'") ",'lastState':{'terminated':{" exit "}}"
#define READY "'phase':'Running','conditions':[{'type':'Ready','status':'True'}]"
#define EVENT(uid, reason, message)                                                                \
    "{'kind':'Event','type':'Warning','reason':'" reason "','message':'" message                   \
    "','involvedObject':{'uid':'" uid "','fieldPath':'spec.containers{app}'}}"
#define NAMED(kind, name, fields) "{'kind':'" kind "','metadata':{'name':'" name "'}" fields "}"
#define CHILD(kind, name, owner, fields)                                                           \
    "{'kind':'" kind "','metadata':{'name':'" name "','labels':{'app':'x'},"                       \
    "'ownerReferences':[{'controller':true,'uid':'" owner "'}]}," fields "}"
#define DEFAULTED(cpu)                                                                             \
    "{'metadata':{'annotations':{'kubernetes.io/limit-ranger':'set'},'ownerReferences':[{'name':"  \
    "'sublet-running'}]},'spec':{'containers':[{'name':'app','image':'web:1','resources':{"        \
    "'requests':{'cpu':'" cpu "'}}}]}}"
#define SELECTS "'selector':{'matchLabels':{'app':'x'}}"
#define CRASHING "'spec':{" CONTAINERS "},'status':{" APP("Running", LOOPS("'exitCode':3")) "}"
#define MOUNTS ",'initContainers':[{'name':'i','volumeMounts':[{'name':'v'}]}]"
#define USES_CLAIM ",'volumes':[{'name':'v','persistentVolumeClaim':{'claimName':'data'}}]"

/* An object is called "x" unless it says otherwise, and its UID is its name. Each pod has a copy:
 * itself, with `on_host` merged over it. */
struct row {
    const char *name, *objects, *want, *on_host;
};

#define NO_COPY "null"

struct clusters {
    json_t *tenant, *host;
};

static json_t *list(void *arg, const struct why_query *query)
{
    const struct clusters *clusters = arg;
    const json_t *all = query->on_host ? clusters->host : clusters->tenant;
    json_t *found = json_array();

    JS_EACH (object, all)
        if (js_is(object, "kind", query->resource->kind) &&
            (!query->resource->namespaced || !query->namespace ||
             text_eq(obj_namespace(object), query->namespace)) &&
            (!query->name || text_eq(obj_name(object), query->name)) &&
            (!query->keep || query->keep(object, query->arg)))
            json_array_append(found, object);
    return all ? found : NULL;
}

static json_t *copy_of(const json_t *pod, const char *changes)
{
    json_t *copy = js_merge_patch(pod, J("%s", changes ? changes : "{}"));

    js_set_str(copy, "metadata.namespace", "sublet-blue");
    js_set_str(copy, "metadata.name", names_host("blue", obj_namespace(pod), obj_name(pod)));
    obj_set_label(copy, LABEL_TENANT, "blue");
    obj_set_annotation(copy, ANNOTATION_NAMESPACE, obj_namespace(pod));
    obj_set_annotation(copy, ANNOTATION_NAME, obj_name(pod));
    if (!obj_annotation(copy, ANNOTATION_UID))
        obj_set_annotation(copy, ANNOTATION_UID, obj_uid(pod));
    return copy;
}

static struct why_source source_of(const char *objects, const char *on_host)
{
    struct clusters *clusters = scratch_alloc(sizeof *clusters);

    *clusters = (struct clusters){json_array(), json_array()};
    json_array_append(
        clusters->host,
        J("{'kind':'LimitRange','metadata':{'namespace':'sublet-blue','name':'sublet'},"
          "'spec':{'limits':[{'defaultRequest':{'cpu':'10m'}}]}}"));
    JS_EACH (given, J("[%s]", objects)) {
        json_t *object = js_merge_patch(J("{'metadata':{'namespace':'ns','name':'x'}}"), given);

        js_set_str(object, "metadata.uid", obj_name(object));
        json_array_append(clusters->tenant, object);
        if (js_is(object, "kind", "Pod") && !text_eq(on_host, NO_COPY))
            json_array_append(clusters->host, copy_of(object, on_host));
    }
    return (struct why_source){"blue", "sublet-blue", list, clusters};
}

static json_t *diagnose(const char *objects, const char *on_host)
{
    struct why_source source = source_of(objects, on_host);

    return why_diagnose(&source, json_array_get(((struct clusters *)source.arg)->tenant, 0));
}

static void check(const struct row *rows, size_t count, const char *part, bool ready)
{
    for (const struct row *row = rows; row < rows + count; row++) {
        const json_t *diagnosis = diagnose(row->objects, row->on_host);
        AUTO_BUF struct buf got = {0};

        JS_EACH (entry, js_get(diagnosis, part)) {
            buf_printf(&got, "%s%s: %s", got.len ? " | " : "", js_str(entry, "reason"),
                       js_str(entry, "message"));
            assert_true(*js_str(entry, "remedy"));
        }
        expect_text(row->name, buf_str(&got), row->want);
        expect_json(row->name, js_get(diagnosis, "ready"), ready ? "true" : "false");
    }
}

static void pods_are_stuck_for_their_true_cause(void **state UNUSED)
{
    static const struct row rows[] = {
        {"refusal", POD_WITH("", WAITS("HostRefused", "exceeded quota")),
         "HostRefused: the host refuses it: exceeded quota", NO_COPY},
        {"scheduler", POD_WITH("", WAITS("Unschedulable", "0/1: Insufficient cpu. preemption: no")),
         "Unschedulable: no node fits it: 0/1: Insufficient cpu."},
        {"not synced", POD_WITH("", PENDING), "NotSynced: sublet has not sent it to the host yet",
         NO_COPY},
        {"namesake", POD_WITH("", PENDING),
         "Namesake: an earlier pod of this name is still on the host",
         "{'metadata':{'annotations':{'sublet.dev/uid':'old'}}}"},
        {"the host's gate", POD_WITH("", PENDING),
         "SchedulingGated: the host holds it with the scheduling gate queue",
         "{'spec':{'schedulingGates':[{'name':'queue'}]}}"},
        {"only what is required, mounted and absent",
         POD_WITH(",'imagePullSecrets':[{'name':'pull'}]" MOUNTS ",'volumes':["
                  "{'name':'v','configMap':{'name':'a'}},{'name':'idle','configMap':{'name':'d'}},"
                  "{'name':'v','configMap':{'name':'b','optional':true}},"
                  "{'name':'v','secret':{'secretName':'c'}}]",
                  PENDING "," PLACED) "," NAMED("Secret", "c", ""),
         "MissingReference: ConfigMap a does not exist"},
        {"a running pod has read its ConfigMap",
         POD_WITH(MOUNTS ",'volumes':[{'name':'v','configMap':{'name':'a'}}]",
                  APP("Running", LOOPS("'exitCode':3"))),
         "Crashed: container app exits with code 3"},
        {"a pull lacks its Secret",
         POD_WITH(",'imagePullSecrets':[{'name':'pull'}]",
                  APP("Pending", STATE("waiting", "'reason':'ErrImagePull'"))),
         "MissingReference: Secret pull does not exist"},
        {"the pull's error, not the back-off",
         POD_WITH("", APP("Pending", STATE("waiting", "'reason':'ImagePullBackOff'"))) "," EVENT(
             "x", "Failed", "Failed to pull: 404"),
         "ImagePullBackOff: container app cannot pull web:1: Failed to pull: 404"},
        {"a claim's class",
         POD_WITH(USES_CLAIM, WAITS("Unschedulable", "unbound PersistentVolumeClaims")) "," NAMED(
             "PersistentVolumeClaim", "data", ",'spec':{'storageClassName':'gold'}"),
         "MissingReference: StorageClass gold does not exist"},
        {"a claim that waits for its pod is no cause",
         POD_WITH(USES_CLAIM, WAITS("Unschedulable", "Insufficient cpu")) "," NAMED(
             "PersistentVolumeClaim", "data", ""),
         "Unschedulable: no node fits it: Insufficient cpu"},
        {"a mount",
         POD_WITH("", APP("Pending", STATE("waiting", "'reason':'ContainerCreating'"))) "," EVENT(
             "x", "FailedMount", "no driver"),
         "FailedMount: no driver"},
        {"memory", POD_WITH("", APP("Running", LOOPS("'exitCode':137,'reason':'OOMKilled'"))),
         "OOMKilled: container app ran out of memory: its limit is 8Mi",
         "{'spec':{'containers':[{'name':'app','resources':{'limits':{'memory':'8Mi'}}}]}}"},
        {"liveness",
         POD_WITH("", APP("Running", LOOPS("'exitCode':137"))) "," EVENT("x", "Unhealthy",
                                                                         "Liveness probe failed: "),
         "ProbeFailed: container app keeps being stopped: Liveness probe failed"},
        {"an init container, not those that wait for it",
         POD_WITH(
             ",'initContainers':[{'name':'i'}]",
             APP("Pending",
                 STATE("waiting", "'reason':'PodInitializing'")) ",'initContainerStatuses':[{'name'"
                                                                 ":'i','state':{'running':{}}}]"),
         "Initializing: init container i has not finished"},
        {"a container that the tenant cannot see", POD_WITH("", APP("Running", "'ready':true")),
         "Crashed: the host's container mesh exits with code 1",
         "{'status':{'containerStatuses':[{'name':'mesh'," LOOPS("'exitCode':1") "}]}}"},
        {"a lost node",
         POD_WITH(",'nodeName':'n'", "'conditions':[{'type':'PodScheduled','status':'True'},"
                                     "{'type':'ContainersReady','status':'True'}]"),
         "NodeNotReady: its containers were ready, but node n has stopped reporting"},
        {"eviction", POD_WITH("", "'phase':'Failed','reason':'Evicted','message':'low on memory'"),
         "Evicted: low on memory"},
        {"the host's finalizer", "{'kind':'Pod','metadata':{'deletionTimestamp':'t'}}",
         "Finalizer: the host's finalizer f holds it", "{'metadata':{'finalizers':['f']}}"},
    };

    check(rows, COUNT(rows), "causes", false);
}

static void owners_are_followed_to_their_pods(void **state UNUSED)
{
    static const struct row rows[] = {
        {"a rollout behind available pods",
         "{'kind':'Deployment','spec':{'strategy':{}," SELECTS "},'status':{'replicas':2,"
         "'availableReplicas':1,'updatedReplicas':1}}," CHILD(
             "ReplicaSet", "rs", "x",
             "'spec':{}") "," CHILD("Pod", "p", "rs", CRASHING) "," CHILD("Pod", "stranger",
                                                                          "other", "'status':{}"),
         "Crashed: container app exits with code 3"},
        {"the tenant's own admission",
         "{'kind':'StatefulSet','spec':{" SELECTS "}}," EVENT("x", "FailedCreate", "no account"),
         "FailedCreate: no account"},
        {"a CronJob's latest run",
         "{'kind':'CronJob'}," CHILD(
             "Job", "j", "x",
             "'spec':{" SELECTS "},'status':{'conditions':[{'type':'Failed','status':'True','"
             "reason':'BackoffLimitExceeded'}]}") "," CHILD("Pod", "p", "j", CRASHING),
         "Crashed: container app exits with code 3 | BackoffLimitExceeded: BackoffLimitExceeded"},
        {"a selector",
         "{'kind':'Service','spec':{'selector':{'app':'y'}}}," CHILD("Pod", "p", "o", CRASHING),
         "NoPods: no pod has the labels app=y"},
        {"a port's name",
         "{'kind':'Service','spec':{'selector':{'app':'x'},'ports':[{'targetPort':'web'}]}}," CHILD(
             "Pod", "p", "o", "'status':{" READY "}"),
         "NoSuchPort: its pods have no port named web"},
        {"a custom resource",
         "{'apiVersion':'a.b/v1','kind':'Job'}," CHILD("Pod", "p", "x", CRASHING),
         "Crashed: container app exits with code 3"},
        {"a DaemonSet without nodes", "{'kind':'DaemonSet'}",
         "NoNodes: no node of the tenant matches it"},
    };

    check(rows, COUNT(rows), "causes", false);
}

static void changes_by_the_host_are_noted(void **state UNUSED)
{
    static const struct row rows[] = {
        {"translation is none", POD_WITH(",'dnsPolicy':'ClusterFirst'", READY), "",
         "{'spec':{'dnsPolicy':'None','hostname':'x','newDefault':1}}"},
        {"dropped, and said once",
         POD_WITH(",'hostUsers':true", READY) "," EVENT("x", "FieldDropped", "again"),
         "FieldDropped: the host dropped spec.hostUsers", "{'spec':{'hostUsers':null}}"},
        {"dropped inside what is translated",
         POD_WITH("", READY) "," EVENT("x", "FieldDropped", "a mount"), "FieldDropped: a mount"},
        {"rewritten", POD_WITH("", READY),
         "FieldRewritten: the host set spec.containers[app].image to \"mirror/web:1\"",
         "{'spec':{'containers':[{'name':'app','image':'mirror/web:1'}]}}"},
        {"requests of sublet's LimitRange", POD_WITH("", READY), "", DEFAULTED("10m")},
        {"requests of another", POD_WITH("", READY),
         "FieldRewritten: the host set spec.containers[app].resources to "
         "{\"requests\":{\"cpu\":\"7m\"}}",
         DEFAULTED("7m")},
        {"a command stays private",
         "{'kind':'Pod','spec':{'containers':[{'name':'app','args':['a']}]},'status':{" READY "}}",
         "FieldRewritten: the host rewrote spec.containers[app].args[0]",
         "{'spec':{'containers':[{'name':'app','args':['secret']}]}}"},
        {"not granted", POD_WITH(",'tolerations':[{'key':'gpu'}]", READY),
         "FieldIgnored: the toleration of gpu has no effect on the host",
         "{'spec':{'tolerations':null}}"},
    };

    check(rows, COUNT(rows), "notes", true);
}

static void like_pods_make_one_entry_of_harmless_text(void **state UNUSED)
{
    const char *pod =
        CHILD("Pod", "p#", "x", "'status':{" WAITS("HostRefused", "exceeded quota\\n\\u001b") "}");
    const char *objects =
        scratch_printf("{'kind':'ReplicaSet','spec':{'replicas':2," SELECTS "}},%s,%s",
                       text_replace(pod, "#", "1"), text_replace(pod, "#", "2"));

    expect_text("text", why_text(diagnose(objects, NO_COPY)),
                "pod/p1 and 1 more: the host refuses it: exceeded quota\\n\\x1b\n"
                "  fix: request less, delete other pods or claims of this tenant, or ask the "
                "host's administrator for more quota\n"
                "So replicaset/x in ns is not ready: 0 of 2 pods are available.\n");
}

static void a_tenant_with_nodes_of_its_own_hears_of_no_host(void **state UNUSED)
{
    struct why_source source =
        source_of(POD_WITH("", WAITS("Unschedulable", "Insufficient cpu")), NO_COPY);
    struct clusters *clusters = source.arg;

    source.host_namespace = NULL;
    clusters->host = NULL;
    expect_text("text", why_text(why_diagnose(&source, json_array_get(clusters->tenant, 0))),
                "pod/x: no node fits it: Insufficient cpu\n"
                "  fix: request less, or ask the cluster's administrator for more nodes\n"
                "So pod/x in ns is not ready.\n");
}

static void what_is_healthy_is_left_out(void **state UNUSED)
{
#define TOLERANT "'spec':{'tolerations':[{'key':'gpu'}]},'status':{" READY "}"
    const char *objects = "{'kind':'Widget','apiVersion':'a.b/v1'}," CHILD(
        "Pod", "fine", "x", TOLERANT) "," CHILD("Pod", "bad", "x", CRASHING);
    const json_t *diagnosis = diagnose(objects, "{'spec':{'tolerations':null}}");

    expect_json("notes", js_select(diagnosis, "notes[].object"), "['pod/fine']");
    assert_true(text_starts(why_text(diagnosis), "pod/bad: container app exits with code 3\n"));
    assert_int_equal(count_in(why_text(diagnosis), "pod/fine"), 0);
}

static void an_overview_has_each_stuck_workload_once(void **state UNUSED)
{
    const char *const objects[] = {
        NAMED("ReplicaSet", "stuck", ",'spec':{" SELECTS "}"),
        "{'kind':'Pod','metadata':{'name':'its','labels':{'app':'x'},'ownerReferences':[{'"
        "controller':true,'uid':'stuck','kind':'ReplicaSet','apiVersion':'apps/v1'}]}," CRASHING
        "}",
        NAMED("Pod", "alone", "," CRASHING),
        NAMED("Pod", "fine", ",'status':{" READY "}"),
        NAMED("Pod", "over", ",'status':{'phase':'Succeeded'}"),
        NAMED("Deployment", "idle", ",'spec':{'replicas':0}"),
        NAMED("CronJob", "waiting", ""),
        NAMED("Job", "held", ",'spec':{'suspend':true}"),
        NAMED("Service", "inner", ""),
        NAMED("Service", "outer", ",'spec':{'type':'LoadBalancer'}"),
    };
    json_t *all = json_array();

    for (size_t i = 0; i < COUNT(objects); i++)
        js_add_str(all, objects[i]);

    struct why_source source = source_of(js_join(all, ","), NULL);
    expect_json("all", js_select(why_overview(&source, NULL), "objects[].object"),
                "['replicaset/stuck','pod/alone','service/outer']");
    expect_text("elsewhere", why_text(why_overview(&source, "other")),
                "No workload of tenant blue is stuck in other.\n");

    for (int i = 0; i < 30; i++)
        js_add_str(all, text_replace(objects[2], "alone", scratch_printf("p%d", i)));
    source = source_of(js_join(all, ","), NULL);

    const char *text = why_text(why_overview(&source, NULL));
    assert_int_equal(count_in(text, "\nSo "), 20);
    expect_contains("too many", text, "More objects are not ready");
}

static const char *answer(const struct why_source *source, const char *target, const char *ns)
{
    const json_t *kinds = J("[{'apiVersion':'v1','kind':'Pod','plural':'pods','namespaced':true,"
                            "'names':['pod','pods','po']}]");
    struct err err = {0};
    const json_t *diagnosis = why_answer(source, kinds, target, ns, &err);

    return diagnosis ? why_text(diagnosis) : scratch_strdup(err.text);
}

static void names_are_found_or_suggested(void **state UNUSED)
{
    static const struct {
        const char *target, *namespace, *want;
    } rows[] = {
        {"Po/front", "ns", "pod/front in ns is ready.\n"},
        {"pod/fornt", "ns", "tenant blue has no pod fornt in namespace ns; did you mean front?"},
        {"pod/fro", "ns", "tenant blue has no pod fro in namespace ns; did you mean front?"},
        {"pod/front", "a", "tenant blue has no pod front in namespace a; did you mean -n ns?"},
        {"pod/frant", "a",
         "tenant blue has no pod frant in namespace a; did you mean front in another namespace?"},
        {"pod/db", "ns", "tenant blue has no pod db in namespace ns; see `kubectl get pods -A`"},
        {"pdos/front", "ns", "tenant blue has no kind pdos; did you mean pods?"},
    };
    struct why_source source = source_of(NAMED("Pod", "front", ",'status':{" READY "}"), NULL);
    struct clusters *clusters = source.arg;
    const char *copy = scratch_printf("pod/%s", names_host("blue", "ns", "front"));

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i].target, answer(&source, rows[i].target, rows[i].namespace),
                    rows[i].want);
    expect_contains("a host's name", answer(&source, copy, "a"), "belongs to pod/front in ns.\n");

    json_t *host = clusters->host;
    clusters->host = NULL;
    expect_contains("without the host", answer(&source, copy, "a"), "belongs to pod/front in ns");
    *clusters = (struct clusters){json_array(), host};
    expect_contains("an orphan", answer(&source, copy, "a"), "was made for ns/front, which the");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(pods_are_stuck_for_their_true_cause),
        TEST(owners_are_followed_to_their_pods),
        TEST(changes_by_the_host_are_noted),
        TEST(like_pods_make_one_entry_of_harmless_text),
        TEST(a_tenant_with_nodes_of_its_own_hears_of_no_host),
        TEST(what_is_healthy_is_left_out),
        TEST(an_overview_has_each_stuck_workload_once),
        TEST(names_are_found_or_suggested),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
