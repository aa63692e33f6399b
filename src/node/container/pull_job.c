/* The operation that gets a container's image, after those of its image volumes. */
#include "node/pod/operations.h"

#include "node/container/configs.h"
#include "node/container/registry.h"
#include "node/credentials/providers.h"
#include "node/volume/sources.h"

#define PULL_TIMEOUT (6 * HOUR) /* the runtime gives up on one that makes no progress */

static void on_status(void *arg, const struct grpc_status *status, json_t *reply);

static void ask_for_status(struct job *job, const char *image)
{
    job_call(job, "ImageStatus", json_pack("{s{ss}}", "image", "image", image), CRI_TIMEOUT,
             on_status);
}

static void fail(struct job *job, const char *reason, const char *message)
{
    job_event(job, "Warning", "Failed", "Error: %s", reason);
    job_fail(job, reason, message);
}

static void pull(struct job *job);

static void on_pulled(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct job *job = arg;
    const char *image = js_str(job->details, "image");

    if (reply) {
        job_event(job, "Normal", "Pulled", "Successfully pulled image \"%s\" in %.3fs", image,
                  (double)(clock_monotonic() - js_int(job->details, "began")) / SECOND);
        job_remember(job, "pulled", json_true());
        ask_for_status(job, js_str(reply, "image_ref"));
    } else if (js_len(job->details, "credentials")) {
        pull(job);
    } else {
        job_event(job, "Warning", "Failed", "Failed to pull image \"%s\": %s", image, status->text);
        job_event(job, "Normal", "BackOff", "Back-off pulling image \"%s\"", image);
        fail(job, "ErrImagePull", status->text);
    }
}

/* With the next of its credentials, if it has any. */
static void pull(struct job *job)
{
    json_t *credentials = js_get(job->details, "credentials");
    json_t *request = json_pack("{s{ss}}", "image", "image", js_str(job->details, "tagged"));

    js_set(request, "auth", js_copy(json_array_get(credentials, 0)));
    js_set(request, "sandbox_config", js_copy(js_get(job->details, "sandbox")));
    json_array_remove(credentials, 0);
    job_call(job, "PullImage", request, PULL_TIMEOUT, on_pulled);
}

static void get_next_image(struct job *job);

static void note_image(struct job *job, const json_t *image)
{
    json_t *found = json_pack("{ss}", js_str(job->details, "image"), js_str(image, "id"));

    job_remember(job, "refs", js_union(js_get(job->details, "refs"), found));
    if (js_len(job->details, "queue")) {
        get_next_image(job);
        return;
    }

    json_t *note = json_pack("{ss ss sI}", "name", js_str(job->details, "image"), "ref",
                             js_str(image, "id"), "uid", js_int(image, "uid.value"));

    js_set(note, "username", js_get(image, "uid") ? NULL : js_get(image, "username"));
    js_set(note, "refs", js_copy(js_get(job->details, "refs")));
    record_note(job->record, note, "image.%s", job->slot);
    job_succeed(job);
}

/* False while the secrets are still being read. */
static bool gather_credentials(struct job *job)
{
    struct node *node = job->record->node;
    const json_t *pod = record_wanted(job->record);
    json_t *secrets = json_array(), *secret;
    const char *missing = "";

    JS_EACH (reference, js_get(pod, "spec.imagePullSecrets")) {
        const char *name = js_str(reference, "name");
        enum source_state state =
            *name ? sources_get(node, pod, &RES_SECRETS, name, &secret) : SOURCE_MISSING;

        if (state == SOURCE_LOADING)
            return false;
        if (state == SOURCE_FOUND)
            json_array_append(secrets, secret);
        else if (*name)
            missing = scratch_printf("%s, %s", missing, name);
    }
    if (*missing)
        job_event(job, "Warning", "FailedToRetrieveImagePullSecret",
                  "Unable to retrieve some image pull secrets (%s); attempting to pull the image "
                  "may not succeed.",
                  missing + 2);
    job_remember(job, "credentials", registry_credentials(js_str(job->details, "tagged"), secrets));
    return true;
}

static void on_provided(void *arg, json_t *credentials)
{
    struct job *job = arg;
    json_t *all = js_copy(js_get(job->details, "credentials"));

    job->lookup = NULL;
    json_array_extend(all, credentials);
    job_remember(job, "credentials", all);
    pull(job);
}

static void begin_pull(void *arg)
{
    struct job *job = arg;

    if (!gather_credentials(job)) {
        job->pause = (struct timer){begin_pull, job};
        timer_start(&job->pause, SECOND / 10);
        return;
    }
    job_event(job, "Normal", "Pulling", "Pulling image \"%s\"", js_str(job->details, "image"));
    job_remember(job, "began", json_integer(clock_monotonic()));
    if (job->record->node->options.credential_providers)
        job->lookup = providers_look_up(job->record->node, record_wanted(job->record),
                                        js_str(job->details, "tagged"), on_provided, job);
    else
        pull(job);
}

static void on_status(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct job *job = arg;
    const json_t *image = js_get(reply, "image");
    const char *name = js_str(job->details, "image");
    bool was_pulled = js_bool(job->details, "pulled");

    if (image) {
        if (!was_pulled)
            job_event(job, "Normal", "Pulled", "Container image \"%s\" already present on machine",
                      name);
        note_image(job, image);
    } else if (!reply || was_pulled) {
        fail(job, "ImageInspectError",
             scratch_printf("Failed to inspect image \"%s\": %s", name,
                            reply ? "it is gone" : status->text));
    } else if (js_is(job->details, "policy", "Never")) {
        fail(job, "ErrImageNeverPull",
             scratch_printf("Container image \"%s\" is not present with pull policy of Never",
                            name));
    } else {
        begin_pull(job);
    }
}

static void get_next_image(struct job *job)
{
    const json_t *next = js_copy(json_array_get(js_get(job->details, "queue"), 0));
    const char *image = js_str(next, "image"), *tagged = registry_tagged(image);

    json_array_remove(js_get(job->details, "queue"), 0);
    job_remember(job, "image", json_string(image));
    job_remember(job, "pulled", NULL);
    if (!tagged) {
        fail(job, "InvalidImageName",
             scratch_printf("Failed to apply default image tag \"%s\": invalid reference format",
                            image));
        return;
    }
    job_remember(job, "tagged", json_string(tagged));
    job_remember(job, "policy", js_get(next, "policy"));
    if (js_is(next, "policy", "Always"))
        begin_pull(job);
    else
        ask_for_status(job, tagged);
}

void operate_pull(const struct pod_context *context, const json_t *step)
{
    struct job *job = job_begin(context->record, js_str(step, "name"), "pull", step);

    job_remember(job, "queue", pod_images_of(context->view->pod, step_container(context, step)));
    job_remember(job, "sandbox",
                 config_of_sandbox(context, js_int(context->view->sandbox, "metadata.attempt"),
                                   &(struct err){0}));
    get_next_image(job);
}
