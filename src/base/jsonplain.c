#include "base/jsonplain.h"

#include <stdbool.h>
#include <string.h>

enum {
    MAX_DEPTH = 64,
    MAX_DIGITS = 18, /* these fit in 64 bits */
};

struct reader {
    const char *at, *end;
};

static json_t *read_value(struct reader *reader, unsigned depth);

/* The next byte that is not white space, or NUL. */
static char peek(struct reader *reader)
{
    for (; reader->at < reader->end; reader->at++)
        if (*reader->at != ' ' && *reader->at != '\n' && *reader->at != '\t' && *reader->at != '\r')
            return *reader->at;
    return '\0';
}

static bool take(struct reader *reader, char mark)
{
    bool is_next = peek(reader) == mark;

    reader->at += is_next;
    return is_next;
}

/* From an opening quote: steps past the string and gives its length, if it is all plain. */
static bool take_plain_string(struct reader *reader, size_t *len)
{
    const char *at = reader->at + 1;

    while (at < reader->end && *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
        at++;
    if (at == reader->end || *at != '"')
        return false;
    *len = at - reader->at - 1;
    reader->at = at + 1;
    return true;
}

static json_t *read_other_string(struct reader *reader)
{
    const char *start = reader->at;
    size_t left = reader->end - start, len = 1;

    while (len < left && start[len] != '"')
        len += start[len] == '\\' ? 2 : 1;
    if (len >= left)
        return NULL;
    reader->at += len + 1;
    return json_loadb(start, len + 1, JSON_READ_FLAGS, NULL);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static json_t *read_number(struct reader *reader)
{
    const char *start = reader->at;
    unsigned long long number = 0;
    bool only_digits = true;

    for (; reader->at < reader->end; reader->at++) {
        char c = *reader->at;

        if (is_digit(c))
            number = number * 10 + (c - '0');
        else if (c && strchr("+-.eE", c))
            only_digits = false;
        else
            break;
    }

    size_t len = reader->at - start;
    if (only_digits && len <= MAX_DIGITS && (len == 1 || *start != '0'))
        return json_integer((json_int_t)number);
    return json_loadb(start, len, JSON_READ_FLAGS, NULL);
}

static json_t *read_word(struct reader *reader, const char *word, json_t *meaning)
{
    size_t len = strlen(word);

    if ((size_t)(reader->end - reader->at) < len || memcmp(reader->at, word, len) != 0)
        return NULL;
    reader->at += len;
    return meaning;
}

static const char *read_key(struct reader *reader, size_t *len)
{
    if (peek(reader) != '"')
        return NULL;

    const char *plain = reader->at + 1;
    if (take_plain_string(reader, len))
        return plain;

    const json_t *other = read_other_string(reader);
    *len = json_string_length(other);
    return other && strlen(json_string_value(other)) == *len ? json_string_value(other) : NULL;
}

static json_t *read_members(struct reader *reader, unsigned depth)
{
    json_t *object = json_object();

    if (take(reader, '}'))
        return object;
    do {
        size_t len = 0;
        const char *key = read_key(reader, &len);
        json_t *value = key && take(reader, ':') ? read_value(reader, depth) : NULL;

        if (!value)
            return NULL;
        json_object_setn_new_nocheck(object, key, len, value);
    } while (take(reader, ','));
    return take(reader, '}') ? object : NULL;
}

static json_t *read_items(struct reader *reader, unsigned depth)
{
    json_t *list = json_array();

    if (take(reader, ']'))
        return list;
    do {
        json_t *item = read_value(reader, depth);

        if (!item)
            return NULL;
        json_array_append_new(list, item);
    } while (take(reader, ','));
    return take(reader, ']') ? list : NULL;
}

static json_t *read_value(struct reader *reader, unsigned depth)
{
    char first = peek(reader);
    const char *start = reader->at;
    size_t len = 0;

    if (depth > MAX_DEPTH)
        return NULL;
    switch (first) {
    case '{':
        reader->at++;
        return read_members(reader, depth + 1);
    case '[':
        reader->at++;
        return read_items(reader, depth + 1);
    case '"':
        return take_plain_string(reader, &len) ? json_stringn_nocheck(start + 1, len)
                                               : read_other_string(reader);
    case 't':
        return read_word(reader, "true", json_true());
    case 'f':
        return read_word(reader, "false", json_false());
    case 'n':
        return read_word(reader, "null", json_null());
    default:
        return first == '-' || is_digit(first) ? read_number(reader) : NULL;
    }
}

json_t *json_read_plain(const char *text, size_t len)
{
    struct reader reader = {text, text + len};
    json_t *value = read_value(&reader, 0);

    peek(&reader);
    return reader.at == reader.end ? value : NULL;
}
