#include "base/text.h"

#include "base/buf.h"
#include "base/int.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/evp.h>
#include <string.h>

#define MAX_WORD 253

bool text_eq(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix)
{
    size_t len = strlen(text), suffix_len = strlen(suffix);

    return len >= suffix_len && strcmp(text + len - suffix_len, suffix) == 0;
}

bool text_among(const char *word, const char *words)
{
    size_t len = strlen(word);

    for (const char *at = words; *at; at += strspn(at, " ")) {
        size_t other_len = strcspn(at, " ");

        if (len && other_len == len && memcmp(at, word, len) == 0)
            return true;
        at += other_len;
    }
    return false;
}

const char *text_next(const char **rest, char separator)
{
    const char *start = *rest;

    if (!start)
        return NULL;
    while (*start == separator)
        start++;
    *rest = strchrnul(start, separator);
    return *start ? scratch_strndup(start, *rest - start) : NULL;
}

int64_t text_distance(const char *a, const char *b)
{
    size_t width = strnlen(a, MAX_WORD), height = strnlen(b, MAX_WORD);
    int64_t rows[3][MAX_WORD + 1] = {0};

    for (size_t j = 0; j <= height; j++) {
        int64_t *row = rows[j % 3];
        const int64_t *above = rows[(j + 2) % 3], *second_above = rows[(j + 1) % 3];

        for (size_t i = 0; i <= width; i++) {
            row[i] = !i || !j ? (int64_t)(i + j)
                              : int_min(int_min(above[i], row[i - 1]) + 1,
                                        above[i - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[i] = int_min(row[i], second_above[i - 2] + 1);
        }
    }
    return rows[height % 3][width];
}

size_t text_bom_size(const char *text, size_t len)
{
    return len >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

bool text_to_int(const char *text, int64_t *value)
{
    char *end;

    if (!isdigit((unsigned char)text[*text == '-']))
        return false;
    errno = 0;
    int64_t parsed = strtoll(text, &end, 10);
    if (errno || *end)
        return false;
    *value = parsed;
    return true;
}

const char *text_replace(const char *text, const char *from, const char *to)
{
    AUTO_BUF struct buf out = {0};

    for (const char *hit; *from && (hit = strstr(text, from)); text = hit + strlen(from)) {
        buf_add(&out, text, hit - text);
        buf_add_str(&out, to);
    }
    buf_add_str(&out, text);
    return buf_scratch(&out);
}

const char *text_cut(const char *text, size_t limit)
{
    size_t len = strnlen(text, limit);

    while (len && ((unsigned char)text[len] & 0xc0) == 0x80)
        len--;
    return scratch_strndup(text, len);
}

const char *text_one_line(const char *text)
{
    AUTO_BUF struct buf out = {0};

    for (; *text; text++) {
        if (*text == '\n')
            buf_add_str(&out, "\\n");
        else if (iscntrl((unsigned char)*text))
            buf_printf(&out, "\\x%02x", (unsigned char)*text);
        else
            buf_add_char(&out, *text);
    }
    return buf_scratch(&out);
}

const char *text_lower(const char *text)
{
    char *copy = scratch_strdup(text);

    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

const char *text_url_escape(const char *text)
{
    AUTO_BUF struct buf out = {0};
    bool climbs = text_among(text, ". ..");

    for (; *text; text++) {
        if (!climbs && (isalnum((unsigned char)*text) || strchr("-._~", *text)))
            buf_add_char(&out, *text);
        else
            buf_printf(&out, "%%%02X", (unsigned char)*text);
    }
    return buf_scratch(&out);
}

const char *text_base64(const void *bytes, size_t len)
{
    char *text = scratch_alloc((len + 2) / 3 * 4 + 1);

    EVP_EncodeBlock((unsigned char *)text, bytes, (int)len);
    return text;
}

const char *text_unbase64(const char *text, size_t *len)
{
    AUTO_BUF struct buf packed = {0};

    for (; *text; text++)
        if (!isspace((unsigned char)*text))
            buf_add_char(&packed, *text);

    const char *digits = buf_str(&packed);
    const char *padding = strchrnul(digits, '=');
    if (packed.len % 4 || (*padding && !text_among(padding, "= ==")))
        return NULL;

    char *bytes = scratch_alloc(packed.len / 4 * 3 + 1);
    int decoded =
        EVP_DecodeBlock((unsigned char *)bytes, (const unsigned char *)digits, (int)packed.len);
    if (decoded < 0)
        return NULL;
    if (len)
        *len = decoded - strlen(padding);
    return bytes;
}
