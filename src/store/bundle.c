#include "store/bundle.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "store/libarchive.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCK_SIZE = 16384,
    MAX_MEMBER_SIZE = 256 << 20,
};

struct trailer {
    uint8_t frame[8]; /* a skippable frame's magic number and length */
    uint8_t digest[SHA256_DIGEST_LENGTH];
};

static const struct trailer blank_trailer = {{0x5b, 0x2a, 0x4d, 0x18, SHA256_DIGEST_LENGTH}};

struct bundle_writer {
    struct archive *archive;
    char *path, *draft; /* no draft while it only measures */
    int fd;
    int64_t size;
};

/* The trailer that belongs after the first `len` bytes. */
static bool make_trailer(int fd, off_t len, struct trailer *trailer)
{
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool ok = hash && EVP_DigestInit(hash, EVP_sha256());
    char block[BLOCK_SIZE];

    for (off_t at = 0; ok && at < len;) {
        ssize_t got = pread(fd, block, len - at < BLOCK_SIZE ? len - at : BLOCK_SIZE, at);

        ok = got > 0 && EVP_DigestUpdate(hash, block, got);
        at += got;
    }
    *trailer = blank_trailer;
    ok = ok && EVP_DigestFinal(hash, trailer->digest, NULL);
    EVP_MD_CTX_free(hash);
    return ok;
}

static const char *failure_of(struct archive *archive)
{
    const char *text = libarchive.archive_error_string(archive);

    return text ? text : "unknown error";
}

static bool write_failed(const struct bundle_writer *writer, struct err *err)
{
    int cause = libarchive.archive_errno(writer->archive);

    return err_set(err, ERR_FAILED, "write %s: %s", writer->path,
                   cause > 0 ? strerror(cause) : failure_of(writer->archive));
}

static bool start_archive(struct bundle_writer *writer, struct err *err)
{
    struct stat status;

    /* The rename would replace a device or a link, rather than write to it. */
    if (writer->draft && lstat(writer->path, &status) == 0 && !S_ISREG(status.st_mode))
        return err_set(err, ERR_INVALID, "%s is not a regular file", writer->path);
    writer->fd = writer->draft ? mkostemp(writer->draft, O_CLOEXEC)
                               : open(writer->path, O_WRONLY | O_CLOEXEC);
    if (writer->fd < 0)
        return err_errno(err, "write %s", writer->path);
    if (libarchive.archive_write_add_filter_zstd(writer->archive) ||
        libarchive.archive_write_set_format_ustar(writer->archive) ||
        libarchive.archive_write_set_bytes_in_last_block(writer->archive, 1) ||
        libarchive.archive_write_open_fd(writer->archive, writer->fd))
        return write_failed(writer, err);
    return true;
}

struct bundle_writer *bundle_create(const char *path, struct err *err)
{
    if (!libarchive_load(err))
        return NULL;

    struct bundle_writer *writer =
        NEW_WITH(struct bundle_writer, libarchive.archive_write_new(),
                 xstrdup(path ? path : "/dev/null"), path ? xprintf("%s.XXXXXX", path) : NULL, -1);

    if (start_archive(writer, err))
        return writer;
    bundle_writer_free(writer);
    return NULL;
}

bool bundle_add(struct bundle_writer *writer, const char *name, const struct buf *content,
                struct err *err)
{
    if (content->len > MAX_MEMBER_SIZE)
        return err_set(err, ERR_INVALID, "%s is larger than the limit of %d bytes", name,
                       MAX_MEMBER_SIZE);

    struct archive_entry *entry = libarchive.archive_entry_new();
    libarchive.archive_entry_set_pathname(entry, name);
    libarchive.archive_entry_set_mode(entry, AE_IFREG | 0600);
    libarchive.archive_entry_set_size(entry, (la_int64_t)content->len);
    libarchive.archive_entry_set_mtime(entry, clock_now() / SECOND, 0);

    bool ok = !libarchive.archive_write_header(writer->archive, entry) &&
              libarchive.archive_write_data(writer->archive, buf_str(content), content->len) ==
                  (la_ssize_t)content->len;
    libarchive.archive_entry_free(entry);
    return ok || write_failed(writer, err);
}

bool bundle_commit(struct bundle_writer *writer, struct err *err)
{
    struct trailer trailer;

    if (libarchive.archive_write_close(writer->archive))
        return write_failed(writer, err);
    writer->size = libarchive.archive_filter_bytes(writer->archive, -1) + (int64_t)sizeof trailer;
    if (!writer->draft)
        return true;
    if (!make_trailer(writer->fd, lseek(writer->fd, 0, SEEK_END), &trailer))
        return err_errno(err, "read back %s", writer->path);
    errno = ENOSPC; /* what a short write means */
    if (write(writer->fd, &trailer, sizeof trailer) != sizeof trailer || fsync(writer->fd))
        return err_errno(err, "write %s", writer->path);
    return file_move(writer->draft, writer->path, err);
}

int64_t bundle_size(const struct bundle_writer *writer)
{
    return writer->size;
}

void bundle_writer_free(struct bundle_writer *writer)
{
    if (!writer)
        return;
    libarchive.archive_write_free(writer->archive);
    file_close(&writer->fd);
    if (writer->fd >= 0 && writer->draft)
        unlink(writer->draft);
    free(writer->path);
    free(writer->draft);
    free(writer);
}

static bool verify(int fd, const char *path, struct err *err)
{
    struct trailer found, wanted;
    struct stat status;

    if (fstat(fd, &status) || !S_ISREG(status.st_mode))
        return err_set(err, ERR_INVALID, "%s is not a regular file", path);

    off_t len = status.st_size - (off_t)sizeof found;
    if (len <= 0 || pread(fd, &found, sizeof found, len) != sizeof found ||
        memcmp(found.frame, blank_trailer.frame, sizeof found.frame) != 0)
        return err_set(err, ERR_INVALID, "%s is truncated, or is not a sublet snapshot", path);
    if (!make_trailer(fd, len, &wanted))
        return err_errno(err, "read %s", path);
    return memcmp(&found, &wanted, sizeof found) == 0 ||
           err_set(err, ERR_INVALID, "%s is damaged or was altered: its checksum does not match",
                   path);
}

int bundle_open(const char *path, struct err *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0) {
        err_errno(err, "read %s", path);
    } else if (!verify(fd, path, err)) {
        close(fd);
        return -1;
    }
    return fd;
}

static bool read_failed(struct archive *archive, struct err *err)
{
    return err_set(err, ERR_INVALID, "unpack the snapshot: %s", failure_of(archive));
}

static bool read_member(struct archive *archive, struct archive_entry *entry, struct buf *content,
                        struct err *err)
{
    char block[BLOCK_SIZE];
    la_ssize_t got;

    if (!libarchive.archive_entry_pathname(entry) ||
        libarchive.archive_entry_filetype(entry) != AE_IFREG ||
        libarchive.archive_entry_size(entry) > MAX_MEMBER_SIZE)
        return err_set(err, ERR_INVALID, "the snapshot holds a special or oversized file");
    while ((got = libarchive.archive_read_data(archive, block, sizeof block)) > 0)
        buf_add(content, block, got);
    return got == 0 || read_failed(archive, err);
}

static bool visit_members(struct archive *archive, bundle_visit_fn *visit, void *arg,
                          struct err *err)
{
    struct archive_entry *entry;
    int result;

    while ((result = libarchive.archive_read_next_header(archive, &entry)) == ARCHIVE_OK) {
        AUTO_BUF struct buf content = {0};
        SCRATCH;

        if (!read_member(archive, entry, &content, err) ||
            !visit(arg, libarchive.archive_entry_pathname(entry), &content, err))
            return false;
    }
    return result == ARCHIVE_EOF || read_failed(archive, err);
}

bool bundle_read(int fd, bundle_visit_fn *visit, void *arg, struct err *err)
{
    if (!libarchive_load(err))
        return false;

    struct archive *archive = libarchive.archive_read_new();
    bool ok = lseek(fd, 0, SEEK_SET) || libarchive.archive_read_support_filter_zstd(archive) ||
                      libarchive.archive_read_support_format_tar(archive) ||
                      libarchive.archive_read_open_fd(archive, fd, BLOCK_SIZE)
                  ? read_failed(archive, err)
                  : visit_members(archive, visit, arg, err);

    libarchive.archive_read_free(archive);
    return ok;
}
