/* /metrics/cadvisor: the series of cAdvisor that dashboards and alerts read. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

/* From an inventory that has been read (reading.h), and `disks` as in disk_usage.h. Off the loop.
 */
void cadvisor_write(const json_t *inventory, struct buf *out);
