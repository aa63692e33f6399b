#include "contract/device_api.h"

#define API DEVICES_GROUP "/v1"

const struct resource RES_RESOURCE_CLAIMS = {API, "ResourceClaim", "resourceclaims", true},
                      RES_CLAIM_TEMPLATES = {API, "ResourceClaimTemplate", "resourceclaimtemplates",
                                             true},
                      RES_DEVICE_CLASSES = {API, "DeviceClass", "deviceclasses", false};
