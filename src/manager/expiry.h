/* Deletes the tenants that `create --ttl` or a chart made, once their time is up. A key is that of
 * a StatefulSet. */
#pragma once

#include "manager/caches.h"

void expiry_start(struct caches *caches);
