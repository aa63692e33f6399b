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

struct csr {
    struct arena arena;
    struct csr_options options;
    const char *key, *name, *request;
    bool is_submitted;
    unsigned tries, refusals;
    struct background_task task;
    struct kube_call *call;
    struct timer next;
};

void csr_cancel(struct csr *csr)
{
    if (!csr)
        return;
    if (csr->call)
        kube_cancel(csr->call);
    background_task_abandon(&csr->task);
    timer_stop(&csr->next);
    arena_free(&csr->arena);
    free(csr);
}

static void conclude(struct csr *csr, const char *pem, const char *failure)
{
    struct csr_options options = csr->options;

    csr_cancel(csr);
    options.on_done(options.arg, pem, failure);
}

static json_t *store(const json_t *options)
{
    const char *pem = js_str(options, "pem");
    AUTO_IDENTITY struct identity own = identity_parse(pem, pem);
    struct err err;

    if (!own.cert || !own.key || !X509_check_private_key(own.cert, own.key))
        (void)err_set(&err, ERR_INVALID, "the certificate that was issued is not for this key");
    else if (file_replace(js_str(options, "path"), pem, strlen(pem), 0600, &err))
        return (json_t *)options;
    return background_task_failure(&err);
}

static void on_stored(void *csr, json_t *result)
{
    conclude(csr, json_string_value(js_get(result, "pem")),
             json_string_value(js_get(result, "error")));
}

/* False while the request is pending. */
static bool take_outcome(struct csr *csr, const json_t *request)
{
    const char *issued = text_unbase64(js_str(request, "status.certificate"), NULL);
    const char *types = "Denied Failed";

    for (const char *type; (type = text_next(&types, ' '));) {
        if (condition_is_true(request, type)) {
            conclude(csr, NULL,
                     scratch_printf("CertificateSigningRequest %s is %s: %s", csr->name, type,
                                    js_str(condition_find(request, type), "message")));
            return true;
        }
    }
    if (!issued || !*issued)
        return false;
    background_task_start(&csr->task, store,
                          json_pack("{so so}", "path", js_string(csr->options.path), "pem",
                                    js_string(scratch_printf("%s\n%s", issued, csr->key))),
                          on_stored, csr);
    return true;
}

static void on_reply(void *arg, const struct kube_reply *reply)
{
    struct csr *csr = arg;
    bool is_refused = reply->status == 400 || reply->status == 401 || reply->status == 403 ||
                      reply->status == 422;

    csr->call = NULL;
    if (kube_ok(reply) && take_outcome(csr, scan_tree(reply->body, "")))
        return;
    csr->refusals = is_refused ? csr->refusals + 1 : 0;
    if (csr->refusals == TRIES_WHEN_REFUSED) {
        conclude(csr, NULL,
                 reply->status == 401 ? "the cluster does not accept the credentials, which may "
                                        "have expired"
                                      : reply->message);
        return;
    }
    if (kube_ok(reply) || reply->status == 409 || reply->status == 404)
        csr->is_submitted = reply->status != 404;
    if (csr->tries == TRIES_BEFORE_SAYING && kube_ok(reply))
        log_info("waiting for approval: kubectl certificate approve %s", csr->name);
    else if (csr->tries == TRIES_BEFORE_SAYING)
        log_warn("ask for a certificate: %s", reply->message);
    timer_start(&csr->next, clock_backoff(csr->tries++, SECOND / 10, 5 * SECOND));
}

static void ask(void *arg)
{
    struct csr *csr = arg;
    bool is_submitted = csr->is_submitted;

    csr->call = kube_send(
        csr->options.client,
        &(struct kube_request){
            .method = is_submitted ? "GET" : "POST",
            .path = resource_path(&RES_SIGNING_REQUESTS, "", is_submitted ? csr->name : "", ""),
            .body = is_submitted ? NULL : csr->request,
            .on_done = on_reply,
            .arg = csr,
        });
}

static json_t *make_key(const json_t *options)
{
    AUTO_IDENTITY struct identity own = {.key = EVP_EC_gen("P-256")};
    const char *request = own.key
                              ? certificate_request_pem(own.key, js_str(options, "user"),
                                                        "system:nodes", js_get(options, "hosts"))
                              : NULL;

    return request ? json_pack("{ss ss}", "key", certificate_key_pem(own.key), "request", request)
                   : NULL;
}

static void on_key(void *arg, json_t *made)
{
    struct csr *csr = arg;
    const char *request = js_str(made, "request");
    bool serves = csr->options.addresses;

    if (!made) {
        conclude(csr, NULL, "cannot make a key and a request for it");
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
    timer_start(&csr->next, 0);

    SCRATCH_IN(&csr->arena);
    csr->key = scratch_strdup(js_str(made, "key"));
    csr->name = scratch_strdup(name);
    csr->request = js_dump(object);
}

struct csr *csr_start(const struct csr_options *options)
{
    struct csr *csr = NEW(struct csr);
    json_t *subject = json_pack("{ss}", "user", scratch_printf("system:node:%s", options->node));

    *csr = (struct csr){.options = *options, .next = {ask, csr}};
    if (options->addresses) {
        js_append(subject, "hosts", js_string(options->node));
        json_array_extend(js_get(subject, "hosts"), (json_t *)options->addresses);
    }
    background_task_start(&csr->task, make_key, subject, on_key, csr);

    SCRATCH_IN(&csr->arena);
    csr->options.path = scratch_strdup(options->path);
    return csr;
}
