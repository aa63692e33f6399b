/* The definition of the kind. */
#include "controllers/autoscale/vpa/internal.h"
#include "controllers/lib/definition.h"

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

void vpa_crd_start(const struct controllers *controllers, struct cache *autoscalers)
{
    definition_install(controllers, autoscalers, definition);
}
