#include "admission/admission.h"

#include "base/metrics.h"

#include <string.h>
#include <sys/queue.h>

static const struct metric admission_reviews_metric = {"sublet_admission_reviews_total",
                                                       "Admission reviews answered."};

struct admission {
    struct admission_hook *hooks;
    size_t hook_count;
    LIST_HEAD(, admission_call) calls;
};

struct admission_call {
    LIST_ENTRY(admission_call) link;
    struct arena arena;
    const json_t *request;
    json_t *response;
    bool in_handler, deferred;
    void (*answer)(void *arg, const json_t *review);
    void *arg;
};

struct admission *admission_new(void)
{
    return NEW(struct admission);
}

static void free_call(struct admission_call *call)
{
    LIST_REMOVE(call, link);
    arena_free(&call->arena);
    free(call);
}

void admission_free(struct admission *admission)
{
    if (!admission)
        return;
    for (struct admission_call *call = LIST_FIRST(&admission->calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        call->answer(call->arg, NULL);
        free_call(call);
    }
    free(admission->hooks);
    free(admission);
}

void admission_register(struct admission *admission, const struct admission_hook *hook)
{
    if (!admission)
        return;
    admission->hooks = xrealloc(admission->hooks, (admission->hook_count + 1) * sizeof *hook);
    admission->hooks[admission->hook_count++] = *hook;
}

const struct admission_hook **admission_hooks(const struct admission *admission)
{
    const struct admission_hook **hooks =
        scratch_alloc((admission->hook_count + 1) * sizeof(struct admission_hook *));

    for (size_t i = 0; i < admission->hook_count; i++)
        hooks[i] = &admission->hooks[i];
    return hooks;
}

void admission_deny_as(struct admission_call *call, int code, const char *reason, const char *field,
                       const char *message)
{
    SCRATCH_IN(&call->arena);

    if (!js_bool(call->response, "allowed"))
        return;

    json_t *status = json_pack("{ss si ss}", "status", "Failure", "code", code, "reason", reason);
    js_set_str(status, "message", field ? scratch_printf("%s: %s", field, message) : message);
    js_set(call->response, "allowed", json_false());
    js_set(call->response, "status", status);
    if (field)
        admission_add_cause(call,
                            json_pack("{ss so so}", "reason",
                                      code == 403 ? "FieldValueForbidden" : "FieldValueInvalid",
                                      "field", js_string(field), "message", js_string(message)));
}

/* For the reason Invalid, kubectl prints the details in place of the message. */
void admission_add_cause(struct admission_call *call, const json_t *cause)
{
    SCRATCH_IN(&call->arena);

    js_set_str(call->response, "status.details.kind", js_str(call->request, "kind.kind"));
    js_set_str(call->response, "status.details.name", js_str(call->request, "name"));
    js_append(call->response, "status.details.causes", js_copy(cause));
}

void admission_deny(struct admission_call *call, const char *field, const char *message)
{
    admission_deny_as(call, 403, "Forbidden", field, message);
}

void admission_warn(struct admission_call *call, const char *message)
{
    SCRATCH_IN(&call->arena);

    /* The API server drops a warning that has a control character. */
    js_append(call->response, "warnings", js_string(text_one_line(message)));
}

static const char *pointer_to(const char *parent, const char *key)
{
    return scratch_printf("%s/%s", parent, text_replace(text_replace(key, "~", "~0"), "/", "~1"));
}

static void add_operations(json_t *patch, const char *at, const json_t *have, const json_t *want)
{
    if (json_equal(have, want))
        return;
    if (!want) {
        json_array_append(patch, json_pack("{ss ss}", "op", "remove", "path", at));
    } else if (json_is_object(have) && json_is_object(want)) {
        JS_EACH_KEY (key, value, have)
            add_operations(patch, pointer_to(at, key), value, json_object_get(want, key));
        JS_EACH_KEY (key, value, want)
            if (!json_object_get(have, key))
                add_operations(patch, pointer_to(at, key), NULL, value);
    } else if (json_array_size(have) && json_array_size(have) == json_array_size(want)) {
        JS_EACH (item, have)
            add_operations(patch, scratch_printf("%s/%zu", at, item_index), item,
                           json_array_get(want, item_index));
    } else {
        json_array_append(patch, json_pack("{ss ss sO}", "op", have ? "replace" : "add", "path", at,
                                           "value", want));
    }
}

void admission_mutate(struct admission_call *call, const json_t *object)
{
    SCRATCH_IN(&call->arena);
    json_t *patch = json_array();

    add_operations(patch, "", js_get(call->request, "object"), object);
    js_del_fields(call->response, "patch patchType");
    if (!json_array_size(patch))
        return;

    const char *text = js_dump(patch);
    js_set_str(call->response, "patchType", "JSONPatch");
    js_set_str(call->response, "patch", text_base64(text, strlen(text)));
}

void admission_defer(struct admission_call *call)
{
    call->deferred = true;
}

void admission_finish(struct admission_call *call)
{
    SCRATCH;

    call->deferred = false;
    if (call->in_handler)
        return;
    if (!js_bool(call->response, "allowed"))
        js_del_fields(call->response, "patch patchType");
    call->answer(call->arg, json_pack("{ss ss sO}", "apiVersion", "admission.k8s.io/v1", "kind",
                                      "AdmissionReview", "response", call->response));
    free_call(call);
}

/* A tenant can register the same URL for anything else, such as a look-alike custom resource. */
static bool is_meant_for(const struct admission_hook *hook, const json_t *request)
{
    const char *resource = js_str(request, "resource.resource");

    if (*js_str(request, "subResource"))
        resource = scratch_printf("%s/%s", resource, js_str(request, "subResource"));
    return text_eq(js_str(request, "resource.group"), hook->group ? hook->group : "") &&
           text_among(resource, hook->resources) &&
           text_among(js_str(request, "operation"), admission_hook_operations(hook));
}

static bool read_review(struct admission_call *call, const char *body, size_t len)
{
    SCRATCH_IN(&call->arena);
    const json_t *review = js_parse(body, len, NULL);

    call->request = js_get(review, "request");
    call->response = json_pack("{ss sb}", "uid", js_str(call->request, "uid"), "allowed", true);
    return js_is(review, "kind", "AdmissionReview") && *js_str(call->request, "uid");
}

bool admission_review(struct admission *admission, const char *name, const char *body, size_t len,
                      void (*answer)(void *arg, const json_t *review), void *arg)
{
    struct admission_call *call =
        NEW_WITH(struct admission_call, .in_handler = true, .answer = answer, .arg = arg);

    LIST_INSERT_HEAD(&admission->calls, call, link);
    if (!read_review(call, body, len)) {
        free_call(call);
        return false;
    }
    /* A hook that an earlier run registered, and this one lacks, has no objection. */
    for (const struct admission_hook **hook = admission_hooks(admission); *hook; hook++) {
        if (text_eq((*hook)->name, name) && is_meant_for(*hook, call->request)) {
            metrics_add(&admission_reviews_metric, 1, "hook", name, NULL);
            (*hook)->handler((*hook)->arg, call, call->request);
            break;
        }
    }
    call->in_handler = false;
    if (!call->deferred)
        admission_finish(call);
    return true;
}
