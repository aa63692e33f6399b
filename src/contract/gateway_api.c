#include "contract/gateway_api.h"

const struct resource RES_GATEWAYS = {GATEWAY_GROUP "/v1", "Gateway", "gateways", true},
                      RES_HTTP_ROUTES = {GATEWAY_GROUP "/v1", "HTTPRoute", "httproutes", true},
                      RES_GRPC_ROUTES = {GATEWAY_GROUP "/v1", "GRPCRoute", "grpcroutes", true},
                      RES_TLS_ROUTES = {GATEWAY_GROUP "/v1", "TLSRoute", "tlsroutes", true},
                      /* Unlike v1, every release since 1.0 has this version. */
    RES_REFERENCE_GRANTS = {GATEWAY_GROUP "/v1beta1", "ReferenceGrant", "referencegrants", true};
