#include "tenant/state/snapshot.h"

#include "base/file.h"
#include "net/grpc.h"
#include "store/bundle.h"

#include <string.h>
#include <unistd.h>

struct inspection {
    struct snapshot_summary *summary;
    struct buf last_key;
};

static bool malformed(const char *name, struct err *err)
{
    return err_set(err, ERR_INVALID, "the snapshot's %s is malformed", name);
}

static bool read_manifest(struct snapshot_summary *summary, const struct buf *content,
                          struct err *err)
{
    SCRATCH_IN(summary->contents.arena);
    const json_t *manifest = js_parse(buf_str(content), content->len, NULL);
    int64_t revision = js_int(manifest, "revision");

    if (js_int(manifest, "format") > SNAPSHOT_FORMAT)
        return err_set(err, ERR_INVALID, "the snapshot is from a newer sublet; upgrade sublet");
    if (js_int(manifest, "format") != SNAPSHOT_FORMAT || !*js_str(manifest, "name") ||
        !*js_str(manifest, "hostNamespace") || revision < 1 || revision > INT64_MAX / 2 ||
        js_int(manifest, "time") < 0)
        return malformed(SNAPSHOT_MANIFEST, err);
    summary->manifest = manifest;
    summary->name = js_str(manifest, "name");
    return true;
}

static bool read_key_file(struct snapshot_summary *summary, const char *name,
                          const struct buf *content)
{
    SCRATCH_IN(summary->contents.arena);

    return *name && *name != '.' && !strchr(name, '/') &&
           content->len <= SNAPSHOT_MAX_KEY_FILE_SIZE &&
           !json_object_set(summary->key_files, name,
                            js_string(text_base64(buf_str(content), content->len)));
}

Snapshot__Page *snapshot_page(const char *name, const struct buf *content)
{
    return text_starts(name, SNAPSHOT_STATE)
               ? grpc_unpack(&snapshot__page__descriptor, content->data, content->len)
               : NULL;
}

static bool check_entry(struct inspection *inspection, const Snapshot__Entry *entry)
{
    const Etcd__KeyValue *kv = entry->kv;
    struct buf *last = &inspection->last_key;

    if (!kv || kv->version < 1 || kv->mod_revision < 1 ||
        kv->mod_revision > js_int(inspection->summary->manifest, "revision") ||
        (kv->lease && entry->expiry <= 0) ||
        bytes_compare(kv->key, (bytes_t){last->len, (uint8_t *)last->data}) <= 0)
        return false;
    buf_truncate(last, 0);
    buf_add(last, kv->key.data, kv->key.len);
    contents_add(&inspection->summary->contents, kv);
    return true;
}

static bool check_member(void *arg, const char *name, const struct buf *content, struct err *err)
{
    struct inspection *inspection = arg;
    struct snapshot_summary *summary = inspection->summary;

    if (!summary->manifest)
        return text_eq(name, SNAPSHOT_MANIFEST) ? read_manifest(summary, content, err)
                                                : malformed(SNAPSHOT_MANIFEST, err);
    if (text_starts(name, SNAPSHOT_PKI))
        return read_key_file(summary, name + strlen(SNAPSHOT_PKI), content) || malformed(name, err);

    const Snapshot__Page *page = snapshot_page(name, content);
    for (size_t i = 0; page && i < page->n_entries; i++)
        if (!check_entry(inspection, page->entries[i]))
            return malformed(name, err);
    return page || malformed(name, err);
}

bool snapshot_inspect_bundle(int bundle, struct snapshot_summary *summary, struct err *err)
{
    struct inspection inspection = {summary};

    *summary = (struct snapshot_summary){
        .contents = contents_new(), .size = lseek(bundle, 0, SEEK_END), .key_files = json_object()};

    bool ok = bundle_read(bundle, check_member, &inspection, err);
    buf_free(&inspection.last_key);
    return ok &&
           (summary->contents.keys || err_set(err, ERR_INVALID, "the snapshot holds no state"));
}

bool snapshot_inspect(const char *file, struct snapshot_summary *summary, struct err *err)
{
    AUTO_FD int bundle = bundle_open(file, err);

    return bundle >= 0 && snapshot_inspect_bundle(bundle, summary, err);
}

bool snapshot_check_servable(const struct snapshot_summary *summary, bool as_clone, struct err *err)
{
    const struct clone *clone = &summary->contents.clone;

    if (clone->needs_own_key && !json_object_get(summary->key_files, OWN_KEY_FILE))
        return err_set(err, ERR_INVALID,
                       "the snapshot's Secrets are encrypted, and it lacks their key, " SNAPSHOT_PKI
                           OWN_KEY_FILE "; use another snapshot");
    return !as_clone || *clone->old_uid ||
           err_set(err, ERR_INVALID,
                   "cannot clone: the snapshot's namespace kube-system is missing or encrypted");
}
