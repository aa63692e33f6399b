/* Reads why the host did not take a Service. `failure` is what `plan_last_failure` gives. */
#include "sync/to_host/service/internal.h"

#include <string.h>

/* For what the API server gives no code, reason or field. */
static bool says(const json_t *failure, const char *words)
{
    return strstr(js_str(failure, "message"), words) != NULL;
}

bool refusal_is_taken(const json_t *failure)
{
    return says(failure, "already allocated");
}

bool refusal_blames_address(const json_t *failure)
{
    JS_EACH (cause, js_get(failure, "causes"))
        if (text_starts(js_str(cause, "field"), "spec.clusterIP") ||
            text_starts(js_str(cause, "field"), "spec.ipFamilies"))
            return true;
    return false;
}

bool refusal_blames_node_port(const json_t *failure)
{
    JS_EACH (cause, js_get(failure, "causes"))
        if (text_ends(js_str(cause, "field"), ".nodePort") ||
            js_is(cause, "field", "spec.healthCheckNodePort"))
            return true;
    /* On a create, a health check's port that cannot be had is an internal error. */
    return js_is(failure, "reason", "InternalError") && says(failure, "HealthCheck");
}

struct denial refusal_denial(const json_t *failure, const char *refusal)
{
    int64_t code = js_int(failure, "code");

    if (refusal && code == 422)
        return (struct denial){422, "Invalid", refusal, js_get(failure, "causes")};
    if (refusal && code == 500)
        return (struct denial){500, "InternalError",
                               scratch_printf("the host failed; try again: %s", refusal)};
    if (refusal)
        return (struct denial){403, "Forbidden",
                               scratch_printf("the host refuses it: %s", refusal)};
    if (code == 429)
        return (struct denial){429, "TooManyRequests", "the host has too many requests; try again"};
    if (!failure || code == 408 || code == 504)
        return (struct denial){504, "Timeout", "the host gave no address in time; try again"};
    return (struct denial){503, "ServiceUnavailable", "the host is unavailable; try again"};
}
