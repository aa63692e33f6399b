/* /stats/summary: upstream's Summary API. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

/* From an inventory that has its rates (reading.h), and `disks` as in disk_usage.h. */
void summary_write(const json_t *inventory, bool only_cpu_and_memory, struct buf *out);
