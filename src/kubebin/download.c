#include "kubebin/download.h"

#include "base/buf.h"
#include "base/text.h"

#include <curl/curl.h>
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
    size_t room;
    struct buf *text; /* receives the body, or else these two do: */
    FILE *file;
    EVP_MD_CTX *hash;
    const char *label; /* of the progress bar; NULL for none */
    int shown_percent;
};

static size_t on_bytes(char *bytes, size_t size UNUSED, size_t len, void *arg)
{
    struct transfer *transfer = arg;

    if (len > transfer->room)
        return 0;
    transfer->room -= len;
    if (transfer->text) {
        buf_add(transfer->text, bytes, len);
        return len;
    }
    return EVP_DigestUpdate(transfer->hash, bytes, len) ? fwrite(bytes, 1, len, transfer->file) : 0;
}

static int on_progress(void *arg, curl_off_t total, curl_off_t done, curl_off_t up_total UNUSED,
                       curl_off_t up_done UNUSED)
{
    struct transfer *transfer = arg;
    int percent = total > 0 && done <= total ? (int)(done * 100 / total) : 0;
    int width = (int)strlen(BAR);

    if (transfer->label && percent != transfer->shown_percent) {
        (void)fprintf(stderr, "\r%-24s [%-*.*s] %3d%% of %.0f MiB", transfer->label, width,
                      percent * width / 100, BAR, percent, (double)total / MIB);
        transfer->shown_percent = percent;
    }
    return *transfer->cancelled;
}

static bool get(const char *url, struct transfer *transfer, struct err *err)
{
    char detail[CURL_ERROR_SIZE] = "";
    CURL *curl = curl_easy_init();

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "sublet/" SUBLET_VERSION);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR,
                     text_starts(url, "http:") ? "http,https" : "https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 30L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 60L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);

    CURLcode result = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    if (transfer->shown_percent)
        (void)fputc('\n', stderr);
    return result == CURLE_OK || err_set(err, ERR_FAILED, "download %s: %s", strrchr(url, '/') + 1,
                                         *detail ? detail : curl_easy_strerror(result));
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

    if (!get(scratch_printf("%s.sha256", url),
             &(struct transfer){cancelled, MAX_CHECKSUM_SIZE, &checksum}, err))
        return false;

    FILE *file = fopen(path, "we");
    if (!file)
        return err_errno(err, "write %s", path);

    struct transfer transfer = {
        .cancelled = cancelled,
        .room = MAX_PROGRAM_SIZE,
        .file = file,
        .hash = EVP_MD_CTX_new(),
        .label = isatty(STDERR_FILENO) ? name : NULL,
    };
    EVP_DigestInit_ex(transfer.hash, EVP_sha256(), NULL);
    bool ok = get(url, &transfer, err) &&
              (matches(transfer.hash, buf_str(&checksum)) ||
               err_set(err, ERR_FAILED, "download %s: it does not match its checksum", name)) &&
              (!(fflush(file) || fsync(fileno(file))) || err_errno(err, "write %s", path));
    EVP_MD_CTX_free(transfer.hash);
    (void)fclose(file);
    return ok;
}
