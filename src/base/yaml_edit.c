#include "base/yaml_edit.h"

#include "base/yaml.h"

#include <string.h>

/* The bytes from `start` to `end` give way to the YAML of `value`, which may be NULL. */
struct splice {
    const char *start, *end;
    size_t indent;
    const json_t *value;
};

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');

    return *end ? end + 1 : end;
}

static const char *line_at(const char *text, int number)
{
    text += text_bom_size(text, strlen(text));
    while (--number > 0)
        text = next_line(text);
    return text;
}

/* A line with those below it that are indented further, or start with one of `also`. Comments at
 * the end are taken to be about what follows. */
static struct splice block_at(const char *start, const char *also)
{
    struct splice block = {start, next_line(start), strspn(start, " ")};

    for (const char *line = block.end; *line; line = next_line(line)) {
        size_t indent = strspn(line, " ");

        if (strchr("#\r\n", line[indent]))
            continue;
        if (indent <= block.indent && !strchr(also, line[indent]))
            break;
        block.end = next_line(line);
    }
    return block;
}

static struct splice splice_item(const char *text, const struct yaml_tree *tree, const json_t *list,
                                 size_t index, const json_t *item)
{
    bool is_new = index == json_array_size(list);
    struct splice splice =
        block_at(line_at(text, yaml_item_line(tree, list, index - is_new, 1)), "");

    if (is_new)
        splice.start = splice.end;
    splice.value = item ? json_pack("[o]", js_copy(item)) : NULL;
    return splice;
}

static struct splice splice_list(const char *text, const struct yaml_tree *tree, const char *key,
                                 json_t *list)
{
    int line = yaml_key_line(tree, tree->root, key, 0);
    struct splice splice = block_at(line ? line_at(text, line) : text + strlen(text), "-]");

    splice.value = json_pack("{so}", key, list);
    return splice;
}

static const char *spliced(const char *text, struct splice splice)
{
    const char *line_end = strstr(text, "\r\n") ? "\r\n" : "\n";
    const char *rest = splice.value ? yaml_dump(splice.value) : "";
    AUTO_BUF struct buf out = {0};

    buf_add(&out, text, splice.start - text);
    if (out.len > text_bom_size(out.data, out.len) && !text_ends(out.data, "\n"))
        buf_add_str(&out, line_end);
    for (const char *line; (line = text_next(&rest, '\n'));)
        buf_printf(&out, "%*s%s%s", (int)splice.indent, "", line, line_end);
    buf_add_str(&out, splice.end);
    return buf_scratch(&out);
}

static bool means(const char *text, const json_t *wanted)
{
    struct yaml_tree tree;
    struct err ignored;

    return yaml_parse(&tree, text, strlen(text), &ignored) && json_equal(tree.root, wanted);
}

/* The smallest change that reads back as `wanted`. */
static const char *edited(const char *text, const struct yaml_tree *tree, const json_t *wanted,
                          const char *key, size_t index, const json_t *item)
{
    const json_t *list = js_get(tree->root, key);
    const char *start = line_at(text, 1), *result;

    if (start[strspn(start, " \t\r\n")] == '{')
        return scratch_printf("%s\n", json_dumps(wanted, JSON_INDENT(2)));
    if (json_array_size(list) &&
        means(result = spliced(text, splice_item(text, tree, list, index, item)), wanted))
        return result;
    result = spliced(text, splice_list(text, tree, key, js_get(wanted, key)));
    return means(result, wanted) ? result : yaml_dump(wanted);
}

bool yaml_edit_item(struct buf *text, const char *key, const char *name, const json_t *item,
                    struct err *err)
{
    SCRATCH;
    struct yaml_tree tree;
    size_t index = 0;

    if (!yaml_parse(&tree, buf_str(text), text->len, err))
        return false;

    json_t *wanted = json_is_null(tree.root) ? json_object() : js_copy(tree.root);
    json_t *list = js_get(wanted, key) ? js_get(wanted, key) : json_array();
    if (!json_is_array(list) || json_object_set(wanted, key, list))
        return err_set(err, ERR_INVALID, "%s must be a list in a mapping", key);
    while (index < json_array_size(list) && !js_is(json_array_get(list, index), "name", name))
        index++;

    const json_t *old = json_array_get(list, index);
    if (old == item || json_equal(old, item))
        return true;
    json_array_remove(list, index);
    if (item)
        json_array_insert(list, index, js_copy(item));

    const char *result = edited(buf_str(text), &tree, wanted, key, index, item);
    buf_free(text);
    buf_add_str(text, result);
    return true;
}
