#include "sync/kinds/stand_in.h"

#include "sync/copy.h"
#include "sync/kinds/shown.h"

#define ROLE "stand-in"

struct stand_ins {
    const struct down *down;
    const struct stand_in_kind *kind;
    struct showing showing;
    struct cache_index *originals;
};

const char *stand_in_name(const struct stand_in_kind *kind, const json_t *original)
{
    const char *bound = js_str(original, kind->binding);

    return *bound ? bound : scratch_printf("%s%s", kind->prefix, obj_uid(original));
}

void stand_in_await(struct plan *plan, const struct down *down, const struct stand_in_kind *kind,
                    const json_t *original)
{
    if (down->stand_ins && !*js_str(original, kind->binding))
        plan_await(plan, down->stand_ins, stand_in_name(kind, original), original);
}

static void index_by_stand_in(const void *kind, const json_t *original, json_t *values)
{
    json_array_append(values, js_string(stand_in_name(kind, original)));
}

static void plan_stand_in(struct plan *plan, void *context, const char *name)
{
    const struct stand_ins *all = context;
    const json_t *current = cache_get(all->showing.cache, name);
    json_t *wanted = NULL;

    JS_EACH (original, cache_index_list(all->originals, name)) {
        const json_t *copy = down_copy_of(all->down, original);

        if (*js_str(copy, all->kind->binding) && !wanted) {
            wanted = shown_new(&all->showing, name, js_str(copy, all->kind->binding));
            all->kind->describe(all->down->syncer, wanted, original, copy);
        }
    }
    /* A volume's protection lasts as long as it says that it is bound. */
    if (!wanted && shown_source(current, ROLE) && js_is(current, "status.phase", "Bound"))
        plan_update(plan, all->showing.cache, current,
                    json_pack("{s{ss}}", "status", "phase", "Released"), .subresource = "status",
                    .owned = "status.phase");
    if (wanted)
        js_copy_fields(wanted, current, "status.lastPhaseTransitionTime");
    shown_plan(plan, all->down->syncer, &all->showing, name, wanted);
}

static void enqueue_for(struct reconciler *reconciler, const struct stand_ins *all,
                        const json_t *original)
{
    if (original)
        reconciler_enqueue(reconciler, stand_in_name(all->kind, original));
}

static void on_original(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    enqueue_for(reconciler, context, cache_event_before(event));
    enqueue_for(reconciler, context, cache_event_after(event));
}

static void on_copy(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct stand_ins *all = context;
    const char *key = copy_origin(all->down->syncer, cache_event_object(event));

    if (key)
        enqueue_for(reconciler, all, cache_get(all->down->pair.tenant, key));
}

void stand_ins_start(struct down *down, const struct stand_in_kind *kind)
{
    const struct syncer *syncer = down->syncer;
    struct stand_ins *all = executor_alloc(syncer->executor, sizeof *all);

    *all = (struct stand_ins){
        down,
        kind,
        {cluster_cache(syncer->tenant, kind->resource), ROLE, kind->fixed, .has_status = true},
        cache_index_with(down->pair.tenant, index_by_stand_in, kind),
    };
    down->stand_ins = reconciler_new(syncer->executor, "sublet", plan_stand_in, all);
    reconciler_watch(down->stand_ins, all->showing.cache, NULL);
    reconciler_watch(down->stand_ins, down->pair.tenant, on_original);
    reconciler_watch(down->stand_ins, down->pair.host, on_copy);
}
