#include "net/jwt.h"

#include "net/certificate.h"

#include <openssl/sha.h>
#include <string.h>

enum {
    COORDINATE = 32 /* bytes */
};

struct jwt_key {
    EVP_PKEY *key;
    char *header; /* encoded, and with its dot */
};

const char *jwt_base64url(const void *bytes, size_t len)
{
    const char *text = text_replace(text_base64(bytes, len), "=", "");

    return text_replace(text_replace(text, "+", "-"), "/", "_");
}

static const char *encode(const json_t *part)
{
    const char *text = js_dump(part);

    return jwt_base64url(text, strlen(text));
}

/* As the API server names its keys. */
static const char *key_id(const EVP_PKEY *key)
{
    unsigned char *der = NULL, digest[SHA256_DIGEST_LENGTH];
    int len = i2d_PUBKEY(key, &der);

    SHA256(der, len > 0 ? len : 0, digest);
    OPENSSL_free(der);
    return jwt_base64url(digest, sizeof digest);
}

static const char *signature(EVP_PKEY *key, const char *text)
{
    unsigned char der[3 * COORDINATE], raw[2 * COORDINATE];
    size_t len = sizeof der;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = context && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
              EVP_DigestSign(context, der, &len, (const unsigned char *)text, strlen(text)) == 1;
    ECDSA_SIG *pair = ok ? d2i_ECDSA_SIG(NULL, &(const unsigned char *){der}, (long)len) : NULL;

    ok = pair && BN_bn2binpad(ECDSA_SIG_get0_r(pair), raw, COORDINATE) > 0 &&
         BN_bn2binpad(ECDSA_SIG_get0_s(pair), raw + COORDINATE, COORDINATE) > 0;
    ECDSA_SIG_free(pair);
    EVP_MD_CTX_free(context);
    return ok ? jwt_base64url(raw, sizeof raw) : NULL;
}

struct jwt_key *jwt_key_new(const char *key_pem)
{
    EVP_PKEY *key = identity_parse(NULL, key_pem).key;

    if (!key)
        return NULL;

    const json_t *header = json_pack("{ss ss}", "alg", "ES256", "kid", key_id(key));
    return NEW_WITH(struct jwt_key, key, xstrdup(scratch_printf("%s.", encode(header))));
}

void jwt_key_free(struct jwt_key *key)
{
    if (!key)
        return;
    EVP_PKEY_free(key->key);
    free(key->header);
    free(key);
}

const char *jwt_key_sign(const struct jwt_key *key, const json_t *claims)
{
    const char *text = scratch_printf("%s%s", key->header, encode(claims));
    const char *proof = signature(key->key, text);

    return proof ? scratch_printf("%s.%s", text, proof) : NULL;
}

bool jwt_key_is_named_in(const struct jwt_key *key, const char *token)
{
    return text_starts(token, key->header);
}

const char *jwt_sign(const char *key_pem, const json_t *claims)
{
    struct jwt_key *key = jwt_key_new(key_pem);
    const char *token = key ? jwt_key_sign(key, claims) : NULL;

    jwt_key_free(key);
    return token;
}

static json_t *decode(const char *part)
{
    size_t len = 0;

    if (!part)
        return NULL;
    part = text_replace(text_replace(part, "-", "+"), "_", "/");
    part = text_unbase64(scratch_printf("%s%.*s", part, (int)(-strlen(part) % 4), "==="), &len);
    return js_parse(part, len, NULL);
}

json_t *jwt_claims(const char *token)
{
    return text_next(&token, '.') ? decode(text_next(&token, '.')) : NULL;
}

const char *jwt_key_id(const char *key_pem)
{
    AUTO_IDENTITY struct identity own = identity_parse(NULL, key_pem);

    return own.key ? key_id(own.key) : "";
}

bool jwt_is_stored_with_key(const char *stored, const char *key_ids)
{
    const char *token = key_ids ? text_unbase64(stored, NULL) : NULL;
    const char *id = token ? js_str(decode(text_next(&token, '.')), "kid") : "";

    return *id && text_among(id, key_ids);
}
