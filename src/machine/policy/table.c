#include "machine/policy/table.h"

enum {
    PRIORITY = -110 /* tracking is at -200, and destination NAT at -100 */
};

static const char *const types[] = {
    [DOMAIN_IPV4] = "ipv4_addr", [DOMAIN_IPV6] = "ipv6_addr", [DOMAIN_PORTS] = "inet_service"};

struct table table_new(void)
{
    return (struct table){json_array(), json_array(), json_object()};
}

json_t *table_commands(const struct table *table)
{
    json_t *commands = json_copy(table->declarations);

    json_array_extend(commands, table->rules);
    return commands;
}

json_t *table_command(const char *verb, const char *kind, json_t *fields)
{
    js_set_str(fields, "family", "inet");
    js_set_str(fields, text_eq(kind, "table") ? "name" : "table", TABLE_NAME);
    return json_pack("{s{so}}", verb, kind, fields);
}

const char *table_add_chain(struct table *table, const char *role, const char *hook)
{
    const char *name = scratch_printf("%s_%zu", role, table->chains++);
    json_t *chain = hook ? json_pack("{ss ss si ss}", "type", "filter", "hook", hook, "prio",
                                     PRIORITY, "policy", "accept")
                         : json_object();

    js_set_str(chain, "name", name);
    json_array_append(table->declarations, table_command("add", "chain", chain));
    return name;
}

void table_add_rule(struct table *table, const char *chain, json_t **statements, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        if (json_array_append(list, statements[i]))
            return;
    json_array_append(
        table->rules,
        table_command("add", "rule", json_pack("{ss so}", "chain", chain, "expr", list)));
}

static json_t *share(struct table *table, json_t *set)
{
    const char *contents = js_dump(set);
    const char *name = scratch_printf("set_%zu", json_object_size(table->sets));

    if (!js_len(set, "elem"))
        return NULL;
    if (!json_object_get(table->sets, contents)) {
        json_object_set(table->sets, contents, json_sprintf("@%s", name));
        table->elements += js_len(set, "elem");
        js_set_str(set, "name", name);
        json_array_append(table->declarations, table_command("add", "set", set));
    }
    return json_object_get(table->sets, contents);
}

json_t *table_set(struct table *table, struct intervals *set, enum domain domain)
{
    json_t *elements = intervals_elements(set, domain);

    if (json_array_size(elements) == 1)
        return json_array_get(elements, 0);
    return share(table, json_pack("{ss s[s] so}", "type", types[domain], "flags", "interval",
                                  "elem", elements));
}

json_t *table_pair_set(struct table *table, const json_t *pairs, enum domain family,
                       enum domain second)
{
    json_t *elements = json_array();
    struct interval address;

    JS_EACH (pair, pairs)
        if (interval_parse(js_str(json_array_get(pair, 0), ""), family, &address))
            json_array_append(elements, json_pack("{so}", "concat", pair));
    return share(table,
                 json_pack("{s[ss] so}", "type", types[family], types[second], "elem", elements));
}

json_t *rule_field(const char *protocol, const char *field)
{
    return json_pack("{s{ss ss}}", "payload", "protocol", protocol, "field", field);
}

json_t *rule_address(enum domain family, const char *field)
{
    return rule_field(family == DOMAIN_IPV6 ? "ip6" : "ip", field);
}

json_t *rule_pair(json_t *first, json_t *second)
{
    return json_pack("{s[oo]}", "concat", first, second);
}

json_t *rule_match(json_t *left, json_t *right)
{
    return right ? json_pack("{s{ss so so}}", "match", "op", "==", "left", left, "right", right)
                 : NULL;
}

json_t *rule_verdict(const char *verdict, const char *chain)
{
    return json_pack("{so}", verdict, chain ? json_pack("{ss}", "target", chain) : json_null());
}
