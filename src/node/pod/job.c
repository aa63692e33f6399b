#include "node/pod/job.h"

#include "model/pod.h"
#include "node/container/handler.h"
#include "node/credentials/providers.h"
#include "node/cri/runtime.h"
#include "node/events.h"

const json_t *step_container(const struct pod_context *context, const json_t *step)
{
    return js_find(pod_containers(context->view->pod), "name", js_str(step, "name"));
}

static void job_free(void *arg)
{
    struct job *job = arg;

    if (!job)
        return;
    cri_forget(job->record->node->cri, job);
    attempt_cancel(job->hook);
    providers_cancel(job->lookup);
    timer_stop(&job->pause);
    arena_free(&job->arena);
    free(job);
}

void jobs_cancel(struct pod_record *record)
{
    map_clear(&record->jobs, job_free);
}

void job_become(struct job *job, const char *kind)
{
    json_t *shown = json_pack("{ss}", "kind", kind);

    job->kind = kind;
    js_copy_fields(shown, job->details, "attempt deadline round");
    record_note(job->record, shown, "busy.%s", job->slot);
}

struct job *job_begin(struct pod_record *record, const char *slot, const char *kind,
                      const json_t *details)
{
    struct job *job = NEW(struct job);
    struct map_entry *entry = map_entry(&record->jobs, slot);

    job_free(entry->value);
    entry->value = job;
    *job = (struct job){record, entry->key};
    {
        SCRATCH_IN(&job->arena);

        job->details = js_copy(details);
    }
    job_become(job, kind);
    return job;
}

void job_remember(struct job *job, const char *path, const json_t *value)
{
    SCRATCH_IN(&job->arena);

    js_set(job->details, path, js_copy(value));
}

json_t *job_request(const struct job *job)
{
    return js_pick(job->details, "id");
}

void job_call(struct job *job, const char *method, const json_t *request, int64_t timeout,
              cri_reply_fn *done)
{
    cri_call(job->record->node->cri, method, request, timeout, done, job);
}

void job_event(const struct job *job, const char *type, const char *reason, const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    events_add(job->record->node, record_wanted(job->record), job->slot, type, reason, "%s",
               scratch_vprintf(fmt, args));
    va_end(args);
}

static void job_end(struct job *job)
{
    struct pod_record *record = job->record;

    if (!text_eq(job->kind, "pull"))
        runtime_refresh(record->node, record->uid);
    record_note(record, NULL, "busy.%s", job->slot);
    job_free(map_remove(&record->jobs, scratch_strdup(job->slot)));
}

void job_succeed(struct job *job)
{
    const char *failed = scratch_printf("failed.%s.kind", job->slot);

    /* A start that keeps failing goes on backing off, although each pull before it works. */
    if (!text_eq(job->kind, "pull") || js_is(record_notes(job->record), failed, "pull"))
        record_note(job->record, NULL, "failed.%s", job->slot);
    job_end(job);
}

static json_t *last_failure(const struct pod_record *record, const char *slot)
{
    return js_get(js_get(record_notes(record), "failed"), slot);
}

static void put_failure(struct pod_record *record, const char *slot, const char *kind,
                        const char *reason, const char *message, const char *image)
{
    const json_t *last = last_failure(record, slot);
    bool is_repeat = js_is(last, "reason", reason) && js_is(last, "image", image);
    json_t *failure =
        json_pack("{ss ss so sI sI}", "kind", kind, "reason", reason, "message", js_string(message),
                  "at", clock_now(), "count", is_repeat ? js_int(last, "count") + 1 : 1);

    js_set_str(failure, "image", *image ? image : NULL);
    record_note(record, failure, "failed.%s", slot);
}

void job_fail(struct job *job, const char *reason, const char *message)
{
    put_failure(job->record, job->slot, job->kind, reason, message, js_str(job->details, "image"));
    job_end(job);
}

bool job_note_failure(struct pod_record *record, const char *slot, const char *kind,
                      const char *reason, const char *message, const char *image)
{
    const json_t *last = last_failure(record, slot);
    bool is_new =
        !js_is(last, "message", js_str(js_string(message), "")) || !js_is(last, "image", image);

    if (is_new)
        put_failure(record, slot, kind, reason, message, image);
    return is_new;
}
