#include "net/grpc.h"

#include "base/arena.h"

#include <stdio.h>

bool grpc_fail(struct grpc_status *status, enum grpc_code code, const char *fmt, ...)
{
    va_list args;

    status->code = code;
    va_start(args, fmt);
    vsnprintf(status->text, sizeof status->text, fmt, args);
    va_end(args);
    return false;
}

static void *take_memory(void *arena, size_t size)
{
    return arena_alloc(arena, size);
}

static void leave_memory(void *arena UNUSED, void *memory UNUSED)
{
}

void *grpc_unpack(const ProtobufCMessageDescriptor *type, const void *bytes, size_t len)
{
    ProtobufCAllocator allocator = {take_memory, leave_memory, scratch_arena()};

    return protobuf_c_message_unpack(type, &allocator, len, bytes);
}

void grpc_pack(const ProtobufCMessage *message, struct buf *out)
{
    /* Sized exactly: a long list is the largest thing that this process ever holds. */
    out->capacity = out->len + protobuf_c_message_get_packed_size(message) + 1;
    out->data = xrealloc(out->data, out->capacity);
    out->len += protobuf_c_message_pack(message, (uint8_t *)out->data + out->len);
    out->data[out->len] = '\0';
}

void *grpc_message(const ProtobufCMessageDescriptor *type)
{
    void *message = scratch_alloc(type->sizeof_message);

    protobuf_c_message_init(type, message);
    return message;
}
