#include "controllers/cluster/endpoints/zones.h"

#include "kube/quantity.h"

#include <math.h>

/* An endpoint may get this many times its even share of the traffic. */
#define MOST_LOAD 1.2

struct zone {
    const char *name;
    double surplus; /* of endpoints over its due; negative if it lacks some */
};

const char *zones_of_node(struct span node)
{
    return scan_str(scan_field(scan_get(node, "metadata.labels"), "topology.kubernetes.io/zone"),
                    "");
}

static bool sends_traffic(struct span node)
{
    struct span labels = scan_get(node, "metadata.labels");

    if (scan_field(labels, "node-role.kubernetes.io/control-plane").len ||
        scan_field(labels, "node-role.kubernetes.io/master").len)
        return false;
    for (struct span item = {0}; scan_next_item(scan_get(node, "status.conditions"), &item);)
        if (scan_is(item, "type", "Ready"))
            return scan_is(item, "status", "True");
    return false;
}

bool zones_are_changed_by(const struct cache_event *event)
{
    return cache_event_changed(event, "status.allocatable.cpu") ||
           sends_traffic(event->before) != sends_traffic(event->after);
}

bool zones_are_asked_for(const json_t *service)
{
    const char *mode = obj_annotation(service, "service.kubernetes.io/topology-aware-hints");

    if (!mode)
        mode = obj_annotation(service, "service.kubernetes.io/topology-mode");
    return mode && text_among(mode, "Auto auto");
}

/* Zone -> millicores. NULL if a node does not say both. */
static json_t *cpu_by_zone(const struct cache *nodes, double *total)
{
    json_t *zones = json_object();

    JS_EACH (key, cache_keys(nodes, NULL)) {
        struct span node = cache_peek(nodes, js_str(key, ""));
        const char *zone = zones_of_node(node);
        double cpu = (double)quantity_millis(scan_str(node, "status.allocatable.cpu"));

        if (!sends_traffic(node))
            continue;
        if (!*zone || cpu <= 0)
            return NULL;
        json_object_set(zones, zone,
                        json_real(json_real_value(json_object_get(zones, zone)) + cpu));
        *total += cpu;
    }
    return zones;
}

/* Moves endpoints, one at a time, from the zone with the most to spare to the one in most need. */
static void even_out(struct zone *zones, size_t count, json_t *served)
{
    for (;;) {
        struct zone *rich = zones, *poor = zones;

        for (struct zone *zone = zones; zone < zones + count; zone++) {
            rich = zone->surplus > rich->surplus ? zone : rich;
            poor = zone->surplus < poor->surplus ? zone : poor;
        }
        if (fmin(rich->surplus, -poor->surplus) < 0.5 || fmax(rich->surplus, -poor->surplus) < 1)
            return;
        json_string_set(js_find(served, "", rich->name), poor->name);
        rich->surplus--;
        poor->surplus++;
    }
}

static json_t *refuse(const char **why, const char *reason)
{
    *why = reason;
    return NULL;
}

json_t *zones_assign(const struct cache *nodes, const json_t *homes, const char **why)
{
    double total = 0, endpoints = (double)json_array_size(homes), needed = 0;
    const json_t *cpu = cpu_by_zone(nodes, &total);
    size_t count = json_object_size(cpu);
    const char *numbers =
        scratch_printf("(%zu endpoints, %zu zones)", json_array_size(homes), count);

    if (count < 2)
        return refuse(why, "Insufficient Node information: allocatable CPU or zone not specified "
                           "on one or more nodes");
    if (json_array_size(homes) < count)
        return refuse(why, scratch_printf("Insufficient number of endpoints %s", numbers));

    struct zone *zones = scratch_alloc(count * sizeof *zones);
    JS_EACH (key, js_keys(cpu)) {
        const char *name = js_str(key, "");
        double share = json_real_value(json_object_get(cpu, name)) / total * endpoints;
        double least = ceil(share * (1 / MOST_LOAD));

        needed += least;
        zones[key_index] = (struct zone){name, (double)json_array_size(js_filter(homes, "", name)) -
                                                   fmax(share, least)};
    }
    if (needed > endpoints)
        return refuse(why, scratch_printf("Unable to allocate minimum required endpoints to each "
                                          "zone without exceeding overload threshold %s",
                                          numbers));
    if (js_find(homes, "", ""))
        return refuse(why, "One or more endpoints do not have a zone specified");

    json_t *served = js_copy(homes);
    even_out(zones, count, served);
    return served;
}
