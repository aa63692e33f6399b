#include "sync/to_host/tokens.h"

#include "base/int.h"
#include "model/pod.h"
#include "model/users.h"
#include "net/jwt.h"
#include "sync/copy.h"
#include "sync/copy_plan.h"
#include "sync/marks.h"
#include "sync/to_host/token_signer.h"

#include <string.h>

#define ANNOTATION_RENEW_AT NAMES_DOMAIN "/renew-at"
#define ROLE_PREFIX "token/"
#define LONGEST_USE (24 * HOUR)

enum {
    /* A pod may ask for thousands, and signing holds up the loop. */
    MAX_SIGNED_AT_ONCE = 16
};

/* The queue's keys are NAMESPACE/POD/UID: a namesake gets a Secret of its own, so that no kubelet
 * can hand it a cached token of its predecessor. */
static const char *task_key(const char *pod_key, const char *uid)
{
    return scratch_printf("%s/%s", pod_key, uid);
}

static json_t *secret_new(const struct syncer *syncer, const char *pod_key, const char *uid)
{
    return copy_new_generated(syncer, &RES_SECRETS, pod_key, scratch_printf(ROLE_PREFIX "%s", uid));
}

static json_t *token_sources(const json_t *pod)
{
    json_t *sources = json_array();

    JS_EACH (source, js_select(pod, "spec.volumes[].projected.sources[]"))
        if (js_get(source, "serviceAccountToken"))
            json_array_append(sources, source);
    return sources;
}

static const char *data_key(size_t source_index)
{
    return scratch_printf("token-%zu", source_index);
}

/* A kubelet gives a token to the pod's user or group, whatever the volume's mode. A Secret's file
 * stays root's, so the one user of a pod without a group reads it as everybody. */
static json_t *file_mode(const json_t *pod)
{
    int64_t user = pod_common_user(pod);

    if (user == 0 || js_get(pod, "spec.securityContext.fsGroup"))
        return json_integer(0600);
    return user > 0 ? json_integer(0644) : NULL;
}

void tokens_mount(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    JS_EACH (source, token_sources(copy)) {
        js_set(source, "secret",
               json_pack("{ss s[{ss ss so*}]}", "name",
                         obj_name(secret_new(syncer, obj_key(pod), obj_uid(pod))), "items", "key",
                         data_key(source_index), "path", js_str(source, "serviceAccountToken.path"),
                         "mode", file_mode(pod)));
        js_del(source, "serviceAccountToken");
    }
}

void tokens_await(struct plan *plan, const struct syncer *syncer, const json_t *pod)
{
    if (js_get(pod, "spec.nodeName") && json_array_size(token_sources(pod)))
        plan_await(plan, syncer->tokens, task_key(obj_key(pod), obj_uid(pod)), pod);
}

int64_t tokens_issued_at(const struct syncer *syncer, const char *pod_key, const char *uid)
{
    const json_t *secret = cache_get(cluster_cache(syncer->host, &RES_SECRETS),
                                     obj_key(secret_new(syncer, pod_key, uid)));
    const char *token = secret_text(secret, data_key(0));

    return token ? js_int(jwt_claims(token), "iat") : 0;
}

bool tokens_are_missed_in(const struct syncer *syncer, const json_t *event, const json_t *pod)
{
    return js_is(event, "reason", "FailedMount") &&
           text_ends(js_str(event, "message"),
                     scratch_printf(": secret \"%s\" not found",
                                    obj_name(secret_new(syncer, obj_key(pod), obj_uid(pod)))));
}

/* The default token says that it lasts an hour, and really lasts a year. */
static int64_t true_lifetime(const char *token)
{
    const json_t *claims = jwt_claims(token);

    return (int64_t)((double)js_int(claims, "exp") - (double)js_int(claims, "iat")) * SECOND;
}

/* By half its life, since kubelets refresh a mounted Secret late. Rounded down, so that tokens of
 * about one age are renewed together. */
static int64_t renewal_time(int64_t lifetime, int64_t now)
{
    int64_t use = int_max(int_min(lifetime / 2, LONGEST_USE), MINUTE);

    return now + use - (now + use) % (use / 4);
}

struct minting {
    const struct syncer *syncer;
    const json_t *pod, *secret, *sources;
    json_t *wanted;
    int64_t renew_at;
};

static const json_t *next_source(const struct minting *minting)
{
    return js_get(json_array_get(minting->sources, js_len(minting->wanted, "data")),
                  "serviceAccountToken");
}

static void add_token(struct minting *minting, const char *token, int64_t lifetime, int64_t now)
{
    secret_set_text(minting->wanted, data_key(js_len(minting->wanted, "data")), token);
    minting->renew_at = int_min(minting->renew_at, renewal_time(lifetime, now));
}

static void mint_next(struct plan *plan, struct minting *minting);

static void on_token(struct plan *plan, void *arg, json_t *reply)
{
    struct minting *minting = arg;
    const char *token = js_str(reply, "status.token");
    int64_t lifetime = true_lifetime(token);

    if (lifetime <= 0)
        lifetime = js_time(reply, "status.expirationTimestamp") - plan->now;
    token_signer_learn(minting->syncer->token_signer, minting->pod, next_source(minting), token,
                       plan->now);
    add_token(minting, token, lifetime, plan->now);
    mint_next(plan, minting);
}

static const char *account_name(const json_t *pod)
{
    const char *name = js_str(pod, "spec.serviceAccountName");

    return *name ? name : "default";
}

static void request_token(struct plan *plan, struct minting *minting, const json_t *source)
{
    const json_t *pod = minting->pod;
    json_t *request =
        json_pack("{ss ss s{sO* s{ss ss ss ss}}}", "apiVersion", "authentication.k8s.io/v1", "kind",
                  "TokenRequest", "spec", "expirationSeconds", js_get(source, "expirationSeconds"),
                  "boundObjectRef", "apiVersion", "v1", "kind", "Pod", "name", obj_name(pod), "uid",
                  obj_uid(pod));

    if (*js_str(source, "audience"))
        js_append(request, "spec.audiences", js_get(source, "audience"));
    plan_request(
        plan, minting->syncer->tenant, "POST",
        resource_path(&RES_SERVICE_ACCOUNTS, obj_namespace(pod), account_name(pod), "token"),
        request, .subject = pod, .reason = "FailedMount", .then = on_token, .arg = minting);
}

static void mint_next(struct plan *plan, struct minting *minting)
{
    const struct syncer *syncer = minting->syncer;
    struct token_signer *signer =
        json_array_size(minting->sources) <= MAX_SIGNED_AT_ONCE ? syncer->token_signer : NULL;

    for (const json_t *source; (source = next_source(minting));) {
        const char *token = token_signer_sign(signer, minting->pod, source, plan->now);

        if (!token) {
            request_token(plan, minting, source);
            return;
        }
        add_token(minting, token, true_lifetime(token), plan->now);
    }
    obj_set_annotation(minting->wanted, ANNOTATION_RENEW_AT, clock_format(minting->renew_at));
    copy_plan(plan, syncer, cluster_cache(syncer->host, &RES_SECRETS), minting->secret,
              minting->wanted, "data", minting->pod);
}

/* The API server takes no token of an account that has since been made anew. */
static bool is_of_former_account(const struct syncer *syncer, const json_t *pod,
                                 const json_t *secret)
{
    struct span account = cache_peek(cluster_cache(syncer->tenant, &RES_SERVICE_ACCOUNTS),
                                     key_join(obj_namespace(pod), account_name(pod)));
    size_t len = 0;
    const char *token = text_unbase64(js_str(js_get(secret, "data"), data_key(0)), &len);
    const char *uid = js_str(json_object_get(token ? jwt_claims(token) : NULL, "kubernetes.io"),
                             "serviceaccount.uid");

    return account.len && *uid && !text_eq(uid, scan_str(account, "metadata.uid"));
}

static bool is_usable(const struct syncer *syncer, const json_t *secret, const json_t *sources)
{
    JS_EACH (source, sources) {
        const json_t *token = js_entry(secret, "data", data_key(source_index));

        if (!token || jwt_is_stored_with_key(js_str(token, ""), syncer->former_key_ids))
            return false;
    }
    return true;
}

/* A token names the pod's Node and its UID. A kubelet that comes too early tries again. */
static bool await_node(struct plan *plan, const struct syncer *syncer, const json_t *pod)
{
    const char *node = js_str(pod, "spec.nodeName");
    struct span copy = cache_peek(syncer->pods.host, syncer_host_key(syncer, obj_key(pod)));

    if (cache_has(cluster_cache(syncer->tenant, &RES_NODES), node))
        return true;
    if (!*node || !*scan_str(copy, "spec.nodeName"))
        return false;
    plan_await(plan, syncer->nodes, node, pod);
    return true;
}

static void plan_renewal(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                         const json_t *secret, json_t *wanted)
{
    const json_t *sources = token_sources(pod);
    const char *renew_at = obj_annotation(secret, ANNOTATION_RENEW_AT);

    if (!json_array_size(sources) || pod_is_finished(pod) || obj_deleting(secret) ||
        marks_plan_repair(plan,
                          (struct marks_repair){syncer, cluster_cache(syncer->host, &RES_SECRETS),
                                                secret, wanted, pod}) ||
        copy_is_foreign(plan, syncer, secret, pod))
        return;
    if (renew_at && clock_parse(renew_at) > plan->now && is_usable(syncer, secret, sources) &&
        !is_of_former_account(syncer, pod, secret)) {
        plan_again_at(plan, clock_parse(renew_at));
        return;
    }
    if (!secret && !await_node(plan, syncer, pod))
        return;

    struct minting *minting = scratch_alloc(sizeof *minting);
    *minting = (struct minting){syncer, pod, secret, sources, wanted, INT64_MAX};
    mint_next(plan, minting);
}

static void plan_tokens(struct plan *plan, void *context, const char *key)
{
    const struct syncer *syncer = context;
    struct cache *secrets = cluster_cache(syncer->host, &RES_SECRETS);
    const char *uid = strrchr(key, '/') + 1, *pod_key = scratch_strndup(key, uid - 1 - key);
    json_t *wanted = secret_new(syncer, pod_key, uid);
    const json_t *secret = cache_get(secrets, obj_key(wanted));
    const json_t *pod = cache_get(syncer->pods.tenant, pod_key);

    if (text_eq(obj_uid(pod), uid)) {
        plan_renewal(plan, syncer, pod, secret, wanted);
    } else if (secret) {
        const json_t *user = cache_get(syncer->pods.host, syncer_host_key(syncer, pod_key));

        if (text_eq(obj_annotation(user, ANNOTATION_UID), uid))
            return;
        plan_confirm_gone(plan, syncer->pods.tenant, pod_key, uid);
        copy_plan(plan, syncer, secrets, secret, NULL, "data", NULL);
    }
}

static void on_pod(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    if (!cache_event_changed_any(event, "metadata.uid spec.nodeName"))
        return;
    if (event->before.len)
        reconciler_enqueue(reconciler,
                           task_key(event->key, scan_str(event->before, "metadata.uid")));
    if (event->after.len)
        reconciler_enqueue(reconciler,
                           task_key(event->key, scan_str(event->after, "metadata.uid")));
}

static void enqueue_original(struct reconciler *reconciler, const struct syncer *syncer,
                             const json_t *copy)
{
    const char *key = copy_origin(syncer, copy), *uid = obj_annotation(copy, ANNOTATION_UID);

    if (key && uid)
        reconciler_enqueue(reconciler, task_key(key, uid));
}

static void on_host_pod(struct reconciler *reconciler, void *syncer, struct cache_event *event)
{
    if (cache_event_changed(event, "metadata.uid"))
        enqueue_original(reconciler, syncer, cache_event_before(event));
    if (cache_event_changed_any(event, "metadata.uid spec.nodeName") &&
        *scan_str(event->after, "spec.nodeName"))
        enqueue_original(reconciler, syncer, cache_event_after(event));
}

static void on_secret(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const json_t *secret = marks_last_seen(event);
    const char *role = obj_annotation(secret, ANNOTATION_ROLE);
    const char *key = names_origin(((struct syncer *)context)->name, secret);

    if (key && role && text_starts(role, ROLE_PREFIX))
        reconciler_enqueue(reconciler, task_key(key, role + strlen(ROLE_PREFIX)));
}

static void on_account(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct cache *pods = ((struct syncer *)context)->pods.tenant;

    /* At the first list every pod is queued anyway. */
    if (cache_state(event->cache) != CACHE_SYNCED || !event->after.len ||
        !cache_event_changed(event, "metadata.uid"))
        return;
    JS_EACH (key, cache_keys(pods, key_namespace(event->key))) {
        struct span pod = cache_peek(pods, js_str(key, ""));

        if (text_eq(scan_str(pod, "spec.serviceAccountName"), key_name(event->key)))
            reconciler_enqueue(reconciler,
                               task_key(js_str(key, ""), scan_str(pod, "metadata.uid")));
    }
}

void tokens_start(struct syncer *syncer)
{
    syncer->tokens = reconciler_new(syncer->executor, "sublet/tokens", plan_tokens, syncer);
    reconciler_watch(syncer->tokens, syncer->pods.tenant, on_pod);
    reconciler_watch(syncer->tokens, syncer->pods.host, on_host_pod);
    reconciler_watch(syncer->tokens, cluster_cache(syncer->host, &RES_SECRETS), on_secret);
    reconciler_watch(syncer->tokens, cluster_cache(syncer->tenant, &RES_SERVICE_ACCOUNTS),
                     on_account);
    reconciler_needs(syncer->tokens, cluster_cache(syncer->tenant, &RES_NODES));
}
