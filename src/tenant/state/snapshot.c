#include "tenant/state/snapshot.h"

#include "base/clock.h"
#include "base/file.h"
#include "contract/pod_contract.h"
#include "net/grpc.h"
#include "store/bundle.h"
#include "tenant/pki/keyring.h"
#include "tenant/state/storage.h"

#include <string.h>
#include <unistd.h>

struct taking {
    const struct snapshot_source *source;
    const char *prefix;
    struct state *state;
    struct bundle_writer *bundle;
    size_t pages;
    struct contents contents;
};

static bool add_json(struct bundle_writer *bundle, const char *name, const json_t *value,
                     struct err *err)
{
    AUTO_BUF struct buf text = {0};

    buf_printf(&text, "%s\n", js_dump(value));
    return bundle_add(bundle, name, &text, err);
}

bool snapshot_image_keeps_data(const struct datadir *dir, const json_t *settings)
{
    AUTO_BUF struct buf image = {0};

    return file_read(datadir_path(dir, SNAPSHOT_IMAGE), PATH_MAX, &image, &(struct err){0}) &&
           js_is(settings, "image", buf_str(&image));
}

static bool add_manifest(const struct taking *taking, struct err *err)
{
    const struct datadir *dir = taking->source->dir;
    const char *settings = taking->source->settings_path;
    json_t *manifest = json_pack(
        "{si ss ss ss ss* sI sI}", "format", SNAPSHOT_FORMAT, "sublet", SUBLET_VERSION, "name",
        dir->name, "hostNamespace", dir->host_namespace, "kubeVersion", dir->kube_version,
        "revision", (json_int_t)taking->state->revision, "time", (json_int_t)clock_now());

    js_set(manifest, "settings",
           datadir_read_json(settings ? settings : datadir_path(dir, SNAPSHOT_SETTINGS)));
    if (snapshot_image_keeps_data(dir, js_get(manifest, "settings")))
        js_set(manifest, "imageKeepsData", json_true());
    return add_json(taking->bundle, SNAPSHOT_MANIFEST, manifest, err);
}

/* Other names are drafts of a renewal that is under way. */
static bool is_key_file(const char *name)
{
    return text_ends(name, ".crt") || text_ends(name, ".key") || text_ends(name, ".pem") ||
           text_eq(name, KEYRING_FILE);
}

static bool add_keys(const struct taking *taking, struct err *err)
{
    const struct snapshot_source *source = taking->source;
    const json_t *files =
        source->key_files ? source->key_files : datadir_read_keys(source->dir, is_key_file, err);

    JS_EACH_KEY (name, encoded, files) {
        struct buf content = {0};

        content.data = (char *)text_unbase64(js_str(encoded, ""), &content.len);
        if (!bundle_add(taking->bundle, scratch_printf(SNAPSHOT_PKI "%s", name), &content, err))
            return false;
    }
    return files != NULL;
}

/* Moves `from` past the page, and empties it after the last. */
static bool add_page(struct taking *taking, struct buf *from, struct err *err)
{
    SCRATCH;
    AUTO_BUF struct buf packed = {0};
    struct key_range all = state_keys_under(taking->prefix);
    struct key_range rest = {{from->len, (uint8_t *)from->data}, all.end};
    Snapshot__Page *page = taking->state->ops->read(taking->state, rest, err);

    if (!page)
        return err_wrap(err, "read the tenant's state");
    buf_free(from);
    if (!page->n_entries)
        return true;

    bytes_t last = page->entries[page->n_entries - 1]->kv->key;
    buf_add(from, last.data, last.len);
    buf_add_char(from, '\0');
    for (size_t i = 0; i < page->n_entries; i++) {
        bytes_t *key = &page->entries[i]->kv->key;

        *key = (bytes_t){key->len - all.key.len, key->data + all.key.len};
        contents_add(&taking->contents, page->entries[i]->kv);
    }
    grpc_pack(&page->base, &packed);
    return bundle_add(taking->bundle, scratch_printf(SNAPSHOT_STATE "%08zu", taking->pages++),
                      &packed, err);
}

static bool add_state(struct taking *taking, struct err *err)
{
    AUTO_BUF struct buf from = {0};

    buf_printf(&from, "%s/", taking->prefix);
    while (from.len)
        if (!add_page(taking, &from, err))
            return false;
    return taking->contents.keys ||
           err_set(err, ERR_NOT_FOUND, "the store holds nothing under %s/", taking->prefix);
}

static bool write_bundle(struct taking *taking, const char *file, struct err *err)
{
    taking->bundle = bundle_create(file, err);
    return taking->bundle && add_manifest(taking, err) && add_keys(taking, err) &&
           add_state(taking, err) && bundle_commit(taking->bundle, err);
}

bool snapshot_write(const struct snapshot_source *source, const char *file,
                    struct snapshot_summary *summary, struct err *err)
{
    struct taking taking = {
        .source = source,
        .prefix = js_str(source->storage, "prefix"),
        .state = storage_open_state(source->storage, datadir_path(source->dir, STATE_FILE), err),
        .contents = contents_new(),
    };
    bool ok = taking.state && write_bundle(&taking, file, err);

    if (ok)
        *summary = (struct snapshot_summary){scratch_strdup(source->dir->name), taking.contents,
                                             bundle_size(taking.bundle)};
    bundle_writer_free(taking.bundle);
    state_close(taking.state);
    return ok;
}

static const json_t *find_storage(const struct datadir *dir, const char *etcd_servers,
                                  struct err *err)
{
    json_t *storage = storage_of(dir, err);

    if (!storage || !etcd_servers)
        return storage;
    if (!storage_is_etcd(storage)) {
        err_set(err, ERR_INVALID,
                "the tenant in %s uses the built-in store; leave out --etcd-servers", dir->path);
        return NULL;
    }
    js_set_str(storage, "servers", etcd_servers);
    return storage;
}

bool snapshot_take(const struct snapshot_request *request, struct snapshot_summary *summary,
                   struct err *err)
{
    struct datadir dir;
    struct snapshot_source source = {&dir, .settings_path = request->settings_path};

    if (datadir_inspect(&dir, request->data_dir, err))
        source.storage = find_storage(&dir, request->etcd_servers, err);

    bool ok = source.storage && snapshot_write(&source, request->file, summary, err);
    datadir_close(&dir);
    return ok;
}

struct annotating {
    const json_t *fields;
    struct bundle_writer *bundle;
};

static bool copy_member(void *arg, const char *name, const struct buf *content, struct err *err)
{
    const struct annotating *annotating = arg;

    if (!text_eq(name, SNAPSHOT_MANIFEST))
        return bundle_add(annotating->bundle, name, content, err);
    return add_json(
        annotating->bundle, name,
        js_merge_patch(js_parse(buf_str(content), content->len, NULL), annotating->fields), err);
}

bool snapshot_annotate(const char *file, const json_t *fields, struct err *err)
{
    AUTO_FD int original = bundle_open(file, err);
    struct annotating annotating = {fields, original >= 0 ? bundle_create(file, err) : NULL};
    bool ok = annotating.bundle && bundle_read(original, copy_member, &annotating, err) &&
              bundle_commit(annotating.bundle, err);

    bundle_writer_free(annotating.bundle);
    return ok;
}

bool snapshot_keep_way_back(const char *data_dir, struct err *err)
{
    return access(scratch_printf("%s/%s", data_dir, POD_UPGRADE_SNAPSHOT), F_OK) ||
           file_replace(scratch_printf("%s/%s", data_dir, SNAPSHOT_UPGRADING), "", 0, 0600, err);
}
