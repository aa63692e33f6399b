/* Approves kubelets' requests for client certificates, and signs approved requests for the signers
 * of kubernetes.io with the tenant's authority. */
#include "controllers/auth/signing_request.h"

#include "base/int.h"
#include "controllers/registry.h"
#include "model/condition.h"

#include <string.h>

#define CLIENT "kubernetes.io/kube-apiserver-client"
#define LEGACY "kubernetes.io/legacy-unknown"

#define LONGEST_LIFE (HOUR * 24 * 365)
#define SHORTEST_LIFE (10 * MINUTE)
/* The time for clocks that are behind comes out of a certificate's life, unless that is short. */
#define BACKDATE (5 * MINUTE)
#define SHORT_LIFE (8 * HOUR)

struct signer {
    struct cache *requests;
    const char *ca_pem, *ca_key_pem;
    const char *node_ca_pem, *node_ca_key_pem; /* or NULL */
};

static const char *check_usages(const json_t *request, const char *purpose, bool must_sign)
{
    JS_EACH (usage, js_get(request, "spec.usages"))
        if (!js_is(usage, "", purpose) && !js_is(usage, "", "digital signature") &&
            !js_is(usage, "", "key encipherment"))
            return scratch_printf("invalid usage for %s certificate: %s",
                                  text_starts(purpose, "client") ? "client" : "server",
                                  js_str(usage, ""));
    if (!js_contains(request, "spec.usages", purpose))
        return scratch_printf("missing required usage: %s", purpose);
    return must_sign && !js_contains(request, "spec.usages", "digital signature")
               ? "missing required usage: digital signature"
               : NULL;
}

/* Why the request's signer does not issue such a certificate, or NULL. */
static const char *check_request(const json_t *request, const struct certificate_request *content)
{
    const char *signer = js_str(request, "spec.signerName");
    bool serves = text_eq(signer, KUBELET_SERVING);

    if (text_eq(signer, LEGACY))
        return NULL;
    if (text_eq(signer, CLIENT))
        return check_usages(request, "client auth", false);
    if (content->group_count != 1 || !text_eq(content->group, "system:nodes"))
        return "subject organization is not system:nodes";
    if (!text_starts(content->common_name, "system:node:"))
        return "subject common name does not begin with system:node:";
    if (content->has_other_names)
        return "email and URI subjectAltNames are not allowed";
    if (content->has_hosts != serves)
        return serves ? "DNS or IP subjectAltName is required"
                      : "DNS and IP subjectAltNames are not allowed";
    return check_usages(request, serves ? "server auth" : "client auth", true);
}

static json_t *with_condition(const struct plan *plan, const json_t *request, const char *type,
                              const char *reason, const char *message)
{
    json_t *desired = js_copy(request);

    js_set_str(condition_set(desired, type, "True", reason, message), "lastUpdateTime",
               clock_format(plan->now));
    return desired;
}

const char *signing_request_read(const json_t *request, struct certificate_request *content)
{
    const char *pem = text_unbase64(js_str(request, "spec.request"), NULL);

    return pem && certificate_read_request(pem, content)
               ? check_request(request, content)
               : "the request cannot be parsed, or its signature is wrong";
}

void signing_request_approve(struct plan *plan, struct cache *requests, const json_t *request,
                             const char *message)
{
    plan_update(plan, requests, request,
                with_condition(plan, request, "Approved", "AutoApproved", message),
                .subresource = "approval", .owned = "status.conditions", .replace = true);
}

struct review {
    const struct signer *self;
    const json_t *request;
    bool is_renewal;
};

static void plan_review(struct plan *plan, struct review *review);

static void on_review(struct plan *plan, void *arg, json_t *reply)
{
    struct review *review = arg;
    int64_t age = plan->now - obj_created(review->request);

    if (js_bool(reply, "status.allowed")) {
        const char *message =
            scratch_printf("Auto approving %skubelet client certificate after SubjectAccessReview.",
                           review->is_renewal ? "self " : "");

        signing_request_approve(plan, review->self->requests, review->request, message);
    } else if (review->is_renewal) {
        review->is_renewal = false;
        plan_review(plan, review);
    } else {
        /* The right may yet be granted. */
        plan_again_at(plan, plan->now + int_max(age, SECOND));
    }
}

static void plan_review(struct plan *plan, struct review *review)
{
    const json_t *asker = js_get(review->request, "spec");
    json_t *spec = json_pack("{ss s{ss ss ss ss ss}}", "user", js_str(asker, "username"),
                             "resourceAttributes", "group", "certificates.k8s.io", "version", "*",
                             "resource", RES_SIGNING_REQUESTS.plural, "verb", "create",
                             "subresource", review->is_renewal ? "selfnodeclient" : "nodeclient");

    js_copy_fields(spec, asker, "uid groups extra");
    plan_request(plan, cache_cluster(review->self->requests), "POST",
                 "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                 json_pack("{ss ss so}", "apiVersion", "authorization.k8s.io/v1", "kind",
                           "SubjectAccessReview", "spec", spec),
                 .then = on_review, .arg = review);
}

static const char *issue(const struct plan *plan, const struct signer *self, const json_t *request,
                         struct err *err)
{
    int64_t life = js_int_or(request, "spec.expirationSeconds", LONGEST_LIFE / SECOND) * SECOND;
    bool for_node = self->node_ca_pem && js_is(request, "spec.signerName", KUBELET_SERVING);

    life = int_max(int_min(life, LONGEST_LIFE), SHORTEST_LIFE);
    return certificate_issue(
        text_unbase64(js_str(request, "spec.request"), NULL),
        &(struct certificate_terms){for_node ? self->node_ca_pem : self->ca_pem,
                                    for_node ? self->node_ca_key_pem : self->ca_key_pem,
                                    js_get(request, "spec.usages"), plan->now - BACKDATE,
                                    plan->now + life - (life < SHORT_LIFE ? 0 : BACKDATE)},
        err);
}

/* `fault` is why it may not be signed, or NULL. */
static void plan_signing(struct plan *plan, const struct signer *self, const json_t *request,
                         const char *fault)
{
    struct err err = {0};
    const char *certificate = fault ? NULL : issue(plan, self, request, &err);
    json_t *desired = certificate
                          ? js_copy(request)
                          : with_condition(plan, request, "Failed", "SignerValidationFailure",
                                           fault ? fault : err.text);

    if (certificate)
        js_set_str(desired, "status.certificate", text_base64(certificate, strlen(certificate)));
    plan_status(plan, self->requests, request, desired);
}

static void plan_signing_request(struct plan *plan, void *context, const char *name)
{
    const struct signer *self = context;
    const json_t *request = cache_get(self->requests, name);
    const char *signer = js_str(request, "spec.signerName");
    struct certificate_request content = {0};

    if (!text_among(signer, KUBELET_CLIENT " " KUBELET_SERVING " " CLIENT " " LEGACY) ||
        js_get(request, "status.certificate") || condition_find(request, "Denied") ||
        condition_is_true(request, "Failed"))
        return;

    const char *fault = signing_request_read(request, &content);
    if (condition_is_true(request, "Approved"))
        plan_signing(plan, self, request, fault);
    else if (!fault && text_eq(signer, KUBELET_CLIENT))
        plan_review(plan, SCRATCH_NEW(struct review, self, request,
                                      js_is(request, "spec.username", content.common_name)));
}

void signing_request_start(const struct controllers *controllers)
{
    struct signer *self = executor_alloc(controllers->executor, sizeof *self);

    *self = (struct signer){cluster_cache(controllers->tenant, &RES_SIGNING_REQUESTS),
                            controllers->ca_pem, controllers->ca_key_pem, controllers->node_ca_pem,
                            controllers->node_ca_key_pem};
    reconciler_watch(
        reconciler_new(controllers->executor, "certificate-controller", plan_signing_request, self),
        self->requests, NULL);
}
