#include "base/metrics.h"

#include <string.h>

/* Arrays, since a table of pointers is relocated, and so costs every process memory of its own. */
static const struct {
    char name[48], help[96];
} metrics[] = {
    {"sublet_admission_reviews_total", "Admission reviews answered."},
    {"sublet_api_requests_total", "Requests to API servers; code 0 is no answer."},
    {"sublet_asleep", "1 while the tenant sleeps."},
    {"sublet_build_info", "Always 1; names the command and its version."},
    {"sublet_child_restarts_total", "Restarts of a child process that died."},
    {"sublet_dns_answers_total", "DNS answers given."},
    {"sublet_dns_dropped_total", "DNS queries left unanswered."},
    {"sublet_dns_forwarded_total", "DNS queries passed on."},
    {"sublet_gate_connections", "Clients at the gate."},
    {"sublet_node_evictions_total", "Pods that a node has evicted."},
    {"sublet_leader", "1 while this process holds the Lease."},
    {"sublet_queue_depth", "Keys that wait to be planned."},
    {"sublet_ready", "1 while /readyz answers 200."},
    {"sublet_store_quota_bytes", "The most that the objects in the built-in store may take."},
    {"sublet_store_size_bytes", "Size of the built-in store's files."},
    {"sublet_streams", "Open logs, exec, attach and port-forward streams."},
    {"sublet_sync_delay_seconds", "From noticing a change to the reply to the writes it caused."},
    {"sublet_virtual_clusters", "VirtualClusters by phase; 0 on a manager that stands by."},
    {"sublet_wakes_total", "Wakes from sleep."},
    {"sublet_write_fights_total", "Times that a field was given up to another writer."},
    {"sublet_writes_refused_total", "Writes that a server refused."},
    {"sublet_writes_skipped_total", "Updates not sent, since nothing differed."},
    {"sublet_writes_total", "Writes sent."},
};

const char *metrics_help(const char *name)
{
    for (size_t i = 0; i < COUNT(metrics); i++)
        if (!strcmp(metrics[i].name, name))
            return metrics[i].help;
    return NULL;
}
