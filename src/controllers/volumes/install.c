/* The objects that local storage needs. A class is made if it is missing, and is then the
 * administrator's; the nodes' rights are kept as they are here. */
#include "base/yaml.h"
#include "controllers/volumes/local.h"
#include "kube/well_known.h"

#include <assert.h>
#include <string.h>

#define RIGHTS "sublet:folder-orders"
#define POLICY "folder-orders." NAMES_DOMAIN
#define CLASS "local"
#define ORDERS "apiGroups: [storage." NAMES_DOMAIN "], resources: [folderorders"

enum {
    STEPS = 4
};

struct bootstrap_object {
    const struct resource *resource;
    const char *name, *yaml;
    const char *owned;        /* of a right */
    const char *default_mark; /* of a class */
};

/* RBAC_GROUP cannot tell one node's orders from another's. The policy does, so it comes first. */
static const struct bootstrap_object rights[STEPS] = {
    {&RES_VALIDATING_POLICIES, POLICY,
     "spec:\n"
     "  failurePolicy: Fail\n"
     "  matchConstraints:\n"
     "    resourceRules: [{" ORDERS "/status], apiVersions: ['*'], operations: [UPDATE]}]\n"
     "  validations:\n"
     "  - expression: \"!('system:nodes' in request.userInfo.groups) ||"
     " request.userInfo.username == 'system:node:' + oldObject.spec.node\"\n"
     "    message: a node may answer only its own orders\n"
     "    reason: Forbidden\n",
     "spec.failurePolicy spec.validations"},
    {&(const struct resource){ADMISSION_API, "ValidatingAdmissionPolicyBinding",
                              "validatingadmissionpolicybindings"},
     POLICY, "spec: {policyName: " POLICY ", validationActions: [Deny]}",
     "spec.policyName spec.validationActions"},
    {&RES_CLUSTER_ROLES, RIGHTS,
     "rules: [{" ORDERS "], verbs: [get, list, watch]}, {" ORDERS "/status], verbs: [patch]}]",
     "rules"},
    {&RES_CLUSTER_ROLE_BINDINGS, RIGHTS,
     "roleRef: {apiGroup: " RBAC_GROUP ", kind: ClusterRole, name: '" RIGHTS "'}\n"
     "subjects: [{apiGroup: " RBAC_GROUP ", kind: Group, name: 'system:nodes'}]",
     "subjects"},
};

static const struct bootstrap_object classes[] = {
    {&RES_STORAGE_CLASSES, CLASS,
     "provisioner: " LOCAL_DRIVER "\n"
     "reclaimPolicy: Delete\n"
     "volumeBindingMode: WaitForFirstConsumer\n"
     "allowVolumeExpansion: true\n"
     "allowedTopologies: [{matchLabelExpressions: [{key: " LABEL_FOLDERS ", values: ['true']}]}]",
     .default_mark = DEFAULT_STORAGE_CLASS},
    {&RES_SNAPSHOT_CLASSES, CLASS, "{driver: " LOCAL_DRIVER ", deletionPolicy: Delete}",
     .default_mark = DEFAULT_SNAPSHOT_CLASS},
};

struct class_keeper {
    const struct bootstrap_object *bootstrap_object;
    struct cache *cache;
};

static json_t *describe(const struct bootstrap_object *bootstrap_object)
{
    struct yaml_tree tree;
    bool parsed UNUSED =
        yaml_parse(&tree, bootstrap_object->yaml, strlen(bootstrap_object->yaml), &(struct err){0});

    assert(parsed);
    return js_merge_patch(obj_new(bootstrap_object->resource, NULL, bootstrap_object->name),
                          tree.root);
}

static void plan_rights(struct plan *plan, void *context, const char *key UNUSED)
{
    struct cache *const *caches = context;

    for (size_t i = 0; i < STEPS; i++) {
        const json_t *current = cache_get(caches[i], rights[i].name);

        if (current)
            plan_update(plan, caches[i], current, describe(&rights[i]), .owned = rights[i].owned);
        else
            plan_create(plan, caches[i], describe(&rights[i]), .owned = rights[i].owned);
    }
}

static void on_right(struct reconciler *reconciler, void *context UNUSED,
                     struct cache_event *event UNUSED)
{
    reconciler_enqueue(reconciler, RIGHTS);
}

static void plan_class(struct plan *plan, void *context, const char *name)
{
    const struct class_keeper *self = context;
    const char *mark = self->bootstrap_object->default_mark;
    json_t *class = describe(self->bootstrap_object);

    if (!text_eq(name, CLASS) || cache_has(self->cache, name))
        return;
    if (!binding_default_class(cache_list(self->cache, NULL), mark))
        obj_set_annotation(class, mark, "true");
    plan_create(plan, self->cache, class);
}

static void keep_class(const struct controllers *controllers,
                       const struct bootstrap_object *bootstrap_object)
{
    struct class_keeper *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, LOCAL_DRIVER, plan_class, self);

    *self = (struct class_keeper){bootstrap_object,
                                  cluster_cache(controllers->tenant, bootstrap_object->resource)};
    reconciler_watch(reconciler, self->cache, NULL);
    reconciler_enqueue(reconciler, CLASS);
}

void local_storage_install(const struct controllers *controllers)
{
    struct cache **caches = executor_alloc(controllers->executor, STEPS * sizeof(struct cache *));
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, LOCAL_DRIVER, plan_rights, (void *)caches);

    for (size_t i = 0; i < STEPS; i++) {
        caches[i] = cluster_cache_with(controllers->tenant, rights[i].resource,
                                       (struct cache_options){.name = rights[i].name});
        reconciler_watch(reconciler, caches[i], on_right);
    }
    reconciler_enqueue(reconciler, RIGHTS);
    for (size_t i = 0; i < COUNT(classes); i++)
        keep_class(controllers, &classes[i]);
    local_definitions_install(controllers);
}
