#include "sync/to_host/token_signer.h"

#include "admission/rules.h"
#include "base/digest.h"
#include "net/jwt.h"

#include <string.h>

#define PRIVATE_CLAIMS "kubernetes.io"
#define SAMPLE_LIFETIME MINUTE

enum {
    MAX_SAMPLES = 32,
    MAX_SAMPLE_BYTES = 4096,
};

struct token_signer {
    struct cache *accounts, *nodes;
    struct admission_rules admission;
    struct jwt_key *key;

    struct arena memory;
    json_t *samples; /* the API server's claims, by `sample_key` */
    int64_t sampled_at;
};

static void forget_samples(struct token_signer *signer)
{
    arena_free(&signer->memory);
    signer->samples = NULL;
}

static void forget_old_samples(struct token_signer *signer, int64_t now)
{
    if (now < signer->sampled_at || now >= signer->sampled_at + SAMPLE_LIFETIME)
        forget_samples(signer);
}

static const char *sample_key(const json_t *source)
{
    return js_dump(js_pick(source, "audience expirationSeconds"));
}

static bool is_informed(const struct token_signer *signer)
{
    for (size_t i = 0; i < COUNT(signer->admission.caches); i++)
        if (signer->admission.caches[i] && !cache_is_current(signer->admission.caches[i]))
            return false;
    return cache_is_current(signer->accounts) && cache_is_current(signer->nodes);
}

static json_t *reference(const char *name, const char *uid)
{
    return json_pack("{ss ss*}", "name", name, "uid", *uid ? uid : NULL);
}

static const char *uid_at(const struct cache *cache, const char *key)
{
    return scan_str(cache_peek(cache, key), "metadata.uid");
}

/* The claims of `sample`, for that pod and time, but without an ID. NULL if the pod has no node or
 * its account is missing. */
static json_t *claims_like(const struct token_signer *signer, const json_t *sample,
                           const json_t *pod, int64_t issued_at)
{
    const char *namespace = obj_namespace(pod), *account = js_str(pod, "spec.serviceAccountName");
    const char *account_uid = uid_at(signer->accounts, key_join(namespace, account));
    const char *node = js_str(pod, "spec.nodeName");
    const json_t *sample_private = json_object_get(sample, PRIVATE_CLAIMS);
    int64_t later = issued_at - js_int(sample, "iat");

    if (!*account_uid || !*node)
        return NULL;

    json_t *claims = js_pick(sample, "aud iss");
    json_t *private = json_pack("{ss so so}", "namespace", namespace, "pod",
                                reference(obj_name(pod), obj_uid(pod)), "serviceaccount",
                                reference(account, account_uid));
    if (js_get(sample_private, "node"))
        js_set(private, "node", reference(node, uid_at(signer->nodes, node)));
    if (js_get(sample_private, "warnafter"))
        js_set_int(private, "warnafter", js_int(sample_private, "warnafter") + later);
    json_object_set(claims, PRIVATE_CLAIMS, private);
    js_set_str(claims, "sub", scratch_printf("system:serviceaccount:%s:%s", namespace, account));
    js_set_int(claims, "iat", issued_at);
    js_set_int(claims, "nbf", issued_at);
    js_set_int(claims, "exp", js_int(sample, "exp") + later);
    return claims;
}

static bool could_have_made(const struct token_signer *signer, const json_t *sample,
                            const json_t *pod)
{
    json_t *claims = claims_like(signer, sample, pod, js_int(sample, "iat"));

    if (claims)
        js_copy_fields(claims, sample, "jti");
    return json_equal(claims, sample);
}

void token_signer_learn(struct token_signer *signer, const json_t *pod, const json_t *source,
                        const char *token, int64_t now)
{
    if (!signer || strlen(token) > MAX_SAMPLE_BYTES || !jwt_key_is_named_in(signer->key, token))
        return;
    forget_old_samples(signer, now);

    const json_t *sample = jwt_claims(token);
    const char *key = sample_key(source);
    if (json_object_size(signer->samples) == MAX_SAMPLES || json_object_get(signer->samples, key) ||
        !could_have_made(signer, sample, pod) ||
        admission_rules_apply(&signer->admission, TOKEN_REQUEST))
        return;

    SCRATCH_IN(&signer->memory);
    if (!signer->samples) {
        signer->samples = json_object();
        signer->sampled_at = now;
    }
    json_object_set(signer->samples, key, js_copy(sample));
}

const char *token_signer_sign(struct token_signer *signer, const json_t *pod, const json_t *source,
                              int64_t now)
{
    if (!signer || !is_informed(signer))
        return NULL;
    forget_old_samples(signer, now);

    const json_t *sample = json_object_get(signer->samples, sample_key(source));
    json_t *claims = sample ? claims_like(signer, sample, pod, now / SECOND) : NULL;
    if (!claims)
        return NULL;
    if (js_get(sample, "jti"))
        js_set_str(claims, "jti", random_uuid());
    return jwt_key_sign(signer->key, claims);
}

static void on_admission_change(void *signer, struct cache_event *event UNUSED)
{
    forget_samples(signer);
}

static void stop(void *arg)
{
    struct token_signer *signer = arg;

    for (size_t i = 0; i < COUNT(signer->admission.caches); i++)
        if (signer->admission.caches[i])
            cache_unsubscribe(signer->admission.caches[i], signer);
    forget_samples(signer);
    jwt_key_free(signer->key);
}

struct token_signer *token_signer_new(struct executor *executor, struct cluster *tenant, int minor,
                                      const char *key_pem)
{
    struct jwt_key *key = jwt_key_new(key_pem);

    if (!key)
        return NULL;

    struct token_signer *signer = executor_alloc(executor, sizeof *signer);
    *signer = (struct token_signer){cluster_cache(tenant, &RES_SERVICE_ACCOUNTS),
                                    cluster_cache(tenant, &RES_NODES),
                                    admission_rules_follow(tenant, minor), key};
    for (size_t i = 0; i < COUNT(signer->admission.caches); i++)
        if (signer->admission.caches[i])
            cache_subscribe(signer->admission.caches[i],
                            (struct cache_listener){on_admission_change, NULL, signer});
    executor_on_free(executor, stop, signer);
    return signer;
}
