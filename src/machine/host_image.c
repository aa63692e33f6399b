#include "machine/host_image.h"

#include "base/file.h"
#include "kubebin/install.h"
#include "proc/process.h"
#include "store/libarchive.h"

#include <openssl/sha.h>
#include <string.h>

#define IDLE "trap 'exit 0' TERM INT; sleep 2147483647 & wait"

enum {
    MAX_BUSYBOX = 32 << 20
};

static la_ssize_t take_bytes(struct archive *tar UNUSED, void *out, const void *bytes, size_t len)
{
    buf_add(out, bytes, len);
    return (la_ssize_t)len;
}

/* It writes to memory, which cannot fail. */
static struct archive *begin_tar(struct buf *out)
{
    struct archive *tar = libarchive.archive_write_new();

    libarchive.archive_write_set_format_ustar(tar);
    libarchive.archive_write_open(tar, out, NULL, take_bytes, NULL);
    return tar;
}

/* For a link, `bytes` is its target. */
static void add(struct archive *tar, const char *name, mode_t mode, const char *bytes, size_t len)
{
    struct archive_entry *entry = libarchive.archive_entry_new();

    libarchive.archive_entry_set_pathname(entry, name);
    libarchive.archive_entry_set_mode(entry, mode);
    libarchive.archive_entry_set_size(entry, (la_int64_t)len);
    if (S_ISLNK(mode))
        libarchive.archive_entry_set_symlink(entry, bytes);
    libarchive.archive_write_header(tar, entry);
    if (len)
        libarchive.archive_write_data(tar, bytes, len);
    libarchive.archive_entry_free(entry);
}

static void pack_layer(const struct buf *busybox, const char *applets, struct buf *layer)
{
    struct archive *tar = begin_tar(layer);

    add(tar, "bin", S_IFDIR | 0755, NULL, 0);
    add(tar, "etc", S_IFDIR | 0755, NULL, 0);
    add(tar, "tmp", S_IFDIR | 01777, NULL, 0);
    add(tar, "bin/busybox", S_IFREG | 0755, busybox->data, busybox->len);
    for (const char *name; (name = text_next(&applets, '\n'));)
        if (!text_eq(name, "busybox"))
            add(tar, scratch_printf("bin/%s", name), S_IFLNK | 0777, "busybox", 0);
    libarchive.archive_write_free(tar);
}

static const char *describe(const struct buf *layer)
{
    AUTO_BUF struct buf id = {0};
    unsigned char digest[SHA256_DIGEST_LENGTH];

    SHA256((const unsigned char *)layer->data, layer->len, digest);
    buf_add_str(&id, "sha256:");
    for (size_t i = 0; i < sizeof digest; i++)
        buf_printf(&id, "%02x", digest[i]);
    return js_dump(json_pack("{ss ss s{s[s] s[sss]} s{ss s[s]}}", "architecture", ARCHITECTURE,
                             "os", "linux", "config", "Env", "PATH=/bin", "Cmd", "sh", "-c", IDLE,
                             "rootfs", "type", "layers", "diff_ids", buf_str(&id)));
}

bool host_image_write(const char *busybox, const char *path, struct err *err)
{
    static const char manifest[] = "[{\"Config\":\"config.json\",\"RepoTags\":[\"" HOST_IMAGE
                                   "\"],\"Layers\":[\"layer.tar\"]}]";
    const char *applets = process_output(COMMAND(busybox, "--list"), err);
    AUTO_BUF struct buf program = {0};
    AUTO_BUF struct buf layer = {0};
    AUTO_BUF struct buf image = {0};

    if (!applets || !libarchive_load(err) || !file_read(busybox, MAX_BUSYBOX, &program, err))
        return false;
    pack_layer(&program, applets, &layer);

    const char *config = describe(&layer);
    struct archive *tar = begin_tar(&image);
    add(tar, "manifest.json", S_IFREG | 0644, manifest, strlen(manifest));
    add(tar, "config.json", S_IFREG | 0644, config, strlen(config));
    add(tar, "layer.tar", S_IFREG | 0644, layer.data, layer.len);
    libarchive.archive_write_free(tar);
    return file_replace(path, image.data, image.len, 0600, err);
}

const char *host_image_full_name(const char *name)
{
    const char *first = scratch_strndup(name, strcspn(name, "/"));
    bool has_registry = strchr(name, '/') && (strpbrk(first, ".:") || text_eq(first, "localhost"));
    const char *path = has_registry ? name + strlen(first) + 1 : name;
    const char *registry = has_registry ? first : "docker.io";

    return scratch_printf("%s/%s%s%s", registry,
                          text_eq(registry, "docker.io") && !strchr(path, '/') ? "library/" : "",
                          path, strpbrk(path, ":@") ? "" : ":latest");
}
