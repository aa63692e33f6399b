/* Removes bootstrap tokens that have expired, and signs cluster-info with the others, so that a
 * token's holder can trust it. */
#include "contract/joining.h"
#include "controllers/registry.h"
#include "kube/well_known.h"
#include "net/jwt.h"

#include <openssl/hmac.h>
#include <string.h>

#define CLUSTER_INFO JOIN_NAMESPACE "/" JOIN_CLUSTER_INFO
#define SIGNATURE_PREFIX "jws-kubeconfig-"

struct tokens {
    struct cache *secrets, *config_maps;
    struct cache_index *all;
};

static bool is_token(const json_t *secret)
{
    return js_is(secret, "type", JOIN_TOKEN_TYPE) && text_eq(obj_namespace(secret), KUBE_SYSTEM);
}

static void index_tokens(const json_t *secret, json_t *values)
{
    if (is_token(secret))
        js_add_str(values, "");
}

static const char *field_of(const json_t *secret, const char *name)
{
    const char *text = secret_text(secret, name);

    return text ? text : "";
}

/* As for the API server, one with an unreadable time has expired. */
static int64_t expiry_of(const json_t *secret)
{
    const char *text = field_of(secret, "expiration");

    return *text ? clock_parse(text) : INT64_MAX;
}

static bool is_word(const char *text, size_t len)
{
    return strlen(text) == len && strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789") == len;
}

static bool signs(const json_t *secret, int64_t now)
{
    const char *id = field_of(secret, "token-id");

    return is_word(id, 6) && is_word(field_of(secret, "token-secret"), 16) &&
           text_eq(obj_name(secret), scratch_printf(JOIN_TOKEN_PREFIX "%s", id)) &&
           text_eq(field_of(secret, "usage-bootstrap-signing"), "true") && now < expiry_of(secret);
}

/* A JWS with its content left out (RFC 7515, appendix F). */
static const char *sign(const char *content, const char *id, const char *key)
{
    const char *header = scratch_printf("{\"alg\":\"HS256\",\"kid\":\"%s\"}", id);
    const char *encoded = jwt_base64url(header, strlen(header));
    const char *input = scratch_printf("%s.%s", encoded, jwt_base64url(content, strlen(content)));
    unsigned char mac[EVP_MAX_MD_SIZE];
    unsigned len = 0;

    HMAC(EVP_sha256(), key, (int)strlen(key), (const unsigned char *)input, strlen(input), mac,
         &len);
    return scratch_printf("%s..%s", encoded, jwt_base64url(mac, len));
}

static void plan_signatures(struct plan *plan, const struct tokens *self)
{
    const json_t *info = cache_get(self->config_maps, CLUSTER_INFO);
    json_t *desired = js_copy(info), *data = js_get(desired, "data");

    if (!js_get(data, "kubeconfig"))
        return;
    JS_EACH (key, js_keys(data))
        if (text_starts(js_str(key, ""), SIGNATURE_PREFIX))
            json_object_del(data, js_str(key, ""));
    JS_EACH (secret, cache_index_list(self->all, "")) {
        const char *id = field_of(secret, "token-id");

        if (signs(secret, plan->now))
            js_set_str(data, scratch_printf(SIGNATURE_PREFIX "%s", id),
                       sign(js_str(data, "kubeconfig"), id, field_of(secret, "token-secret")));
    }
    plan_update(plan, self->config_maps, info, desired, .owned = "data");
}

static void plan_tokens(struct plan *plan, void *context, const char *key)
{
    const struct tokens *self = context;

    if (text_eq(key, CLUSTER_INFO)) {
        plan_signatures(plan, self);
        return;
    }

    const json_t *secret = cache_get(self->secrets, key);
    if (is_token(secret) && !obj_deleting(secret) && plan_is_due(plan, expiry_of(secret)))
        plan_delete(plan, self->secrets, secret, .if_unchanged = true);
}

static void on_secret(struct reconciler *reconciler, void *context UNUSED,
                      struct cache_event *event)
{
    if (text_starts(event->key, "kube-system/") && is_token(cache_event_object(event))) {
        reconciler_enqueue(reconciler, event->key);
        reconciler_enqueue(reconciler, CLUSTER_INFO);
    }
}

static void on_config_map(struct reconciler *reconciler, void *context UNUSED,
                          struct cache_event *event)
{
    if (text_eq(event->key, CLUSTER_INFO))
        reconciler_enqueue(reconciler, CLUSTER_INFO);
}

static bool is_read(const void *arg UNUSED, const char *key, struct span object)
{
    return text_eq(key, CLUSTER_INFO) || scan_is(object, "type", JOIN_TOKEN_TYPE);
}

void join_tokens_start(const struct controllers *controllers)
{
    struct tokens *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "bootstrap-tokens", plan_tokens, self);

    self->secrets = cluster_sparse_cache(controllers->tenant, &RES_SECRETS, is_read, NULL);
    self->config_maps = cluster_sparse_cache(controllers->tenant, &RES_CONFIG_MAPS, is_read, NULL);
    self->all = cache_index(self->secrets, index_tokens);
    reconciler_watch(reconciler, self->secrets, on_secret);
    reconciler_watch(reconciler, self->config_maps, on_config_map);
}
