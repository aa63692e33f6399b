/* Carries out a plan: the only code in sublet that sends a reconciler's writes. */
#include "base/buf.h"
#include "base/log.h"
#include "base/metrics.h"
#include "kube/cache_feed.h"
#include "reconcile/internal.h"
#include "reconcile/plan.h"

#include <ctype.h>
#include <string.h>

static const struct metric writes_refused_metric = {"sublet_writes_refused_total",
                                                    "Writes that a server refused."};
static const struct metric writes_metric = {"sublet_writes_total", "Writes sent."};

static void advance(struct run *run);

const char *action_object_path(const struct action *action)
{
    return resource_path(cache_resource(action->cache), key_namespace(action->key),
                         key_name(action->key), NULL);
}

const char *action_translate(const struct action *action, const char *message)
{
    const struct executor *executor = action->run->executor;

    if (action->prefix)
        message = text_replace(message, key_name(action->key), action->prefix);
    if (action->cluster && action->cluster != executor->tenant && executor->translate)
        message = executor->translate(executor->translate_arg, message, action->options.subject);
    return message;
}

static bool is_write(const struct action *action)
{
    return action->method && !text_eq(action->method, "GET");
}

static void count(const struct metric *metric, const struct action *action)
{
    const char *kind =
        action->cache ? cache_resource(action->cache)->kind : js_str(action->body, "kind");

    if (is_write(action))
        metrics_add(metric, 1, "cluster", action->cluster->name, "kind", kind, NULL);
}

static void finish(struct action *action, bool succeeded)
{
    struct run *run = action->run;

    limits_release(action);
    run->stopped |= !succeeded && !action->options.optional;
    if (--run->unfinished == 0)
        advance(run);
}

/* Quota messages quote figures that move while the cause stays the same. */
static const char *without_digits(const char *message)
{
    AUTO_BUF struct buf out = {0};

    for (; message && *message; message++)
        if (!isdigit((unsigned char)*message))
            buf_add_char(&out, *message);
    return buf_scratch(&out);
}

static void show_refusal(const struct action *action, const char *message)
{
    static const char *const reasons[] = {[VERB_CREATE] = "FailedCreate",
                                          [VERB_UPDATE] = "FailedUpdate",
                                          [VERB_DELETE] = "FailedDelete",
                                          [VERB_OPERATE] = NULL};
    struct run *run = action->run;
    const char *reason = action->options.reason;

    if (!reason)
        reason = action->cluster != run->executor->tenant ? "HostRefused" : reasons[action->verb];
    log_write(action->options.silent ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO, "%s: %s refused: %s",
              run->source, action->id, message);
    if (action->options.silent || !action->options.subject)
        return;
    run->insert_at = run->next;
    plan_warn(&run->plan, action->options.subject, reason ? reason : "Failed", "%s%s",
              action->options.preface ? action->options.preface : "", message);
    if (run->insert_at != run->next)
        (*run->next)->is_report = true;
}

static void fail(struct action *action, enum failure failure, const char *message)
{
    struct run *run = action->run;
    struct backoff *backoff = backoff_add(action, failure);

    run_again_in(run, clock_now() - run->plan.now + backoff->delay);
    xreplace(&backoff->failure, action->failure);
    if (failure == FAILURE_CONFLICT) {
        run->stopped = true;
    } else if (failure == FAILURE_PASSING) {
        log_write(backoff->failures == 3 ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "%s: %s failed: %s",
                  run->source, action->id, message);
    } else {
        count(&writes_refused_metric, action);
        message = action_translate(action, message);
        if (!backoff->refusal ||
            !text_eq(without_digits(message), without_digits(backoff->refusal))) {
            xreplace(&backoff->refusal, message);
            show_refusal(action, message);
            /* The rest was planned without knowing of this. */
            run->stopped = run->replan = true;
        }
    }
    finish(action, false);
}

static void succeed(struct action *action, json_t *reply)
{
    struct run *run = action->run;

    run->wrote |= is_write(action);
    if (action->options.then) {
        run->insert_at = run->next;
        run->refusal = NULL;
        action->options.then(&run->plan, action->options.arg, reply);
        if (run->refusal) {
            fail(action, FAILURE_LASTING, run->refusal);
            return;
        }
    }
    backoff_release(action);
    finish(action, true);
}

static void send_request(struct action *action, const char *method, const char *path,
                         const json_t *body, void (*on_done)(void *, const struct kube_reply *))
{
    SCRATCH;

    action->call = kube_send(
        action->cluster->client,
        &(struct kube_request){
            .method = method,
            .path = path,
            .body = body ? js_dump_like_go(body) : NULL,
            .content_type = text_eq(method, "PATCH") ? "application/merge-patch+json" : NULL,
            .accept = action->options.accept,
            .background =
                action->cache ? cache_is_background(action->cache) : action->options.background,
            .on_done = on_done,
            .arg = action,
        });
}

/* A 404 from a proxy, or for a kind that is not served, says nothing about the object. */
static bool says_gone(const struct action *action, const struct kube_reply *reply)
{
    return reply->status == 404 &&
           text_eq(scan_str(reply->body, "details.name"), key_name(action->key));
}

static void store_gone(const struct action *action, const char *uid)
{
    cache_store_gone(action->cache, action->key, uid);
    server_rewrites_forget_object(action->run->executor->rewrites, action->cluster, uid);
}

static bool is_passing(int status)
{
    return status < 400 || status == 401 || status == 408 || status == 429 || status > 500;
}

static void judge_failed_write(struct action *action, bool gone)
{
    int status = action->failed_status;
    enum failure failure = FAILURE_REFUSED;

    if (status == 409 || (gone && action->verb != VERB_CREATE))
        failure = FAILURE_CONFLICT;
    else if (is_passing(status))
        failure = FAILURE_PASSING;
    fail(action, failure, action->failed_message);
}

static const char *describe_failure(const struct kube_reply *reply)
{
    return js_dump(json_pack("{si so so so*}", "code", reply->status, "reason",
                             js_string(reply->reason), "message", js_string(reply->message),
                             "causes", scan_tree(reply->body, "details.causes")));
}

static void read_object(struct action *action);

static void read_again(void *arg)
{
    struct action *action = arg;
    SCRATCH_IN(&action->run->arena);

    read_object(action);
}

/* The next plan would choose another name, and so make a twin of an object that it cannot see. */
static bool may_have_twin(const struct action *action, const struct kube_reply *read)
{
    return action->prefix && !kube_ok(read) && (is_passing(read->status) || read->status == 500);
}

static void on_read(void *arg, const struct kube_reply *reply)
{
    struct action *action = arg;
    SCRATCH_IN(&action->run->arena);
    bool gone = says_gone(action, reply);
    const char *uid = scan_str(reply->body, "metadata.uid");

    action->call = NULL;
    if (kube_ok(reply))
        cache_store_reply(action->cache, reply->body);
    else if (gone && action->cached_uid)
        store_gone(action, action->cached_uid);

    if (may_have_twin(action, reply)) {
        action->reread = (struct timer){read_again, action};
        timer_start(&action->reread, clock_backoff(action->rereads++, 200, 10 * SECOND));
    } else if (action->failed_message) {
        judge_failed_write(action, gone);
    } else if (!gone && !(kube_ok(reply) && *uid)) {
        action->failure = describe_failure(reply);
        fail(action, FAILURE_PASSING, reply->message);
    } else if (action->verb == VERB_POST) {
        succeed(action, NULL);
    } else {
        bool holds = action->verb == VERB_CONFIRM_GONE
                         ? gone || (action->uid && !text_eq(uid, action->uid))
                         : !gone && text_eq(scan_str(reply->body, "metadata.resourceVersion"),
                                            action_version(action));
        holds ? succeed(action, NULL) : fail(action, FAILURE_CONFLICT, "");
    }
}

static void read_object(struct action *action)
{
    /* A namesake that reaches the cache meanwhile is not the one found missing. */
    action->cached_uid = scan_str(cache_peek(action->cache, action->key), "metadata.uid");
    send_request(action, "GET", action_object_path(action), NULL, on_read);
}

/* Some kinds answer with the object even when the write has removed it. */
static bool was_removed(const struct action *action, const json_t *reply)
{
    if (!obj_deleting(reply))
        return action->verb == VERB_DELETE;
    return !js_int(reply, "metadata.deletionGracePeriodSeconds") &&
           !js_len(reply, "metadata.finalizers") && !js_len(reply, "spec.finalizers");
}

static void store_write(struct action *action, const json_t *object, struct span bytes)
{
    struct run *run = action->run;

    run->replan = true;
    if (was_removed(action, object)) {
        store_gone(action, action->uid);
        return;
    }
    if (action->verb != VERB_DELETE)
        update_learn(action, object);
    if (!action->options.shared)
        write_conflict_count(action);
    json_object_set(run->versions, obj_uid(object), js_get(object, "metadata.resourceVersion"));
    cache_store_reply(action->cache, bytes);
}

static void on_write_accepted(struct action *action, const struct kube_reply *reply)
{
    bool unread = action->verb == VERB_EVENT || action->verb == VERB_POST ||
                  (action->options.then_scan && !scan_is_cut_short(reply->body));
    struct span bytes =
        action->cache ? scan_without(reply->body, "metadata.managedFields") : reply->body;
    json_t *object = unread ? json_object() : js_parse(bytes.start, bytes.len, NULL);

    if (!json_is_object(object)) {
        fail(action, FAILURE_PASSING, "the reply is not a JSON object");
        return;
    }
    if (action->verb == VERB_POST) {
        action->run->replan = true;
        read_object(action);
        return;
    }
    if (action->cache && !action->options.dry_run)
        store_write(action, object, bytes);
    if (action->options.then_scan) {
        action->run->insert_at = action->run->next;
        action->options.then_scan(&action->run->plan, action->options.arg, reply->body);
    }
    succeed(action, object);
}

static void on_reply(void *arg, const struct kube_reply *reply)
{
    struct action *action = arg;
    struct executor *executor = action->run->executor;
    SCRATCH_IN(&action->run->arena);
    bool answered = reply->status && reply->status < 500;

    action->call = NULL;
    /* An Event is not worth a second try once the server has heard it. */
    if (action->verb == VERB_EVENT && answered) {
        if (action->mark)
            server_rewrites_add_mark(executor->rewrites, executor->tenant, action->uid,
                                     action->mark);
        succeed(action, NULL);
    } else if (action->options.answered) {
        action->run->insert_at = action->run->next;
        action->options.answered(&action->run->plan, action->options.arg, reply);
        succeed(action, NULL);
    } else if (kube_ok(reply)) {
        on_write_accepted(action, reply);
    } else if (action->verb == VERB_DELETE && says_gone(action, reply)) {
        action->run->replan = true;
        store_gone(action, action->uid);
        succeed(action, NULL);
    } else {
        action->failure = describe_failure(reply);
        action->failed_status = reply->status;
        action->failed_message = scratch_strdup(reply->message);
        /* The write may have been made, or the cache may be behind: look before planning again. */
        if (action->cache && (!answered || reply->status == 404 || reply->status == 409))
            read_object(action);
        else
            judge_failed_write(action, false);
    }
}

const char *action_version(const struct action *action)
{
    const char *written = json_string_value(json_object_get(action->run->versions, action->uid));

    return written ? written : js_str(action->current, "metadata.resourceVersion");
}

static void send_action(struct action *action)
{
    const char *excess = limits_reserve(action);

    if (excess) {
        action->options.reason = "HostLimitReached";
        fail(action, FAILURE_REFUSED, excess);
        return;
    }
    if (action->prefix)
        action_choose_name(action);
    update_stamp(action);
    if (action->verb == VERB_UPDATE)
        js_set_str(action->body, "metadata.resourceVersion", action_version(action));
    if (action->verb == VERB_DELETE && action->options.if_unchanged)
        js_set_str(action->body, "preconditions.resourceVersion", action_version(action));
    count(&writes_metric, action);
    if (is_write(action))
        action->run->executor->last_write = clock_monotonic();
    log_debug("%s: %s %s %s", action->run->source, action->method, action->cluster->name,
              action->path);
    send_request(action, action->method, action->path, action->body, on_reply);
}

void run_await_over(struct action *action, bool succeeded, const struct backoff *backoffs)
{
    SCRATCH_IN(&action->run->arena);
    const struct backoff *refused = backoff_refused(backoffs);

    if (succeeded) {
        succeed(action, NULL);
    } else if (refused) {
        action->failure = refused->failure ? scratch_strdup(refused->failure) : NULL;
        fail(action, FAILURE_REFUSED, scratch_strdup(refused->refusal));
    } else {
        fail(action, FAILURE_PASSING, "it has not succeeded yet");
    }
}

static bool is_barred(const struct action *action)
{
    const struct executor *executor = action->run->executor;

    return is_write(action) && !action->run->needs_no_lead && executor->may_write &&
           !executor->may_write(executor->may_write_arg);
}

static void operate(struct action *action)
{
    struct err err = {0};

    if (action->operation->perform(action->target, action->body, &err))
        succeed(action, NULL);
    else
        fail(action, FAILURE_REFUSED, err.text);
}

static void start_action(struct action *action)
{
    struct run *run = action->run;
    int64_t wait = backoff_wait(action);

    run->unfinished++;
    if (wait) {
        run_again_in(run, clock_now() - run->plan.now + wait);
        finish(action, false);
    } else if (action->verb == VERB_AWAIT) {
        task_await(action);
    } else if (action->verb == VERB_OPERATE) {
        operate(action);
    } else if (action->verb == VERB_CONFIRM_GONE || action->verb == VERB_CONFIRM_CURRENT) {
        read_object(action);
    } else if (is_barred(action)) {
        fail(action, FAILURE_PASSING, "this process does not lead");
    } else if (action->verb == VERB_UPDATE && write_conflict_check(action)) {
        run->replan = true;
        finish(action, true);
    } else {
        send_action(action);
    }
}

/* The next action that may start, or NULL. A stopped plan still says why it stopped. */
static struct action *take_next(struct run *run)
{
    struct action *action = *run->next;

    while (action && run->stopped && !action->is_report)
        action = action->next;
    if (action)
        run->next = run->insert_at = &action->next;
    return action;
}

/* Starts groups of actions until one has to wait. Ending the run frees its arena, so that happens
 * from a timer, once every scope in the arena has closed. */
static void advance(struct run *run)
{
    for (struct action *action; !run->unfinished && (action = take_next(run));) {
        run->unfinished++; /* so that an action that ends at once does not come back here */
        start_action(action);
        while (!action->is_report && *run->next && (*run->next)->options.alongside) {
            action = *run->next;
            run->next = run->insert_at = &action->next;
            start_action(action);
        }
        run->unfinished--;
    }
    if (!run->unfinished)
        task_run_over(run->task);
}

void run_start(struct run *run)
{
    SCRATCH_IN(&run->arena);

    run->versions = json_object();
    advance(run);
}

void run_abandon(struct run *run)
{
    for (struct action *action = run->actions; action; action = action->next) {
        limits_release(action);
        if (action->call)
            kube_cancel(action->call);
        if (action->is_waiting)
            LIST_REMOVE(action, waiting);
        timer_stop(&action->reread);
        action->call = NULL;
        action->is_waiting = false;
    }
}

bool run_uses(const struct run *run, const struct cache *cache)
{
    const struct action *action = run->actions;

    while (action && action->cache != cache)
        action = action->next;
    return action != NULL;
}
