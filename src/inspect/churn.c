#include "inspect/churn.h"

#include "base/map.h"
#include "inspect/routine.h"
#include "inspect/write_history.h"
#include "kube/api_resources.h"
#include "kube/object.h"
#include "net/loop.h"

#include <string.h>

#define WATCH_QUERY "?watch=true&allowWatchBookmarks=true&timeoutSeconds=600&resourceVersion="
#define WATCH_TIMEOUT (11 * MINUTE)
#define DEFINING_KINDS "CustomResourceDefinition APIService"

enum {
    BUDGET = 300 << 20,
    /* A server offers a kind some time after its definition is written. */
    DISCOVERIES = 2,
};

struct watch {
    struct churn *churn;
    const char *path;
    json_t *ignored_names;
    char *version; /* to resume from, or NULL */
    char *problem; /* why it is not watched now, or NULL */
    bool is_starting, is_gone;
    struct kube_call *call;
    struct timer again;
    unsigned failures;
};

struct churn {
    struct session *session;
    const char *namespace, *ignored;
    struct arena arena;
    struct map watches; /* by the kind's id */
    char *broken;       /* groups, as JSON */
    struct write_history *history;
    unsigned starting, discoveries_due;
    int64_t began_at;
};

static void resume(void *arg);

static void retry(struct watch *watch, const struct kube_reply *reply)
{
    bool is_lasting = reply->status == 403 || reply->status == 404 || reply->status == 405;

    watch->is_gone = reply->status == 404;
    xreplace(&watch->problem, kube_ok(reply)         ? NULL
                              : reply->status == 403 ? "forbidden"
                                                     : reply->message);
    if (!is_lasting)
        timer_start(&watch->again, clock_backoff(watch->failures++, SECOND / 10, 5 * SECOND));
}

static void on_line(void *arg, struct span line)
{
    SCRATCH;
    struct watch *watch = arg;
    struct churn *churn = watch->churn;
    const char *type = scan_str(line, "type");
    struct span object = scan_get(line, "object");
    const char *version = scan_str(object, "metadata.resourceVersion");

    /* An error, mostly 410, has no version; the watch then starts afresh. */
    xreplace(&watch->version, *version ? version : NULL);
    if (!*version)
        return;
    watch->failures = 0;
    xreplace(&watch->problem, NULL);
    if (text_eq(type, "BOOKMARK"))
        return;
    if (text_among(scan_str(object, "kind"), DEFINING_KINDS))
        churn->discoveries_due = DISCOVERIES;
    if (text_eq(type, "DELETED"))
        write_history_delete(churn->history, object);
    else if (!js_find(watch->ignored_names, "", scan_str(object, "metadata.name")))
        write_history_add(churn->history, object, clock_now());
}

static void on_end(void *arg, const struct kube_reply *reply)
{
    struct watch *watch = arg;

    watch->call = NULL;
    /* Only a list that succeeds shows that the server is back. */
    if (!kube_ok(reply))
        xreplace(&watch->version, NULL);
    retry(watch, reply);
}

static void on_listed(void *arg, const struct kube_reply *reply)
{
    struct watch *watch = arg;
    const char *version = scan_str(reply->body, "metadata.resourceVersion");

    watch->call = NULL;
    if (watch->is_starting && !--watch->churn->starting)
        loop_stop();
    watch->is_starting = false;
    if (!kube_ok(reply)) {
        retry(watch, reply);
    } else if (!*version) {
        xreplace(&watch->problem, "its list has no resourceVersion");
    } else {
        xreplace(&watch->problem, NULL);
        xreplace(&watch->version, version);
        resume(watch);
    }
}

/* A list of one item gives the present resourceVersion. */
static void resume(void *arg)
{
    struct watch *watch = arg;
    struct kube_request request = {.path = scratch_printf("%s?limit=1", watch->path),
                                   .accept = ACCEPT_METADATA_LIST,
                                   .on_done = on_listed};

    if (watch->version)
        request = (struct kube_request){
            .path =
                scratch_printf("%s" WATCH_QUERY "%s", watch->path, text_url_escape(watch->version)),
            .timeout = WATCH_TIMEOUT,
            .on_line = on_line,
            .on_done = on_end,
        };
    request.arg = watch;
    watch->call = kube_send(watch->churn->session->client, &request);
}

/* The names of that kind to pass over; NULL if it is all of them. */
static json_t *ignored_names(const struct churn *churn, const json_t *kind)
{
    const char *rest = churn->ignored ? churn->ignored : "";
    json_t *names = json_array();

    for (const char *entry; (entry = text_next(&rest, ','));) {
        const char *slash = strchr(entry, '/');

        if (!kinds_find(json_pack("[O]", kind), slash ? key_namespace(entry) : entry))
            continue;
        if (!slash)
            return NULL;
        json_array_append(names, js_string(slash + 1));
    }
    return names;
}

static void add_watch(struct churn *churn, const json_t *kind)
{
    const struct resource resource = kinds_resource(kind);
    struct watch *watch = map_get(&churn->watches, js_str(kind, "id"));
    const json_t *names = ignored_names(churn, kind);

    if ((watch && !watch->is_gone) || !names || !js_contains(kind, "verbs", "watch") ||
        routine_is_kind(js_str(kind, "id")) || (churn->namespace && !resource.namespaced))
        return;
    watch = map_ensure(&churn->watches, js_str(kind, "id"), sizeof *watch);

    SCRATCH_IN(&churn->arena);
    watch->churn = churn;
    watch->path = resource_path(&resource, churn->namespace, NULL, NULL);
    watch->ignored_names = js_copy(names);
    watch->again = (struct timer){resume, watch};
    watch->is_starting = true;
    watch->is_gone = false;
    churn->starting++;
    resume(watch);
}

static bool discover(struct churn *churn, struct err *err)
{
    SCRATCH;
    json_t *broken = json_array();
    const json_t *kinds = kinds_discover(churn->session, broken, err);

    if (!kinds)
        return false;
    xreplace(&churn->broken, js_dump(broken));
    JS_EACH (kind, kinds)
        add_watch(churn, kind);
    while (churn->starting)
        loop_run();
    return true;
}

static bool check_namespace(const struct churn *churn, struct err *err)
{
    return !churn->namespace ||
           session_get(churn->session, &RES_NAMESPACES, NULL, churn->namespace, err) ||
           err->kind != ERR_NOT_FOUND ||
           err_set(err, ERR_NOT_FOUND, "there is no namespace %s; check -n", churn->namespace);
}

struct churn *churn_start(struct session *session, const char *namespace, const char *ignored,
                          struct err *err)
{
    struct churn *churn =
        NEW_WITH(struct churn, session, namespace, ignored, .history = write_history_new(BUDGET));

    if (discover(churn, err) && check_namespace(churn, err)) {
        churn->began_at = clock_monotonic();
        if (js_int(churn_report(churn, 0), "kinds"))
            return churn;
        err_set(err, ERR_FAILED, "no kind can be watched; ask for list and watch rights%s",
                namespace ? "" : ", or name a namespace where you have them with -n");
    }
    churn_free(churn);
    return NULL;
}

static void free_watch(void *arg)
{
    struct watch *watch = arg;

    if (watch->call)
        kube_cancel(watch->call);
    timer_stop(&watch->again);
    free(watch->version);
    free(watch->problem);
    free(watch);
}

void churn_free(struct churn *churn)
{
    map_clear(&churn->watches, free_watch);
    write_history_free(churn->history);
    arena_free(&churn->arena);
    free(churn->broken);
    free(churn);
}

static void stop_loop(void *arg UNUSED)
{
    loop_stop();
}

void churn_run(struct churn *churn, int64_t duration)
{
    struct timer end = {stop_loop};
    struct err err;

    if (churn->discoveries_due) {
        churn->discoveries_due--;
        discover(churn, &err);
    }
    timer_start(&end, duration);
    loop_run();
    timer_stop(&end);
}

json_t *churn_report(const struct churn *churn, size_t limit)
{
    int64_t duration = clock_monotonic() - churn->began_at, watched = 0;
    json_t *report = write_history_report(churn->history, duration, limit);
    json_t *skipped = js_parse_text(churn->broken);

    MAP_EACH (slot, &churn->watches) {
        const struct watch *watch = slot->value;

        watched += !watch->problem;
        if (watch->problem && !watch->is_gone)
            json_array_append(skipped, json_pack("{so so}", "kind", js_string(slot->key), "reason",
                                                 js_string(watch->problem)));
    }
    js_sort_by(skipped, "kind");
    js_set(report, "skipped", skipped);
    js_set_int(report, "kinds", watched);
    js_set_int(report, "seconds", (duration + SECOND / 2) / SECOND);
    return report;
}
