#include "tenant/preflight.h"

#include "base/buf.h"
#include "contract/rights.h"
#include "tenant/ask.h"

#include <string.h>

#define CHECK_KUBECONFIG "check --host-kubeconfig and --host-context"

enum {
    HOST_MAX_IN_FLIGHT = 32
};

/* May sublet do `verb` to the resource of `right`? */
struct question {
    struct question *next;
    const struct right *right;
    const char *verb;
    bool is_review; /* or else an attempt */
    struct ask *ask;
};

static const struct right create_namespaces = {"", "v1", "namespaces", "create"};

/* The client and the kubeconfig reader add a remedy of their own where they know a better one. */
static const char *with_remedy(const char *message)
{
    return strstr(message, "; ") ? message : scratch_printf("%s; " CHECK_KUBECONFIG, message);
}

/* An API server hangs up on an anonymous client, at times before it has given its reason. */
static bool is_stranger(const struct kube_reply *reply)
{
    return reply->status == 401 || strstr(reply->message, "\"system:anonymous\"") ||
           (reply->status == 403 && !*reply->reason);
}

static bool explain(const struct tenant *tenant, const struct kube_reply *reply, struct err *err)
{
    const char *server = tenant->host_server, *message = text_cut(reply->message, 400);

    if (!reply->status)
        return err_set(err, ERR_FAILED, "cannot reach the host: %s", with_remedy(reply->message));
    if (is_stranger(reply))
        return err_set(err, ERR_FAILED,
                       "the host at %s does not accept sublet's credentials: %s; log in again, "
                       "or " CHECK_KUBECONFIG,
                       server, message);
    return err_set(err, ERR_FAILED, "the host at %s answered with status %d: %s; " CHECK_KUBECONFIG,
                   server, reply->status, message);
}

static struct kube_request review(const struct right *right, const char *verb,
                                  const char *namespace)
{
    const char *rest = right->resource;
    const char *resource = text_next(&rest, '/'), *subresource = text_next(&rest, '/');
    json_t *body = json_pack("{ss ss s{s{ss ss ss* ss ss*}}}", "apiVersion",
                             "authorization.k8s.io/v1", "kind", "SelfSubjectAccessReview", "spec",
                             "resourceAttributes", "group", right->group, "resource", resource,
                             "subresource", subresource, "verb", verb, "namespace", namespace);

    return (struct kube_request){"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                                 js_dump(body)};
}

static struct kube_request list_one(const struct right *right, const char *namespace)
{
    const char *root = *right->group ? scratch_printf("/apis/%s", right->group) : "/api";

    return (struct kube_request){.path =
                                     scratch_printf("%s/%s/namespaces/%s/%s?limit=1", root,
                                                    right->version, namespace, right->resource)};
}

/* Returns the new end of the list. A review is a POST, and a restart must send none. */
static struct question **ask_about(struct tenant *tenant, const struct right *right,
                                   struct question **end)
{
    const char *namespace = right == &create_namespaces ? NULL : tenant->host_namespace;
    bool is_review = tenant->dir.is_new || !namespace;

    for (const char *verbs = right->verbs, *verb; (verb = text_next(&verbs, ' '));) {
        if (!is_review && !text_eq(verb, "list"))
            continue;
        *end = scratch_alloc(sizeof **end);
        **end = (struct question){
            NULL, right, verb, is_review,
            ask_start(tenant, tenant->host,
                      is_review ? review(right, verb, namespace) : list_one(right, namespace))};
        end = &(*end)->next;
    }
    return end;
}

static bool check_answers(const struct tenant *tenant, const struct question *questions,
                          struct err *err)
{
    AUTO_BUF struct buf missing = {0};
    const struct right *previous = NULL;
    bool answered = true;

    for (const struct question *each = questions; each; each = each->next) {
        struct kube_reply reply = ask_finish(each->ask);

        if (answered && !kube_ok(&reply) && (each->is_review || reply.status != 403))
            answered = explain(tenant, &reply, err);
        if (each->is_review ? js_bool(ask_body(reply), "status.allowed") : kube_ok(&reply))
            continue;
        if (each->right == previous)
            buf_truncate(&missing, missing.len - 1);
        else
            buf_printf(&missing, "%s%s (", previous ? ", " : "", each->right->resource);
        buf_printf(&missing, "%s%s)", each->right == previous ? " " : "", each->verb);
        previous = each->right;
    }
    if (!answered || !missing.len)
        return answered;
    if (previous == &create_namespaces)
        return err_set(err, ERR_FAILED,
                       "host namespace %s does not exist, and sublet may not create it; have it "
                       "created, or choose another --host-namespace",
                       tenant->host_namespace);
    return err_set(err, ERR_FAILED,
                   "missing rights in host namespace %s: %s; grant them with a Role, or choose "
                   "another --host-namespace",
                   tenant->host_namespace, text_cut(buf_str(&missing), 560));
}

static bool check_rights(struct tenant *tenant, struct err *err)
{
    struct question *questions = NULL, **end = &questions;

    for (size_t i = 0; i < host_rights_count; i++)
        if (!host_rights[i].optional)
            end = ask_about(tenant, &host_rights[i], end);
    if (tenant->options.replicated)
        end = ask_about(tenant, &replica_right, end);
    if (tenant->lacks_host_namespace)
        ask_about(tenant, &create_namespaces, end);
    return check_answers(tenant, questions, err);
}

static bool check_namespace(struct tenant *tenant, struct err *err)
{
    const char *path = scratch_printf("/api/v1/namespaces/%s", tenant->host_namespace);
    struct kube_reply reply = ask_host(tenant, (struct kube_request){.path = path});

    tenant->lacks_host_namespace = reply.status == 404;
    /* A Role in the namespace gives no right to read the namespace itself. */
    if (!kube_ok(&reply) && reply.status != 403 && reply.status != 404)
        return explain(tenant, &reply, err);
    if (!text_among(scan_str(reply.body, "kind"), "Namespace Status"))
        return err_set(err, ERR_FAILED,
                       "the host at %s is no Kubernetes API server; " CHECK_KUBECONFIG,
                       tenant->host_server);
    return !*scan_str(reply.body, "metadata.deletionTimestamp") ||
           err_set(err, ERR_FAILED,
                   "host namespace %s is being deleted; wait until it is gone, or choose another "
                   "--host-namespace",
                   tenant->host_namespace);
}

bool preflight_start(struct tenant *tenant, struct err *err)
{
    struct kubeconfig config;

    if (kubeconfig_load(&config, tenant->options.host_kubeconfig, tenant->options.host_context,
                        err)) {
        tenant->host_server = tenant_strdup(tenant, config.server);
        tenant->host = kube_client_new("host", &config, HOST_MAX_IN_FLIGHT, err);
    }
    if (!tenant->host)
        return err_set(err, err->kind, "%s", with_remedy(scratch_strdup(err->text)));
    return check_namespace(tenant, err) && check_rights(tenant, err);
}

void preflight_stop(struct tenant *tenant)
{
    kube_client_free(tenant->host);
    tenant->host = NULL;
}

bool preflight_create_namespace(struct tenant *tenant, struct err *err)
{
    if (!tenant->lacks_host_namespace)
        return true;

    json_t *namespace = json_pack("{ss ss s{ss s{ss}}}", "apiVersion", "v1", "kind", "Namespace",
                                  "metadata", "name", tenant->host_namespace, "labels",
                                  "app.kubernetes.io/managed-by", "sublet");
    struct kube_reply reply =
        ask_host(tenant, (struct kube_request){"POST", "/api/v1/namespaces", js_dump(namespace)});
    return kube_ok(&reply) || reply.status == 409 ||
           err_set(err, ERR_FAILED,
                   "create host namespace %s: %s; have it created, or choose another "
                   "--host-namespace",
                   tenant->host_namespace, text_cut(reply.message, 400));
}
