/* The wrapping of an object in Kubernetes' protobuf encoding, in the store and on the wire. */
#pragma once

#include "base/buf.h"
#include "gate/objects.pb-c.h"

#define PROTOBUF_TYPE "application/vnd.kubernetes.protobuf"

/* In scratch memory, with its `type` and both names in that; NULL if it is none. */
Kube__Envelope *envelope_open(const void *bytes, size_t len);
/* Appends `object` in a wrapping like `model`. */
void envelope_close(const Kube__Envelope *model, const ProtobufCMessage *object, struct buf *out);
