/* libcurl signs the requests. Its version 7.88 signs the path and the query just as they are given,
 * and knows no body's hash. So both are put in their canonical form here, and the hash is a header.
 */
#include "backup/s3.h"

#include "base/buf.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/int.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOT_S3 "the answer is not S3's; check AWS_ENDPOINT_URL in %s"

enum {
    ATTEMPTS = 3,
    MAX_REPLY_SIZE = 16 << 20,
    MAX_SHOWN = 300,
    PART_SIZE = 64 << 20,
    MAX_PARTS = 10000,
    STATUS_OK = 200,
    STATUS_REDIRECT = 300,
    STATUS_SERVER_ERROR = 500,
};

struct call {
    const struct s3_access *access;
    const char *method, *address;
    int upload, download; /* files, or -1 */
    int64_t upload_start, upload_size;
    const char *sha256, *md5; /* of the upload */
    const char *xml;          /* the body of a POST */
    const char **etag;        /* gets the reply's, if it is wanted */

    CURL *curl;
    int64_t sent;
    struct buf reply;
    int file_error;
};

static const char *bucket_of(const char *url)
{
    url += strlen(S3_SCHEME);
    return scratch_strndup(url, strcspn(url, "/"));
}

static const char *key_of(const char *url)
{
    const char *slash = strchr(url + strlen(S3_SCHEME), '/');

    return slash ? slash + 1 : "";
}

const char *s3_address(const struct s3_access *access, const char *url)
{
    const char *bucket = bucket_of(url);
    const char *path = text_replace(text_url_escape(key_of(url)), "%2F", "/");
    const char *aws = scratch_printf("s3.%s.amazonaws.com%s", access->region,
                                     text_starts(access->region, "cn-") ? ".cn" : "");

    /* AWS's certificate covers no name with a further dot. */
    if (!access->endpoint && !strchr(bucket, '.'))
        return scratch_printf("https://%s.%s/%s", bucket, aws, path);
    return scratch_printf("%s/%s%s%s",
                          access->endpoint ? access->endpoint : scratch_printf("https://%s", aws),
                          bucket, *path ? "/" : "", path);
}

static const char *unescape_xml(const char *text)
{
    static const char *const entities[][2] = {
        {"&lt;", "<"},   {"&gt;", ">"},  {"&quot;", "\""}, {"&#34;", "\""},
        {"&apos;", "'"}, {"&#39;", "'"}, {"&amp;", "&"},
    };

    for (size_t i = 0; i < COUNT(entities); i++)
        text = text_replace(text, entities[i][0], entities[i][1]);
    return text;
}

/* The content of the next such element, past which `*rest` moves; or NULL. S3's have no attributes.
 */
static const char *next_element(const char **rest, const char *name)
{
    const char *start = strstr(*rest, scratch_printf("<%s>", name));
    const char *end = start ? strstr(start, scratch_printf("</%s>", name)) : NULL;

    if (!end)
        return NULL;
    start += strlen(name) + 2;
    *rest = end;
    return scratch_strndup(start, (size_t)(end - start));
}

static const char *element_text(const char *xml, const char *name)
{
    const char *content = next_element(&xml, name);

    return unescape_xml(content ? content : "");
}

static long status_of(const struct call *call)
{
    long status = 0;

    curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_bytes(const char *bytes, size_t size UNUSED, size_t len, void *arg)
{
    struct call *call = arg;

    if (call->download < 0 || status_of(call) != STATUS_OK) {
        buf_add(&call->reply, bytes, len);
        return call->reply.len > MAX_REPLY_SIZE ? 0 : len;
    }
    if (file_write_all(call->download, bytes, len))
        return len;
    call->file_error = errno;
    return 0;
}

/* The bytes of the upload that follow its first `done`. */
static ssize_t read_upload(const struct call *call, int64_t done, void *bytes, size_t len)
{
    return pread(call->upload, bytes, (size_t)int_min((int64_t)len, call->upload_size - done),
                 call->upload_start + done);
}

static size_t on_room(char *bytes, size_t size UNUSED, size_t len, void *arg)
{
    struct call *call = arg;
    ssize_t got = read_upload(call, call->sent, bytes, len);

    if (got < 0)
        call->file_error = errno;
    else
        call->sent += got;
    return got < 0 ? CURL_READFUNC_ABORT : (size_t)got;
}

static struct curl_slist *make_headers(const struct call *call)
{
    struct curl_slist *headers = curl_slist_append(
        NULL,
        scratch_printf("x-amz-content-sha256: %s",
                       call->sha256 ? call->sha256 : digest_sha256(call->xml ? call->xml : "")));

    if (call->xml)
        headers = curl_slist_append(headers, "Content-Type: application/xml");
    /* Some servers compare only this one with the body, and a locked bucket demands it. */
    if (call->md5)
        headers = curl_slist_append(headers, scratch_printf("Content-MD5: %s", call->md5));
    if (call->access->token)
        headers = curl_slist_append(
            headers, scratch_printf("x-amz-security-token: %s", call->access->token));
    return headers;
}

static void set_access(CURL *curl, const struct s3_access *access)
{
    const char *ca_file = access->ca_file ? access->ca_file : getenv("SSL_CERT_FILE");

    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, scratch_printf("aws:amz:%s:s3", access->region));
    curl_easy_setopt(curl, CURLOPT_USERNAME, access->key_id);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, access->secret_key);
    if (access->ca_pem)
        curl_easy_setopt(
            curl, CURLOPT_CAINFO_BLOB,
            &((struct curl_blob){(void *)access->ca_pem, strlen(access->ca_pem), CURL_BLOB_COPY}));
    else if (ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
}

static void set_options(struct call *call)
{
    CURL *curl = call->curl;

    set_access(curl, call->access);
    curl_easy_setopt(curl, CURLOPT_URL, call->address);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "sublet/" SUBLET_VERSION);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 30L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 60L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, call);
    if (call->xml)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call->xml);
    if (call->upload < 0)
        return;
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)call->upload_size);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_room);
    curl_easy_setopt(curl, CURLOPT_READDATA, call);
}

static bool explain_transfer(const struct call *call, CURLcode result, const char *detail,
                             struct err *err)
{
    const char *cause = *detail ? detail : curl_easy_strerror(result);

    if (call->file_error)
        return err_set(err, ERR_FAILED, "its temporary file: %s", strerror(call->file_error));
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        return err_set(err, ERR_INVALID,
                       "%s; give the server's CA in AWS_CA_BUNDLE, or as ca.crt in the Secret",
                       cause);
    if (result == CURLE_SEND_ERROR || result == CURLE_RECV_ERROR || result == CURLE_GOT_NOTHING ||
        result == CURLE_PARTIAL_FILE || result == CURLE_HTTP2_STREAM)
        return err_set(err, ERR_RETRY, "the connection was cut: %s", cause);
    /* libcurl would quote it, password and all. */
    return err_set(err, ERR_RETRY, "cannot reach the server: %s",
                   strstr(cause, "Unsupported proxy") ? "the proxy's URL is not valid" : cause);
}

static const char *remedy(const struct call *call, long status, const char *code)
{
    const char *origin = call->access->origin;

    if (text_among(code, "PermanentRedirect AuthorizationHeaderMalformed"))
        return scratch_printf("; check AWS_REGION in %s", origin);
    if (status == STATUS_UNAUTHORIZED || text_ends(code, "Token") ||
        (status == STATUS_FORBIDDEN && !strstr(code, "Quota")))
        return scratch_printf("; check the credentials in %s, and their rights", origin);
    if (!*code && status < STATUS_SERVER_ERROR)
        return scratch_printf("; check AWS_ENDPOINT_URL in %s", origin);
    /* SeaweedFS tells no more than that it failed. */
    return (call->upload >= 0 || call->xml) &&
                   (status >= STATUS_SERVER_ERROR || strstr(code, "Quota"))
               ? "; check whether the bucket is full"
               : "";
}

/* Only the code and the message are shown: the rest of a reply may repeat the session's token. */
static bool explain_reply(const struct call *call, long status, struct err *err)
{
    const char *code = text_cut(element_text(buf_str(&call->reply), "Code"), MAX_SHOWN);
    const char *message = text_cut(element_text(buf_str(&call->reply), "Message"), MAX_SHOWN);

    return err_set(err,
                   status == STATUS_NOT_FOUND      ? ERR_NOT_FOUND
                   : status >= STATUS_SERVER_ERROR ? ERR_RETRY
                                                   : ERR_FAILED,
                   "the server answered %ld%s%s", status,
                   *code ? scratch_printf(" %s (%s)", code, message) : "",
                   remedy(call, status, code));
}

static bool attempt(struct call *call, struct err *err)
{
    char detail[CURL_ERROR_SIZE] = "";
    int file = call->download;
    struct curl_header *etag;

    buf_free(&call->reply);
    call->sent = 0;
    if (file >= 0 && (lseek(file, 0, SEEK_SET) || ftruncate(file, 0)))
        return err_errno(err, "its temporary file");

    struct curl_slist *headers = make_headers(call);
    call->curl = curl_easy_init();
    set_options(call);
    curl_easy_setopt(call->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(call->curl, CURLOPT_ERRORBUFFER, detail);

    CURLcode result = curl_easy_perform(call->curl);
    long status = status_of(call);
    if (call->etag && !curl_easy_header(call->curl, "ETag", 0, CURLH_HEADER, -1, &etag))
        *call->etag = scratch_strdup(etag->value);
    curl_easy_cleanup(call->curl);
    curl_slist_free_all(headers);
    /* S3 answers 200 before it joins an object's parts, and that can still fail. */
    if (call->xml && status == STATUS_OK && strstr(buf_str(&call->reply), "<Error>"))
        status = STATUS_SERVER_ERROR;
    /* A server may refuse an upload and hang up before its end. */
    if (status >= STATUS_REDIRECT)
        return explain_reply(call, status, err);
    return result == CURLE_OK || explain_transfer(call, result, detail, err);
}

/* The reply, in scratch memory, or NULL. */
static const char *perform(struct call call, struct err *err)
{
    bool ok;

    for (unsigned done = 1;
         !(ok = attempt(&call, err)) && err->kind == ERR_RETRY && done < ATTEMPTS; done++)
        sleep(done);

    const char *reply = ok ? buf_scratch(&call.reply) : NULL;
    buf_free(&call.reply);
    return reply;
}

static bool hash_upload(struct call *call)
{
    EVP_MD_CTX *sha256 = EVP_MD_CTX_new(), *md5 = EVP_MD_CTX_new();
    bool ok = EVP_DigestInit(sha256, EVP_sha256()) && EVP_DigestInit(md5, EVP_md5());
    uint8_t block[16 << 10];
    unsigned len = 0;
    ssize_t got = 0;

    for (int64_t done = 0; ok && (got = read_upload(call, done, block, sizeof block)) > 0;
         done += got)
        ok = EVP_DigestUpdate(sha256, block, got) && EVP_DigestUpdate(md5, block, got);
    ok = ok && !got && EVP_DigestFinal(md5, block, &len);
    call->md5 = text_base64(block, len);
    ok = ok && EVP_DigestFinal(sha256, block, &len);
    call->sha256 = "";
    for (unsigned i = 0; i < len; i++)
        call->sha256 = scratch_printf("%s%02x", call->sha256, block[i]);
    EVP_MD_CTX_free(sha256);
    EVP_MD_CTX_free(md5);
    return ok;
}

static bool upload(struct call call, struct err *err)
{
    return hash_upload(&call) ? perform(call, err) != NULL : err_errno(err, "its temporary file");
}

/* The document that joins them, or NULL. `id` is escaped. */
static const char *upload_parts(const struct call *whole, const char *id, struct err *err)
{
    int64_t size = int_max(PART_SIZE, whole->upload_size / MAX_PARTS + 1);
    AUTO_BUF struct buf parts = {0};

    for (int number = 1; (number - 1) * size < whole->upload_size; number++) {
        struct call part = *whole;
        const char *etag = "";

        part.address = scratch_printf("%s?partNumber=%d&uploadId=%s", whole->address, number, id);
        part.upload_start = (number - 1) * size;
        part.upload_size = int_min(size, whole->upload_size - part.upload_start);
        part.etag = &etag;
        if (!upload(part, err))
            return NULL;
        buf_printf(&parts, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>", number,
                   text_replace(text_replace(etag, "&", "&amp;"), "<", "&lt;"));
    }
    return scratch_printf("<CompleteMultipartUpload>%s</CompleteMultipartUpload>", buf_str(&parts));
}

/* `element` is one that the reply must have. Returns its text, or NULL. */
static const char *post(const struct s3_access *access, const char *address, const char *xml,
                        const char *element, struct err *err)
{
    const char *reply = perform((struct call){access, "POST", address, -1, -1, .xml = xml}, err);

    if (reply && !*element_text(reply, element))
        return err_null(err, ERR_FAILED, NOT_S3, access->origin);
    return reply ? element_text(reply, element) : NULL;
}

static bool upload_in_parts(const struct call *whole, struct err *err)
{
    const char *id =
        post(whole->access, scratch_printf("%s?uploads=", whole->address), "", "UploadId", err);

    if (!id)
        return false;
    id = text_url_escape(id);

    const char *address = scratch_printf("%s?uploadId=%s", whole->address, id);
    const char *parts = upload_parts(whole, id, err);
    if (parts && post(whole->access, address, parts, "ETag", err))
        return true;
    /* The parts would take room, and no listing of objects shows them. */
    perform((struct call){whole->access, "DELETE", address, -1, -1}, &(struct err){0});
    return false;
}

bool s3_put(const struct s3_access *access, const char *url, const char *file, struct err *err)
{
    AUTO_FD int fd = open(file, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return err_errno(err, "read %s", file);

    const struct call call = {access, "PUT", s3_address(access, url), fd, -1, 0, status.st_size};
    return (call.upload_size > PART_SIZE ? upload_in_parts(&call, err) : upload(call, err)) ||
           err_wrap(err, "upload %s", url);
}

bool s3_get(const struct s3_access *access, const char *url, const char *file, struct err *err)
{
    AUTO_FD int fd = open(file, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return err_errno(err, "write %s", file);
    return perform((struct call){access, "GET", s3_address(access, url), -1, fd}, err) ||
           err_wrap(err, "download %s", url);
}

bool s3_delete(const struct s3_access *access, const char *url, struct err *err)
{
    return perform((struct call){access, "DELETE", s3_address(access, url), -1, -1}, err) ||
           err->kind == ERR_NOT_FOUND || err_wrap(err, "delete %s", url);
}

static const char *list_page(const struct s3_access *access, const char *url, const char *token,
                             struct err *err)
{
    const char *address = scratch_printf(
        "%s?%slist-type=2&prefix=%s",
        s3_address(access, scratch_printf(S3_SCHEME "%s", bucket_of(url))),
        *token ? scratch_printf("continuation-token=%s&", text_url_escape(token)) : "",
        text_url_escape(key_of(url)));
    const char *page = perform((struct call){access, "GET", address, -1, -1}, err);

    if (!page || strstr(page, "</ListBucketResult>"))
        return page;
    return err_null(err, ERR_FAILED, NOT_S3, access->origin);
}

json_t *s3_list(const struct s3_access *access, const char *url, struct err *err)
{
    json_t *objects = json_array(), *tokens = json_object();
    const char *token = "";

    do {
        const char *page = list_page(access, url, token, err);

        if (!page) {
            err_wrap(err, "list %s", url);
            return NULL;
        }
        token = element_text(page, "NextContinuationToken");
        if (json_object_get(tokens, token)) {
            err_set(err, ERR_FAILED, "list %s: the server repeats a page", url);
            return NULL;
        }
        json_object_set(tokens, token, json_true());
        for (const char *entry; (entry = next_element(&page, "Contents"));) {
            const char *key = element_text(entry, "Key");
            int64_t size = 0;

            text_to_int(element_text(entry, "Size"), &size);
            json_array_append(objects, json_pack("{so sI}", "url",
                                                 js_string(scratch_printf(S3_SCHEME "%s/%s",
                                                                          bucket_of(url), key)),
                                                 "size", (json_int_t)size));
        }
    } while (*token);
    return objects;
}
