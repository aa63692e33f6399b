#include "gate/http/http1.h"

#include "base/int.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    GO_ON = 0,
    NO_BODY = 1,
    REFUSE = -1,
    CHUNK_OVERHEAD = 32,
};

static bool end_header(struct http1_reader *reader)
{
    bool ok = !reader->in_value ||
              message_add_bytes(reader->message, buf_str(&reader->name), reader->name.len,
                                buf_str(&reader->value), reader->value.len);

    if (reader->in_value) {
        buf_truncate(&reader->name, 0);
        buf_truncate(&reader->value, 0);
    }
    reader->in_value = false;
    return ok;
}

static int on_url(http_parser *parser, const char *bytes, size_t len)
{
    buf_add(&((struct http1_reader *)parser->data)->message->target, bytes, len);
    return GO_ON;
}

/* Trailers come here too, and are dropped. */
static int on_name(http_parser *parser, const char *bytes, size_t len)
{
    struct http1_reader *reader = parser->data;

    if (reader->message->has_head)
        return GO_ON;
    if (!end_header(reader))
        return REFUSE;
    buf_add(&reader->name, bytes, len);
    return GO_ON;
}

static int on_value(http_parser *parser, const char *bytes, size_t len)
{
    struct http1_reader *reader = parser->data;

    if (!reader->message->has_head) {
        reader->in_value = true;
        buf_add(&reader->value, bytes, len);
    }
    return GO_ON;
}

/* One length or one plain "chunked", and the parser must have understood it. */
static bool is_framed_plainly(const http_parser *parser, const struct message *message)
{
    unsigned count = 0;

    MESSAGE_EACH_HEADER (name, value, message) {
        if (!strcasecmp(name, "content-length") &&
            (count++ || !(parser->flags & F_CONTENTLENGTH) || parser->content_length > INT64_MAX))
            return false;
        if (!strcasecmp(name, "transfer-encoding") &&
            (count++ || !(parser->flags & F_CHUNKED) || strcasecmp(value, "chunked") != 0))
            return false;
    }
    return count || !(parser->flags & (F_CONTENTLENGTH | F_CHUNKED));
}

static int on_head(http_parser *parser)
{
    struct http1_reader *reader = parser->data;
    struct message *message = reader->message;
    int status = parser->status_code;

    if (!end_header(reader) || !is_framed_plainly(parser, message) || parser->http_major != 1)
        return REFUSE;
    http1_reader_free(reader);
    if (parser->flags & F_CONTENTLENGTH)
        message->length = (int64_t)parser->content_length;
    reader->keeps_alive = http_should_keep_alive(parser);
    if (parser->type == HTTP_RESPONSE) {
        message->status = status;
        message->is_upgrade = status == 101;
        message->has_head = true;
        return reader->answers_head || status < 200 || status == 204 || status == 304 ? NO_BODY
                                                                                      : GO_ON;
    }
    buf_add_str(&message->method, http_method_str(parser->method));
    if (message->length < 0 && !(parser->flags & F_CHUNKED))
        message->length = 0;
    message->is_upgrade = parser->upgrade && !message->length && message_header(message, "upgrade");
    message->has_head = message_is_valid_request(message);
    return message->has_head ? GO_ON : REFUSE;
}

static int on_body(http_parser *parser, const char *bytes, size_t len)
{
    evbuffer_add(((struct http1_reader *)parser->data)->message->body, bytes, len);
    return GO_ON;
}

static int on_end(http_parser *parser)
{
    ((struct http1_reader *)parser->data)->message->is_complete = true;
    http_parser_pause(parser, true);
    return GO_ON;
}

static const http_parser_settings callbacks = {.on_url = on_url,
                                               .on_header_field = on_name,
                                               .on_header_value = on_value,
                                               .on_headers_complete = on_head,
                                               .on_body = on_body,
                                               .on_message_complete = on_end};

void http1_reader_start(struct http1_reader *reader, enum http_parser_type type,
                        struct message *message)
{
    *reader = (struct http1_reader){.message = message};
    http_parser_set_max_header_size(MESSAGE_MAX_HEAD);
    http_parser_init(&reader->parser, type);
    reader->parser.data = reader;
}

void http1_reader_free(struct http1_reader *reader)
{
    buf_free(&reader->name);
    buf_free(&reader->value);
}

bool http1_read(struct http1_reader *reader, struct evbuffer *input)
{
    struct message *message = reader->message;

    while (!message->is_complete && !message->is_broken && evbuffer_get_length(input) &&
           evbuffer_get_length(message->body) < MESSAGE_WINDOW) {
        size_t len = int_max((int64_t)evbuffer_get_contiguous_space(input), 1);
        const char *bytes = (const char *)evbuffer_pullup(input, (ev_ssize_t)len);

        evbuffer_drain(input, http_parser_execute(&reader->parser, &callbacks, bytes, len));
        message->is_broken = !message->is_complete && reader->parser.http_errno != HPE_OK;
    }
    return !message->is_broken;
}

void http1_read_end(struct http1_reader *reader)
{
    struct message *message = reader->message;

    if (!message->is_complete && !message->is_broken)
        http_parser_execute(&reader->parser, &callbacks, "", 0);
    message->is_broken = !message->is_complete;
    reader->keeps_alive = false;
}

void http1_end_head(const struct http1_writer *writer, const struct message *message,
                    struct buf *head)
{
    const char *protocol = message_header(message, "upgrade");

    if (message->is_upgrade)
        buf_printf(head, "Connection: Upgrade\r\nUpgrade: %s\r\n", protocol ? protocol : "");
    else if (writer->framing == HTTP1_CHUNKED)
        buf_add_str(head, "Transfer-Encoding: chunked\r\n");
    else if (message->length > 0 || (message->status && !message->length))
        buf_printf(head, "Content-Length: %" PRId64 "\r\n", message->length);
    buf_add_str(head, "\r\n");
}

bool http1_write(struct http1_writer *writer, struct message *message, struct evbuffer *output)
{
    size_t len = evbuffer_get_length(message->body);
    bool is_chunked = writer->framing == HTTP1_CHUNKED;

    if (len && writer->framing == HTTP1_SIZED && (int64_t)len > writer->left)
        return false;
    if (writer->is_done || (len && evbuffer_get_length(output) >= MESSAGE_WINDOW))
        return true;
    if (len) {
        /* Copied into one piece, since each piece becomes a TLS record. */
        evbuffer_expand(output, len + CHUNK_OVERHEAD);
        if (is_chunked)
            evbuffer_add_printf(output, "%zx\r\n", len);
        evbuffer_add(output, evbuffer_pullup(message->body, -1), len);
        evbuffer_drain(message->body, len);
        if (is_chunked)
            evbuffer_add(output, "\r\n", 2);
        writer->left -= (int64_t)len;
    }
    if (message->is_complete && is_chunked)
        evbuffer_add(output, "0\r\n\r\n", 5);
    writer->is_done = message->is_complete;
    return !writer->is_done || writer->framing != HTTP1_SIZED || !writer->left;
}
