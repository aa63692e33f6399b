/* The definition of the kind. One that the tenant has installed itself is left as it is. */
#include "base/digest.h"
#include "base/int.h"
#include "base/yaml.h"
#include "controllers/vpa/internal.h"
#include "kube/client.h"
#include "model/condition.h"
#include "model/names.h"

#include <assert.h>
#include <string.h>

#define NAME "verticalpodautoscalers.autoscaling.k8s.io"
#define REVISION NAMES_DOMAIN "/definition"

#define TEXT "{type: string}"
#define ONE_OF(values) "{type: string, enum: [" values "]}"
#define LIST(items) "{type: array, items: " items "}"
#define OBJECT(required, fields)                                                                   \
    "{type: object, required: [" required "], properties: {" fields "}}"
#define AMOUNTS                                                                                    \
    "{type: object, additionalProperties: {x-kubernetes-int-or-string: true,"                      \
    " pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'}}"
#define FIRST "jsonPath: '.status.recommendation.containerRecommendations[0].target."

// clang-format off
static const char definition[] =
    "metadata:\n"
    "  annotations:\n"
    "    api-approved.kubernetes.io: 'https://github.com/kubernetes/kubernetes/pull/63797'\n"
    "spec:\n"
    "  group: autoscaling.k8s.io\n"
    "  scope: Namespaced\n"
    "  names: {kind: VerticalPodAutoscaler, plural: verticalpodautoscalers, shortNames: [vpa]}\n"
    "  versions:\n"
    "  - name: v1\n"
    "    served: true\n"
    "    storage: true\n"
    "    subresources: {status: {}}\n"
    "    additionalPrinterColumns:\n"
    "    - {name: Mode, type: string, jsonPath: .spec.updatePolicy.updateMode}\n"
    "    - {name: CPU, type: string, " FIRST "cpu'}\n"
    "    - {name: Mem, type: string, " FIRST "memory'}\n"
    "    - {name: Provided, type: string,"
    "       jsonPath: '.status.conditions[?(@.type==\"RecommendationProvided\")].status'}\n"
    "    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}\n"
    "    schema:\n"
    "      openAPIV3Schema: " OBJECT("spec",
    "spec: " OBJECT("targetRef",
      "targetRef: " OBJECT("kind, name", "apiVersion: " TEXT ", kind: " TEXT ", name: " TEXT) ","
      "recommenders: " LIST(OBJECT("name", "name: " TEXT)) ","
      "updatePolicy: " OBJECT("",
        "updateMode: " ONE_OF("'Off', Initial, Recreate, InPlaceOrRecreate, Auto") ","
        "minReplicas: {type: integer, format: int32, minimum: 1},"
        "evictionRequirements: " LIST(OBJECT("resources, changeRequirement",
          "resources: " LIST(ONE_OF("cpu, memory")) ","
          "changeRequirement: " ONE_OF("TargetHigherThanRequests, TargetLowerThanRequests")))) ","
      "resourcePolicy: " OBJECT("",
        "containerPolicies: " LIST(OBJECT("containerName",
          "containerName: " TEXT ","
          "mode: " ONE_OF("Auto, 'Off'") ","
          "minAllowed: " AMOUNTS ", maxAllowed: " AMOUNTS ","
          "controlledResources: " LIST(ONE_OF("cpu, memory")) ","
          "controlledValues: " ONE_OF("RequestsAndLimits, RequestsOnly"))))) ","
    "status: " OBJECT("",
      "recommendation: " OBJECT("",
        "containerRecommendations: " LIST(OBJECT("target",
          "containerName: " TEXT ", target: " AMOUNTS ", uncappedTarget: " AMOUNTS ","
          "lowerBound: " AMOUNTS ", upperBound: " AMOUNTS))) ","
      "conditions: " LIST(OBJECT("type, status",
        "type: " TEXT ", status: " TEXT ", reason: " TEXT ", message: " TEXT ","
        "lastTransitionTime: {type: string, format: date-time}"))));
// clang-format on

static const char *revision(void)
{
    return digest_text(10, definition, NULL);
}

static json_t *wanted_crd(void)
{
    struct yaml_tree tree;
    bool parsed UNUSED = yaml_parse(&tree, definition, strlen(definition), &(struct err){0});

    assert(parsed);

    json_t *crd = js_merge_patch(obj_new(&RES_CRDS, NULL, NAME), tree.root);
    obj_set_annotation(crd, REVISION, revision());
    return crd;
}

static void on_read(struct plan *plan, void *autoscalers, const struct kube_reply *reply)
{
    struct cluster *tenant = cache_cluster(autoscalers);
    const json_t *crd = kube_ok(reply) ? js_parse(reply->body.start, reply->body.len, NULL) : NULL;
    const char *stored = obj_annotation(crd, REVISION);
    int64_t age = crd ? plan->now - js_time(crd, "metadata.creationTimestamp") : 0;

    if (reply->status == 404) {
        plan_request(plan, tenant, "POST", resource_path(&RES_CRDS, NULL, NULL, NULL),
                     wanted_crd());
    } else if (stored && !text_eq(stored, revision())) {
        plan_request(plan, tenant, "PATCH", resource_path(&RES_CRDS, NULL, NAME, NULL),
                     wanted_crd());
    } else if (condition_is_true(crd, "Established")) {
        if (cache_state(autoscalers) == CACHE_SYNCED)
            return;
        cache_retry(autoscalers);
    }
    /* The shared cache of definitions tells only of their coming and going. */
    plan_again_at(plan, plan->now + int_min(int_max(age, SECOND), MINUTE));
}

static void plan_crd(struct plan *plan, void *autoscalers, const char *key)
{
    plan_request(plan, cache_cluster(autoscalers), "GET", resource_path(&RES_CRDS, NULL, key, NULL),
                 NULL, .answered = on_read, .arg = autoscalers);
}

static void on_crd(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    if (text_eq(event->key, NAME))
        reconciler_enqueue(reconciler, NAME);
}

void vpa_crd_start(const struct controllers *controllers, struct cache *autoscalers)
{
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "vpa-installer", plan_crd, autoscalers);

    reconciler_watch(reconciler,
                     cluster_cache_with(controllers->tenant, &RES_CRDS,
                                        (struct cache_options){.skeleton = true}),
                     on_crd);
    reconciler_enqueue(reconciler, NAME);
}
