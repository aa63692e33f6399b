/* What a node tells CSI drivers, and the cluster about them. */
#include "node/csi/expansion.h"
#include "node/csi/report.h"
#include "node/csi/requests.h"
#include "support/expect.h"

#define CLAIM(fields) "{'name':'v','persistentVolumeClaim':{'claimName':'c'" fields "}}"
#define READER CLAIM(",'readOnly':true")
#define EXT4(mode) "'accessModes':['" mode "'],'csi':{'fsType':'ext4'}"

static struct csi_facts facts_for(const char *volumes, const char *spec, const char *capabilities,
                                  const char *policy)
{
    const json_t *pod = J("{'spec':{'securityContext':{'fsGroup':7},'volumes':[%s]}}", volumes);

    return (struct csi_facts){pod,
                              csi_use(pod, json_array_get(js_get(pod, "spec.volumes"), 0),
                                      spec ? J("{'spec':{%s}}", spec) : NULL),
                              J("{'capabilities':[%s]}", capabilities),
                              policy ? J("{%s}", policy) : NULL,
                              .staging_path = "",
                              .path = ""};
}

static void the_node_sets_the_group_only_where_the_driver_leaves_that_to_it(void **state UNUSED)
{
    static const struct {
        const char *name, *volumes, *spec, *capabilities, *policy;
        bool want;
    } rows[] = {
        {"a disk", CLAIM(""), EXT4("ReadWriteOnce"), "", NULL, true},
        {"one pod's disk", CLAIM(""), EXT4("ReadWriteOncePod"), "", NULL, true},
        {"a share", CLAIM(""), EXT4("ReadWriteMany"), "", NULL, false},
        {"no fsType", CLAIM(""), "'accessModes':['ReadWriteOnce'],'csi':{}", "", NULL, false},
        {"File", CLAIM(""), "'csi':{}", "", "'fsGroupPolicy':'File'", true},
        {"None", CLAIM(""), EXT4("ReadWriteOnce"), "", "'fsGroupPolicy':'None'", false},
        {"the driver does it", CLAIM(""), EXT4("ReadWriteOnce"), "1,6", NULL, false},
        {"read-only", READER, EXT4("ReadWriteOnce"), "", NULL, false},
        {"also writable", READER "," CLAIM(""), EXT4("ReadWriteOnce"), "", NULL, true},
        {"block", CLAIM(""), EXT4("ReadWriteOnce") ",'volumeMode':'Block'", "", NULL, false},
        {"inline", "{'csi':{'fsType':'xfs'}}", NULL, "", "", true},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct csi_facts facts =
            facts_for(rows[i].volumes, rows[i].spec, rows[i].capabilities, rows[i].policy);

        expect_json(rows[i].name, json_boolean(csi_needs_group(&facts)),
                    rows[i].want ? "true" : "false");
    }
}

static void the_capability_follows_the_volume_and_the_driver(void **state UNUSED)
{
    static const char *const rows[][3] = {
        {EXT4("ReadWriteOnce"), "", "{'access':{'mode':1},'mount':{'fs_type':'ext4'}}"},
        {EXT4("ReadWriteOncePod"), "", "{'access':{'mode':1},'mount':{'fs_type':'ext4'}}"},
        {EXT4("ReadWriteOncePod"), "5", "{'access':{'mode':6},'mount':{'fs_type':'ext4'}}"},
        {EXT4("ReadOnlyMany"), "5", "{'access':{'mode':3},'mount':{'fs_type':'ext4'}}"},
        {EXT4("ReadWriteOnce") ",'mountOptions':['sync']", "5,6",
         "{'access':{'mode':7},'mount':{'fs_type':'ext4','flags':['sync'],'group':'7'}}"},
        {EXT4("ReadWriteMany") ",'volumeMode':'Block'", "6", "{'access':{'mode':5},'block':{}}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct csi_facts facts = facts_for(CLAIM(""), rows[i][0], rows[i][1], NULL);

        expect_json(rows[i][0], js_get(csi_publish_request(&facts), "capability"), rows[i][2]);
    }
}

static void an_inline_volume_needs_a_driver_that_allows_it(void **state UNUSED)
{
    struct csi_facts facts = facts_for("{'csi':{}}", NULL, "1", NULL);

    expect_contains("unknown", csi_objection(&facts), "no CSIDriver object");
    facts.policy = J("{'volumeLifecycleModes':['Persistent']}");
    expect_contains("persistent", csi_objection(&facts), "\"Ephemeral\" not supported");
    facts.policy = J("{'volumeLifecycleModes':['Ephemeral']}");
    assert_null(csi_objection(&facts));
    assert_false(csi_needs_attachment(&facts) || csi_needs_staging(&facts));
}

static void an_entry_of_the_csi_node_is_never_changed_in_place(void **state UNUSED)
{
    const json_t *drivers = J("{'a':{'name':'a','node_id':'1','max_volumes':9999999999,"
                              "'topology':{'segments':{'zone':'x'}}},"
                              "'b':{'name':'b','node_id':'new'}}");
    const char *a = "{'name':'a','nodeID':'1','topologyKeys':['zone'],"
                    "'allocatable':{'count':2147483647}}";
    const json_t *first = csi_report_entries(
        J("[{'name':'b','nodeID':'old'},{'name':'gone','nodeID':'1'}]"), drivers);
    const json_t *second = csi_report_entries(first, drivers);

    expect_json("first", first, scratch_printf("[%s]", a));
    expect_json("second", second,
                scratch_printf("[%s,{'name':'b','nodeID':'new','topologyKeys':[]}]", a));
    assert_true(json_equal(csi_report_entries(second, drivers), second));
}

#define IN_PROGRESS "'allocatedResourceStatuses':{'storage':'NodeResizeInProgress'}"
#define ERROR                                                                                      \
    "{'type':'NodeResizeError','status':'True','message':'failed to expand pvc with no',"          \
    "'lastTransitionTime':'1970-01-01T00:00:01Z'}"

static void a_claim_is_told_the_drivers_answer_once(void **state UNUSED)
{
    static const struct {
        const char *name, *status;
        enum grpc_code code;
        const char *want;
    } rows[] = {
        {"done", IN_PROGRESS ",'conditions':[{'type':'Resizing'},{'type':'Own'}," ERROR "]",
         GRPC_OK,
         "{'capacity':{'storage':'2Gi'},'conditions':[{'type':'Own'}],"
         "'allocatedResourceStatuses':{'storage':null}}"},
        {"with an older resizer", "'conditions':[{'type':'FileSystemResizePending'}]", GRPC_OK,
         "{'capacity':{'storage':'2Gi'},'conditions':[]}"},
        {"failed", IN_PROGRESS, GRPC_INTERNAL, "{'conditions':[" ERROR "]}"},
        {"failed again", IN_PROGRESS ",'conditions':[" ERROR "]", GRPC_INTERNAL, NULL},
        {"for good", IN_PROGRESS ",'conditions':[" ERROR "]", GRPC_OUT_OF_RANGE,
         "{'conditions':[" ERROR
         "],'allocatedResourceStatuses':{'storage':'NodeResizeInfeasible'}}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *claim = J("{'status':{%s}}", rows[i].status);

        expect_json(rows[i].name,
                    js_get(csi_expansion_patch(claim, "2Gi", rows[i].code, "no", SECOND), "status"),
                    rows[i].want);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_node_sets_the_group_only_where_the_driver_leaves_that_to_it),
        TEST(the_capability_follows_the_volume_and_the_driver),
        TEST(an_inline_volume_needs_a_driver_that_allows_it),
        TEST(an_entry_of_the_csi_node_is_never_changed_in_place),
        TEST(a_claim_is_told_the_drivers_answer_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
