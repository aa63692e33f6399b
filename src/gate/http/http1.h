/* Messages to and from the bytes of HTTP/1.1. What is written is framed anew, so the two ends of
 * the gate cannot disagree about where a message ends. */
#pragma once

#include "gate/http/message.h"

#include <http_parser.h>

/* For one message. */
struct http1_reader {
    http_parser parser;
    struct message *message;
    struct buf name, value; /* of the header that is being read */
    bool in_value;
    bool answers_head; /* it is the reply to a HEAD request */
    bool keeps_alive;
};

void http1_reader_start(struct http1_reader *reader, enum http_parser_type type,
                        struct message *message);
void http1_reader_free(struct http1_reader *reader);
/* Takes bytes until the message is complete or its body is full. False if it is malformed. */
bool http1_read(struct http1_reader *reader, struct evbuffer *input);
/* After the connection's last byte: the message is then complete or broken. */
void http1_read_end(struct http1_reader *reader);

/* For one message. */
struct http1_writer {
    enum {
        HTTP1_SIZED,
        HTTP1_CHUNKED,
        HTTP1_UNTIL_CLOSE
    } framing;
    int64_t left; /* if it is sized */
    bool is_done;
};

/* Appends the headers that say how the body is framed and whether it is an upgrade, and the empty
 * line. */
void http1_end_head(const struct http1_writer *writer, const struct message *message,
                    struct buf *head);
/* Moves as much of the body as `output` has room for. False if it is not of the stated length. */
bool http1_write(struct http1_writer *writer, struct message *message, struct evbuffer *output);
