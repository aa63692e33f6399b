#include "base/jsonscan.h"

#include "base/json.h"

#include <string.h>

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

/* Skips white space, and the one `mark` if it is there. */
static const char *skip_mark(const char *at, const char *end, char mark)
{
    while (at < end && is_space(*at))
        at++;
    if (at < end && *at == mark)
        at++;
    while (at < end && is_space(*at))
        at++;
    return at;
}

static const char *skip_string(const char *at, const char *end)
{
    for (const char *quote = at; (quote = memchr(quote + 1, '"', end - quote - 1));) {
        const char *before = quote;

        while (before[-1] == '\\')
            before--;
        if ((quote - before) % 2 == 0)
            return quote + 1;
    }
    return end;
}

static const char *skip_nested(const char *at, const char *end, bool *unclosed)
{
    size_t depth = 0;

    while (at < end) {
        char c = *at;

        if (c == '"') {
            at = skip_string(at, end);
            if (!depth)
                break;
        } else if (c == '}' || c == ']') {
            if (!depth)
                break;
            at++;
            if (!--depth)
                break;
        } else if (!depth && (c == ',' || is_space(c))) {
            break;
        } else {
            depth += c == '{' || c == '[';
            at++;
        }
    }
    *unclosed = depth > 0;
    return at;
}

static const char *skip_value(const char *at, const char *end)
{
    return skip_nested(at, end, &(bool){false});
}

bool scan_is_cut_short(struct span text)
{
    bool unclosed = true;

    if (text.len)
        skip_nested(text.start, text.start + text.len, &unclosed);
    return unclosed;
}

struct member {
    const char *previous_end, *start;
    struct span value;
};

static struct member find_member(struct span object, const char *key, size_t key_len)
{
    if (!object.len)
        return (struct member){0};

    const char *end = object.start + object.len, *previous_end = NULL;
    const char *at = skip_mark(object.start, end, ' ');
    if (at == end || *at != '{')
        return (struct member){0};
    for (at = skip_mark(at, end, '{'); at < end && *at == '"';) {
        const char *key_end = skip_string(at, end);
        const char *value = skip_mark(key_end, end, ':');
        const char *value_end = skip_value(value, end);

        if ((size_t)(key_end - at) == key_len + 2 && memcmp(at + 1, key, key_len) == 0)
            return (struct member){previous_end, at, {value, value_end - value}};
        previous_end = value_end;
        at = skip_mark(value_end, end, ',');
    }
    return (struct member){0};
}

struct span scan_get(struct span object, const char *path)
{
    while (*path) {
        size_t len = strcspn(path, ".");

        object = find_member(object, path, len).value;
        path += len + (path[len] == '.');
    }
    return object;
}

struct span scan_field(struct span object, const char *key)
{
    return find_member(object, key, strlen(key)).value;
}

const char *scan_str(struct span object, const char *path)
{
    struct span value = scan_get(object, path);

    if (value.len < 2 || *value.start != '"')
        return "";
    if (memchr(value.start, '\\', value.len))
        return js_str(js_parse(value.start, value.len, NULL), "");
    return scratch_strndup(value.start + 1, value.len - 2);
}

bool scan_is(struct span object, const char *path, const char *text)
{
    return text_eq(scan_str(object, path), text);
}

bool scan_bool(struct span object, const char *path)
{
    struct span value = scan_get(object, path);

    return value.len && *value.start == 't';
}

json_t *scan_tree(struct span object, const char *path)
{
    struct span value = scan_get(object, path);

    return value.len ? js_parse(value.start, value.len, NULL) : NULL;
}

struct span scan_member(struct span object, const char *key)
{
    struct member member = find_member(object, key, strlen(key));

    if (!member.value.len)
        return (struct span){0};

    const char *end = member.value.start + member.value.len;
    if (member.previous_end)
        return (struct span){member.previous_end, end - member.previous_end};
    end = skip_mark(end, object.start + object.len, ',');
    return (struct span){member.start, end - member.start};
}

struct span scan_without(struct span object, const char *path)
{
    const char *dot = strrchr(path, '.');
    struct span cut =
        dot ? scan_member(scan_get(object, scratch_strndup(path, dot - path)), dot + 1)
            : scan_member(object, path);

    if (!cut.len)
        return object;

    size_t head = cut.start - object.start, len = object.len - cut.len;
    char *bytes = memcpy(arena_alloc(scratch_arena(), len), object.start, head);
    memcpy(bytes + head, cut.start + cut.len, len - head);
    return (struct span){bytes, len};
}

bool scan_next_item(struct span list, struct span *item)
{
    if (!list.len || *list.start != '[')
        return false;

    const char *end = list.start + list.len;
    const char *at = item->start ? skip_mark(item->start + item->len, end, ',')
                                 : skip_mark(list.start, end, '[');
    *item = (struct span){at, skip_value(at, end) - at};
    return item->len > 0;
}
