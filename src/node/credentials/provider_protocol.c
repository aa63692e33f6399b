#include "node/credentials/provider_protocol.h"

#include "base/buf.h"
#include "base/clock.h"
#include "base/int.h"
#include "config/config.h"
#include "kube/object.h"
#include "net/jwt.h"
#include "node/container/registry.h"

#include <string.h>

enum {
    SHORTEST_SECRET = 12
};

bool provider_wants_token(const json_t *provider, const json_t *pod)
{
    return js_get(provider, "tokenAttributes") && *js_str(pod, "spec.serviceAccountName");
}

bool provider_applies(const json_t *provider, const json_t *pod, const char *repository)
{
    if (js_bool(provider, "tokenAttributes.requireServiceAccount") &&
        !provider_wants_token(provider, pod))
        return false;
    JS_EACH (pattern, js_get(provider, "matchImages"))
        if (registry_matches(js_str(pattern, ""), repository))
            return true;
    return false;
}

json_t *provider_annotations(const json_t *provider, const json_t *account)
{
    const json_t *settings = js_get(provider, "tokenAttributes");
    json_t *told = json_object();

    JS_EACH (key, js_get(settings, "requiredServiceAccountAnnotationKeys"))
        if (!obj_annotation(account, js_str(key, "")))
            return NULL;
    JS_EACH (key,
             js_select_all(
                 settings,
                 "requiredServiceAccountAnnotationKeys[] optionalServiceAccountAnnotationKeys[]"))
        js_set_entry(told, "", js_str(key, ""),
                     js_entry(account, "metadata.annotations", js_str(key, "")));
    return told;
}

static bool is_cached_by_token(const json_t *provider)
{
    return js_is(provider, "tokenAttributes.cacheType", "Token");
}

const char *provider_scope(const json_t *provider, const json_t *pod, const json_t *account)
{
    /* A token is bound to one pod. */
    return js_dump(account ? json_pack("[ssso?]", js_str(provider, "name"), obj_uid(account),
                                       is_cached_by_token(provider) ? obj_uid(pod) : "",
                                       provider_annotations(provider, account))
                           : js_get(provider, "name"));
}

const char *provider_request(const json_t *provider, const char *repository,
                             const json_t *annotations, const char *token)
{
    json_t *request = json_pack("{ss ss ss}", "apiVersion", js_str(provider, "apiVersion"), "kind",
                                "CredentialProviderRequest", "image", repository);

    js_set_str(request, "serviceAccountToken", token);
    if (json_object_size(annotations))
        js_set(request, "serviceAccountAnnotations", js_copy(annotations));
    return scratch_printf("%s\n", js_dump(request));
}

json_t *provider_subjects(const char *repository)
{
    return json_pack("[sss]", repository, scratch_strndup(repository, strcspn(repository, "/")),
                     "*");
}

json_t *provider_answer(const json_t *provider, const char *repository, const char *token,
                        const char *output, struct err *err)
{
    const json_t *response = js_parse_text(output), *claims = token ? jwt_claims(token) : NULL;
    const char *version = js_str(provider, "apiVersion"), *key = js_str(response, "cacheKeyType");
    int64_t duration = config_duration(provider, "defaultCacheDuration");
    json_t *auth = json_object();

    if (!js_is(response, "kind", "CredentialProviderResponse") ||
        !js_is(response, "apiVersion", version))
        return err_null(err, ERR_INVALID, "it printed no CredentialProviderResponse of %s",
                        version);
    if (!text_among(key, "Image Registry Global"))
        return err_null(err, ERR_INVALID, "its cacheKeyType must be Image, Registry or Global");
    if (js_get(response, "cacheDuration") &&
        !clock_parse_duration(js_str(response, "cacheDuration"), &duration))
        return err_null(err, ERR_INVALID, "its cacheDuration must be a duration such as 10m");
    JS_EACH_KEY (pattern, login, js_get(response, "auth")) {
        /* Other pods would pull with this one's token. */
        if (token && js_is(login, "password", token) && !is_cached_by_token(provider))
            return err_null(err, ERR_INVALID,
                            "it gave the pod's token as a password, which needs cacheType: Token");
        json_object_set(auth, pattern, js_pick(login, "username password"));
    }
    /* For as long as a volume would keep the token. */
    if (claims && is_cached_by_token(provider))
        duration =
            int_min(duration, (js_int(claims, "exp") - js_int(claims, "iat")) * SECOND / 5 * 4);
    return json_pack("{so sO sI}", "auth", auth, "subject",
                     json_array_get(provider_subjects(repository), text_eq(key, "Image")      ? 0
                                                                   : text_eq(key, "Registry") ? 1
                                                                                              : 2),
                     "duration", duration);
}

const char *provider_redact(const char *message, const char *token)
{
    AUTO_BUF struct buf out = {0};

    while (*message) {
        size_t len = 0;

        while (message[len] && memmem(token, strlen(token), message, len + 1))
            len++;
        if (len < SHORTEST_SECRET) {
            buf_add_char(&out, *message++);
        } else {
            buf_add_str(&out, "TOKEN");
            message += len;
        }
    }
    return buf_scratch(&out);
}
