#include "config/config.h"

#include "base/clock.h"
#include "base/yaml.h"
#include "kube/quantity.h"
#include "net/cidr.h"

#include <string.h>

enum {
    MAX_SHOWN_KEY = 63
};

/* The table as a tree. A list's items are the child "[]", and a map's values the child "*". */
struct node {
    const char *name;
    struct config_row row;
    struct node *children, *next;
};

struct checker {
    const struct config_row *schema;
    struct yaml_tree tree;
    struct err *err;
};

/* Where a value is, as the user would say it. */
struct place {
    const char *path;
    int line; /* 0 in a tree that is from no file */
};

static bool check_value(const struct checker *checker, const struct node *node, json_t *value,
                        struct place place);

static struct node *add_child(struct node *parent, const char *name)
{
    struct node **slot = &parent->children;

    parent->row.type = text_eq(name, "[]")  ? CONFIG_LIST
                       : text_eq(name, "*") ? CONFIG_MAP
                                            : CONFIG_OBJECT;
    while (*slot && !text_eq((*slot)->name, name))
        slot = &(*slot)->next;
    if (!*slot) {
        *slot = scratch_alloc(sizeof **slot);
        (*slot)->name = name;
    }
    return *slot;
}

const struct config_row *config_table(const struct buf *rows)
{
    return memcpy(scratch_alloc(rows->len + sizeof(struct config_row)), buf_str(rows), rows->len);
}

static const struct node *plant(const struct config_row *schema)
{
    struct node *root = scratch_alloc(sizeof *root);

    for (const struct config_row *row = schema; row->path; row++) {
        const char *rest = text_replace(row->path, "[]", ".[]");
        struct node *node = root;

        for (const char *name; (name = text_next(&rest, '.'));)
            node = add_child(node, name);
        node->row = *row;
    }
    return root;
}

static const char *advise(const struct checker *checker, const struct node *parent, const char *key)
{
    AUTO_BUF struct buf known = {0};
    const char *nearest = NULL;
    int64_t best = (int64_t)strlen(key) / 4 + 2;

    if (strchr(key, '.'))
        return "write each part as a key of its own, indented under the one before";
    for (const struct node *child = parent->children; child; child = child->next) {
        int64_t cost = text_distance(text_lower(key), text_lower(child->name));

        buf_printf(&known, "%s%s", known.len ? ", " : "", child->name);
        if (cost < best) {
            best = cost;
            nearest = child->name;
        }
    }
    if (nearest)
        return scratch_printf("did you mean %s?", nearest);
    for (const struct config_row *row = checker->schema; row->path; row++)
        if (text_ends(text_replace(row->path, "[]", ""), scratch_printf(".%s", key)))
            return scratch_printf("did you mean %s? Check the indentation", row->path);
    return scratch_printf("the keys here are %s", buf_str(&known));
}

static const char *line_of(struct place place)
{
    return place.line ? scratch_printf("line %d: ", place.line) : "";
}

static bool must_be(const struct checker *checker, struct place place, const char *wanted)
{
    return err_set(checker->err, ERR_INVALID, "%s%s must be %s", line_of(place),
                   *place.path ? place.path : "the file", wanted);
}

static const char *check_string(const struct config_row *row, const json_t *value)
{
    const char *text = json_string_value(value);

    if (row->allowed && !(text && text_among(text, row->allowed)))
        return scratch_printf("one of these, as text: %s", text_replace(row->allowed, " ", ", "));
    if (!text)
        return json_is_number(value) || json_is_boolean(value) ? "text; put it in quotes" : "text";
    return strlen(text) == json_string_length(value) ? NULL : "text without a NUL character";
}

static bool is_quantity(const json_t *value)
{
    struct quantity quantity;

    return json_is_number(value)
               ? json_number_value(value) >= 0
               : quantity_parse(js_str(value, ""), &quantity) && quantity.nanos >= 0;
}

/* What the value should have been, or NULL. */
static const char *check_type(const struct config_row *row, const json_t *value)
{
    const char *text = js_str(value, "");
    struct cidr range;
    int64_t duration;

    switch (row->type) {
    case CONFIG_OBJECT:
    case CONFIG_MAP:
        return json_is_object(value) ? NULL : "a mapping of \"key: value\" lines";
    case CONFIG_LIST:
        return json_is_array(value) ? NULL : "a list; start each item with \"- \"";
    case CONFIG_BOOL:
        return json_is_boolean(value) ? NULL : "true or false, without quotes";
    case CONFIG_INT:
        return json_is_integer(value) ? NULL : "a whole number, without quotes";
    case CONFIG_STRING:
        return check_string(row, value);
    case CONFIG_DURATION:
        return clock_parse_duration(text, &duration) || js_int_or(value, "", 1) == 0
                   ? NULL
                   : "a duration with its unit, such as 90s or 10m";
    case CONFIG_CIDR:
        return strchr(text, '/') && cidr_parse(text, &range)
                   ? NULL
                   : "an address range, such as 10.0.0.0/8";
    case CONFIG_QUANTITY:
        return is_quantity(value) ? NULL : "a quantity, such as 2, 500m or 4Gi";
    }
    return NULL;
}

static const char *join(const char *path, const char *key)
{
    return scratch_printf("%s%s%s", path, *path ? "." : "",
                          text_one_line(text_cut(key, MAX_SHOWN_KEY)));
}

static const struct node *find_child(const struct node *parent, const char *key)
{
    const struct node *child = parent->children;

    while (child && parent->row.type == CONFIG_OBJECT && !text_eq(child->name, key))
        child = child->next;
    return child;
}

static bool check_members(const struct checker *checker, const struct node *node, json_t *object,
                          struct place place)
{
    JS_EACH_KEY (key, value, object) {
        const struct node *child = find_child(node, key);
        struct place inner = {join(place.path, key),
                              yaml_key_line(&checker->tree, object, key, place.line)};

        if (!child)
            return err_set(checker->err, ERR_INVALID, "%sunknown key %s; %s", line_of(inner),
                           inner.path, advise(checker, node, text_cut(key, MAX_SHOWN_KEY)));
        /* A key with nothing after it, as commenting lines out leaves it, counts as absent. */
        if (!(json_is_null(value) && node->row.type == CONFIG_OBJECT) &&
            !check_value(checker, child, value, inner))
            return false;
    }
    for (const struct node *child = node->children; child; child = child->next)
        if (child->row.required && !js_get(object, child->name))
            return must_be(checker, (struct place){join(place.path, child->name), place.line},
                           "set");
    return true;
}

static bool check_items(const struct checker *checker, const struct node *node, json_t *list,
                        struct place place)
{
    JS_EACH (item, list) {
        struct place inner = {scratch_printf("%s[%zu]", place.path, item_index),
                              yaml_item_line(&checker->tree, list, item_index, place.line)};

        if (!check_value(checker, node->children, item, inner))
            return false;
    }
    return true;
}

static bool check_value(const struct checker *checker, const struct node *node, json_t *value,
                        struct place place)
{
    const char *wanted = check_type(&node->row, value);

    if (!wanted && node->row.check)
        wanted = node->row.check(value);
    if (wanted)
        return must_be(checker, place, wanted);
    if (!node->children)
        return true;
    return node->row.type == CONFIG_LIST ? check_items(checker, node, value, place)
                                         : check_members(checker, node, value, place);
}

json_t *config_preset(const struct config_row *row)
{
    struct yaml_tree tree;
    struct err ignored;

    if (!row->preset)
        return NULL;
    if (row->type == CONFIG_STRING)
        return js_string(row->preset);
    return yaml_parse(&tree, row->preset, strlen(row->preset), &ignored) ? tree.root : NULL;
}

/* Returns `value`, or what stands in for it if it is absent. */
static json_t *with_defaults(const struct node *node, json_t *value)
{
    if (!value)
        value = config_preset(&node->row);
    if (!node->children)
        return value;
    if (node->row.type != CONFIG_OBJECT) {
        JS_EACH (item, value)
            with_defaults(node->children, item);
        JS_EACH_KEY (key, member, value)
            with_defaults(node->children, member);
        return value;
    }

    /* Defaults alone cannot make an object that has a required key. */
    for (const struct node *child = node->children; child && !value; child = child->next)
        if (child->row.required)
            return NULL;

    json_t *object = value ? value : json_object();
    for (const struct node *child = node->children; child; child = child->next)
        js_set(object, child->name, with_defaults(child, js_get(object, child->name)));
    return value || json_object_size(object) ? object : NULL;
}

json_t *config_read_with(const struct config_row *schema, const char *path, struct err *err)
{
    struct checker checker = {.schema = schema, .err = err};

    if (path && !yaml_read(&checker.tree, path, err))
        return NULL;

    json_t *config = js_get(checker.tree.root, "");
    if (check_value(&checker, plant(schema), config ? config : json_object(),
                    (struct place){"", 1}))
        return config ? config : json_null();
    err_wrap(err, "%s", path ? path : "configuration");
    return NULL;
}

bool config_check_with(const struct config_row *schema, const json_t *tree, struct err *err)
{
    const struct checker checker = {.schema = schema, .err = err};

    return check_value(&checker, plant(schema), (json_t *)tree, (struct place){"", 0});
}

/* An empty file is what a failed step before this one leaves, and it would lift every restriction.
 */
json_t *config_load_with(const struct config_row *schema, const char *path, struct err *err)
{
    json_t *config = config_read_with(schema, path, err);

    if (path && json_is_null(config)) {
        err_set(err, ERR_INVALID,
                "%s is empty; to ask for the defaults of all keys, write {} in it", path);
        return NULL;
    }
    return config ? with_defaults(plant(schema), path ? config : json_object()) : NULL;
}

json_t *config_load(const char *path, struct err *err)
{
    return config_load_with(config_schema(), path, err);
}

json_t *config_complete(json_t *given, struct err *err)
{
    const struct config_row *schema = config_schema();

    if (json_is_object(given))
        return config_check_with(schema, given, err) ? with_defaults(plant(schema), given) : NULL;
    err_set(err, ERR_INVALID, "the configuration is empty or no mapping");
    return NULL;
}

int64_t config_duration(const json_t *config, const char *path)
{
    int64_t duration;

    return clock_parse_duration(js_str(config, path), &duration) ? duration : 0;
}

int64_t config_seconds(const json_t *config, const char *path)
{
    return (config_duration(config, path) + SECOND - 1) / SECOND;
}

int64_t config_bytes(const json_t *config, const char *path)
{
    const json_t *value = js_get(config, path);
    int64_t millis = quantity_millis(json_is_number(value) ? js_dump(value) : js_str(value, ""));

    return millis / 1000 + (millis % 1000 > 0);
}
