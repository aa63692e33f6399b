#include "tenant/preflight.h"

#include "base/buf.h"
#include "base/clock.h"
#include "contract/rights.h"
#include "tenant/lifecycle.h"

#include <string.h>

#define TIMEOUT (15 * SECOND)
#define CHECK_KUBECONFIG "check --host-kubeconfig and --host-context"

enum {
    HOST_MAX_IN_FLIGHT = 32,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_CONFLICT = 409,
};

/* May sublet do `verb` to the resource of `right`? */
struct question {
    struct question *next;
    struct tenant *tenant;
    const struct right *right;
    const char *verb;
    bool denied;
};

struct preflight {
    struct arena arena;
    const char *server;
    tenant_done done;
    bool namespace_is_missing;
    struct question *questions, **last_question;
    size_t unanswered;
};

static const struct right create_namespaces = {"", "v1", "namespaces", "create"};

static void ask_host(struct tenant *tenant, const char *path, const json_t *post,
                     void (*on_done)(void *arg, const struct kube_reply *reply), void *arg)
{
    kube_send(tenant->host, &(struct kube_request){.method = post ? "POST" : "GET",
                                                   .path = path,
                                                   .body = post ? js_dump(post) : NULL,
                                                   .timeout = TIMEOUT,
                                                   .on_done = on_done,
                                                   .arg = arg});
}

/* The client and the kubeconfig reader add a remedy of their own where they know a better one. */
static const char *with_remedy(const char *message)
{
    return strstr(message, "; ") ? message : scratch_printf("%s; " CHECK_KUBECONFIG, message);
}

/* An API server hangs up on an anonymous client, at times before it has given its reason. */
static bool is_stranger(const struct kube_reply *reply)
{
    return reply->status == STATUS_UNAUTHORIZED || strstr(reply->message, "\"system:anonymous\"") ||
           (reply->status == STATUS_FORBIDDEN && !*reply->reason);
}

static void fail_with_reply(struct tenant *tenant, const struct kube_reply *reply)
{
    const char *server = tenant->preflight->server, *message = text_cut(reply->message, 400);

    if (!reply->status)
        tenant_fail(tenant, "cannot reach the host: %s", with_remedy(reply->message));
    else if (is_stranger(reply))
        tenant_fail(tenant,
                    "the host at %s does not accept sublet's credentials: %s; log in again, "
                    "or " CHECK_KUBECONFIG,
                    server, message);
    else
        tenant_fail(tenant, "the host at %s answered with status %d: %s; " CHECK_KUBECONFIG, server,
                    reply->status, message);
}

static void conclude(struct tenant *tenant)
{
    AUTO_BUF struct buf missing = {0};
    const struct right *previous = NULL;

    for (struct question *each = tenant->preflight->questions; each; each = each->next) {
        if (!each->denied)
            continue;
        if (each->right == previous)
            buf_truncate(&missing, missing.len - 1);
        else
            buf_printf(&missing, "%s%s (", previous ? ", " : "", each->right->resource);
        buf_printf(&missing, "%s%s)", each->right == previous ? " " : "", each->verb);
        previous = each->right;
    }
    if (!missing.len)
        tenant->preflight->done(tenant);
    else if (previous == &create_namespaces)
        tenant_fail(tenant,
                    "host namespace %s does not exist, and sublet may not create it; have it "
                    "created, or choose another --host-namespace",
                    tenant->host_namespace);
    else
        tenant_fail(tenant,
                    "missing rights in host namespace %s: %s; grant them with a Role, or choose "
                    "another --host-namespace",
                    tenant->host_namespace, text_cut(buf_str(&missing), 560));
}

static void record_answer(struct question *question, bool allowed)
{
    question->denied = !allowed;
    if (!--question->tenant->preflight->unanswered)
        conclude(question->tenant);
}

static void on_review(void *arg, const struct kube_reply *reply)
{
    struct question *question = arg;

    if (kube_ok(reply))
        record_answer(question, js_bool(js_parse(reply->body.start, reply->body.len, NULL),
                                        "status.allowed"));
    else
        fail_with_reply(question->tenant, reply);
}

static void on_list(void *arg, const struct kube_reply *reply)
{
    struct question *question = arg;

    if (kube_ok(reply) || reply->status == STATUS_FORBIDDEN)
        record_answer(question, kube_ok(reply));
    else
        fail_with_reply(question->tenant, reply);
}

static struct question *add_question(struct tenant *tenant, const struct right *right,
                                     const char *verb)
{
    struct preflight *preflight = tenant->preflight;
    SCRATCH_IN(&preflight->arena);
    struct question *question = scratch_alloc(sizeof *question);

    *question = (struct question){.tenant = tenant, .right = right, .verb = scratch_strdup(verb)};
    *preflight->last_question = question;
    preflight->last_question = &question->next;
    preflight->unanswered++;
    return question;
}

static void review(struct tenant *tenant, const struct right *right, const char *namespace)
{
    const char *rest = right->resource, *verbs = right->verbs;
    const char *resource = text_next(&rest, '/'), *subresource = text_next(&rest, '/');

    for (const char *verb; (verb = text_next(&verbs, ' '));) {
        json_t *body = json_pack(
            "{ss ss s{s{ss ss ss* ss ss*}}}", "apiVersion", "authorization.k8s.io/v1", "kind",
            "SelfSubjectAccessReview", "spec", "resourceAttributes", "group", right->group,
            "resource", resource, "subresource", subresource, "verb", verb, "namespace", namespace);

        ask_host(tenant, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", body, on_review,
                 add_question(tenant, right, verb));
    }
}

static void try_list(struct tenant *tenant, const struct right *right)
{
    const char *root = *right->group ? scratch_printf("/apis/%s", right->group) : "/api";

    if (text_among("list", right->verbs))
        ask_host(tenant,
                 scratch_printf("%s/%s/namespaces/%s/%s?limit=1", root, right->version,
                                tenant->host_namespace, right->resource),
                 NULL, on_list, add_question(tenant, right, "list"));
}

/* A review is a POST, and a restart must send none. */
static void check_rights(struct tenant *tenant)
{
    for (size_t i = 0; i < host_rights_count; i++) {
        if (host_rights[i].optional)
            continue;
        if (tenant->dir.is_new)
            review(tenant, &host_rights[i], tenant->host_namespace);
        else
            try_list(tenant, &host_rights[i]);
    }
    if (tenant->options.replicated && tenant->dir.is_new)
        review(tenant, &replica_right, tenant->host_namespace);
    else if (tenant->options.replicated)
        try_list(tenant, &replica_right);
    if (tenant->preflight->namespace_is_missing)
        review(tenant, &create_namespaces, NULL);
}

static void on_namespace(void *arg, const struct kube_reply *reply)
{
    struct tenant *tenant = arg;
    bool is_kubernetes = text_among(scan_str(reply->body, "kind"), "Namespace Status");

    tenant->preflight->namespace_is_missing = reply->status == STATUS_NOT_FOUND;
    /* A Role in the namespace gives no right to read the namespace itself. */
    if (!kube_ok(reply) && reply->status != STATUS_FORBIDDEN && reply->status != STATUS_NOT_FOUND)
        fail_with_reply(tenant, reply);
    else if (!is_kubernetes)
        tenant_fail(tenant, "the host at %s is no Kubernetes API server; " CHECK_KUBECONFIG,
                    tenant->preflight->server);
    else if (*scan_str(reply->body, "metadata.deletionTimestamp"))
        tenant_fail(tenant,
                    "host namespace %s is being deleted; wait until it is gone, or choose another "
                    "--host-namespace",
                    tenant->host_namespace);
    else
        check_rights(tenant);
}

static bool connect_to_host(struct tenant *tenant, struct err *err)
{
    struct kubeconfig config;

    if (!kubeconfig_load(&config, tenant->options.host_kubeconfig, tenant->options.host_context,
                         err))
        return false;
    {
        SCRATCH_IN(&tenant->preflight->arena);
        tenant->preflight->server = scratch_strdup(config.server);
    }
    tenant->host = kube_client_new("host", &config, HOST_MAX_IN_FLIGHT, err);
    return tenant->host != NULL;
}

void preflight_start(struct tenant *tenant, tenant_done done)
{
    struct preflight *preflight = tenant->preflight = NEW(struct preflight);
    struct err err;

    preflight->done = done;
    preflight->last_question = &preflight->questions;
    if (connect_to_host(tenant, &err))
        ask_host(tenant, scratch_printf("/api/v1/namespaces/%s", tenant->host_namespace), NULL,
                 on_namespace, tenant);
    else
        tenant_fail(tenant, "%s", with_remedy(err.text));
}

const char *preflight_host_server(const struct tenant *tenant)
{
    return tenant->preflight->server;
}

void preflight_stop(struct tenant *tenant)
{
    if (tenant->host)
        kube_client_free(tenant->host);
    tenant->host = NULL;
    arena_free(&tenant->preflight->arena);
    free(tenant->preflight);
    tenant->preflight = NULL;
}

static void on_namespace_created(void *arg, const struct kube_reply *reply)
{
    struct tenant *tenant = arg;

    if (kube_ok(reply) || reply->status == STATUS_CONFLICT)
        tenant->preflight->done(tenant);
    else
        tenant_fail(tenant,
                    "create host namespace %s: %s; have it created, or choose another "
                    "--host-namespace",
                    tenant->host_namespace, text_cut(reply->message, 400));
}

void preflight_create_namespace(struct tenant *tenant, tenant_done done)
{
    if (!tenant->preflight->namespace_is_missing) {
        done(tenant);
        return;
    }
    tenant->preflight->done = done;
    ask_host(tenant, "/api/v1/namespaces",
             json_pack("{ss ss s{ss s{ss}}}", "apiVersion", "v1", "kind", "Namespace", "metadata",
                       "name", tenant->host_namespace, "labels", "app.kubernetes.io/managed-by",
                       "sublet"),
             on_namespace_created, tenant);
}
