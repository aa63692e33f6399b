/* Builds the contents of sublet's nftables table, as commands in the form of libnftables-json(5).
 * Names are made from counters, so no text of a user gets into a rule. */
#pragma once

#include "machine/policy/intervals.h"

#define TABLE_NAME "sublet_policies"

struct table {
    json_t *declarations, *rules; /* rules may name only chains and sets that came before them */
    json_t *sets;                 /* references, by contents */
    size_t chains, elements;
};

struct table table_new(void);
json_t *table_commands(const struct table *table);
/* {VERB: {KIND: fields}}, for an object in the table. */
json_t *table_command(const char *verb, const char *kind, json_t *fields);

/* Returns its name. With a `hook` it is a base chain, which accepts what no rule drops.
 * It runs after connection tracking, and in "prerouting" before addresses are rewritten. */
const char *table_add_chain(struct table *table, const char *role, const char *hook);
/* Takes matches and then a verdict. A rule with a NULL match can never apply, and is left out. */
#define TABLE_RULE(table, chain, ...)                                                              \
    table_add_rule(table, chain, (json_t *[]){__VA_ARGS__},                                        \
                   sizeof((json_t *[]){__VA_ARGS__}) / sizeof(json_t *))
void table_add_rule(struct table *table, const char *chain, json_t **statements, size_t count);

/* These two give the right side of a match, or NULL for an empty set. Equal sets are shared. */
json_t *table_set(struct table *table, struct intervals *set, enum domain domain);
/* `pairs` is a list of [address, value of the domain `second`]. */
json_t *table_pair_set(struct table *table, const json_t *pairs, enum domain family,
                       enum domain second);

/* `field` is "saddr" or "daddr". */
json_t *rule_address(enum domain family, const char *field);
json_t *rule_field(const char *protocol, const char *field);
json_t *rule_pair(json_t *first, json_t *second);
/* NULL if `right` is. */
json_t *rule_match(json_t *left, json_t *right);
/* `chain` is NULL but for "jump" and "goto". */
json_t *rule_verdict(const char *verdict, const char *chain);
