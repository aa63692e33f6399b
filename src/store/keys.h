/* Keys and ranges of keys, in byte order. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

typedef ProtobufCBinaryData bytes_t;

/* As etcd has it: with no `end` just `key`, and with the end "\0" everything from `key` on. */
struct key_range {
    bytes_t key, end;
};

extern const struct key_range all_keys;

/* Borrows the text, without its NUL. */
bytes_t bytes_of(const char *text);
/* In scratch memory, and followed by a NUL. */
bytes_t bytes_copy(bytes_t bytes);
int bytes_compare(bytes_t a, bytes_t b);

bool range_holds(struct key_range range, bytes_t key);
