#include "node/join/csr.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/log.h"
#include "kube/object.h"
#include "model/condition.h"
#include "net/certificate.h"
#include "net/loop.h"
#include "node/background_task.h"

#include <string.h>

enum {
    /* A token that was made a moment ago may be unknown to the server. These take 6 seconds. */
    TRIES_WHEN_REFUSED = 7,
    TRIES_BEFORE_SAYING = 8,
    NAME_LENGTH = 20
};

struct enrolment {
    struct arena arena;
    struct enrolment_order order;
    const char *key, *name, *request;
    bool is_submitted;
    unsigned tries, refusals;
    struct chore chore;
    struct kube_call *call;
    struct timer next;
};

void enrolment_cancel(struct enrolment *enrolment)
{
    if (!enrolment)
        return;
    if (enrolment->call)
        kube_cancel(enrolment->call);
    chore_abandon(&enrolment->chore);
    timer_stop(&enrolment->next);
    arena_free(&enrolment->arena);
    free(enrolment);
}

static void conclude(struct enrolment *enrolment, const char *pem, const char *failure)
{
    struct enrolment_order order = enrolment->order;

    enrolment_cancel(enrolment);
    order.on_done(order.arg, pem, failure);
}

static json_t *store(const json_t *order)
{
    const char *pem = js_str(order, "pem");
    AUTO_IDENTITY struct identity own = identity_parse(pem, pem);
    struct err err;

    if (!own.cert || !own.key || !X509_check_private_key(own.cert, own.key))
        (void)err_set(&err, ERR_INVALID, "the certificate that was issued is not for this key");
    else if (file_replace(js_str(order, "path"), pem, strlen(pem), 0600, &err))
        return (json_t *)order;
    return chore_failure(&err);
}

static void on_stored(void *enrolment, json_t *result)
{
    conclude(enrolment, json_string_value(js_get(result, "pem")),
             json_string_value(js_get(result, "error")));
}

/* False while the request is pending. */
static bool take_outcome(struct enrolment *enrolment, const json_t *request)
{
    const char *issued = text_unbase64(js_str(request, "status.certificate"), NULL);
    const char *types = "Denied Failed";

    for (const char *type; (type = text_next(&types, ' '));) {
        if (condition_is_true(request, type)) {
            conclude(enrolment, NULL,
                     scratch_printf("CertificateSigningRequest %s is %s: %s", enrolment->name, type,
                                    js_str(condition_find(request, type), "message")));
            return true;
        }
    }
    if (!issued || !*issued)
        return false;
    chore_start(&enrolment->chore, store,
                json_pack("{so so}", "path", js_string(enrolment->order.path), "pem",
                          js_string(scratch_printf("%s\n%s", issued, enrolment->key))),
                on_stored, enrolment);
    return true;
}

static void on_reply(void *arg, const struct kube_reply *reply)
{
    struct enrolment *enrolment = arg;
    bool is_refused = reply->status == 400 || reply->status == 401 || reply->status == 403 ||
                      reply->status == 422;

    enrolment->call = NULL;
    if (kube_ok(reply) &&
        take_outcome(enrolment, js_parse(reply->body.start, reply->body.len, NULL)))
        return;
    enrolment->refusals = is_refused ? enrolment->refusals + 1 : 0;
    if (enrolment->refusals == TRIES_WHEN_REFUSED) {
        conclude(enrolment, NULL,
                 reply->status == 401 ? "the cluster does not accept the credentials, which may "
                                        "have expired"
                                      : reply->message);
        return;
    }
    if (kube_ok(reply) || reply->status == 409 || reply->status == 404)
        enrolment->is_submitted = reply->status != 404;
    if (enrolment->tries == TRIES_BEFORE_SAYING && kube_ok(reply))
        log_info("waiting for approval: kubectl certificate approve %s", enrolment->name);
    else if (enrolment->tries == TRIES_BEFORE_SAYING)
        log_warn("ask for a certificate: %s", reply->message);
    timer_start(&enrolment->next, clock_backoff(enrolment->tries++, SECOND / 10, 5 * SECOND));
}

static void ask(void *arg)
{
    struct enrolment *enrolment = arg;
    bool is_submitted = enrolment->is_submitted;

    enrolment->call = kube_send(enrolment->order.client,
                                &(struct kube_request){
                                    .method = is_submitted ? "GET" : "POST",
                                    .path = resource_path(&RES_SIGNING_REQUESTS, "",
                                                          is_submitted ? enrolment->name : "", ""),
                                    .body = is_submitted ? NULL : enrolment->request,
                                    .on_done = on_reply,
                                    .arg = enrolment,
                                });
}

static json_t *make_key(const json_t *order)
{
    AUTO_IDENTITY struct identity own = {.key = EVP_EC_gen("P-256")};
    const char *request = own.key ? certificate_request_pem(own.key, js_str(order, "user"),
                                                            "system:nodes", js_get(order, "hosts"))
                                  : NULL;

    return request ? json_pack("{ss ss}", "key", certificate_key_pem(own.key), "request", request)
                   : NULL;
}

static void on_key(void *arg, json_t *made)
{
    struct enrolment *enrolment = arg;
    const char *request = js_str(made, "request");
    bool serves = enrolment->order.addresses;

    if (!made) {
        conclude(enrolment, NULL, "cannot make a key and a request for it");
        return;
    }

    const char *name = scratch_printf("csr-%s", digest_text(NAME_LENGTH, request, NULL));
    json_t *object = obj_new(&RES_SIGNING_REQUESTS, NULL, name);
    js_set(object, "spec",
           json_pack("{ss ss s[ss]}", "request", text_base64(request, strlen(request)),
                     "signerName",
                     serves ? "kubernetes.io/kubelet-serving"
                            : "kubernetes.io/kube-apiserver-client-kubelet",
                     "usages", "digital signature", serves ? "server auth" : "client auth"));
    timer_start(&enrolment->next, 0);

    SCRATCH_IN(&enrolment->arena);
    enrolment->key = scratch_strdup(js_str(made, "key"));
    enrolment->name = scratch_strdup(name);
    enrolment->request = js_dump(object);
}

struct enrolment *enrolment_start(const struct enrolment_order *order)
{
    struct enrolment *enrolment = NEW(struct enrolment);
    json_t *subject = json_pack("{ss}", "user", scratch_printf("system:node:%s", order->node));

    *enrolment = (struct enrolment){.order = *order, .next = {ask, enrolment}};
    if (order->addresses) {
        js_append(subject, "hosts", js_string(order->node));
        json_array_extend(js_get(subject, "hosts"), (json_t *)order->addresses);
    }
    chore_start(&enrolment->chore, make_key, subject, on_key, enrolment);

    SCRATCH_IN(&enrolment->arena);
    enrolment->order.path = scratch_strdup(order->path);
    return enrolment;
}
