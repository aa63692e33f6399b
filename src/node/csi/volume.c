#include "node/csi/volume.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/log.h"
#include "kube/client.h"
#include "node/plugin/checkpoint.h"
#include "node/plugin/watcher.h"
#include "node/pod/pods.h"
#include "node/volume/inputs.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define TOKENS_KEY "csi.storage.k8s.io/serviceAccount.tokens"

static const char *records_folder(const struct node *node)
{
    return scratch_printf("%s/csi", node->options.data_dir);
}

struct csi_volume *csi_volume_ensure(struct node *node, const char *key)
{
    struct map_entry *slot = map_entry(&node->csi->volumes, key);

    if (!slot->value)
        slot->value = NEW_WITH(struct csi_volume, node, slot->key, xstrdup("{}"), xstrdup("{}"));
    return slot->value;
}

void csi_volume_free(void *arg)
{
    struct csi_volume *volume = arg;

    plugin_call_cancel(&volume->call);
    background_task_abandon(&volume->task);
    free(volume->record);
    free(volume->notes);
    free(volume->step);
    free(volume);
}

bool csi_volumes_load(struct node *node, struct err *err)
{
    const char **names = file_list(records_folder(node), err);

    if (!names)
        return err->kind == ERR_NOT_FOUND;
    for (; *names; names++) {
        if (!text_ends(*names, ".json"))
            continue;

        const json_t *record =
            checkpoint_read(scratch_printf("%s/%s", records_folder(node), *names), err);
        if (!record)
            return false;

        const char *key =
            scratch_printf("%s^%s", js_str(record, "driver"), js_str(record, "handle"));
        xreplace(&csi_volume_ensure(node, key)->record, js_dump(record));
    }
    return true;
}

json_t *csi_volume_record(const struct csi_volume *volume)
{
    return js_parse_text(volume->record);
}

const char *csi_volume_status_name(const struct csi_volume *volume)
{
    return scratch_printf("kubernetes.io/csi/%s", volume->key);
}

json_t *csi_volumes_attached(const struct node *node)
{
    json_t *names = json_array();

    MAP_EACH (slot, &node->csi->volumes)
        if (js_bool(csi_volume_record(slot->value), "isAttached"))
            js_add_str(names, csi_volume_status_name(slot->value));
    js_sort_by(names, "");
    return names;
}

json_t *csi_volume_notes(const struct csi_volume *volume)
{
    return js_parse_text(volume->notes);
}

void csi_volume_note(struct csi_volume *volume, const char *path, json_t *value)
{
    json_t *notes = csi_volume_notes(volume);

    js_set(notes, path, value);
    xreplace(&volume->notes, js_dump(notes));
}

json_t *csi_volume_slot(const struct csi_volume *volume, const char *slot)
{
    return js_entry(csi_volume_notes(volume), "slots", slot);
}

void csi_volume_note_slot(struct csi_volume *volume, const char *slot, const char *path,
                          json_t *value)
{
    json_t *notes = csi_volume_notes(volume), *own = js_union(js_entry(notes, "slots", slot), NULL);

    js_set(own, path, value);
    js_set_entry(notes, "slots", slot, own);
    xreplace(&volume->notes, js_dump(notes));
}

struct csi_facts csi_volume_facts(const struct csi_volume *volume, const char *uid)
{
    const struct node *node = volume->node;
    const json_t *record = csi_volume_record(volume), *slot = csi_volume_slot(volume, uid);
    const char *driver = scratch_strndup(volume->key, strcspn(volume->key, "^"));

    return (struct csi_facts){
        pods_get(node, uid),
        js_get(slot, "use"),
        json_object_get(plugin_watcher_drivers(node), driver),
        node->csi->policies ? js_get(cache_get(node->csi->policies, driver), "spec") : NULL,
        js_get(slot, "context"),
        js_str(js_entry(record, "places", SLOT_STAGING), "path"),
        js_str(js_entry(record, "places", uid), "path"),
    };
}

static void end_step(struct csi_volume *volume, const struct grpc_status *status)
{
    const json_t *step = js_parse_text(volume->step);

    xreplace(&volume->step, NULL);
    reconciler_enqueue(volume->node->csi->reconciler, volume->key);
    volume->on_step(volume, step, status);
}

static void on_reply(void *volume, const struct grpc_status *status, json_t *reply UNUSED)
{
    end_step(volume, status);
}

/* Only what is empty goes, and the kernel refuses a mount point. Files that are left on this
 * machine's own disk may be a pod's data, so they stay. */
static bool remove_place(const json_t *place, struct err *err)
{
    char *path = scratch_strdup(js_str(place, "path"));
    size_t top = strlen(js_str(place, "top"));

    if (!remove(path) || errno == ENOENT) {
        while (strlen(path = dirname(path)) >= top && (!rmdir(path) || errno == ENOENT))
            continue;
        return true;
    }
    if (errno == EBUSY)
        return err_set(err, ERR_RETRY, "the driver has left %s mounted", path);
    log_warn("%s stays: %s", path, strerror(errno));
    return true;
}

static json_t *change_disk(const json_t *step)
{
    const char *file = js_str(step, "file");
    struct err err;
    bool ok = file_make_dirs(dirname(scratch_strdup(file)), 0700, &err) &&
              (!js_get(step, "remove") || remove_place(js_get(step, "remove"), &err));

    JS_EACH (folder, js_get(step, "make"))
        ok = ok && file_make_dirs(js_str(folder, ""), 0750, &err);
    return ok && checkpoint_write(file, js_get(step, "record"), &err)
               ? NULL
               : background_task_failure(&err);
}

static void on_disk_changed(void *arg, json_t *failure)
{
    struct csi_volume *volume = arg;
    struct grpc_status status = {GRPC_OK};

    if (failure) {
        grpc_fail(&status, GRPC_INTERNAL, "%s", js_str(failure, "error"));
    } else {
        xreplace(&volume->record, js_dump(js_get(js_parse_text(volume->step), "record")));
        volume->node->csi->on_attached(volume->node);
    }
    end_step(volume, &status);
}

static bool begin_step(void *target, const json_t *details, struct err *err UNUSED)
{
    const struct csi_step *step = target;
    struct csi_volume *volume = step->volume;
    json_t *kept = js_union(details, NULL);
    struct grpc_status status;

    js_del(kept, "request");
    xreplace(&volume->step, js_dump(kept));
    volume->on_step = step->done;
    if (js_get(details, "problem")) {
        grpc_fail(&status, GRPC_FAILED_PRECONDITION, "%s", js_str(details, "problem"));
        end_step(volume, &status);
    } else if (js_get(details, "method")) {
        plugin_call_start(&volume->call, js_str(details, "socket"), js_str(details, "method"),
                          js_get(details, "request"), on_reply, volume);
    } else {
        js_set_str(
            kept, "file",
            scratch_printf("%s/%s.json", records_folder(volume->node), digest_sha256(volume->key)));
        background_task_start(&volume->task, change_disk, kept, on_disk_changed, volume);
    }
    return true;
}

void csi_plan_step(struct plan *plan, struct csi_step *step)
{
    static const struct operation working = {"work on a CSI volume", begin_step};

    plan_operate(plan, &working, step, step->details);
}

struct csi_step *csi_call_step(struct csi_volume *volume, const char *slot, const json_t *driver,
                               const char *method, json_t *request)
{
    return SCRATCH_NEW(struct csi_step, volume,
                       json_pack("{ss ss ss so}", "slot", slot, "socket", js_str(driver, "socket"),
                                 "method", method, "request", request));
}

static void on_secret(struct plan *plan UNUSED, void *arg, const struct kube_reply *reply)
{
    json_t *details = ((struct csi_step *)arg)->details;

    if (!kube_ok(reply)) {
        js_set_str(details, "problem",
                   scratch_printf("failed to fetch its Secret: %s", reply->message));
        return;
    }
    JS_EACH_KEY (key, encoded, scan_tree(reply->body, "data")) {
        size_t len;
        const char *text = text_unbase64(js_str(encoded, ""), &len);
        json_t *value = text && strlen(text) == len ? json_string(text) : NULL;

        js_set_entry(details, "request.secrets", key, value);
        if (!value)
            js_set_str(details, "problem",
                       scratch_printf("the value of %s in its Secret is not text", key));
    }
}

void csi_plan_secret(struct plan *plan, struct csi_step *step, const json_t *reference)
{
    if (*js_str(reference, "name"))
        plan_request(plan, step->volume->node->cluster, "GET",
                     resource_path(&RES_SECRETS, js_str(reference, "namespace"),
                                   js_str(reference, "name"), NULL),
                     NULL, .answered = on_secret, .arg = step);
}

struct token_question {
    struct csi_step *step;
    const char *audience, *field;
    json_t *tokens; /* by audience; the questions of a step share them */
};

static void put_tokens(const struct token_question *question)
{
    js_set_entry(question->step->details, question->field, TOKENS_KEY,
                 js_string(js_dump(question->tokens)));
}

static void on_token(struct plan *plan UNUSED, void *arg, const struct kube_reply *reply)
{
    const struct token_question *question = arg;
    const struct csi_step *step = question->step;

    if (!kube_ok(reply)) {
        js_set_str(step->details, "problem",
                   scratch_printf("failed to fetch token: %s", reply->message));
        return;
    }
    json_object_set(question->tokens, question->audience, scan_tree(reply->body, "status"));
    csi_volume_note_slot(step->volume, js_str(step->details, "slot"), "tokens", question->tokens);
    put_tokens(question);
}

void csi_plan_tokens(struct plan *plan, struct csi_step *step, const struct csi_facts *facts)
{
    const json_t *earlier = js_get(csi_volume_slot(step->volume, obj_uid(facts->pod)), "tokens");
    const char *field = js_bool(facts->policy, "serviceAccountTokenInSecrets")
                            ? "request.secrets"
                            : "request.volume_context";
    json_t *tokens = json_object();

    JS_EACH (wish, js_get(facts->policy, "tokenRequests")) {
        struct token_question *question =
            SCRATCH_NEW(struct token_question, step, js_str(wish, "audience"), field, tokens);
        json_t *token = json_object_get(earlier, question->audience);

        if (volume_token_renewal(js_str(token, "token"), volume_token_seconds(wish)) > plan->now) {
            json_object_set(tokens, question->audience, token);
            put_tokens(question);
        } else {
            plan_request(plan, step->volume->node->cluster, "POST", volume_token_path(facts->pod),
                         volume_token_request(facts->pod, wish), .answered = on_token,
                         .arg = question);
        }
    }
}
