/* Follows the writes to objects, and finds those that are rewritten without real change
 * (docs/reference/diagnostics.md). It keeps only objects that it has seen written, and no I/O
 * happens here. Times are since the Unix epoch. */
#pragma once

#include "base/json.h"
#include "base/jsonscan.h"

struct ledger;

/* While it holds `budget` bytes, writes to further objects are only counted. */
struct ledger *ledger_new(size_t budget);
void ledger_free(struct ledger *ledger);

/* `object` is a watch event's, with its kind and managedFields. */
void ledger_write(struct ledger *ledger, struct span object, int64_t now);
/* What was found about it stays. */
void ledger_delete(struct ledger *ledger, struct span object);

/* {writes, unjudged, findings}. A finding is {apiVersion, kind, namespace, name, fault, rewrites,
 * perMinute, fields, writers}, and never holds a value. The busiest comes first; all but the first
 * `limit` are counted in `more`. */
json_t *ledger_report(const struct ledger *ledger, int64_t duration, size_t limit);
