#include "kubebin/download.h"

#include "base/buf.h"
#include "base/text.h"
#include "net/get.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define BAR "=============================="

enum {
    MAX_CHECKSUM_SIZE = 1024,
    MAX_PROGRAM_SIZE = 1024 * 1024 * 1024,
    MIB = 1024 * 1024,
};

struct transfer {
    const atomic_bool *cancelled;
    FILE *file;
    EVP_MD_CTX *hash;
    const char *label; /* of the progress bar; NULL for none */
    int shown_percent;
};

static bool on_bytes(void *arg, const char *bytes, size_t len)
{
    const struct transfer *transfer = arg;

    return EVP_DigestUpdate(transfer->hash, bytes, len) &&
           fwrite(bytes, 1, len, transfer->file) == len;
}

static bool on_progress(void *arg, int64_t done, int64_t total)
{
    struct transfer *transfer = arg;
    int percent = total > 0 && done <= total ? (int)(done * 100 / total) : 0;
    int width = (int)strlen(BAR);

    if (transfer->label && percent != transfer->shown_percent) {
        (void)fprintf(stderr, "\r%-24s [%-*.*s] %3d%% of %.0f MiB", transfer->label, width,
                      percent * width / 100, BAR, percent, (double)total / MIB);
        transfer->shown_percent = percent;
    }
    return !*transfer->cancelled;
}

/* Into `text`, or else into the transfer's file. */
static bool get(const char *url, struct buf *text, struct transfer *transfer, struct err *err)
{
    bool ok = http_get((struct http_get){url, text ? MAX_CHECKSUM_SIZE : MAX_PROGRAM_SIZE, text,
                                         on_bytes, on_progress, transfer},
                       err);

    if (transfer->shown_percent)
        (void)fputc('\n', stderr);
    return ok || err_wrap(err, "download %s", strrchr(url, '/') + 1);
}

static bool matches(EVP_MD_CTX *hash, const char *checksum)
{
    AUTO_BUF struct buf hex = {0};
    unsigned char digest[SHA256_DIGEST_LENGTH];

    if (!EVP_DigestFinal_ex(hash, digest, NULL))
        return false;
    for (size_t i = 0; i < sizeof digest; i++)
        buf_printf(&hex, "%02x", digest[i]);
    return !strncasecmp(buf_str(&hex), checksum, hex.len);
}

bool download_verified(const char *url, const char *path, const atomic_bool *cancelled,
                       struct err *err)
{
    const char *name = strrchr(url, '/') + 1;
    AUTO_BUF struct buf checksum = {0};

    if (!get(scratch_printf("%s.sha256", url), &checksum, &(struct transfer){cancelled}, err))
        return false;

    FILE *file = fopen(path, "we");
    if (!file)
        return err_errno(err, "write %s", path);

    struct transfer transfer = {
        .cancelled = cancelled,
        .file = file,
        .hash = EVP_MD_CTX_new(),
        .label = isatty(STDERR_FILENO) ? name : NULL,
    };
    EVP_DigestInit_ex(transfer.hash, EVP_sha256(), NULL);
    bool ok = get(url, NULL, &transfer, err) &&
              (matches(transfer.hash, buf_str(&checksum)) ||
               err_set(err, ERR_FAILED, "download %s: it does not match its checksum", name)) &&
              (!(fflush(file) || fsync(fileno(file))) || err_errno(err, "write %s", path));
    EVP_MD_CTX_free(transfer.hash);
    (void)fclose(file);
    return ok;
}
