/* The kinds of Gateway API that sublet knows. The host may lack any of them. */
#pragma once

#include "kube/resource.h"

#define GATEWAY_GROUP "gateway.networking.k8s.io"

extern const struct resource RES_GATEWAYS, RES_HTTP_ROUTES, RES_GRPC_ROUTES, RES_TLS_ROUTES,
    RES_REFERENCE_GRANTS;
