/* What kubectl drain, node autoscalers, meshes and OpenShift make of a copy. The tests play them.
 */
#include "contract/host_addons.h"
#include "contract/own_objects.h"
#include "support/sync_fixture.h"
#include "sync/to_host/service/front.h"

#define REFERENCES "metadata.ownerReferences"
#define KARPENTER "karpenter.sh/do-not-disrupt"

static json_t *put_pod(const char *controller, const char *annotations, const char *spec)
{
    const char *owner =
        controller ? scratch_printf("{'kind':'%s','uid':'o','controller':true}", controller) : "";
    json_t *pod = sync_put_pod(
        "p", scratch_printf("{'metadata':{'ownerReferences':[%s],'annotations':{%s}},'spec':{%s}}",
                            owner, annotations, spec));

    world_settle();
    return pod;
}

static json_t *copy(void)
{
    return sync_copy(&RES_PODS, "p");
}

static bool says(const json_t *pod, const char *key, const char *value)
{
    return text_eq(obj_annotation(pod, key), value);
}

/* Cluster Autoscaler's rules in their order, with and without the flag that keeps nodes for
 * controllers of other kinds. */
static const char *autoscaler_verdict(const json_t *pod, bool knows_only_built_in)
{
    const json_t *controller = obj_controller(pod);
    const char *waived = obj_annotation(pod, AUTOSCALER_SAFE_VOLUMES);

    if (js_is(controller, "kind", "DaemonSet") || says(pod, AUTOSCALER_DAEMON, "true"))
        return "goes with the node";
    if (says(pod, AUTOSCALER_SAFE, "true"))
        return "moves";
    if (says(pod, AUTOSCALER_SAFE, "on-completion"))
        return "is awaited";
    if (!controller || says(pod, AUTOSCALER_SAFE, "false") ||
        (knows_only_built_in && !text_among(js_str(controller, "kind"),
                                            "ReplicationController Job ReplicaSet StatefulSet")))
        return "stays";
    JS_EACH (volume, js_get(pod, "spec.volumes"))
        if ((js_get(volume, "hostPath") ||
             (js_get(volume, "emptyDir") && !js_is(volume, "emptyDir.medium", "Memory"))) &&
            !(waived && text_among(js_str(volume, "name"), text_replace(waived, ",", " "))))
            return "stays";
    return "moves";
}

static json_t *put_front(void)
{
    return world_put(HOST, &RES_SERVICES,
                     front_host_service("blue", WORLD_HOST_NAMESPACE, "10.96.0.53", NULL));
}

#define DISK "'volumes':[{'name':'a','emptyDir':{}},{'name':'b','hostPath':{'path':'/b'}}]"

static void autoscalers_and_drains_judge_a_copy_as_they_would_its_pod(void **state UNUSED)
{
    static const struct {
        const char *controller, *annotations, *spec, *want;
    } rows[] = {
        {"ReplicaSet", "", "", "moves"},
        {"ReplicationController", "", "", "moves"},
        {"Job", "", "", "moves"},
        {"StatefulSet", "", "'subdomain':'db'", "moves"},
        {"DaemonSet", "", DISK, "goes with the node"},
        {NULL, "", "", "stays"},
        {NULL, "'" AUTOSCALER_SAFE "':'true'", DISK, "moves"},
        {"Cluster", "", "'subdomain':'db'", "stays"},
        {"Cluster", "'" AUTOSCALER_SAFE "':'true'", "", "moves"},
        {"ReplicaSet", "'" AUTOSCALER_SAFE "':'false'", "", "stays"},
        {"ReplicaSet", "'" AUTOSCALER_SAFE "':'maybe'", "", "moves"},
        {"Job", "'" AUTOSCALER_SAFE "':'on-completion'", "", "is awaited"},
        {"ReplicaSet", "", DISK, "stays"},
        {"ReplicaSet", "'" AUTOSCALER_SAFE_VOLUMES "':'a'", DISK, "stays"},
        {"ReplicaSet", "'" AUTOSCALER_SAFE_VOLUMES "':'b'", DISK, "stays"},
        {"ReplicaSet", "'" AUTOSCALER_SAFE_VOLUMES "':'a,b'", DISK, "moves"},
        {"ReplicaSet", "", "'volumes':[{'name':'a','emptyDir':{'medium':'Memory'}}]", "moves"},
        {"ReplicaSet", "'" KARPENTER "':'true'", "", "moves"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *name = scratch_printf("row %zu", i);

        sync_begin(0, J("{'isolation':{'pods':{'volumeTypes':['hostPath']}}}"));
        put_front();

        const json_t *pod = put_pod(rows[i].controller, rows[i].annotations, rows[i].spec);
        expect_text(name, autoscaler_verdict(pod, true), rows[i].want);
        expect_text(name, autoscaler_verdict(copy(), true), rows[i].want);
        expect_text(name, autoscaler_verdict(copy(), false), autoscaler_verdict(pod, false));
        assert_int_equal(says(copy(), KARPENTER, "true"), says(pod, KARPENTER, "true"));
        assert_int_equal(obj_controller(copy()) != NULL, rows[i].controller != NULL);
        world_take_writes();
        world_expect_quiet(name);
        world_end();
    }
}

static void without_the_preset_no_annotation_keeps_a_node(void **state UNUSED)
{
    sync_begin(0, J("{'annotations':{'presets':[]}}"));
    put_pod("DaemonSet", "'" AUTOSCALER_SAFE "':'false','" KARPENTER "':'true'", "");
    expect_text("verdict", autoscaler_verdict(copy(), true), "moves");
    assert_null(obj_annotation(copy(), KARPENTER));
    world_end();
}

static void expect_owners(const char *want)
{
    world_settle();
    expect_json("owners", js_select(copy(), REFERENCES "[].kind"), want);
}

static void a_plain_serve_gives_two_owners_or_none(void **state UNUSED)
{
    sync_begin(0, NULL);

    const json_t *front = put_front();
    put_pod("ReplicaSet", "", "");
    expect_text("no second write", sync_take_writes(),
                "POST host configmaps links-services-ns; POST host pods p-ns");
    expect_owners("['Service','ConfigMap']");

    world_delete(HOST, &RES_SERVICES, obj_key(front), 0);
    expect_owners("[]");
    front = put_front();
    expect_owners("['Service','ConfigMap']");
    expect_text("controller", js_str(obj_controller(copy()), "uid"), obj_uid(front));

    const json_t *links = js_find(js_get(copy(), REFERENCES), "kind", "ConfigMap");
    world_delete(HOST, &RES_CONFIG_MAPS, key_join(WORLD_HOST_NAMESPACE, js_str(links, "name")), 0);
    expect_owners("['Service','ConfigMap']");
    assert_null(js_find(js_get(copy(), REFERENCES), "uid", js_str(links, "uid")));

    world_patch(TENANT, &RES_PODS, "ns/p", J("{'metadata':{'ownerReferences':null}}"));
    expect_owners("[]");
    expect_text("orphan", autoscaler_verdict(copy(), true), "stays");
    world_end();
}

static void an_older_copy_is_adopted_with_one_patch(void **state UNUSED)
{
    for (int as_pod = 0; as_pod < 2; as_pod++) {
        sync_has_owners = as_pod;
        sync_begin(0, NULL);
        put_front();
        world_put(HOST, &RES_CONFIG_MAPS,
                  obj_new(&RES_CONFIG_MAPS, WORLD_HOST_NAMESPACE, OWN_RUNNING));
        put_pod("ReplicaSet", "", "");
        world_sleep();

        json_t *old = copy();
        js_del(json_array_get(js_get(old, REFERENCES), 0), "controller");
        if (!as_pod)
            js_del(old, REFERENCES);
        obj_set_label(old, ISTIO_INJECT_LABEL, NULL);
        obj_set_annotation(old, AUTOSCALER_SAFE, NULL);
        world_put(HOST, &RES_PODS, old);
        world_take_writes();
        world_wake();
        expect_owners(as_pod ? "['ConfigMap']" : "['Service','ConfigMap']");
        expect_text("writes", sync_take_writes(), "PATCH host pods p-ns");
        assert_true(obj_controller(copy()) && says(copy(), AUTOSCALER_SAFE, "true"));
        assert_null(obj_label(copy(), ISTIO_INJECT_LABEL));
        world_expect_quiet("adopted");
        world_end();
    }
    sync_has_owners = false;
}

static void a_copy_stays_out_of_meshes_unless_the_administrator_says(void **state UNUSED)
{
    sync_begin(0, NULL);
    put_pod(NULL, "'" LINKERD_INJECT_ANNOTATION "':'enabled'", "");
    expect_text("istio", obj_label(copy(), ISTIO_INJECT_LABEL), "false");
    assert_true(says(copy(), LINKERD_INJECT_ANNOTATION, "disabled"));
    world_end();

    sync_begin(0, J("{'pods':{'labels':['" ISTIO_INJECT_LABEL "']},"
                    "'annotations':{'allow':['" LINKERD_INJECT_ANNOTATION "']}}"));
    put_pod(NULL, "", "");
    assert_null(obj_label(copy(), ISTIO_INJECT_LABEL));
    assert_null(obj_annotation(copy(), LINKERD_INJECT_ANNOTATION));
    world_end();
}

static void be_openshift(struct world_request *request)
{
    if (text_eq(request->path, OPENSHIFT_SECURITY_PATH)) {
        request->status = 200;
        request->reply = J("{'kind':'APIResourceList'}");
    }
}

static void be_plain(struct world_request *request)
{
    if (text_eq(request->path, OPENSHIFT_SECURITY_PATH))
        request->status = 404;
}

static void openshift_chooses_the_helpers_user(void **state UNUSED)
{
    for (int is_openshift = 0; is_openshift < 2; is_openshift++) {
        sync_begin(0, NULL);
        world.hook = is_openshift ? be_openshift : be_plain;
        put_pod(NULL, "", "'subdomain':'db'");
        expect_json("helpers", js_select(copy(), "spec.initContainers[].name"), "['sublet-hosts']");
        expect_json("user", js_select(copy(), "spec.initContainers[].securityContext.runAsUser"),
                    is_openshift ? "[]" : "[65534]");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(autoscalers_and_drains_judge_a_copy_as_they_would_its_pod),
        TEST(without_the_preset_no_annotation_keeps_a_node),
        TEST(a_plain_serve_gives_two_owners_or_none),
        TEST(an_older_copy_is_adopted_with_one_patch),
        TEST(a_copy_stays_out_of_meshes_unless_the_administrator_says),
        TEST(openshift_chooses_the_helpers_user),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
