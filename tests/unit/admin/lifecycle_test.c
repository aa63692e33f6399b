/* The lifecycle's planners. Each row must give the same plan for a verb and for the manager. */
#include "admin/grants.h"
#include "admin/lifecycle.h"
#include "base/buf.h"
#include "spec/objects.h"
#include "support/expect.h"

#include <string.h>

#define OWNER "team/blue"

/* Objects of the host, or merge patches for those of the same kind and name. */
#define OBJECT(kind, name, metadata, rest)                                                         \
    "{'kind':'" kind "','metadata':{'namespace':'home','name':'" name "'" metadata "}" rest "},"
#define GONE(kind, name) OBJECT(kind, name, "", ",'gone':true")
#define NAMESPACE(metadata) "{'kind':'Namespace','metadata':{'name':'home'" metadata "}},"
#define MADE ",'annotations':{'" ANNOTATION_MADE_FOR "':'blue'}"
#define DELETING ",'deletionTimestamp':'2030-01-01T00:00:00Z'"
#define OF(tenant) ",'labels':{'" LABEL_TENANT "':'" tenant "','" LABEL_NAMESPACE "':'default'}"
#define COPY(kind) OBJECT(kind, "w", OF("blue"), "")
#define QUOTA(used) OBJECT("ResourceQuota", "sublet", "", ",'status':{'used':{" used "}}")
#define SET OBJECT("StatefulSet", "sublet", ",'uid':'s'", ",'status':{'updateRevision':'new'}")
#define POD(ordinal, revision, ready)                                                              \
    OBJECT("Pod", "sublet-" ordinal,                                                               \
           ",'ownerReferences':[{'controller':true,'uid':'s'}],'labels':{"                         \
           "'sublet.dev/control-plane':'blue','controller-revision-hash':'" revision "'}",         \
           ",'spec':{'nodeName':'n'},'status':{'phase':'Running','conditions':[{'type':'Ready',"   \
           "'status':'" ready "'}]}")
#define LIMITED(name, memory, phase)                                                               \
    OBJECT("Pod", name, "",                                                                        \
           ",'status':{'phase':'" phase                                                            \
           "'},'spec':{'containers':[{'resources':{'limits':{'memory':'" memory "'}}}]}")
#define USES_5GI                                                                                   \
    LIMITED("a", "2Gi", "Running") LIMITED("b", "3Gi", "Running") LIMITED("c", "9Gi", "Failed")
#define NO_CLUSTER_ROLE GONE("ClusterRole", "sublet:home") GONE("ClusterRoleBinding", "sublet:home")
#define STATUS(data) OBJECT("ConfigMap", "sublet-status", "", ",'data':{" data "}")
#define PAUSED "{'paused':true}"
#define REPLICAS "{'replicas':2,'etcd':{'servers':['http://a']}}"

static const struct row {
    const char *name;
    host_check_fn *planner;
    const char *before; /* the settings of the tenant that the host has; NULL for none */
    const char *host, *settings;
    const char *want, *unwanted; /* parts of `describe` */
} rows[] = {
    {"a new tenant", apply_plan, NULL, "", "{}", "put Namespace/home; put ConfigMap/sublet;"},
    {"in a namespace that exists", apply_plan, NULL, NAMESPACE(""), "{}", "[put ConfigMap/sublet;"},
    {"a namespace that goes", apply_plan, NULL, NAMESPACE(DELETING), "{}", "[] NamespaceDeleted"},
    {"a name that is taken", apply_plan, NULL, NAMESPACE("") OBJECT("Service", "sublet", "", ""),
     "{}", "[] NamespaceTaken: the Service home/sublet exists"},
    {"another tenant's namespace", apply_plan, NULL,
     NAMESPACE("") OBJECT("Service", "front", OF("green"), ""), "{}",
     "[] NamespaceTaken: namespace home belongs to another tenant, green"},
    {"an unknown class", apply_plan, NULL, "", "{'storage':{'className':'gold'}}",
     "[] StorageClassNotFound"},
    {"what is dropped goes first", apply_plan, "{}", "", "{'networkPolicy':{'enabled':false}}",
     "[delete NetworkPolicy/sublet; put ConfigMap/sublet;"},
    {"the ClusterRole comes before the pod", apply_plan, NULL, "", "{}",
     "put RoleBinding/sublet; put ClusterRole/sublet:home; put ClusterRoleBinding/sublet:home;"},
    {"and can be taken away", apply_plan, "{}", "", "{'clusterRole':{'enabled':false}}",
     "[delete ClusterRole/sublet:home; delete ClusterRoleBinding/sublet:home; put", "put Cluster"},
    {"somebody else's ClusterRole", apply_plan, NULL,
     "{'kind':'ClusterRole','metadata':{'name':'sublet:home'}},", "{}",
     "[] NameTaken: the ClusterRole sublet:home exists"},
    {"the claim is never dropped", apply_plan, "{}", "", REPLICAS, "put StatefulSet", "delete"},
    {"a pause keeps the pods' owner at first", apply_plan, "{}", "", PAUSED, "put Stateful",
     "delete"},
    {"a quota that fits", apply_plan, "{}", QUOTA("'pods':'3'"), "{'quota':{'hard':{'pods':3}}}",
     "put ResourceQuota", "QuotaInUse"},
    {"too few pods", apply_plan, "{}", QUOTA("'pods':'3'"), "{'quota':{'hard':{'pods':2}}}",
     "put StatefulSet/sublet; ] QuotaInUse: quota.hard would allow 2 of pods, but 3",
     "put ResourceQuota"},
    {"too few Secrets", apply_plan, "{'quota':{'hard':{'count/secrets':99}}}",
     QUOTA("'count/secrets':'50'"), "{'quota':{'hard':{'count/secrets':40}}}", "QuotaInUse",
     "put ResourceQuota"},
    {"too little memory", apply_plan, "{'quota':{'hard':{'limits.memory':'9Gi'}}}",
     QUOTA("'limits.memory':'5Gi'"), "{'quota':{'hard':{'limits.memory':'4Gi'}}}", "QuotaInUse"},
    {"no room to wake", apply_plan, "{}",
     QUOTA("'requests.memory':'1Gi'")
         OBJECT("Pod", "sublet-0", "",
                ",'spec':{'containers':[{'resources':{'requests':{'memory':'16Mi'}}}]}"),
     "{'quota':{'hard':{'requests.memory':'1100Mi'}}}", "but 1264Mi are in use",
     "put ResourceQuota"},
    {"a new limit below use", apply_plan, "{}", USES_5GI,
     "{'quota':{'hard':{'limits.memory':'4Gi'}}}",
     "QuotaInUse: quota.hard would allow 4Gi of limits.memory, but 5Gi", "put ResourceQuota"},
    {"a new limit that fits", apply_plan, "{}", USES_5GI,
     "{'quota':{'hard':{'limits.memory':'5Gi'}}}", "put ResourceQuota", "QuotaInUse"},
    {"a new quota below use", apply_plan, "{'quota':{'enabled':false}}", USES_5GI,
     "{'quota':{'hard':{'pods':1}}}", "QuotaInUse: quota.hard would allow 1 of pods, but 2",
     "put ResourceQuota"},
    {"a quota that was exceeded may rise", apply_plan, "{'quota':{'hard':{'pods':2}}}",
     QUOTA("'pods':'9'"), "{'quota':{'hard':{'pods':3}}}", "put ResourceQuota", "QuotaInUse"},

    {"no pod yet", progress_plan, "{}", SET, "{}", "[] waiting for the pod"},
    {"a pod that starts", progress_plan, "{}", SET POD("0", "new", "False"), "{}",
     "[] starting the API server"},
    {"ready", progress_plan, "{}", SET POD("0", "new", "True"), "{}", "[] done"},
    {"the host replaces a ready pod", progress_plan, "{}", SET POD("0", "old", "True"), "{}",
     "[] stopping the old pod"},
    {"an outdated pod that is not ready goes", progress_plan, "{}", SET POD("0", "old", "False"),
     "{}", "[delete Pod/sublet-0; ] stopping the old pod"},
    {"but not by a status that lags", progress_plan, "{}",
     SET POD("0", "old", "False") OBJECT("StatefulSet", "sublet", ",'generation':2", ""), "{}",
     "[] waiting for the pod"},
    {"nor for a template that fails", progress_plan, REPLICAS,
     SET POD("0", "old", "False") POD("1", "new", "False"), REPLICAS, "[] starting the API"},
    {"a stuck replica goes out of turn", progress_plan, REPLICAS,
     SET POD("0", "old", "False") POD("1", "old", "True"), REPLICAS, "[delete Pod/sublet-0; ]"},

    {"a pause waits for the own pod", delete_plan_pods, PAUSED, POD("0", "new", "True") COPY("Pod"),
     PAUSED, "[] stopping the tenant"},
    {"and then removes workloads", delete_plan_pods, PAUSED,
     COPY("Pod") COPY("Service") OBJECT("ConfigMap", "sublet-running", "", ""), PAUSED,
     "[delete ConfigMap/sublet-running; delete Pod/w; ] removing its pods"},
    {"paused", delete_plan_pods, PAUSED, COPY("Service"), PAUSED, "[] done"},

    {"a deletion stops the tenant first", delete_plan, "{}", COPY("Pod"), "{}",
     "[stop StatefulSet/sublet; ] stopping"},
    {"an own pod without a StatefulSet", delete_plan, "{}",
     GONE("StatefulSet", "sublet") POD("0", "new", "True"), "{}", "[delete Pod/sublet-0; ]"},
    {"then copies", delete_plan, PAUSED,
     COPY("Service") COPY("PersistentVolumeClaim") OBJECT("Secret", "x", OF("green"), ""), "{}",
     "[delete Service/w; delete PersistentVolumeClaim/w; ]"},
    {"then what is outside the namespace", delete_plan, PAUSED, NAMESPACE(MADE), "{}",
     "[delete ClusterRole/sublet:home; delete ClusterRoleBinding/sublet:home; ]"},
    {"also if the settings no longer name it", delete_plan, PAUSED, NAMESPACE(MADE),
     "{'clusterRole':{'enabled':false}}",
     "[delete ClusterRole/sublet:home; delete ClusterRoleBinding/sublet:home; ]"},
    {"but not somebody else's", delete_plan, NULL,
     NAMESPACE("") "{'kind':'ClusterRole','metadata':{'name':'sublet:home'}},", "{}", "[] done"},
    {"retained claims stay", delete_plan, PAUSED,
     NO_CLUSTER_ROLE COPY("PersistentVolumeClaim") NAMESPACE(MADE), "{'deletionPolicy':'Retain'}",
     "delete Role/sublet", "PersistentVolumeClaim"},
    {"a namespace that was made goes", delete_plan, PAUSED, NO_CLUSTER_ROLE NAMESPACE(MADE), "{}",
     "[delete Namespace/home; ] removing namespace home"},
    {"unless it holds others' objects", delete_plan, PAUSED,
     NO_CLUSTER_ROLE NAMESPACE(MADE) OBJECT("Secret", "theirs", "", ""), "{}",
     "not the tenant's: Secret theirs", "delete Namespace"},
    {"what leads to the rest goes later", delete_plan, PAUSED, NO_CLUSTER_ROLE, "{}",
     "delete PersistentVolumeClaim/sublet", "sublet-volumes"},
    {"nothing is left", delete_plan, NULL, NAMESPACE(""), "{}", "[] done"},
};

static bool read_host(const void *host, const struct host_query *query, json_t **answer)
{
    *answer = query->name ? NULL : json_array();
    JS_EACH_KEY (id, object, host) {
        if (!js_is(object, "kind", query->resource->kind) ||
            !text_eq(obj_namespace(object), query->namespace ? query->namespace : ""))
            continue;

        bool matches = true;
        for (const char *rest = query->list.labels, *term;
             rest && (term = text_next(&rest, ','));) {
            const char *label = obj_label(object, text_next(&term, '='));
            const char *value = text_next(&term, '=');

            matches &= label && (!value || text_eq(label, value));
        }
        if (text_eq(obj_name(object), query->name))
            *answer = object;
        else if (!query->name && matches)
            json_array_append(*answer, object);
    }
    return true;
}

static json_t *make(const char *given, const char *owner)
{
    json_t *objects =
        given ? objects_make("blue", "home", settings_complete(J("%s", given))) : NULL;

    JS_EACH (object, objects)
        obj_set_annotation(object, ANNOTATION_VIRTUAL_CLUSTER, owner);
    return objects;
}

static const char *id_of(const json_t *object)
{
    return key_join(js_str(object, "kind"), obj_name(object));
}

static json_t *make_host(const struct row *row, const char *owner)
{
    json_t *host = json_object();
    json_t *objects = J("[%s%s{}]", row->before ? NAMESPACE("") : "", row->host);

    JS_EACH (object, make(row->before, owner))
        json_object_set(host, id_of(object), object);
    JS_EACH (patch, objects) {
        json_object_set(host, id_of(patch),
                        js_merge_patch(json_object_get(host, id_of(patch)), patch));
        if (js_bool(patch, "gone"))
            json_object_del(host, id_of(patch));
    }
    return host;
}

static const char *describe(const struct lifecycle_plan *plan)
{
    static const char *const verbs[] = {"put", "stop", "delete"};
    AUTO_BUF struct buf text = {0};

    buf_printf(&text, "[");
    for (const struct lifecycle_step *step = plan->steps; step; step = step->next)
        buf_printf(&text, "%s %s; ", verbs[step->verb], id_of(step->object));
    if (plan->diagnosis.reason)
        buf_printf(&text, "] %s: %s", plan->diagnosis.reason, plan->diagnosis.message);
    else
        buf_printf(&text, "] %s", plan->stage ? plan->stage : "done");
    if (plan->namespace_kept)
        buf_printf(&text, " (%s)", plan->namespace_kept);
    return buf_scratch(&text);
}

/* The manager knows the objects by their mark, and a verb by the stored settings or by labels. */
static const char *plan_for(const struct row *row, const char *owner)
{
    const json_t *host = make_host(row, owner),
                 *settings = settings_complete(J("%s", row->settings));
    json_t *marked = json_array();
    struct host_survey survey = {
        .cached = read_host,
        .caches = host,
        .questions = json_array(),
        .answers = J("{'/apis':{},'/api/v1':{'resources':[{'name':'secrets','kind':'Secret',"
                     "'namespaced':true,'verbs':['list','delete']}]}}")};

    JS_EACH_KEY (id, object, host)
        if (obj_annotation(object, ANNOTATION_VIRTUAL_CLUSTER))
            json_array_append(marked, object);

    const struct lifecycle tenant = {"blue",
                                     "home",
                                     owner,
                                     owner                        ? marked
                                     : row->planner == apply_plan ? make(row->before, NULL)
                                                                  : NULL,
                                     settings,
                                     make(row->settings, owner),
                                     .retains = settings_retain(settings),
                                     .record = owner ? &RES_STATEFUL_SETS : &RES_CONFIG_MAPS};
    const char *text = describe(row->planner(&survey, &tenant));

    assert_true(host_survey_is_complete(&survey));
    return text;
}

static void a_verb_and_the_manager_plan_alike(void **state UNUSED)
{
    for (size_t i = 0; i < 2 * COUNT(rows); i++) {
        SCRATCH;
        const struct row *row = &rows[i / 2];
        const char *name =
            scratch_printf("%s, for %s", row->name, i % 2 ? "the manager" : "a verb");
        const char *plan = plan_for(row, i % 2 ? OWNER : NULL);

        expect_contains(name, plan, row->want);
        if (row->unwanted && strstr(plan, row->unwanted))
            fail_msg("%s: %s", name, plan);
    }
}

static const char *template_for(const char *given)
{
    const struct row row = {.before = "{}", .host = ""};
    struct host_survey survey = {
        .cached = read_host, .caches = make_host(&row, NULL), .questions = json_array()};
    const struct lifecycle_plan *plan =
        apply_plan(&survey, &(struct lifecycle){"blue", "home", .wanted = make(given, NULL),
                                                .settings = settings_complete(J("%s", given))});

    return js_dump(js_get(plan->last->object, "spec.template"));
}

static void only_what_serve_cannot_reload_replaces_the_pod(void **state UNUSED)
{
    static const struct {
        const char *given;
        bool replaces;
    } changes[] = {
        {"{'sleepAfter':'1h'}"},
        {"{'sleepAfter':'0'}", true},
        {"{'logLevel':'debug','logFormat':'json'}"},
        {"{'expose':{'names':['a.test']}}"},
        {"{'config':{'isolation':{'hostnames':['*']},'dns':{'resolvers':[]}}}"},
        {"{'config':{'apiServer':{'encryptSecrets':true}}}", true},
        {"{'config':{'dns':{'zone':'a.test'}}}", true},
        {"{'config':{'store':{'quota':'1Gi'}}}", true},
    };

    for (size_t i = 0; i < COUNT(changes); i++) {
        SCRATCH;
        const char *given = changes[i].given;

        if (text_eq(template_for("{}"), template_for(given)) == changes[i].replaces)
            fail_msg("%s", given);
    }
}

#define BUCKET(name) "{'config':{'backup':{'url':'s3://b','secret':'vault/" name "'}}}"
#define READER "Role/sublet:home:backup"
#define BINDER "RoleBinding/sublet:home:backup"

static void stored_settings_alone_give_no_new_right_outside_the_namespace(void **state UNUSED)
{
    static const struct {
        const char *name, *before, *host, *stored, *given, *withheld;
        bool is_new;
    } cases[] = {
        {"no role yet", "{}", NO_CLUSTER_ROLE, "{}", "{}",
         "ClusterRole/sublet:home ClusterRoleBinding/sublet:home"},
        {"a binding that was taken away", "{}", GONE("ClusterRoleBinding", "sublet:home"), "{}",
         "{}", "ClusterRoleBinding/sublet:home"},
        {"the role is asked for", "{}", NO_CLUSTER_ROLE, "{}", "{'clusterRole':{'enabled':true}}",
         ""},
        {"an older release's rules are renewed", "{}",
         "{'kind':'ClusterRole','metadata':{'name':'sublet:home'},'rules':[]},", "{}", "{}", ""},
        {"a Secret elsewhere", "{}", "", BUCKET("a"), "{}", READER " " BINDER},
        {"that is asked for", "{}", "", BUCKET("a"), BUCKET("a"), ""},
        {"that it has already", BUCKET("a"), "", BUCKET("a"), "{}", ""},
        {"another one", BUCKET("a"), "", BUCKET("b"), "{}", READER},
        {"a namesake's binding", BUCKET("a"),
         "{'kind':'RoleBinding','metadata':{'name':'sublet:home:backup'},'subjects':[{}]},",
         BUCKET("a"), "{}", BINDER},
        {"a restored tenant has only the default", "{}", NO_CLUSTER_ROLE, BUCKET("a"), "{}",
         READER " " BINDER, true},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        SCRATCH;
        const struct row row = {.before = cases[i].before, .host = cases[i].host};
        struct host_survey survey = {
            .cached = read_host, .caches = make_host(&row, NULL), .questions = json_array()};
        const struct lifecycle tenant = {
            "blue", "home", .settings = settings_complete(J("%s", cases[i].stored)),
            .wanted = make(cases[i].stored, NULL),
            .asked = grants_asked("blue", "home", J("%s", cases[i].given), cases[i].is_new)};
        const struct lifecycle_plan *plan = apply_plan(&survey, &tenant);
        json_t *withheld = json_array();
        size_t steps = 0;

        JS_EACH (object, plan->withheld)
            js_add_str(withheld, id_of(object));
        for (const struct lifecycle_step *step = plan->steps; step; step = step->next)
            steps++;
        expect_text(cases[i].name, js_join(withheld, " "), cases[i].withheld);
        assert_int_equal(steps + json_array_size(withheld), json_array_size(tenant.wanted));
    }
}

static void a_verb_waits_for_the_settings_to_be_seen(void **state UNUSED)
{
    const char *digest = objects_settings_digest(json_array_get(make("{}", NULL), 0));
    struct row row = {"", progress_plan, "{}", SET POD("0", "new", "True") STATUS("'settings':'x'"),
                      "{}"};

    expect_text("behind", plan_for(&row, NULL), "[] applying the settings");
    row.host = text_replace(row.host, "'x'", scratch_printf("'%s'", digest));
    expect_text("seen", plan_for(&row, NULL), "[] done");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_verb_and_the_manager_plan_alike),
        TEST(only_what_serve_cannot_reload_replaces_the_pod),
        TEST(stored_settings_alone_give_no_new_right_outside_the_namespace),
        TEST(a_verb_waits_for_the_settings_to_be_seen)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
