/* Follows the writes to objects, and finds those that are rewritten without real change
 * (docs/reference/diagnostics.md). It keeps only objects that it has seen written, and no I/O
 * happens here. Times are since the Unix epoch. */
#pragma once

#include "base/json.h"
#include "base/jsonscan.h"

struct write_history;

/* While it holds `budget` bytes, writes to further objects are only counted. */
struct write_history *write_history_new(size_t budget);
void write_history_free(struct write_history *history);

/* `object` is a watch event's, with its kind and managedFields. */
void write_history_add(struct write_history *history, struct span object, int64_t now);
/* What was found about it stays. */
void write_history_delete(struct write_history *history, struct span object);

/* {writes, unjudged, findings}. A finding is {apiVersion, kind, namespace, name, fault, rewrites,
 * perMinute, fields, writers}, and never holds a value. The busiest comes first; all but the first
 * `limit` are counted in `more`. */
json_t *write_history_report(const struct write_history *history, int64_t duration, size_t limit);
