#include "gate/envelope.h"

#include "net/grpc.h"

#include <string.h>

static const char magic[] = "k8s"; /* with its NUL */

Kube__Envelope *envelope_open(const void *bytes, size_t len)
{
    if (len < sizeof magic || memcmp(bytes, magic, sizeof magic) != 0)
        return NULL;

    Kube__Envelope *envelope = grpc_unpack(&kube__envelope__descriptor,
                                           (const char *)bytes + sizeof magic, len - sizeof magic);
    if (!envelope || !envelope->type || !envelope->type->api_version || !envelope->type->kind)
        return NULL;
    return envelope->content_encoding.len || envelope->content_type.len ? NULL : envelope;
}

void envelope_close(const Kube__Envelope *model, const ProtobufCMessage *object, struct buf *out)
{
    AUTO_BUF struct buf raw = {0};
    Kube__Envelope envelope = *model;

    grpc_pack(object, &raw);
    envelope.raw = (ProtobufCBinaryData){raw.len, (uint8_t *)raw.data};
    buf_add(out, magic, sizeof magic);
    grpc_pack(&envelope.base, out);
}
