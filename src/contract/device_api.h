/* The kinds of dynamic resource allocation, which servers have from 1.34. */
#pragma once

#include "kube/resource.h"

#define DEVICES_GROUP "resource.k8s.io"

extern const struct resource RES_RESOURCE_CLAIMS, RES_CLAIM_TEMPLATES, RES_DEVICE_CLASSES;
