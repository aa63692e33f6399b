#include "base/yaml.h"

#include "base/file.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <yaml.h>

#define NO_BREAK_SPACE "\xc2\xa0"

struct weight {
    size_t values, bytes;
};

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *text;
    size_t len;
    json_t *anchors, *lines;
    struct weight weight;
    struct err *err;
};

static json_t *read_value(struct reader *r, int depth);

static int line_now(const struct reader *r)
{
    return (int)r->event.start_mark.line + 1;
}

static json_t *refuse(struct reader *r, const char *problem)
{
    return err_null(r->err, ERR_INVALID, "line %d: %s", line_now(r), problem);
}

static bool syntax_error(struct reader *r)
{
    const yaml_parser_t *parser = &r->parser;
    const char *problem = parser->problem ? parser->problem : "unreadable";
    size_t line = parser->problem_mark.line + 1;

    if (parser->error == YAML_READER_ERROR) {
        line = 1;
        for (size_t i = 0; i < parser->problem_offset; i++)
            line += r->text[i] == '\n';
        return err_set(r->err, ERR_INVALID, "line %zu: %s; save it as UTF-8 text", line, problem);
    }
    if (strstr(problem, "cannot start any token"))
        problem = "unexpected character (indent with spaces, and quote text that starts with a "
                  "symbol)";
    if (memmem(r->text, r->len, NO_BREAK_SPACE, 2))
        problem = scratch_printf("(the text holds a no-break space; retype it) %s", problem);
    if (parser->context && parser->context_mark.line + 1 != line)
        problem = scratch_printf("%s %s that starts on line %zu", problem, parser->context,
                                 parser->context_mark.line + 1);
    return err_set(r->err, ERR_INVALID, "line %zu: invalid YAML: %s", line, problem);
}

static bool advance(struct reader *r)
{
    yaml_event_delete(&r->event);
    return yaml_parser_parse(&r->parser, &r->event) || syntax_error(r);
}

static const char *place(const json_t *container, const char *key)
{
    return scratch_printf("%p %s", (const void *)container, key);
}

int yaml_key_line(const struct yaml_tree *tree, const json_t *object, const char *key,
                  int otherwise)
{
    return (int)js_int_or(json_object_get(tree->lines, place(object, key)), "", otherwise);
}

int yaml_item_line(const struct yaml_tree *tree, const json_t *list, size_t index, int otherwise)
{
    return yaml_key_line(tree, list, scratch_printf("%zu", index), otherwise);
}

static void note_line(struct reader *r, const json_t *container, const char *key, int line)
{
    json_object_set(r->lines, place(container, key), json_integer(line));
}

static bool weigh(struct reader *r, size_t values, size_t bytes)
{
    r->weight.values += values;
    r->weight.bytes += bytes;
    if (r->weight.values > YAML_MAX_VALUES || r->weight.bytes > YAML_MAX_BYTES)
        return refuse(r, scratch_printf("more than %d values or %d bytes with aliases expanded",
                                        YAML_MAX_VALUES, YAML_MAX_BYTES));
    return true;
}

static json_t *too_deep(struct reader *r)
{
    return refuse(r, scratch_printf("nested more than %d levels deep", YAML_MAX_DEPTH));
}

static bool fits_depth(const json_t *value, int depth)
{
    if (depth > YAML_MAX_DEPTH)
        return false;
    JS_EACH (item, value)
        if (!fits_depth(item, depth + 1))
            return false;
    JS_EACH_KEY (key, member, value)
        if (!fits_depth(member, depth + 1))
            return false;
    return true;
}

static json_t *to_number(const char *text)
{
    const char *unsigned_text = text + (*text == '-' || *text == '+');
    char *end;

    if (!isdigit((unsigned char)unsigned_text[*unsigned_text == '.']))
        return NULL;

    const char *digits = text_replace(text, "_", "");
    errno = 0;
    int64_t whole = strtoll(
        text_starts(unsigned_text, "0o") ? text_replace(digits, "0o", "0") : digits, &end, 0);
    if (!*end && !errno)
        return json_integer(whole);

    double real = strtod(digits, &end);
    return *end || strpbrk(digits, "xX") || !isfinite(real) ? NULL : json_real(real);
}

static json_t *read_scalar(const struct reader *r)
{
    const char *text = (const char *)r->event.data.scalar.value;
    const char *tag = (const char *)r->event.data.scalar.tag;
    bool typed =
        tag ? text_among(tag, YAML_NULL_TAG " " YAML_BOOL_TAG " " YAML_INT_TAG " " YAML_FLOAT_TAG)
            : r->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;

    if (typed && (!*text || text_among(text, "~ null Null NULL")))
        return json_null();
    if (typed && text_among(text, "true True TRUE yes Yes YES y Y on On ON"))
        return json_true();
    if (typed && text_among(text, "false False FALSE no No NO n N off Off OFF"))
        return json_false();

    json_t *number = typed ? to_number(text) : NULL;
    return number ? number : json_stringn_nocheck(text, r->event.data.scalar.length);
}

static json_t *read_list(struct reader *r, int depth)
{
    json_t *list = json_array();

    while (advance(r)) {
        if (r->event.type == YAML_SEQUENCE_END_EVENT)
            return list;
        note_line(r, list, scratch_printf("%zu", json_array_size(list)), line_now(r));
        if (json_array_append(list, read_value(r, depth + 1)))
            break;
    }
    return NULL;
}

/* Keys that are written out win over merged ones, and an earlier merge over a later. */
static json_t *merge(struct reader *r, json_t *object, json_t *sources, int line)
{
    if (!sources)
        return object;
    JS_EACH (source, json_is_array(sources) ? sources : json_pack("[O]", sources)) {
        if (!json_is_object(source))
            return err_null(r->err, ERR_INVALID,
                            "line %d: << takes a mapping or a list of mappings", line);
        json_object_update_missing(object, source);
    }
    return object;
}

static json_t *read_object(struct reader *r, int depth)
{
    json_t *object = json_object(), *merged = NULL;
    int merge_line = 0;

    while (advance(r)) {
        if (r->event.type == YAML_MAPPING_END_EVENT)
            return merge(r, object, merged, merge_line);
        if (r->event.type != YAML_SCALAR_EVENT)
            return refuse(r, "a key must be plain text");

        const char *key = scratch_strdup((const char *)r->event.data.scalar.value);
        bool merges = text_eq(key, "<<") && r->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
        int line = line_now(r);
        if (merges ? merged : json_object_get(object, key))
            return refuse(r, "this key appears twice; keep one");

        json_t *value = read_value(r, depth) && advance(r) ? read_value(r, depth + 1) : NULL;
        if (!value)
            break;
        if (merges) {
            merged = value;
            merge_line = line;
        } else {
            json_object_set(object, key, value);
            note_line(r, object, key, line);
        }
    }
    return NULL;
}

/* A copy, so that changing one part of the tree never changes another. */
static json_t *read_alias(struct reader *r, int depth)
{
    const json_t *anchor = json_object_get(r->anchors, (const char *)r->event.data.alias.anchor);
    const json_t *value = json_object_get(anchor, "value");

    if (!anchor)
        return refuse(r, "no finished anchor has this alias's name; quote text that starts with *");
    if (!weigh(r, js_int(anchor, "values"), js_int(anchor, "bytes")))
        return NULL;
    return fits_depth(value, depth) ? js_copy(value) : too_deep(r);
}

static const char *anchor_now(const struct reader *r)
{
    const yaml_char_t *name = r->event.type == YAML_SCALAR_EVENT ? r->event.data.scalar.anchor
                              : r->event.type == YAML_SEQUENCE_START_EVENT
                                  ? r->event.data.sequence_start.anchor
                                  : r->event.data.mapping_start.anchor;

    return name ? scratch_strdup((const char *)name) : NULL;
}

static json_t *read_value(struct reader *r, int depth)
{
    yaml_event_type_t type = r->event.type;
    struct weight before = r->weight;

    if (depth > YAML_MAX_DEPTH)
        return too_deep(r);
    if (type == YAML_ALIAS_EVENT)
        return read_alias(r, depth);
    if (!weigh(r, 1, type == YAML_SCALAR_EVENT ? r->event.data.scalar.length : 0))
        return NULL;

    const char *anchor = anchor_now(r);
    json_t *value = type == YAML_SCALAR_EVENT           ? read_scalar(r)
                    : type == YAML_SEQUENCE_START_EVENT ? read_list(r, depth)
                                                        : read_object(r, depth);
    if (value && anchor)
        json_object_set(r->anchors, anchor,
                        json_pack("{sOsIsI}", "value", value, "values",
                                  (json_int_t)(r->weight.values - before.values), "bytes",
                                  (json_int_t)(r->weight.bytes - before.bytes)));
    return value;
}

/* Empty documents, as a stray "---" makes them, do not count. */
static json_t *read_stream(struct reader *r, bool takes_many)
{
    json_t *documents = json_array();

    while (advance(r)) {
        if (r->event.type == YAML_STREAM_END_EVENT)
            return documents;
        if (r->event.type != YAML_DOCUMENT_START_EVENT)
            continue;

        int line = line_now(r);
        json_t *value = advance(r) ? read_value(r, 0) : NULL;
        if (!value)
            break;
        if (json_is_null(value))
            continue;
        if (json_array_size(documents) && !takes_many) {
            err_set(r->err, ERR_INVALID, "line %d: a second document starts; keep one", line);
            break;
        }
        note_line(r, documents, scratch_printf("%zu", json_array_size(documents)), line);
        json_array_append(documents, value);
    }
    return NULL;
}

static bool starts_as_json(const char *text)
{
    text += strspn(text, " \t\r\n");
    return *text == '{' && text[1 + strspn(text + 1, " \t\r\n")] == '"';
}

/* libyaml refuses some valid JSON: a leading tab, a surrogate pair, a very long key. */
static json_t *read_json(const char *text, size_t len, struct err *err)
{
    size_t skip = text_bom_size(text, len);
    json_t *root = json_loadb(text + skip, len - skip, JSON_REJECT_DUPLICATES, NULL);

    /* What starts as JSON is better explained as JSON. */
    if (!root && starts_as_json(scratch_strndup(text + skip, len - skip)))
        js_parse(text + skip, len - skip, err);
    return fits_depth(root, 0) ? root : NULL;
}

static bool parse(struct yaml_tree *tree, const char *text, size_t len, bool takes_many,
                  struct err *err)
{
    struct reader r = {
        .text = text, .len = len, .anchors = json_object(), .lines = json_object(), .err = err};

    *tree = (struct yaml_tree){0};
    if (len > YAML_MAX_BYTES)
        return err_set(err, ERR_INVALID, "larger than the limit of %d bytes", YAML_MAX_BYTES);
    if (!yaml_parser_initialize(&r.parser))
        return err_set(err, ERR_FAILED, "out of memory");
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)text, len);

    tree->root = read_stream(&r, takes_many);
    tree->lines = r.lines;
    if (r.parser.error)
        tree->root = json_pack("[o]", read_json(text, len, err));
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    return tree->root != NULL;
}

bool yaml_parse(struct yaml_tree *tree, const char *text, size_t len, struct err *err)
{
    if (!parse(tree, text, len, false, err))
        return false;
    tree->root = json_array_size(tree->root) ? json_array_get(tree->root, 0) : json_null();
    return true;
}

bool yaml_parse_all(struct yaml_tree *tree, const char *text, size_t len, struct err *err)
{
    return parse(tree, text, len, true, err);
}

bool yaml_read(struct yaml_tree *tree, const char *path, struct err *err)
{
    AUTO_BUF struct buf text = {0};

    if (!file_read(path, YAML_MAX_BYTES, &text, err))
        return false;
    return yaml_parse(tree, buf_str(&text), text.len, err) || err_wrap(err, "%s", path);
}
