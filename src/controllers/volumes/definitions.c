#include "controllers/lib/definition.h"
#include "controllers/volumes/local.h"

#define FLAG "{type: boolean}"
#define NUMBER "{type: integer, format: int64, minimum: 0}"
#define TIME "{type: string, format: date-time}"
#define NAME "{type: string, minLength: 1}"
#define FIXED "{rule: self == oldSelf, message: it cannot be changed}"
#define FIXED_TEXT "{type: string, x-kubernetes-validations: [" FIXED "]}"
#define FOLDER "{type: string, pattern: '^[a-z0-9-]{1,63}$'}"
#define ERROR OBJECT("", "message: " TEXT ", time: " TIME)
#define POLICY ONE_OF("Delete, Retain")
#define SOURCE(first, second)                                                                      \
    "{type: object, properties: {" first ": " NAME ", " second ": " NAME "},"                      \
    " oneOf: [{required: [" first "]}, {required: [" second "]}],"                                 \
    " x-kubernetes-validations: [" FIXED "]}"

#define COLUMN(name, type, path) "{name: " name ", type: " type ", jsonPath: " path "},"
#define STATUS "subresources: {status: {}},"
#define SNAPSHOT_GROUP "snapshot.storage.k8s.io"
/* A group under k8s.io must name the review that approved it. */
#define APPROVED                                                                                   \
    "metadata: {annotations: {api-approved.kubernetes.io:"                                         \
    " 'https://github.com/kubernetes-csi/external-snapshotter/pull/419'}},"
#define KIND(metadata, group, scope, names, subresources, columns, schema)                         \
    "{" metadata " spec: {group: " group ", scope: " scope ", names: {" names "},"                 \
    " versions: [{name: v1, served: true, storage: true, " subresources                            \
    " additionalPrinterColumns: [" columns                                                         \
    " {name: Age, type: date, jsonPath: .metadata.creationTimestamp}],"                            \
    " schema: {openAPIV3Schema: " schema "}}]}}"

// clang-format off
static const char snapshots[] = KIND(APPROVED, SNAPSHOT_GROUP, "Namespaced",
    "kind: VolumeSnapshot, plural: volumesnapshots, shortNames: [vs]", STATUS,
    COLUMN("ReadyToUse", "boolean", ".status.readyToUse")
    COLUMN("SourcePVC", "string", ".spec.source.persistentVolumeClaimName")
    COLUMN("RestoreSize", "string", ".status.restoreSize")
    COLUMN("SnapshotClass", "string", ".spec.volumeSnapshotClassName")
    COLUMN("SnapshotContent", "string", "." BOUND_CONTENT)
    COLUMN("CreationTime", "date", ".status.creationTime"),
    OBJECT("spec",
      "spec: " OBJECT("source",
        "source: " SOURCE("persistentVolumeClaimName", "volumeSnapshotContentName") ","
        "volumeSnapshotClassName: " NAME) ","
      "status: " OBJECT("",
        "boundVolumeSnapshotContentName: " TEXT ", creationTime: " TIME ", error: " ERROR ","
        "readyToUse: " FLAG ", restoreSize: {x-kubernetes-int-or-string: true},"
        "volumeGroupSnapshotName: " TEXT)));

static const char contents[] = KIND(APPROVED, SNAPSHOT_GROUP, "Cluster",
    "kind: VolumeSnapshotContent, plural: volumesnapshotcontents, shortNames: [vsc, vscs]", STATUS,
    COLUMN("ReadyToUse", "boolean", ".status.readyToUse")
    COLUMN("RestoreSize", "integer", ".status.restoreSize")
    COLUMN("DeletionPolicy", "string", ".spec.deletionPolicy")
    COLUMN("Driver", "string", ".spec.driver")
    COLUMN("VolumeSnapshot", "string", ".spec.volumeSnapshotRef.name")
    COLUMN("VolumeSnapshotNamespace", "string", ".spec.volumeSnapshotRef.namespace"),
    OBJECT("spec",
      "spec: " OBJECT("deletionPolicy, driver, source, volumeSnapshotRef",
        "deletionPolicy: " POLICY ", driver: " TEXT ", sourceVolumeMode: " FIXED_TEXT ","
        "source: " SOURCE("volumeHandle", "snapshotHandle") ", volumeSnapshotClassName: " TEXT ","
        "volumeSnapshotRef: " OBJECT("name, namespace",
          "apiVersion: " TEXT ", kind: " TEXT ", namespace: " TEXT ", name: " TEXT ","
          "uid: " TEXT ", resourceVersion: " TEXT ", fieldPath: " TEXT)) ","
      "status: " OBJECT("",
        "creationTime: " NUMBER ", error: " ERROR ", readyToUse: " FLAG ", restoreSize: " NUMBER ","
        "snapshotHandle: " TEXT ", volumeGroupSnapshotHandle: " TEXT)));

static const char classes[] = KIND(APPROVED, SNAPSHOT_GROUP, "Cluster",
    "kind: VolumeSnapshotClass, plural: volumesnapshotclasses, shortNames: [vsclass, vsclasses]", "",
    COLUMN("Driver", "string", ".driver")
    COLUMN("DeletionPolicy", "string", ".deletionPolicy"),
    OBJECT("deletionPolicy, driver",
      "deletionPolicy: " POLICY ", driver: " TEXT ","
      "parameters: {type: object, additionalProperties: " TEXT "}"));

#define ACTION ONE_OF(FOLDER_MAKE ", " FOLDER_FIND ", " FOLDER_REMOVE)

static const char orders[] = KIND("", "storage." NAMES_DOMAIN, "Cluster",
    "kind: FolderOrder, plural: folderorders", STATUS,
    COLUMN("Node", "string", ".spec.node")
    COLUMN("Action", "string", ".spec.action")
    COLUMN("For", "string", ".spec.owner.key")
    COLUMN("Failure", "string", ".status.failure"),
    OBJECT("spec",
      "spec: " OBJECT("node, action, owner",
        "node: " FIXED_TEXT ", action: " ACTION ", source: " FOLDER ","
        "owner: " OBJECT("kind, key", "kind: " TEXT ", key: " TEXT)) ","
      "status: " OBJECT("",
        "done: " ACTION ", time: " TIME ", path: {type: string, pattern: '^/', maxLength: 4096},"
        "failure: {type: string, maxLength: 1024}")));
// clang-format on

void local_definitions_install(const struct controllers *controllers)
{
    struct cluster *tenant = controllers->tenant;

    definition_install(controllers, cluster_cache(tenant, &RES_SNAPSHOTS), snapshots);
    definition_install(controllers, cluster_cache(tenant, &RES_SNAPSHOT_CONTENTS), contents);
    definition_install(controllers, cluster_cache(tenant, &RES_SNAPSHOT_CLASSES), classes);
    definition_install(controllers, cluster_cache(tenant, &RES_FOLDER_ORDERS), orders);
}
