#include "dns/table.h"

#include "base/buf.h"
#include "kube/object.h"
#include "model/endpoint_labels.h"
#include "net/address.h"

#include <string.h>

static void free_group(struct dns_group *group)
{
    if (!group)
        return;
    free(group->slice);
    free(group->targets);
    free(group->ports);
    free(group);
}

static void free_service(void *arg)
{
    struct dns_service *service = arg;

    for (struct dns_group *next; service->slices; service->slices = next) {
        next = service->slices->next;
        free_group(service->slices);
    }
    free_group(service->own);
    free(service->external_name);
    free(service);
}

static const char *key_of(const char *name, const json_t *object)
{
    return scratch_printf("%s.%s", name, obj_namespace(object));
}

static void count_in_namespace(struct dns_table *table, const char *key, int change)
{
    const char *namespace = strrchr(key, '.') + 1;
    int *count = map_ensure(&table->namespaces, namespace, sizeof *count);

    if (!(*count += change))
        free(map_remove(&table->namespaces, namespace));
}

static struct dns_service *ensure(struct dns_table *table, const char *key)
{
    struct map_entry *slot = map_entry(&table->services, key);

    if (table->on_change)
        table->on_change(table->arg, key);
    if (!slot->value) {
        slot->value = NEW(struct dns_service);
        count_in_namespace(table, key, 1);
    }
    return slot->value;
}

static void drop(struct dns_table *table, const char *key)
{
    free_service(map_remove(&table->services, key));
    count_in_namespace(table, key, -1);
}

static void drop_if_empty(struct dns_table *table, const char *key)
{
    const struct dns_service *service = map_get(&table->services, key);

    if (!service->own && !service->slices)
        drop(table, key);
}

static void add_target(struct buf *targets, const json_t *ip, const json_t *endpoint)
{
    const char *hostname = js_str(endpoint, "hostname");
    bool is_ready = !json_is_false(js_get(endpoint, "conditions.ready"));
    struct address address;

    if (address_from_ip(&address, js_str(ip, ""), 0))
        buf_printf(targets, "%s%s%s%s ", is_ready ? "" : "!", address_ip(&address),
                   *hostname ? "=" : "", hostname);
}

static struct dns_group *new_group(const struct buf *targets, const json_t *ports)
{
    struct dns_group *group = NEW(struct dns_group);
    AUTO_BUF struct buf text = {0};

    JS_EACH (port, ports) {
        const char *protocol = js_is(port, "protocol", "UDP")    ? "udp"
                               : js_is(port, "protocol", "SCTP") ? "sctp"
                                                                 : "tcp";

        if (js_int(port, "port") > 0 && js_int(port, "port") <= UINT16_MAX)
            buf_printf(&text, "_%s._%s=%d ", js_str(port, "name"), protocol,
                       (int)js_int(port, "port"));
    }
    group->targets = xstrdup(buf_str(targets));
    group->ports = xstrdup(buf_str(&text));
    return group;
}

void dns_table_put_service(struct dns_table *table, const json_t *object)
{
    struct dns_service *service = ensure(table, key_of(obj_name(object), object));
    bool is_external = js_is(object, "spec.type", "ExternalName");
    AUTO_BUF struct buf targets = {0};

    JS_EACH (ip, js_get(object, "spec.clusterIPs"))
        add_target(&targets, ip, NULL);
    free_group(service->own);
    service->own = new_group(&targets, js_get(object, "spec.ports"));
    service->is_headless = js_is(object, "spec.clusterIP", "None");
    service->publishes_unready = js_bool(object, "spec.publishNotReadyAddresses");
    xreplace(&service->external_name, is_external ? js_str(object, "spec.externalName") : NULL);
}

void dns_table_remove_service(struct dns_table *table, const json_t *object)
{
    struct dns_service *service = ensure(table, key_of(obj_name(object), object));

    free_group(service->own);
    service->own = NULL;
    drop_if_empty(table, key_of(obj_name(object), object));
}

static const char *service_name(const json_t *slice)
{
    return obj_label(slice, LABEL_SERVICE_NAME);
}

void dns_table_remove_slice(struct dns_table *table, const json_t *slice)
{
    if (!service_name(slice))
        return;

    struct dns_group **link = &ensure(table, key_of(service_name(slice), slice))->slices;
    while (*link && !text_eq((*link)->slice, obj_name(slice)))
        link = &(*link)->next;

    struct dns_group *found = *link;
    if (found)
        *link = found->next;
    free_group(found);
    drop_if_empty(table, key_of(service_name(slice), slice));
}

void dns_table_put_slice(struct dns_table *table, const json_t *slice)
{
    AUTO_BUF struct buf targets = {0};

    if (!service_name(slice))
        return;
    dns_table_remove_slice(table, slice);
    JS_EACH (endpoint, js_get(slice, "endpoints"))
        JS_EACH (ip, js_get(endpoint, "addresses"))
            add_target(&targets, ip, endpoint);

    struct dns_service *service = ensure(table, key_of(service_name(slice), slice));
    struct dns_group *group = new_group(&targets, js_get(slice, "ports"));
    group->slice = xstrdup(obj_name(slice));
    group->next = service->slices;
    service->slices = group;
}

void dns_table_clear(struct dns_table *table)
{
    MAP_EACH (entry, &table->services)
        if (table->on_change)
            table->on_change(table->arg, entry->key);
    map_clear(&table->services, free_service);
    map_clear(&table->namespaces, free);
}

static json_t *export_group(const struct dns_group *group)
{
    return group ? json_pack("{ss* ss ss}", "slice", group->slice, "targets", group->targets,
                             "ports", group->ports)
                 : NULL;
}

json_t *dns_table_export(const struct dns_table *table, const char *key)
{
    const struct dns_service *service = map_get(&table->services, key);

    if (!service)
        return NULL;

    json_t *entry = json_pack("{so* ss* sb sb}", "own", export_group(service->own), "externalName",
                              service->external_name, "headless", service->is_headless,
                              "publishesUnready", service->publishes_unready);
    for (const struct dns_group *group = service->slices; group; group = group->next)
        js_append(entry, "slices", export_group(group));
    return entry;
}

static struct dns_group *import_group(const json_t *group)
{
    return group ? NEW_WITH(struct dns_group, NULL,
                            xstrdup(json_string_value(js_get(group, "slice"))),
                            xstrdup(js_str(group, "targets")), xstrdup(js_str(group, "ports")))
                 : NULL;
}

void dns_table_import(struct dns_table *table, const char *key, const json_t *entry)
{
    if (map_get(&table->services, key))
        drop(table, key);
    if (!entry || !strchr(key, '.'))
        return;

    struct dns_service *service = ensure(table, key);
    struct dns_group **end = &service->slices;
    service->own = import_group(js_get(entry, "own"));
    service->external_name = xstrdup(json_string_value(js_get(entry, "externalName")));
    service->is_headless = js_bool(entry, "headless");
    service->publishes_unready = js_bool(entry, "publishesUnready");
    JS_EACH (group, js_get(entry, "slices")) {
        *end = import_group(group);
        end = &(*end)->next;
    }
}

bool dns_next_target(const struct dns_service *service, const char **rest,
                     struct dns_target *target)
{
    const char *word = text_next(rest, ' ');

    while (word && *word == '!' && !service->publishes_unready)
        word = text_next(rest, ' ');
    if (!word)
        return false;
    word += *word == '!';
    target->ip = text_next(&word, '=');
    target->hostname = text_next(&word, '=');
    if (!target->hostname) {
        char *dashed = scratch_strdup(target->ip);

        for (char *at = dashed; (at = strpbrk(at, ".:"));)
            *at = '-';
        target->hostname = dashed;
    }
    return true;
}
