#include "store/quota.h"

#include "base/int.h"
#include "base/log.h"
#include "base/text.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

enum {
    MIB = 1 << 20,
    /* A deletion time, a finalizer, a condition, or the status of a pod that has ended. */
    SMALL_GROWTH = 8 << 10,
    LARGEST_ESSENTIAL = 64 << 10,
    LEAST_MARGIN = 4 * MIB,
    /* On a nearly full disk. */
    DISK_MARGIN = 2 * MIB,
    DISK_FOR_DELETIONS = 256 << 10,
    SHORT_HISTORY = 2 * MIB,
};

/* What an API server or sublet may have to make before a tenant is ready, also after an upgrade, or
 * to keep the data of a claim that is deleted. */
static const char *const essential_keys[] = {
    "/apiregistration.k8s.io/*",
    "/clusterrolebindings/sublet:access:cluster-admin",
    "/clusterrolebindings/system:*",
    "/clusterroles/system:*",
    "/configmaps/kube-*/*",
    "/endpointslices/default/kubernetes*",
    "/endpointslices/kube-system/*",
    "/flowschemas/*",
    "/ipaddresses/*",
    "/leases/*",
    "/masterleases/*",
    "/minions/*",
    "/namespaces/default",
    "/namespaces/kube-*",
    "/persistentvolumes/*",
    "/priorityclasses/system-*",
    "/prioritylevelconfigurations/*",
    "/ranges/*",
    "/rolebindings/kube-*/*",
    "/roles/kube-*/*",
    "/servicecidrs/*",
    "/services/*/default/kubernetes",
    "/services/*/kube-system/*",
};

void quota_set(struct db *db, int64_t bytes, const char *prefix)
{
    db->quota.bytes = bytes;
    db->quota.live_at_start = db->quota.live_with_room = db->now.live;
    xreplace(&db->quota.prefix, prefix);
}

static bool is_essential(const struct db *db, bytes_t key)
{
    const char *name = (const char *)bytes_copy(key).data, *prefix = db->quota.prefix;

    if (!prefix || !text_starts(name, prefix))
        return false;
    for (size_t i = 0; i < COUNT(essential_keys); i++)
        if (fnmatch(essential_keys[i], name + strlen(prefix), 0) == 0)
            return true;
    return false;
}

static bool fits_disk(const struct db *db, int64_t size, int64_t growth, bool may_use_margin)
{
    /* A row is written to the log, and then to the file. */
    return !db->lacks_room ||
           (may_use_margin && db_free_disk(db) >= DISK_FOR_DELETIONS + 3 * size &&
            (growth <= 0 || db->now.live + growth <= db->quota.live_with_room + DISK_MARGIN));
}

static bool fits_quota(const struct db *db, int64_t growth, bool may_use_margin)
{
    int64_t limit = db->quota.bytes;

    /* A store that was opened with too much in it needs its margin as well. */
    if (may_use_margin)
        limit = int_max(limit, db->quota.live_at_start) + int_max(limit / 8, LEAST_MARGIN);
    return !db->quota.bytes || growth <= 0 || db->now.live + growth <= limit;
}

bool quota_allows(struct db *db, bytes_t key, size_t value_len, struct grpc_status *status)
{
    struct db_quota *quota = &db->quota;
    int64_t size = db_row_size(key, value_len);

    if (db->now.live < quota->bytes / 4 * 3)
        quota->is_reached = false;
    /* The API server writes that key before it compacts, which is how room comes back. */
    if ((!db->lacks_room && fits_quota(db, size, false)) ||
        !bytes_compare(key, bytes_of("compact_rev_key")))
        return true;

    int64_t before = db_live_size(db, key), growth = size - before;
    bool may_use_margin = (before && growth <= SMALL_GROWTH) ||
                          (growth <= LARGEST_ESSENTIAL && is_essential(db, key));
    if (!fits_disk(db, size, growth, may_use_margin))
        return grpc_fail(status, GRPC_RESOURCE_EXHAUSTED,
                         "sublet's store cannot write: " SQL_DISK_FULL);
    if (fits_quota(db, growth, may_use_margin))
        return true;
    grpc_fail(status, GRPC_RESOURCE_EXHAUSTED,
              "the cluster's storage quota is exceeded: its objects take %" PRId64 " of %" PRId64
              " MiB; delete some, or ask the administrator to raise store.quota",
              (db->now.live + MIB / 2) / MIB, quota->bytes / MIB);
    if (!quota->is_reached)
        log_warn("store: %s", status->text);
    quota->is_reached = true;
    return false;
}

static int64_t history_allowance(const struct db *db)
{
    if (db->lacks_room)
        return int_min(SHORT_HISTORY, db_free_disk(db) / 4);
    return db->quota.bytes ? db->quota.bytes / 2 : INT64_MAX;
}

/* What is compacted and not yet swept is on its way out already. */
bool quota_needs_compaction(const struct db *db)
{
    return db->now.stored - db->now.live > history_allowance(db) &&
           db->now.compacted < db->now.revision && db_is_swept(db);
}

void quota_compact(struct db *db)
{
    int64_t excess = db->now.stored - db->now.live - history_allowance(db) / 2;

    db_compact(db, int_max(db_revision_freeing(db, excess), db->now.compacted + 1));
}
