#include "backup/age.h"

#include "base/bech32.h"
#include "base/digest.h"
#include "base/file.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/kdf.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT "age-encryption.org/v1"
#define ARMOR "-----BEGIN AGE ENCRYPTED FILE-----"
#define PRIVATE_KEY "AGE-SECRET-KEY-"
#define STANZA "-> "
#define OWN_STANZA STANZA "X25519 "
#define HEADER_END "---"
#define DAMAGED "it is truncated, or was altered"

enum {
    KEY_SIZE = 32,
    FILE_KEY_SIZE = 16,
    SALT_SIZE = 16,
    NONCE_SIZE = 12,
    TAG_SIZE = 16,
    CHUNK_SIZE = 64 << 10,
    MAX_TEXT_SIZE = 1 << 20, /* of a header, or a file of identities */
    MAX_LINE = 4096,
};

struct key {
    uint8_t bytes[KEY_SIZE];
};

struct stream {
    FILE *from;
    int to;
    const char *to_name;
    uint8_t file_key[FILE_KEY_SIZE];
};

/* HKDF-SHA-256. */
static bool derive(const uint8_t *secret, size_t len, const void *salt, size_t salt_len,
                   const char *purpose, struct key *key)
{
    EVP_PKEY_CTX *kdf = EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, NULL);
    bool ok =
        kdf && EVP_PKEY_derive_init(kdf) > 0 && EVP_PKEY_CTX_set_hkdf_md(kdf, EVP_sha256()) > 0 &&
        EVP_PKEY_CTX_set1_hkdf_key(kdf, secret, (int)len) > 0 &&
        (!salt_len || EVP_PKEY_CTX_set1_hkdf_salt(kdf, salt, (int)salt_len) > 0) &&
        EVP_PKEY_CTX_add1_hkdf_info(kdf, (const uint8_t *)purpose, (int)strlen(purpose)) > 0 &&
        EVP_PKEY_derive(kdf, key->bytes, &(size_t){KEY_SIZE}) > 0;

    EVP_PKEY_CTX_free(kdf);
    return ok;
}

/* OpenSSL refuses a point that would make the result zero. */
static bool x25519(const struct key *scalar, const struct key *point, struct key *product)
{
    EVP_PKEY *own = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, scalar->bytes, KEY_SIZE);
    EVP_PKEY *peer = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, point->bytes, KEY_SIZE);
    EVP_PKEY_CTX *exchange = own && peer ? EVP_PKEY_CTX_new(own, NULL) : NULL;
    bool ok = exchange && EVP_PKEY_derive_init(exchange) > 0 &&
              EVP_PKEY_derive_set_peer(exchange, peer) > 0 &&
              EVP_PKEY_derive(exchange, product->bytes, &(size_t){KEY_SIZE}) > 0;

    EVP_PKEY_CTX_free(exchange);
    EVP_PKEY_free(own);
    EVP_PKEY_free(peer);
    return ok;
}

static bool public_key(const struct key *secret, struct key *public)
{
    return x25519(secret, &(struct key){{9}}, public);
}

/* ChaCha20-Poly1305, in place. The tag follows the `len` bytes. */
static bool apply_cipher(bool encrypts, const struct key *key, const uint8_t *nonce, uint8_t *bytes,
                         size_t len)
{
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    uint8_t *tag = bytes + len;
    int written;
    bool ok = cipher &&
              EVP_CipherInit(cipher, EVP_chacha20_poly1305(), key->bytes, nonce, encrypts) &&
              (encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag)) &&
              EVP_CipherUpdate(cipher, bytes, &written, bytes, (int)len) &&
              EVP_CipherFinal_ex(cipher, tag, &written) &&
              (!encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag));

    EVP_CIPHER_CTX_free(cipher);
    return ok;
}

/* Wraps or unwraps the file key of a stanza. `pair` has the stanza's share, then the recipient. */
static bool apply_wrapping(bool encrypts, const struct key *secret, const struct key pair[2],
                           struct key *body)
{
    static const uint8_t nonce[NONCE_SIZE];
    struct key shared, key;

    return x25519(secret, &pair[encrypts], &shared) &&
           derive(shared.bytes, KEY_SIZE, pair, 2 * sizeof *pair, FORMAT "/X25519", &key) &&
           apply_cipher(encrypts, &key, nonce, body->bytes, FILE_KEY_SIZE);
}

/* Base 64 without its padding. */
static const char *encode(const struct key *key)
{
    return text_replace(text_base64(key->bytes, KEY_SIZE), "=", "");
}

static bool decode(const char *text, struct key *key)
{
    size_t len = 0;
    const char *bytes = text_unbase64(scratch_printf("%s=", text), &len);

    if (len != KEY_SIZE)
        return false;
    memcpy(key->bytes, bytes, KEY_SIZE);
    return text_eq(encode(key), text);
}

static bool sign_header(const struct stream *stream, const struct buf *header, struct key *mac)
{
    struct key key;

    return derive(stream->file_key, FILE_KEY_SIZE, NULL, 0, "header", &key) &&
           HMAC(EVP_sha256(), key.bytes, KEY_SIZE, (const uint8_t *)header->data, header->len,
                mac->bytes, NULL);
}

static bool put(const struct stream *stream, const void *bytes, size_t len, struct err *err)
{
    return file_write_all(stream->to, bytes, len) || err_errno(err, "write %s", stream->to_name);
}

/* A chunk's nonce has its number and marks the last, so none can be moved or left out. */
static bool pass_chunks(const struct stream *stream, bool encrypts, const uint8_t *salt,
                        struct err *err)
{
    size_t tag_in = encrypts ? 0 : TAG_SIZE;
    uint8_t *chunk = scratch_alloc(CHUNK_SIZE + TAG_SIZE), nonce[NONCE_SIZE] = {0};
    struct key key;

    if (!derive(stream->file_key, FILE_KEY_SIZE, salt, SALT_SIZE, "payload", &key))
        return err_set(err, ERR_FAILED, "OpenSSL cannot derive a key");
    for (uint64_t number = 0; !nonce[NONCE_SIZE - 1]; number++) {
        size_t got = fread(chunk, 1, CHUNK_SIZE + tag_in, stream->from);

        nonce[NONCE_SIZE - 1] = ungetc(getc(stream->from), stream->from) == EOF;
        if (ferror(stream->from))
            return err_errno(err, "read it");
        for (size_t i = 0; i < sizeof number; i++)
            nonce[NONCE_SIZE - 2 - i] = (uint8_t)(number >> 8 * i);
        if (got < tag_in || (number && got == tag_in) ||
            !apply_cipher(encrypts, &key, nonce, chunk, got - tag_in))
            return err_set(err, ERR_INVALID, DAMAGED);
        if (!put(stream, chunk, encrypts ? got + TAG_SIZE : got - TAG_SIZE, err))
            return false;
    }
    return true;
}

static bool add_stanza(const struct stream *stream, const char *recipient, struct buf *header)
{
    struct key secret, pair[2], body;

    random_bytes(&secret, sizeof secret);
    memcpy(body.bytes, stream->file_key, FILE_KEY_SIZE);
    if (!bech32_decode(recipient, "age", pair[1].bytes, KEY_SIZE) ||
        !public_key(&secret, &pair[0]) || !apply_wrapping(true, &secret, pair, &body))
        return false;
    buf_printf(header, OWN_STANZA "%s\n%s\n", encode(&pair[0]), encode(&body));
    return true;
}

static bool encrypt_stream(struct stream *stream, const void *recipients, struct err *err)
{
    AUTO_BUF struct buf header = {0};
    uint8_t salt[SALT_SIZE];
    struct key mac;

    random_bytes(stream->file_key, FILE_KEY_SIZE);
    random_bytes(salt, sizeof salt);
    buf_add_str(&header, FORMAT "\n");
    JS_EACH (recipient, recipients)
        if (!add_stanza(stream, js_str(recipient, ""), &header))
            return err_set(err, ERR_INVALID, "recipient %zu is no usable public key",
                           recipient_index + 1);
    buf_add_str(&header, HEADER_END);
    if (!sign_header(stream, &header, &mac))
        return err_set(err, ERR_FAILED, "OpenSSL cannot sign the header");
    buf_printf(&header, " %s\n", encode(&mac));
    buf_add(&header, salt, sizeof salt);
    return put(stream, header.data, header.len, err) && pass_chunks(stream, true, salt, err);
}

/* `keys` receives a `struct key` for each. No line is ever quoted. */
static bool read_identities(const char *file, struct buf *keys, struct err *err)
{
    AUTO_BUF struct buf text = {0};
    struct key key;

    /* An error that named the file would print the key. */
    if (strstr(file, PRIVATE_KEY))
        return err_set(err, ERR_USAGE, "--identity needs a file that holds the key, not the key");
    if (!file_read(file, MAX_TEXT_SIZE, &text, err))
        return false;

    const char *lines = text_replace(buf_str(&text), "\r", "");
    for (const char *line; (line = text_next(&lines, '\n'));)
        if (bech32_decode(line, PRIVATE_KEY, key.bytes, KEY_SIZE))
            buf_add(keys, &key, sizeof key);
    return keys->len ||
           err_set(err, ERR_INVALID,
                   "%s has no valid line that starts with AGE-SECRET-KEY-1; for a key of another "
                   "kind, decrypt with age itself",
                   file);
}

static bool unwrap(struct stream *stream, const struct buf *keys, const char *share,
                   const char *wrapped)
{
    for (size_t i = 0; i < keys->len / sizeof(struct key); i++) {
        const struct key *secret = (const struct key *)keys->data + i;
        struct key pair[2], body;

        if (decode(share, &pair[0]) && decode(wrapped, &body) && public_key(secret, &pair[1]) &&
            apply_wrapping(false, secret, pair, &body)) {
            memcpy(stream->file_key, body.bytes, FILE_KEY_SIZE);
            return true;
        }
    }
    return false;
}

/* Without its end, which it must have. */
static const char *read_line(FILE *file)
{
    char line[MAX_LINE];

    return fgets(line, sizeof line, file) && text_ends(line, "\n")
               ? scratch_strndup(line, strlen(line) - 1)
               : NULL;
}

/* Stanzas for keys of other kinds are passed over. The MAC covers them all the same. */
static bool read_header(struct stream *stream, const struct buf *keys, struct err *err)
{
    AUTO_BUF struct buf header = {0};
    const char *line = read_line(stream->from), *previous = "";
    struct key found, wanted;
    bool has_key = false;

    if (!text_eq(line, FORMAT))
        return err_set(err, ERR_INVALID,
                       "it is armored, or of another version of age; decrypt it with age itself");
    for (; line && !text_starts(line, HEADER_END " ") && header.len < MAX_TEXT_SIZE;
         line = read_line(stream->from)) {
        buf_printf(&header, "%s\n", line);
        if (!has_key && text_starts(previous, OWN_STANZA))
            has_key = unwrap(stream, keys, previous + strlen(OWN_STANZA), line);
        previous = line;
    }
    if (!line || !text_starts(line, HEADER_END " ") || !decode(line + sizeof HEADER_END, &found))
        return err_set(err, ERR_INVALID, DAMAGED);
    if (!has_key)
        return err_set(err, ERR_INVALID,
                       "wrong key: it was encrypted to none of the keys in --identity");
    buf_add_str(&header, HEADER_END);
    return (sign_header(stream, &header, &wanted) && !CRYPTO_memcmp(&found, &wanted, KEY_SIZE)) ||
           err_set(err, ERR_INVALID, DAMAGED);
}

static bool decrypt_stream(struct stream *stream, const void *identity_file, struct err *err)
{
    AUTO_BUF struct buf keys = {0};
    uint8_t salt[SALT_SIZE];

    return read_identities(identity_file, &keys, err) && read_header(stream, &keys, err) &&
           (fread(salt, sizeof salt, 1, stream->from) || err_set(err, ERR_INVALID, DAMAGED)) &&
           pass_chunks(stream, false, salt, err);
}

static bool convert(const char *from, const char *to,
                    bool (*pass)(struct stream *stream, const void *keys, struct err *err),
                    const void *keys, struct err *err)
{
    char *draft = scratch_printf("%s.XXXXXX", to);
    struct stat status;

    if (lstat(to, &status) == 0 && !S_ISREG(status.st_mode))
        return err_set(err, ERR_INVALID, "%s is not a regular file", to);

    AUTO_FD int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return err_errno(err, "write %s", to);

    struct stream stream = {fopen(from, "re"), fd, to};
    bool ok = (stream.from || err_errno(err, "read %s", from)) && pass(&stream, keys, err) &&
              (!fsync(fd) || err_errno(err, "write %s", to)) && file_move(draft, to, err);
    if (stream.from)
        (void)fclose(stream.from);
    unlink(draft);
    return ok;
}

bool age_encrypt(const char *from, const char *to, const json_t *recipients, struct err *err)
{
    return convert(from, to, encrypt_stream, recipients, err) || err_wrap(err, "encrypt");
}

bool age_decrypt(const char *from, const char *to, const char *identity_file, struct err *err)
{
    return convert(from, to, decrypt_stream, identity_file, err);
}

bool age_is_encrypted(const char *file)
{
    AUTO_FD int fd = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char start[sizeof ARMOR] = "";

    return fd >= 0 && pread(fd, start, sizeof start - 1, 0) > 0 &&
           (text_starts(start, "age-encryption.org/") || text_eq(start, ARMOR));
}
