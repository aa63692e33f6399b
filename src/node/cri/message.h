/* Protocol buffers as JSON with the fields' own names, in scratch memory. A list of `Entry` is an
 * object, and fields at their default are left out. */
#pragma once

#include "base/json.h"
#include "net/grpc.h"

/* It points into `fields`. A member that `type` lacks is a bug, and fails an assertion. */
ProtobufCMessage *message_from_json(const ProtobufCMessageDescriptor *type, const json_t *fields);
json_t *message_to_json(const ProtobufCMessage *message);
