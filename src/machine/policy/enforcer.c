#include "machine/policy/enforcer.h"

#include "base/file.h"
#include "base/log.h"
#include "contract/joining.h"
#include "machine/policy/attachments.h"
#include "machine/policy/nftables.h"
#include "machine/policy/pods.h"
#include "machine/policy/ruleset.h"
#include "net/cidr.h"
#include "net/loop.h"

#include <fcntl.h>
#include <string.h>

/* A firewall's reload may take the table along. */
#define CHECK_INTERVAL (10 * SECOND)

enum kind {
    NODE,
    PODS,
    NAMESPACES,
    POLICIES,
    SETTINGS, /* only a tenant with private nodes has them */
    KINDS
};

/* What matters of each object of a kind, as JSON text. Most changes leave that as it is. */
struct source {
    struct enforcer *enforcer;
    struct cache *cache;
    json_t *(*summarize)(struct span object);
    struct map summaries;
};

/* While it is under way, it belongs to another thread. */
struct round {
    struct buf lists[KINDS]; /* empty if the table is only to be checked */
    char *version, *warning;
    struct err err;
    bool ok;
    int64_t began;
};

struct enforcer {
    const char *node;
    struct source sources[KINDS];
    struct attachments_watch *attachments;
    struct timer next;
    struct round round;
    bool is_busy, is_stale, is_enforcing;
    int64_t rest_until;
    unsigned failures;
    char *complaint;
    void (*on_enforcing)(void *arg);
    void *arg;
};

static void complain(struct enforcer *self, const char *text)
{
    if (text && !text_eq(text, self->complaint))
        log_warn("network policies: %s", text);
    xreplace(&self->complaint, text);
}

static json_t *pick(struct span object, const char *paths)
{
    json_t *summary = json_object();

    for (const char *path; (path = text_next(&paths, ' '));)
        js_set(summary, path, scan_tree(object, path));
    return summary;
}

static json_t *summarize_node(struct span node)
{
    return pick(node, "spec.podCIDRs");
}

static json_t *summarize_namespace(struct span namespace)
{
    return pick(namespace, "metadata.name metadata.labels");
}

static json_t *summarize_policy(struct span policy)
{
    return pick(policy, "metadata.namespace metadata.name metadata.creationTimestamp spec");
}

static json_t *summarize_settings(struct span settings)
{
    const char *address = cidr_address(scan_str(settings, "data.dnsAddress"), 0);

    return *address ? js_string(address) : NULL;
}

static json_t *parse_list(const struct round *round, enum kind kind)
{
    return js_parse(round->lists[kind].data, round->lists[kind].len, NULL);
}

static const char *warning_for(const struct ruleset_input *input, const struct ruleset *ruleset)
{
    if (json_array_size(ruleset->over_budget))
        return scratch_printf("%s and %zu more allow less than they say, because their namespaces "
                              "have too many rules, peers or ports",
                              js_str(json_array_get(ruleset->over_budget, 0), ""),
                              json_array_size(ruleset->over_budget) - 1);
    if (json_array_size(input->policies) && !input->ranges)
        return "the Node has no spec.podCIDRs, so a new pod is open until its address is known";
    return NULL;
}

static void work(void *arg)
{
    struct enforcer *self = arg;
    struct round *round = &self->round;

    if (!round->lists[NODE].len) {
        round->ok = nftables_holds(round->version) ||
                    err_set(&round->err, ERR_RETRY, "another program removed the rules");
        return;
    }

    json_t *namespaces = json_object();
    JS_EACH (namespace, parse_list(round, NAMESPACES))
        json_object_set(namespaces, obj_name(namespace), js_ensure(namespace, "metadata.labels"));

    const struct ruleset_input input = {
        self->node,
        js_get(json_array_get(parse_list(round, NODE), 0), "spec.podCIDRs"),
        policy_pods_resolve(parse_list(round, PODS), attachments_read(ATTACHMENTS_FOLDER)),
        namespaces,
        parse_list(round, POLICIES),
        json_string_value(json_array_get(parse_list(round, SETTINGS), 0))};
    struct ruleset ruleset = ruleset_plan(&input);

    xreplace(&round->version, nftables_version(ruleset.commands));
    xreplace(&round->warning, warning_for(&input, &ruleset));
    round->ok = nftables_holds(round->version) ||
                nftables_replace(ruleset.commands, round->version, &round->err);
}

static void free_lists(struct round *round)
{
    for (size_t i = 0; i < KINDS; i++)
        buf_free(&round->lists[i]);
}

static void on_worked(void *arg)
{
    struct enforcer *self = arg;
    struct round *round = &self->round;
    int64_t now = clock_monotonic();

    free_lists(round);
    complain(self, round->ok ? round->warning : round->err.text);
    self->is_busy = false;
    self->is_stale |= !round->ok;
    /* However fast pods change, this takes at most half a core. */
    self->rest_until =
        now + (round->ok ? now - round->began : clock_backoff(self->failures, 100, CHECK_INTERVAL));
    self->failures = round->ok ? 0 : self->failures + 1;
    timer_start(&self->next, self->is_stale ? self->rest_until - now : CHECK_INTERVAL);
    if (round->ok && !self->is_enforcing) {
        log_info("network policies: enforcing");
        self->is_enforcing = true;
        self->on_enforcing(self->arg);
    }
}

static bool has_listed(struct enforcer *self)
{
    bool has_all = true;

    for (const struct source *source = self->sources; source < self->sources + KINDS; source++) {
        if (cache_state(source->cache) == CACHE_UNAVAILABLE && source != &self->sources[SETTINGS]) {
            complain(self, scratch_printf("the rules stay as they are until this node may list and "
                                          "watch all %s",
                                          cache_resource(source->cache)->plural));
            return false;
        }
        has_all &= cache_state(source->cache) != CACHE_LOADING;
    }
    return has_all;
}

static void write_list(const struct source *source, struct buf *list)
{
    buf_add_char(list, '[');
    MAP_EACH (entry, &source->summaries)
        buf_printf(list, "%s%s", list->len > 1 ? "," : "", (const char *)entry->value);
    buf_add_char(list, ']');
}

static void begin_round(void *arg)
{
    struct enforcer *self = arg;

    if (!has_listed(self))
        return;
    for (size_t i = 0; self->is_stale && i < KINDS; i++)
        write_list(&self->sources[i], &self->round.lists[i]);
    self->round.began = clock_monotonic();
    self->is_stale = false;
    self->is_busy = true;
    loop_offload(work, on_worked, self);
}

static void plan_again(void *arg)
{
    struct enforcer *self = arg;

    self->is_stale = true;
    if (!self->is_busy)
        timer_start(&self->next, self->rest_until - clock_monotonic());
}

static void on_state(void *source)
{
    plan_again(((struct source *)source)->enforcer);
}

static void on_change(void *arg, struct cache_event *event)
{
    SCRATCH;
    struct source *source = arg;
    const json_t *summary = event->after.len ? source->summarize(event->after) : NULL;
    const char *text = summary ? js_dump(summary) : NULL;

    if (text_eq(text, map_get(&source->summaries, event->key)))
        return;
    free(text ? map_put(&source->summaries, event->key, xstrdup(text))
              : map_remove(&source->summaries, event->key));
    plan_again(source->enforcer);
}

static void follow(struct enforcer *self, enum kind kind, struct cache *cache,
                   json_t *(*summarize)(struct span object))
{
    self->sources[kind] = (struct source){self, cache, summarize};
    cache_subscribe(cache, (struct cache_listener){on_change, on_state, &self->sources[kind]});
}

struct enforcer *enforcer_start(struct cluster *cluster, const char *node,
                                void (*on_enforcing)(void *arg), void *arg)
{
    struct enforcer *self = NEW(struct enforcer);
    struct cache_options own = {.name = node, .without = "status"};
    struct cache_options settings = {.namespace = JOIN_NAMESPACE, .name = JOIN_SETTINGS};
    struct err err;

    *self = (struct enforcer){node, .next = {begin_round, self}, .on_enforcing = on_enforcing,
                              .arg = arg};
    follow(self, NODE, cluster_cache_with(cluster, &RES_NODES, own), summarize_node);
    follow(self, PODS,
           cluster_cache_with(cluster, &RES_PODS,
                              (struct cache_options){.without = "status.containerStatuses"}),
           policy_pod_summary);
    follow(self, NAMESPACES, cluster_cache(cluster, &RES_NAMESPACES), summarize_namespace);
    follow(self, POLICIES, cluster_cache(cluster, &RES_NETWORK_POLICIES), summarize_policy);
    follow(self, SETTINGS, cluster_cache_with(cluster, &RES_CONFIG_MAPS, settings),
           summarize_settings);
    self->attachments = attachments_watch(ATTACHMENTS_FOLDER, plan_again, self, &err);
    if (!self->attachments)
        log_warn("network policies: %s; new pods wait until their status has an address", err.text);
    return self;
}

bool enforcer_is_enforcing(const struct enforcer *enforcer)
{
    return enforcer->is_enforcing;
}

void enforcer_free(struct enforcer *enforcer)
{
    if (!enforcer)
        return;
    if (enforcer->is_busy)
        loop_abandon(enforcer);
    for (struct source *source = enforcer->sources; source < enforcer->sources + KINDS; source++) {
        cache_unsubscribe(source->cache, source);
        map_clear(&source->summaries, free);
    }
    attachments_unwatch(enforcer->attachments);
    timer_stop(&enforcer->next);
    free_lists(&enforcer->round);
    free(enforcer->round.version);
    free(enforcer->round.warning);
    free(enforcer->complaint);
    free(enforcer);
}

bool enforcer_filter_bridges(struct err *err)
{
    for (const char *rest = "iptables ip6tables", *name; (name = text_next(&rest, ' '));) {
        const char *path = scratch_printf("/proc/sys/net/bridge/bridge-nf-call-%s", name);
        AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);

        if (fd < 0 || !file_write_all(fd, "1", 1))
            return err_errno(err, "set %s", path);
    }
    return true;
}
