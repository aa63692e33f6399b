#include "inspect/why/inquiry.h"

#include <string.h>

#define ADMINISTRATOR "ask the host's administrator"

/* The first that matches wins. NULL matches anything. */
static const struct {
    const char *reasons, *clue, *remedy;
} remedies[] = {
    {"HostRefused", "exceeded quota",
     "request less, delete other pods or claims of this tenant, or " ADMINISTRATOR
     " for more quota"},
    {NULL, "exceeded quota", "request less, or raise the namespace's ResourceQuota"},
    {NULL, "must specify", "give each container the requests and limits that the quota names"},
    {NULL, "usage per ", "keep the requests and limits within that LimitRange"},
    {NULL, "violates PodSecurity", "set the securityContext fields that the message names"},
    {NULL, "is not allowed on the host", "remove that field, or " ADMINISTRATOR " for the setting"},
    {NULL, "does not support", "remove that field, or use a host that has the feature"},
    {NULL, "service account", "create the ServiceAccount, or correct serviceAccountName"},
    {NULL, "no PriorityClass", "create the PriorityClass, or correct priorityClassName"},
    {NULL, "failed calling webhook", "bring that webhook's server up, or remove its registration"},
    {"HostRefused Forbidden NotOnHost", NULL, "change what the message names, or " ADMINISTRATOR},
    {"HostNameTaken", NULL, "use another name, or " ADMINISTRATOR " to remove that object"},
    {"FailedCreate", NULL, "change the pod template, or the policy that refuses it"},

    {"Unschedulable", "Insufficient", "request less, or " ADMINISTRATOR " for more nodes"},
    {"Unschedulable", "node affinity/selector",
     "use only labels that the host's nodes have in nodeSelector, affinity and nodeName"},
    {"Unschedulable", "affinity rules",
     "loosen the pod affinity, or run fewer replicas than there are nodes"},
    {"Unschedulable", "topology spread",
     "loosen topologySpreadConstraints, or use a key that the host's nodes have"},
    {"Unschedulable", "taint",
     "tolerate the taint, and " ADMINISTRATOR " to list it in isolation.pods.tolerations"},
    {"Unschedulable", NULL, ADMINISTRATOR " for a node that fits"},

    {"ErrImagePull ImagePullBackOff", NULL,
     "check the image's name and tag, and give a private one imagePullSecrets"},
    {"ErrImageNeverPull", NULL, "set imagePullPolicy to IfNotPresent"},
    {"InvalidImageName", NULL, "correct the image's name"},
    {NULL, "couldn't find key", "add that key, or mark the reference optional"},
    {NULL, "non-existent", "add that key, or mark the volume optional"},
    {NULL, "runAsNonRoot", "set securityContext.runAsUser to a number other than 0"},
    {"StartError RunContainerError ContainerCannotRun CreateContainerError", NULL,
     "check that the image has the command, and that the mounts fit it"},
    {"OOMKilled", NULL, "raise its memory limit"},
    {"ProbeFailed", NULL,
     "make the program answer the probe, or correct the probe or give it more time"},
    {"FailedMount FailedAttachVolume", NULL,
     "correct that volume, or " ADMINISTRATOR " about its driver"},
    {"FailedCreatePodSandBox NetworkNotReady NodeNotReady", NULL,
     ADMINISTRATOR " to look at the node"},
    {"Evicted", NULL, "request what the pod really uses, and start it again"},
    {"DeadlineExceeded", NULL, "raise activeDeadlineSeconds, and create it again"},
    {"BackoffLimitExceeded PodFailurePolicy", NULL,
     "mend what makes its pods fail, and create it again"},
    {"ProgressDeadlineExceeded", NULL, "mend its pods, or go back with `kubectl rollout undo`"},

    {"Finalizer", "pvc-protection", "delete the pods that use it"},
    {"Finalizer SomeFinalizersRemain", NULL,
     "run the controller that owns the finalizer; if that is gone for good, remove the finalizer"},
    {"SomeResourcesRemain", NULL, "ask `sublet why` about those objects"},
    {"FieldDropped AnnotationDropped Narrowed", NULL,
     "do without it, or " ADMINISTRATOR " whether the host can offer it"},
    {"FieldIgnored", NULL, "remove it, or " ADMINISTRATOR " for that setting"},
    {"FieldRewritten", NULL,
     "set a value that the host accepts, or " ADMINISTRATOR " which policy does this"},
    {"ResizeInfeasible", NULL, "replace the pod"},
    {"WriteConflict", NULL, "stop one of the two writers; `sublet churn` shows them"},
};

const char *remedy_for(const char *reason, const char *message)
{
    for (size_t i = 0; i < COUNT(remedies); i++)
        if ((!remedies[i].reasons || text_among(reason, remedies[i].reasons)) &&
            (!remedies[i].clue || strstr(message, remedies[i].clue)))
            return remedies[i].remedy;
    return "see its Events with `kubectl describe`, and the log of the controller that reports "
           "this";
}
