#include "gate/http/message.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

void message_init(struct message *message)
{
    *message = (struct message){.length = -1, .body = evbuffer_new()};
}

void message_forget_head(struct message *message)
{
    buf_free(&message->method);
    buf_free(&message->target);
    buf_free(&message->headers);
}

void message_free(struct message *message)
{
    message_forget_head(message);
    if (message->body)
        evbuffer_free(message->body);
    *message = (struct message){0};
}

size_t message_head_size(const struct message *message)
{
    return message->method.len + message->target.len + message->headers.len;
}

static bool is_token(const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (!isalnum((unsigned char)text[i]) && (!text[i] || !strchr("!#$%&'*+-.^_`|~", text[i])))
            return false;
    return len > 0;
}

static bool is_value(const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (iscntrl((unsigned char)text[i]) && text[i] != '\t')
            return false;
    return true;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

bool message_is_exact_value(const char *text)
{
    size_t len = strlen(text);

    return len && is_value(text, len) && !is_blank(text[0]) && !is_blank(text[len - 1]);
}

bool message_add_bytes(struct message *message, const char *name, size_t name_len,
                       const char *value, size_t value_len)
{
    if (!is_token(name, name_len) || !is_value(value, value_len))
        return false;
    for (; value_len && is_blank(*value); value_len--)
        value++;
    while (value_len && is_blank(value[value_len - 1]))
        value_len--;
    buf_add(&message->headers, name, name_len);
    buf_add_char(&message->headers, '\0');
    buf_add(&message->headers, value, value_len);
    buf_add_char(&message->headers, '\0');
    return true;
}

void message_add(struct message *message, const char *name, const char *value)
{
    if (value)
        message_add_bytes(message, name, strlen(name), value, strlen(value));
}

const char *message_header(const struct message *message, const char *wanted)
{
    MESSAGE_EACH_HEADER (name, value, message) {
        if (!strcasecmp(name, wanted))
            return value;
    }
    return NULL;
}

static int by_name(const void *a, const void *b)
{
    const char *first = *(const char *const *)a, *second = *(const char *const *)b;
    int order = strcasecmp(first, second);

    return order ? order : (first > second) - (first < second);
}

void message_list_headers(const struct message *message, bool (*is_wanted)(const char *name),
                          struct buf *out)
{
    AUTO_BUF struct buf found = {0};

    MESSAGE_EACH_HEADER (name, value, message)
        if (is_wanted(text_lower(name)))
            buf_add(&found, &name, sizeof name);

    const char **names = (const char **)found.data;
    size_t count = found.len / sizeof *names;
    if (count)
        qsort(names, count, sizeof *names, by_name);
    for (size_t i = 0; i < count; i++)
        buf_printf(out, "%s: %s\n", text_lower(names[i]), names[i] + strlen(names[i]) + 1);
}

bool message_is_valid_request(const struct message *request)
{
    const struct buf *target = &request->target;

    for (size_t i = 0; i < target->len; i++)
        if (iscntrl((unsigned char)target->data[i]) || target->data[i] == ' ')
            return false;
    return target->len && is_token(request->method.data, request->method.len) &&
           !text_eq(request->method.data, "CONNECT");
}

bool message_is_hop_by_hop(const char *name)
{
    static const char *const names[] = {"connection", "content-length",    "expect",
                                        "keep-alive", "proxy-connection",  "te",
                                        "trailer",    "transfer-encoding", "upgrade"};

    for (size_t i = 0; i < COUNT(names); i++)
        if (!strcasecmp(name, names[i]))
            return true;
    return false;
}

void message_reply(struct message *reply, int status, const void *body, size_t len)
{
    reply->status = status;
    reply->length = (int64_t)len;
    if (len)
        evbuffer_add(reply->body, body, len);
    reply->has_head = reply->is_complete = true;
}
