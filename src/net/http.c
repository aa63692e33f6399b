#include "net/http.h"

#include "base/text.h"

#include <ctype.h>
#include <event2/http.h>
#include <string.h>

#define TOKEN_LETTERS                                                                              \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

static bool is_token(const char *text)
{
    return *text && !text[strspn(text, TOKEN_LETTERS)];
}

/* Ends the line in place. NULL if it has a control character, or no end. */
static char *take_line(char **rest)
{
    char *line = *rest, *end = line;

    while (*end == '\t' || !iscntrl((unsigned char)*end))
        end++;
    if (!text_starts(end, "\r\n"))
        return NULL;
    *end = '\0';
    *rest = end + 2;
    return line;
}

static bool read_first_line(char *line, struct http_head *head)
{
    const char *first = strsep(&line, " "), *second = strsep(&line, " ");
    int64_t status;

    if (!second)
        return false;
    if (text_starts(first, "HTTP/1.")) {
        if (!text_to_int(second, &status) || status < 100 || status > 599)
            return false;
        head->status = (int)status;
        return true;
    }
    head->method = first;
    head->target = second;
    return is_token(first) && *second && !strchr(second, '\t') && text_eq(line, "HTTP/1.1");
}

static bool read_header(char *value, struct http_head *head)
{
    const char *name = strsep(&value, ":");

    if (!value || !is_token(name))
        return false;
    value += strspn(value, " \t");
    for (char *end = value + strlen(value); end > value && isblank((unsigned char)end[-1]);)
        *--end = '\0';
    head->headers[head->header_count].name = name;
    head->headers[head->header_count++].value = value;
    if (strcasecmp(name, "content-length") != 0)
        return true;
    return head->content_length < 0 && isdigit((unsigned char)*value) &&
           text_to_int(value, &head->content_length);
}

enum http_progress http_peek_head(struct evbuffer *input, size_t limit, struct http_head *head)
{
    ev_ssize_t end = evbuffer_search(input, "\r\n\r\n", 4, NULL).pos;

    if (end < 0)
        return evbuffer_get_length(input) >= limit ? HTTP_OVERSIZED : HTTP_PARTIAL;
    *head = (struct http_head){.size = (size_t)end + 4, .content_length = -1};
    if (head->size > limit)
        return HTTP_OVERSIZED;

    char *rest = scratch_alloc(head->size + 1);
    evbuffer_copyout(input, rest, head->size);

    char *line = take_line(&rest);
    if (!line || !read_first_line(line, head))
        return HTTP_MALFORMED;
    while ((line = take_line(&rest)) && *line) {
        if (head->header_count == HTTP_MAX_HEADERS)
            return HTTP_OVERSIZED;
        if (!read_header(line, head))
            return HTTP_MALFORMED;
    }
    return line ? HTTP_COMPLETE : HTTP_MALFORMED;
}

const char *http_header(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i < head->header_count; i++)
        if (!strcasecmp(head->headers[i].name, name))
            return head->headers[i].value;
    return NULL;
}

void http_copy_headers(struct buf *out, const struct http_head *head, const char *names)
{
    for (size_t i = 0; i < head->header_count; i++) {
        char *name = scratch_strdup(head->headers[i].name);

        for (char *letter = name; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        if (text_among(name, names))
            buf_printf(out, "%s: %s\r\n", head->headers[i].name, head->headers[i].value);
    }
}

enum http_progress http_unchunk(const char *bytes, size_t len, struct buf *out)
{
    for (const char *end = bytes + len, *line_end;
         bytes < end && (line_end = memmem(bytes, end - bytes, "\r\n", 2));) {
        if (!isxdigit((unsigned char)*bytes))
            return HTTP_MALFORMED;

        size_t size = strtoul(bytes, NULL, 16), left = end - (line_end + 2);
        if (!size)
            return HTTP_COMPLETE;
        if (left < 2 || size > left - 2)
            break;
        buf_add(out, line_end + 2, size);
        bytes = line_end + 2 + size + 2;
    }
    return HTTP_PARTIAL;
}

const char *http_target_path(const char *target)
{
    return scratch_strndup(target, strcspn(target, "?"));
}

const char *http_target_next_value(const char **rest, const char *name)
{
    const char *prefix = scratch_printf("%s=", name);

    if (**rest != '&')
        *rest = strchr(*rest, '?') ? strchr(*rest, '?') + 1 : "";
    for (const char *pair; (pair = text_next(rest, '&'));) {
        if (!text_starts(pair, prefix))
            continue;

        char *decoded = evhttp_uridecode(pair + strlen(prefix), true, NULL);
        const char *value = scratch_strdup(decoded ? decoded : "");
        free(decoded);
        return value;
    }
    return NULL;
}

const char *http_target_value(const char *target, const char *name)
{
    return http_target_next_value(&target, name);
}

bool http_target_is_set(const char *target, const char *name)
{
    const char *value = http_target_value(target, name);

    return value && !text_eq(value, "0") && strcasecmp(value, "false") != 0;
}
