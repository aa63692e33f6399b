/* CSI volumes on private nodes. The tests play the driver's attacher and the kubelets. */
#include "base/digest.h"
#include "support/keeping.h"

#define DISK "kubernetes.io/csi/disks.example^vol/disk"
#define MANAGED "'volumes.kubernetes.io/controller-managed-attach-detach'"
#define NOT_READY "'conditions':[{'type':'Ready','status':'Unknown'}]"
#define USED "'volumesInUse':['" DISK "']"
#define DELETING "'metadata':{'finalizers':['x/y'],'deletionTimestamp':'" WORLD_EPOCH "'}"
#define ATTACH_FAILED "FailedAttachVolume: AttachVolume.Attach failed for volume \"disk\" : "
#define MULTI_ATTACH "FailedAttachVolume: Multi-Attach error for volume \"disk\" Volume is already "

static const struct resource ATTACHMENTS = {"storage.k8s.io/v1", "VolumeAttachment",
                                            "volumeattachments", false},
                             DRIVERS = {"storage.k8s.io/v1", "CSIDriver", "csidrivers", false};

static void start(void)
{
    struct controllers controllers = keeping_controllers();

    attach_detach_start(&controllers);
}

static void patch(const struct resource *resource, const char *key, const char *fields)
{
    world_patch(TENANT, resource, key, J("{%s}", fields));
}

static void put_node(const char *name)
{
    keeping_put(&RES_NODES, name,
                "'metadata':{'annotations':{" MANAGED ":'true'}},"
                "'status':{'conditions':[{'type':'Ready','status':'True'}]}");
}

/* With its claim, of the same name. */
static void put_volume(const char *namespace, const char *name, const char *handle)
{
    keeping_put(&RES_VOLUMES, name,
                "'spec':{'accessModes':['ReadWriteOnce'],'csi':{'driver':'disks.example',"
                "'volumeHandle':'vol/%s'},'claimRef':{'namespace':'%s','name':'%s','uid':'%s'}}",
                handle, namespace, name, name);
    keeping_put(&RES_CLAIMS, key_join(namespace, name),
                "'spec':{'volumeName':'%s'},'status':{'phase':'Bound'}", name);
}

static void put_pod(const char *key, const char *node, const char *claim)
{
    keeping_put(&RES_PODS, key,
                "'spec':{'nodeName':'%s','volumes':[{'name':'v','persistentVolumeClaim':"
                "{'claimName':'%s'}}]}",
                node, claim);
}

static void begin(uint64_t seed, void (*hook)(struct world_request *))
{
    keeping_begin(seed, start, hook);
    put_node("a");
    put_node("b");
    put_volume("ns", "disk", "disk");
}

static const char *attachment_on(const char *node)
{
    return scratch_printf("csi-%s", digest_sha256(scratch_printf("vol/diskdisks.example%s", node)));
}

static const char *attached_nodes(void)
{
    json_t *nodes = js_select(world_list(TENANT, &ATTACHMENTS), "[].spec.nodeName");

    js_sort_by(nodes, "");
    return js_join(nodes, " ");
}

static json_t *listed_on(const char *node)
{
    return js_select(world_get(TENANT, &RES_NODES, node), "status.volumesAttached[].name");
}

static void attach_to_a(void)
{
    put_pod("ns/p", "a", "disk");
    world_settle();
    patch(&ATTACHMENTS, attachment_on("a"), "'status':{'attached':true}");
    world_settle();
    expect_json("listed", listed_on("a"), "['" DISK "']");
    world_take_writes();
    world_take_events();
}

static void a_volume_is_listed_once_attached_and_unlisted_before_it_is_detached(void **state UNUSED)
{
    const char *name = attachment_on("a");

    begin(0, NULL);
    patch(&RES_NODES, "a", "'status':{'volumesAttached':[{'name':'kubernetes.io/fc/x'}]}");
    put_pod("ns/p", "a", "disk");
    expect_text("asked", keeping_writes(),
                scratch_printf("POST tenant volumeattachments %s", name));
    expect_json("spec", js_get(world_get(TENANT, &ATTACHMENTS, name), "spec"),
                "{'attacher':'disks.example','nodeName':'a',"
                "'source':{'persistentVolumeName':'disk'}}");
    patch(&ATTACHMENTS, name, "'status':{'attached':true}");
    world_settle();
    expect_json("listed", listed_on("a"), "['kubernetes.io/fc/x','" DISK "']");
    expect_text("told", world_take_events(),
                "SuccessfulAttachVolume: AttachVolume.Attach succeeded for volume \"disk\" ");
    world_expect_quiet("attached");
    world_delete(TENANT, &RES_PODS, "ns/p", 0);
    expect_text(
        "detached", keeping_writes(),
        scratch_printf("PATCH tenant nodes a/status; DELETE tenant volumeattachments %s", name));
    expect_json("another plugin's", listed_on("a"), "['kubernetes.io/fc/x']");
    world_expect_quiet("detached");
    world_end();
}

static void only_what_a_pod_needs_is_attached(void **state UNUSED)
{
    static const struct {
        const char *name;
        const struct resource *resource;
        const char *key, *fields, *want;
    } rows[] = {
        {"driver that attaches", &DRIVERS, "disks.example", "'spec':{'attachRequired':true}", "a"},
        {"driver that does not", &DRIVERS, "disks.example", "'spec':{'attachRequired':false}", ""},
        {"unmanaged node", &RES_NODES, "a", "'metadata':{'annotations':null}", ""},
        {"missing node", &RES_PODS, "ns/p", "'spec':{'nodeName':'c'}", ""},
        {"unscheduled", &RES_PODS, "ns/p", "'spec':{'nodeName':null}", ""},
        {"finished", &RES_PODS, "ns/p", "'status':{'phase':'Failed'}", ""},
        {"deleted and stopped", &RES_PODS, "ns/p",
         DELETING ",'status':{'containerStatuses':[{'state':{'terminated':{}}}]}", ""},
        {"deleted and running", &RES_PODS, "ns/p",
         DELETING ",'status':{'initContainerStatuses':[{'state':{'running':{}}}]}", "a"},
        {"unbound claim", &RES_CLAIMS, "ns/disk", "'status':{'phase':'Pending'}", ""},
        {"another claim's", &RES_VOLUMES, "disk", "'spec':{'claimRef':{'uid':'old'}}", ""},
        {"not CSI", &RES_VOLUMES, "disk", "'spec':{'csi':null}", ""},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, NULL);
        keeping_put(&DRIVERS, "disks.example", "'spec':{}");
        put_pod("ns/p", "a", "disk");

        const json_t *usual = world_get(TENANT, rows[i].resource, rows[i].key);
        patch(rows[i].resource, rows[i].key, rows[i].fields);
        world_settle();
        expect_text(rows[i].name, attached_nodes(), rows[i].want);
        if (obj_deleting(world_get(TENANT, rows[i].resource, rows[i].key)))
            patch(rows[i].resource, rows[i].key, "'metadata':{'finalizers':null}");
        world_put(TENANT, rows[i].resource, usual);
        world_settle();
        expect_text(scratch_printf("%s, undone", rows[i].name), attached_nodes(), "a");
        world_end();
    }
}

static void an_ephemeral_volume_needs_a_claim_that_its_pod_owns(void **state UNUSED)
{
    begin(0, NULL);
    put_volume("ns", "p-v", "scratch");
    keeping_put(&RES_PODS, "ns/p",
                "'spec':{'nodeName':'b','volumes':[{'name':'v','ephemeral':{}}]}");
    expect_text("a stranger's", keeping_writes(), "");
    patch(&RES_CLAIMS, "ns/p-v", "'metadata':{'ownerReferences':[{'uid':'p','controller':true}]}");
    world_settle();
    expect_text("its own", attached_nodes(), "b");
    world_delete(TENANT, &RES_PODS, "ns/p", 0);
    world_settle();
    expect_text("gone", attached_nodes(), "");
    world_end();
}

static void a_volume_in_use_stays_unless_its_node_is_lost(void **state UNUSED)
{
    static const struct {
        const char *name, *node; /* NULL deletes the node */
        const char *after_5_minutes, *after_7_minutes;
    } rows[] = {
        {"unmounted", "'status':{'volumesInUse':null}", "", ""},
        {"healthy", "", "a", "a"},
        {"not ready", "'status':{" NOT_READY "}", "a", ""},
        {"out of service", "'spec':{'taints':[{'key':'node.kubernetes.io/out-of-service'}]}", "",
         ""},
        {"deleted", NULL, "a", ""},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, NULL);
        attach_to_a();
        patch(&RES_NODES, "a", "'status':{" USED "}");
        world_delete(TENANT, &RES_PODS, "ns/p", 0);
        expect_text("in use", keeping_writes(), "");
        if (rows[i].node)
            patch(&RES_NODES, "a", rows[i].node);
        else
            world_delete(TENANT, &RES_NODES, "a", 0);
        world_run_for(5 * MINUTE);
        expect_text(rows[i].name, attached_nodes(), rows[i].after_5_minutes);
        world_run_for(2 * MINUTE);
        expect_text(rows[i].name, attached_nodes(), rows[i].after_7_minutes);
        assert_int_equal(json_array_size(listed_on("a")), *rows[i].after_7_minutes != 0);
        world_expect_quiet(rows[i].name);
        world_end();
    }
}

static void a_pod_that_returns_starts_the_wait_anew(void **state UNUSED)
{
    begin(0, NULL);
    attach_to_a();
    patch(&RES_NODES, "a", "'status':{" USED "," NOT_READY "}");
    world_delete(TENANT, &RES_PODS, "ns/p", 0);
    world_run_for(5 * MINUTE);
    put_pod("ns/p", "a", "disk");
    world_run_for(10 * MINUTE);
    world_delete(TENANT, &RES_PODS, "ns/p", 0);
    world_run_for(5 * MINUTE);
    expect_text("writes", world_take_writes(), "");
    world_end();
}

static void a_second_node_waits_for_an_exclusive_volume(void **state UNUSED)
{
    static const struct {
        const char *mode, *pod, *claim, *nodes, *events;
    } rows[] = {
        {"ReadWriteOnce", "ns/q", "disk", "a", MULTI_ATTACH "used by pod(s) p"},
        {"ReadWriteOncePod", "ns/q", "disk", "a", MULTI_ATTACH "used by pod(s) p"},
        {"ReadWriteOnce", "far/q", "twin", "a",
         "FailedAttachVolume: Multi-Attach error for volume \"twin\" Volume is already used by 1 "
         "pod(s) in different namespaces"},
        {"ReadWriteMany", "ns/q", "disk", "a b", ""},
        {"ReadOnlyMany", "ns/q", "disk", "a b", ""},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, NULL);
        put_volume("far", "twin", "disk");
        patch(&RES_VOLUMES, "disk", scratch_printf("'spec':{'accessModes':['%s']}", rows[i].mode));
        attach_to_a();
        put_pod(rows[i].pod, "b", rows[i].claim);
        world_settle();
        expect_text(rows[i].mode, attached_nodes(), rows[i].nodes);
        expect_text(rows[i].mode, world_take_events(), rows[i].events);
        world_expect_quiet(rows[i].mode);
        patch(&ATTACHMENTS, attachment_on("a"), "'metadata':{'finalizers':['x/y']}");
        world_delete(TENANT, &RES_PODS, "ns/p", 0);
        world_settle();
        expect_text("while detaching", attached_nodes(), rows[i].nodes);
        patch(&ATTACHMENTS, attachment_on("a"), "'metadata':{'finalizers':null}");
        world_settle();
        expect_text("moved", attached_nodes(), "b");
        world_end();
    }
}

static void a_pod_hears_why_its_volume_is_not_attached(void **state UNUSED)
{
    static const struct {
        const char *attachment, *events;
    } rows[] = {
        {"'status':{'attachError':{'message':'100%s full'}}", ATTACH_FAILED "100%s full"},
        {"", ATTACH_FAILED "timed out waiting for external-attacher of disks.example CSI driver to "
                           "attach volume vol/disk"},
        {DELETING ",'status':{'attached':true,'detachError':{}}",
         ATTACH_FAILED "volume attachment is being deleted"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, NULL);
        put_pod("ns/p", "a", "disk");
        world_run_for(MINUTE);
        expect_text("patient", world_take_events(), "");
        patch(&ATTACHMENTS, attachment_on("a"), rows[i].attachment);
        world_run_for(5 * MINUTE);
        expect_text("events", world_take_events(), rows[i].events);
        expect_json("listed", listed_on("a"), "[]");
        world_expect_quiet("failed");
        world_end();
    }
}

static void a_lost_attachment_is_unlisted_and_made_again(void **state UNUSED)
{
    begin(0, NULL);
    attach_to_a();
    world_delete(TENANT, &ATTACHMENTS, attachment_on("a"), 0);
    world_settle();
    expect_json("listed", listed_on("a"), "[]");
    expect_text("attachments", attached_nodes(), "a");
    world_end();
}

static void one_that_another_deleted_is_unlisted_when_its_pod_goes(void **state UNUSED)
{
    begin(0, NULL);
    attach_to_a();
    patch(&ATTACHMENTS, attachment_on("a"), DELETING);
    expect_text("needed", keeping_writes(), "");
    world_delete(TENANT, &RES_PODS, "ns/p", 0);
    expect_text("unneeded", keeping_writes(), "PATCH tenant nodes a/status");
    world_end();
}

static const char *unlistable;

static void refuse_lists(struct world_request *request)
{
    if (text_eq(request->method, "GET") && text_eq(request->plural, unlistable) && !*request->key)
        request->status = 503;
}

static void nothing_is_detached_on_the_word_of_a_cache(void **state UNUSED)
{
    const char *plurals = "pods persistentvolumeclaims persistentvolumes nodes volumeattachments";

    for (const char *plural; (plural = text_next(&plurals, ' '));) {
        unlistable = NULL;
        begin(0, refuse_lists);
        attach_to_a();
        unlistable = plural;
        world_restart();
        world_run_for(10 * MINUTE);
        expect_text(plural, world_take_writes(), "");
        world_end();
    }

    /* The node comes back unseen, just before its time is up. */
    begin(0, NULL);
    attach_to_a();
    patch(&RES_NODES, "a", "'status':{" USED "," NOT_READY "}");
    world_delete(TENANT, &RES_PODS, "ns/p", 0);
    world_run_for(6 * MINUTE - SECOND);
    world_hold_watches(TENANT, true);
    patch(&RES_NODES, "a", "'status':{'conditions':[{'type':'Ready','status':'True'}]}");
    world_run_for(MINUTE);
    expect_text("stale node", attached_nodes(), "a");
    expect_json("stale node", listed_on("a"), "['" DISK "']");
    world_end();
}

static const char *const NODES[] = {"a", "b", "c"};
static json_t *mounts; /* node -> the names of the volumes that its kubelet has mounted */

static const char *status_name(const char *volume)
{
    return scratch_printf("kubernetes.io/csi/disks.example^vol/%s", volume);
}

static json_t *wanted_on(const char *node)
{
    json_t *names = json_object();

    JS_EACH (claim, js_select(js_filter(world_list(TENANT, &RES_PODS), "spec.nodeName", node),
                              "[].spec.volumes[].persistentVolumeClaim.claimName"))
        json_object_set(names, status_name(js_str(claim, "")), json_true());
    return js_keys(names);
}

/* It mounts what it has reported in use and finds in the list. */
static void play_kubelet(const char *name)
{
    const json_t *node = world_get(TENANT, &RES_NODES, name);
    json_t *wanted = wanted_on(name), *mounted = json_array();

    JS_EACH (volume, wanted)
        if (js_contains(node, "status.volumesInUse", js_str(volume, "")) &&
            js_contains(listed_on(name), "", js_str(volume, "")))
            json_array_append(mounted, volume);
    js_set(mounts, name, mounted);
    world_patch(TENANT, &RES_NODES, name, json_pack("{s{so}}", "status", "volumesInUse", wanted));
}

static void play_attacher(void)
{
    JS_EACH (attachment, world_list(TENANT, &ATTACHMENTS))
        patch(&ATTACHMENTS, obj_name(attachment),
              obj_deleting(attachment)
                  ? "'metadata':{'finalizers':null}"
                  : "'metadata':{'finalizers':['x/y']},'status':{'attached':true}");
}

static void expect_safety(enum side side UNUSED, const char *plural, const char *key UNUSED,
                          const json_t *object)
{
    if (!text_eq(plural, ATTACHMENTS.plural) || !object)
        return;

    const char *path = "spec.source.persistentVolumeName", *volume = js_str(object, path);
    if (obj_deleting(object))
        assert_false(js_contains(mounts, js_str(object, "spec.nodeName"), status_name(volume)));
    if (!text_eq(volume, "shared"))
        assert_int_equal(json_array_size(js_filter(world_list(TENANT, &ATTACHMENTS), path, volume)),
                         1);
}

static void play_step(uint64_t *seed)
{
    static const char *const volumes[] = {"disk", "other", "shared"};
    const char *node = NODES[seeded_below(seed, COUNT(NODES))];
    uint32_t pod = seeded_below(seed, COUNT(volumes)), step = seeded_below(seed, 20);
    const char *key = scratch_printf("ns/p%u", pod);

    if (step < 6) {
        world_delete(TENANT, &RES_PODS, key, 0);
        if (step)
            put_pod(key, node, volumes[pod]);
    } else if (step < 14) {
        play_kubelet(node);
    } else if (step < 19) {
        play_attacher();
    } else {
        world_restart();
    }
    world_run_for(seeded_below(seed, 2) * seeded_below(seed, 1500));
}

static void moving_pods_get_their_volumes_and_no_mount_loses_one(void **state UNUSED)
{
    EACH_SEED (round, 0, KEEPING_SEEDS - 1) {
        SCRATCH;
        uint64_t seed = round + 1;
        size_t wanted = 0;

        begin(round, NULL);
        mounts = json_object();
        put_node("c");
        put_volume("ns", "other", "other");
        put_volume("ns", "shared", "shared");
        patch(&RES_VOLUMES, "shared", "'spec':{'accessModes':['ReadWriteMany']}");
        put_pod("ns/fixed", "c", "shared");
        world.observer = expect_safety;
        for (int i = 0; i < 120; i++)
            play_step(&seed);
        for (int i = 0; i < 5; i++) {
            play_attacher();
            for (size_t n = 0; n < COUNT(NODES); n++)
                play_kubelet(NODES[n]);
            world_run_for(30 * SECOND);
        }
        for (size_t n = 0; n < COUNT(NODES); n++) {
            expect_text("mounted", js_dump(js_get(mounts, NODES[n])), js_dump(wanted_on(NODES[n])));
            assert_int_equal(json_array_size(listed_on(NODES[n])), js_len(mounts, NODES[n]));
            wanted += js_len(mounts, NODES[n]);
        }
        assert_int_equal(json_array_size(world_list(TENANT, &ATTACHMENTS)), wanted);
        world_expect_quiet("settled");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_volume_is_listed_once_attached_and_unlisted_before_it_is_detached),
        TEST(only_what_a_pod_needs_is_attached),
        TEST(an_ephemeral_volume_needs_a_claim_that_its_pod_owns),
        TEST(a_volume_in_use_stays_unless_its_node_is_lost),
        TEST(a_pod_that_returns_starts_the_wait_anew),
        TEST(a_second_node_waits_for_an_exclusive_volume),
        TEST(a_pod_hears_why_its_volume_is_not_attached),
        TEST(a_lost_attachment_is_unlisted_and_made_again),
        TEST(one_that_another_deleted_is_unlisted_when_its_pod_goes),
        TEST(nothing_is_detached_on_the_word_of_a_cache),
        TEST(moving_pods_get_their_volumes_and_no_mount_loses_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
