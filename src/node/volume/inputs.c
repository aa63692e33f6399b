#include "node/volume/inputs.h"

#include "base/int.h"
#include "kube/client.h"
#include "model/pod.h"
#include "net/jwt.h"
#include "node/volume/desired.h"

enum {
    DEFAULT_TOKEN_SECONDS = 3600
};

struct question {
    const struct volume_inputs *inputs;
    const json_t *volume, *claim;
    const char *token_key;
    int64_t seconds;
};

/* From the token alone, so that a restart renews none early. */
int64_t volume_token_renewal(const char *token, int64_t requested_seconds)
{
    const json_t *claims = jwt_claims(token);
    int64_t issued = js_int(claims, "iat"), expires = js_int(claims, "exp");

    if (issued <= 0 || expires <= issued || expires > INT64_MAX / (2 * SECOND))
        return 0;
    return issued * SECOND +
           int_min(int_min(expires - issued, requested_seconds) * SECOND / 5 * 4, 24 * HOUR);
}

static void on_token(struct plan *plan, void *arg, json_t *reply)
{
    const struct question *question = arg;
    const char *token = js_str(reply, "status.token");

    question->inputs->on_token(question->inputs, question->token_key, token);
    if (volume_token_renewal(token, question->seconds) <= plan->now)
        plan_refuse(plan, "the new token is out of date already; set this machine's clock");
}

int64_t volume_token_seconds(const json_t *source)
{
    return js_int_or(source, "expirationSeconds", DEFAULT_TOKEN_SECONDS);
}

const char *volume_token_path(const json_t *pod)
{
    const char *account = js_str(pod, "spec.serviceAccountName");

    return resource_path(&RES_SERVICE_ACCOUNTS, obj_namespace(pod), *account ? account : "default",
                         "token");
}

json_t *volume_token_request(const json_t *pod, const json_t *source)
{
    json_t *request =
        json_pack("{ss ss s{sI s{ss ss ss ss}}}", "apiVersion", "authentication.k8s.io/v1", "kind",
                  "TokenRequest", "spec", "expirationSeconds",
                  (json_int_t)volume_token_seconds(source), "boundObjectRef", "apiVersion", "v1",
                  "kind", "Pod", "name", obj_name(pod), "uid", obj_uid(pod));

    if (*js_str(source, "audience"))
        js_append(request, "spec.audiences", js_get(source, "audience"));
    return request;
}

static void ask_for_token(struct plan *plan, struct question *question, const json_t *source)
{
    const json_t *pod = question->inputs->pod;

    plan_request(plan, question->inputs->node->cluster, "POST", volume_token_path(pod),
                 volume_token_request(pod, source), .optional = true, .subject = pod,
                 .reason = "FailedMount",
                 .preface = scratch_printf(
                     "MountVolume.SetUp failed for volume \"%s\" : failed to fetch token: ",
                     js_str(question->volume, "name")),
                 .then = on_token, .arg = question);
}

void volume_inputs_plan_tokens(struct plan *plan, const struct volume_inputs *inputs,
                               const json_t *volume)
{
    JS_EACH (source, js_select(volume, "projected.sources[].serviceAccountToken")) {
        const char *key = volume_token_key(volume, source);
        int64_t seconds = volume_token_seconds(source);

        if (plan_is_due(plan, volume_token_renewal(js_str(json_object_get(inputs->tokens, key), ""),
                                                   seconds)))
            ask_for_token(plan, SCRATCH_NEW(struct question, inputs, volume, NULL, key, seconds),
                          source);
    }
}

static void answer(struct plan *plan, const struct question *question, json_t *bound,
                   const char *problem)
{
    const struct volume_inputs *inputs = question->inputs;

    if (problem)
        problem = scratch_printf("error processing PVC %s/%s: %s", obj_namespace(inputs->pod),
                                 pod_volume_claim(inputs->pod, question->volume), problem);
    inputs->on_claim(plan, inputs, js_str(question->volume, "name"), problem ? NULL : bound,
                     problem);
}

static void on_volume(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct question *question = arg;
    const json_t *volume = scan_tree(reply->body, "");
    const char *problem = NULL;

    if (!kube_ok(reply))
        problem = scratch_printf("failed to fetch PV from API server: %s", reply->message);
    else if (!js_is(volume, "spec.claimRef.uid", obj_uid(question->claim)))
        problem = "its PersistentVolume is not bound to it";
    answer(plan, question, js_pick(volume, "metadata.name spec"), problem);
}

static const char *claim_problem(const struct question *question)
{
    const json_t *claim = question->claim;

    if (js_get(question->volume, "ephemeral") &&
        !js_is(obj_controller(claim), "uid", obj_uid(question->inputs->pod)))
        return "PVC was not created for this pod (pod is not owner)";
    if (obj_deleting(claim) && !obj_has_finalizer(claim, "kubernetes.io/pvc-protection"))
        return "PVC is being deleted";
    if (!js_is(claim, "status.phase", "Bound") || !*js_str(claim, "spec.volumeName"))
        return "PVC is not bound";
    return NULL;
}

static void on_claim(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct question *question = arg;

    question->claim = scan_tree(reply->body, "");
    if (!kube_ok(reply))
        answer(plan, question, NULL,
               scratch_printf("failed to fetch PVC from API server: %s", reply->message));
    else if (claim_problem(question))
        answer(plan, question, NULL, claim_problem(question));
    else
        plan_request(
            plan, question->inputs->node->cluster, "GET",
            resource_path(&RES_VOLUMES, NULL, js_str(question->claim, "spec.volumeName"), NULL),
            NULL, .answered = on_volume, .arg = question);
}

/* A node may get claims and volumes, but not watch them. */
void volume_inputs_plan_claim(struct plan *plan, const struct volume_inputs *inputs,
                              const json_t *volume)
{
    const char *claim = pod_volume_claim(inputs->pod, volume);

    if (*claim && !json_object_get(inputs->bound, js_str(volume, "name")))
        plan_request(plan, inputs->node->cluster, "GET",
                     resource_path(&RES_CLAIMS, obj_namespace(inputs->pod), claim, NULL), NULL,
                     .answered = on_claim, .arg = SCRATCH_NEW(struct question, inputs, volume));
}
