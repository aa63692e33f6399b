/* Stands in for the Kubernetes client, through the linker's --wrap. */
#include "net/loop.h"
#include "support/world_internal.h"

#include <inttypes.h>
#include <string.h>
#include <sys/queue.h>

struct kube_call {
    LIST_ENTRY(kube_call) link;
    struct arena memory;
    struct kube_request sent;
    struct world_request request;
    struct kube_reply reply;
    struct timer timer;
    int64_t watched_to;
    bool is_ending;
};

char world_sides[2]; /* their addresses are the two clients */
static LIST_HEAD(, kube_call) calls;
static uint64_t seed;
static bool rough, held[2];
static const char *versions[2];

struct kube_call *simulated_send(struct kube_client *client,
                                 const struct kube_request *sent) __asm__("__wrap_kube_send");
void simulated_cancel(struct kube_call *call) __asm__("__wrap_kube_cancel");

void world_wire_reset(uint64_t new_seed)
{
    LIST_INIT(&calls);
    seed = new_seed;
    rough = new_seed != 0;
    held[TENANT] = held[HOST] = false;
    versions[TENANT] = versions[HOST] = "v1.34.3";
}

static int64_t delay_below(uint32_t bound)
{
    return 1 + (rough ? seeded_below(&seed, bound) : 0);
}

static bool one_in(uint32_t odds)
{
    return rough && seeded_below(&seed, odds) == 0;
}

static const char *query_value(const char *query, const char *name)
{
    for (const char *pair; (pair = text_next(&query, '&'));)
        if (text_starts(pair, name))
            return pair + strlen(name);
    return "";
}

/* Only selectors made of KEY and KEY=VALUE. */
static bool is_selected(const struct kube_call *call, const json_t *labels)
{
    const char *selector = text_replace(
        text_replace(query_value(call->request.query, "labelSelector="), "%2F", "/"), "%3D", "=");

    selector = text_replace(selector, "%2C", ",");
    for (const char *term; (term = text_next(&selector, ','));) {
        const json_t *label = json_object_get(labels, text_next(&term, '='));
        const char *value = text_next(&term, '=');

        if (!label || (value && !js_is(label, "", value)))
            return false;
    }
    return true;
}

void simulated_cancel(struct kube_call *call)
{
    timer_stop(&call->timer);
    LIST_REMOVE(call, link);
    arena_free(&call->memory);
    free(call);
}

static void deliver_reply(void *arg)
{
    struct kube_call *call = arg;

    call->is_ending = true;
    call->sent.on_done(call->sent.arg, &call->reply);
    simulated_cancel(call);
}

static json_t *list_reply(const struct kube_call *call)
{
    json_t *list =
        J("{'metadata':{'resourceVersion':'%" PRId64 "'},'items':[]}", world_store_version());
    const char *path = call->request.path;

    JS_EACH (item, world_store_list(call->request.side, call->request.plural))
        if (is_selected(call, js_get(item, "metadata.labels")) &&
            (call->request.side == HOST || !strstr(path, "/namespaces/") ||
             strstr(path, scratch_printf("/namespaces/%s/", obj_namespace(item)))))
            js_append(list, "items", item);
    return list;
}

static void serve_collection(struct kube_call *call)
{
    struct world_request *request = &call->request;

    if (world.hook)
        world.hook(request);
    if (request->status)
        return;
    request->status = 200;
    if (text_eq(call->sent.path, "/version"))
        request->reply = J("{'gitVersion':'%s'}", versions[request->side]);
    else if (!*request->plural)
        request->reply = J("{'resources':[{'name':'pods'},{'name':'pods/resize'}]}");
    else
        request->reply = list_reply(call);
}

static void serve(void *arg)
{
    struct kube_call *call = arg;
    struct world_request *request = &call->request;
    SCRATCH_IN(&call->memory);

    if (!text_eq(request->method, "GET"))
        world_note_write(request);
    *request->key ? world_store_serve(request, true) : serve_collection(call);

    const char *body = js_dump(
        request->reply ? request->reply : J("{'details':{'name':'%s'}}", key_name(request->key)));
    if (request->text)
        body = request->text;
    call->reply = (struct kube_reply){request->status,
                                      {body, strlen(body)},
                                      js_str(request->reply, "reason"),
                                      request->message ? request->message : ""};
    if (one_in(40) || request->status < 0)
        call->reply = (struct kube_reply){0, {"", 0}, "", "the connection was lost"};
    world_trace("%" PRId64 " %s %s %s %s -> %d\n", clock_monotonic() - HOUR,
                request->side == HOST ? "host" : "tenant", request->method, call->sent.path,
                call->sent.body ? call->sent.body : "", call->reply.status);
    call->timer.fire = deliver_reply;
    timer_start(&call->timer, request->status == WORLD_HANGS ? MINUTE : delay_below(30));
}

static void feed_watch(void *arg)
{
    struct kube_call *call = arg;
    const struct change *old = NULL, *change = world_changes;

    for (; change; change = change->next) {
        if (change->side != call->request.side || !text_eq(change->plural, call->request.plural) ||
            !is_selected(call, change->labels))
            continue;
        if (change->version > call->watched_to)
            break;
        if (!old || one_in(2))
            old = change;
    }
    if (!change || held[call->request.side])
        return;

    const char *line = change->line;
    if (one_in(60))
        line = "{\"type\":\"ERROR\",\"object\":{\"code\":410}}";
    else if (old && one_in(8))
        line = old->line;
    else
        call->watched_to = change->version;
    timer_start(&call->timer, delay_below(60) - 1);
    call->sent.on_line(call->sent.arg, (struct span){line, strlen(line)});
}

void world_wire_notify(void)
{
    struct kube_call *call;

    LIST_FOREACH (call, &calls, link)
        if (call->sent.on_line && !call->is_ending && !timer_pending(&call->timer))
            timer_start(&call->timer, delay_below(300));
}

void world_hold_watches(enum side side, bool hold)
{
    held[side] = hold;
    world_wire_notify();
}

/* A NULL `plural` means all. */
static void end_watches(enum side side, const char *plural, int status)
{
    struct kube_call *call;

    LIST_FOREACH (call, &calls, link) {
        if (call->sent.on_line && call->request.side == side &&
            (!plural || text_eq(plural, call->request.plural))) {
            call->reply = (struct kube_reply){status, {"", 0}, "", ""};
            call->timer.fire = deliver_reply;
            timer_start(&call->timer, 0);
        }
    }
}

void world_expire_watches(enum side side, const struct resource *resource)
{
    end_watches(side, resource->plural, 410);
}

void world_set_version(enum side side, const char *version)
{
    versions[side] = version;
    end_watches(side, NULL, 200);
}

static void parse_path(struct world_request *request, const char *path)
{
    const char *rest = text_next(&path, '?'), *part[8] = {0}, *namespace = "";
    size_t count = 0;

    request->path = rest;
    request->query = path + (*path == '?');
    while (count < COUNT(part) && (part[count] = text_next(&rest, '/')))
        count++;

    size_t at = text_eq(part[0], "apis") ? 3 : 2;
    if (text_eq(part[at], "namespaces") && part[at + 2] &&
        !text_among(part[at + 2], "status finalize")) {
        namespace = part[at + 1];
        at += 2;
    }

    const char *name = part[at + 1] ? part[at + 1] : obj_name(request->body);
    request->plural = part[at] ? part[at] : "";
    request->key = *name ? key_join(namespace, text_replace(name, "%3A", ":")) : "";
    request->subresource = part[at + 2] ? part[at + 2] : "";
}

struct kube_call *simulated_send(struct kube_client *client, const struct kube_request *sent)
{
    struct kube_call *call = NEW(struct kube_call);
    SCRATCH_IN(&call->memory);

    call->sent = *sent;
    call->sent.path = scratch_strdup(sent->path);
    call->sent.body = sent->body ? scratch_strdup(sent->body) : NULL;
    call->request = (struct world_request){
        .side = (enum side)((char *)client - world_sides),
        .method = scratch_strdup(sent->method ? sent->method : "GET"),
        .body = sent->body ? js_parse(sent->body, strlen(sent->body), NULL) : NULL,
    };
    parse_path(&call->request, call->sent.path);
    text_to_int(query_value(call->request.query, "resourceVersion="), &call->watched_to);
    call->timer = (struct timer){sent->on_line ? feed_watch : serve, call};
    timer_start(&call->timer, delay_below(30));
    LIST_INSERT_HEAD(&calls, call, link);
    return call;
}
