#include "gate/credential.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/int.h"
#include "net/certificate.h"
#include "net/jwt.h"

#include <string.h>

#define UID_OID "1.3.6.1.4.1.57683.2"
#define LEGACY_CLAIM "kubernetes.io/serviceaccount/"
#define BEARER "bearer "
#define BASE64URL "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

enum {
    CREDENTIAL_ID_SINCE = 32,
    MAX_TOKEN = 16 << 10,
};

/* A server trims a header's value, which would make "admin " the user "admin". */
static bool add_header(struct buf *headers, const char *name, const char *value)
{
    buf_printf(headers, "%s: %s\r\n", name, value);
    return message_is_exact_value(value);
}

static bool add_uid(struct buf *headers, const X509 *cert)
{
    const X509_NAME *subject = X509_get_subject_name(cert);
    ASN1_OBJECT *oid = OBJ_txt2obj(UID_OID, true);
    int at = X509_NAME_get_index_by_OBJ(subject, oid, -1);
    bool is_repeated = at >= 0 && X509_NAME_get_index_by_OBJ(subject, oid, at) >= 0;
    unsigned char *text = NULL;

    ASN1_OBJECT_free(oid);
    if (at < 0)
        return true;

    int len =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
    bool ok = !is_repeated && len > 0 && !memchr(text, 0, len) &&
              add_header(headers, "X-Remote-Uid", scratch_strndup((char *)text, len));
    OPENSSL_free(text);
    return ok;
}

static const char *digest_of(const X509 *cert)
{
    unsigned char bytes[EVP_MAX_MD_SIZE];
    unsigned len = 0;
    AUTO_BUF struct buf text = {0};

    X509_digest(cert, EVP_sha256(), bytes, &len);
    for (unsigned i = 0; i < len; i++)
        buf_printf(&text, "%02x", bytes[i]);
    return buf_scratch(&text);
}

/* When the first of them ends; 0 unless all may serve a client. */
static int64_t chain_expiry(const STACK_OF(X509) * chain)
{
    int64_t expires = sk_X509_num(chain) > 0 ? INT64_MAX : 0;

    for (int i = 0; i < sk_X509_num(chain); i++) {
        X509 *cert = sk_X509_value(chain, i);
        struct tm end;

        if (!(X509_get_extended_key_usage(cert) & (XKU_SSL_CLIENT | XKU_ANYEKU)) ||
            !ASN1_TIME_to_tm(X509_get0_notAfter(cert), &end))
            return 0;
        expires = int_min(expires, timegm(&end) * SECOND);
    }
    return expires;
}

struct client_certificate client_certificate_read(const SSL *tls, int minor)
{
    const X509 *cert = SSL_get0_peer_certificate(tls);
    AUTO_BUF struct buf headers = {0};

    if (!cert || SSL_get_verify_result(tls) != X509_V_OK)
        return (struct client_certificate){cert != NULL};

    const json_t *names = certificate_subject(cert, NID_commonName);
    const char *user = js_str(json_array_get(names, json_array_size(names) - 1), "");
    const char *digest = digest_of(cert);
    bool ok = *digest && add_header(&headers, "X-Remote-User", user) &&
              (minor < CERTIFICATE_UID_SINCE || add_uid(&headers, cert));

    JS_EACH (group, certificate_subject(cert, NID_organizationName))
        ok &= !*js_str(group, "") || add_header(&headers, "X-Remote-Group", js_str(group, ""));
    if (minor >= CREDENTIAL_ID_SINCE)
        add_header(&headers, "X-Remote-Extra-Authentication.kubernetes.io%2Fcredential-id",
                   scratch_printf("X509SHA256=%s", digest));
    if (!ok)
        return (struct client_certificate){true};
    return (struct client_certificate){true, xstrdup(user), xstrdup(digest), xstrdup(headers.data),
                                       chain_expiry(SSL_get0_verified_chain(tls))};
}

void client_certificate_free(struct client_certificate *certificate)
{
    free(certificate->user);
    free(certificate->digest);
    free(certificate->headers);
}

bool client_certificate_is_valid(const struct client_certificate *certificate, int64_t now)
{
    return certificate->headers && now < certificate->expires;
}

static bool starts_with(const char *name, const char *prefix)
{
    return name && !strncasecmp(name, prefix, strlen(prefix));
}

/* Only in the one form whose second part is certain to be what the API server verifies. */
static const json_t *claims_of(const char *authorization)
{
    if (!starts_with(authorization, BEARER) || strlen(authorization) > MAX_TOKEN)
        return NULL;

    const char *token = authorization + strlen(BEARER), *rest = token;
    for (int part = 0; part < 3; part++) {
        size_t len = strspn(rest, BASE64URL);

        if (!len || rest[len] != (part < 2 ? '.' : '\0'))
            return NULL;
        rest += len + 1;
    }
    return jwt_claims(token);
}

static void read_own_token(struct credential *credential, const json_t *claims, int64_t now)
{
    const json_t *bound = js_entry(claims, "", "kubernetes.io");
    const char *namespace = js_str(bound, "namespace");

    credential->is_service_account = true;
    credential->is_local = now / SECOND < js_int(claims, "exp");
    credential->objects[0] = (struct credential_object){{"serviceaccounts", namespace},
                                                        js_str(bound, "serviceaccount.name")};
    if (js_get(bound, "pod")) {
        credential->objects[1] =
            (struct credential_object){{"pods", namespace}, js_str(bound, "pod.name")};
        credential->pod_key = scratch_printf("%s/%s", namespace, js_str(bound, "pod.name"));
        credential->pod_uid = js_str(bound, "pod.uid");
        credential->issued_at = js_int(claims, "iat");
    } else if (js_get(bound, "secret")) {
        credential->objects[1] =
            (struct credential_object){{"secrets", namespace}, js_str(bound, "secret.name")};
    } else if (js_get(bound, "node")) {
        credential->objects[1] = (struct credential_object){{"nodes"}, js_str(bound, "node.name")};
    }
}

static const char *legacy_claim(const json_t *claims, const char *name)
{
    return js_str(js_entry(claims, "", scratch_printf(LEGACY_CLAIM "%s", name)), "");
}

static void read_legacy_token(struct credential *credential, const json_t *claims)
{
    const char *namespace = legacy_claim(claims, "namespace");

    credential->is_service_account = credential->is_local = true;
    credential->objects[0] = (struct credential_object){
        {"serviceaccounts", namespace}, legacy_claim(claims, "service-account.name")};
    credential->objects[1] =
        (struct credential_object){{"secrets", namespace}, legacy_claim(claims, "secret.name")};
}

static bool identifies(const char *header)
{
    return text_eq(header, "authorization") || starts_with(header, "impersonate-");
}

static const char *identify(const char *certificate, const struct message *request)
{
    AUTO_BUF struct buf all = {0};

    buf_printf(&all, "%s\n", certificate);
    message_list_headers(request, identifies, &all);
    return digest_sha256(all.data);
}

static struct credential authenticate(const struct client_certificate *certificate,
                                      const struct message *request, const char *issuer,
                                      int64_t now)
{
    const char *authorization = message_header(request, "authorization");

    /* As with the API server, a certificate comes before a token. */
    if (client_certificate_is_valid(certificate, now))
        return (struct credential){identify(certificate->digest, request),
                                   scratch_strdup(certificate->user), .is_local = true};
    if (!authorization)
        return (struct credential){identify(certificate->is_shown ? "invalid" : "", request),
                                   "system:anonymous", .is_anonymous = true,
                                   .is_local = !certificate->is_shown};

    const json_t *claims = claims_of(authorization);
    struct credential credential = {identify("", request), ""};
    if (js_is(claims, "iss", issuer))
        read_own_token(&credential, claims, now);
    else if (js_is(claims, "iss", "kubernetes/serviceaccount"))
        read_legacy_token(&credential, claims);
    if (credential.is_service_account)
        credential.user = js_str(claims, "sub");
    credential.is_anonymous = !starts_with(authorization, BEARER);
    return credential;
}

struct credential credential_of(const struct client_certificate *certificate,
                                const struct message *request, const char *issuer, int64_t now)
{
    struct credential credential = authenticate(certificate, request, issuer, now);

    credential.impersonates = message_header(request, "impersonate-user") != NULL;
    return credential;
}

/* HTTP/2 may send each cookie by itself, but a server behind the API server's proxy expects one
 * header. */
static void add_cookies(struct buf *head, const struct message *request)
{
    size_t start = head->len;

    MESSAGE_EACH_HEADER (name, value, request)
        if (!strcasecmp(name, "cookie"))
            buf_printf(head, "%s%s", head->len == start ? "Cookie: " : "; ", value);
    if (head->len > start)
        buf_add_str(head, "\r\n");
}

const char *credential_forward(const struct client_certificate *certificate,
                               const struct message *request, const char *target,
                               const char *without, int64_t now)
{
    AUTO_BUF struct buf head = {0};

    buf_printf(&head, "%s %s HTTP/1.1\r\n", request->method.data, target);
    if (!message_header(request, "host"))
        buf_add_str(&head, "Host: localhost\r\n");
    if (client_certificate_is_valid(certificate, now))
        buf_add_str(&head, certificate->headers);
    /* The API server refuses a bad certificate, unless a token makes up for it. */
    else if (certificate->is_shown &&
             !starts_with(message_header(request, "authorization"), BEARER))
        buf_add_str(&head, "Authorization: Bearer invalid-client-certificate\r\n");
    MESSAGE_EACH_HEADER (name, value, request)
        if (!message_is_hop_by_hop(name) && !starts_with(name, "x-remote-") &&
            strcasecmp(name, "cookie") != 0 && strcasecmp(name, without) != 0)
            buf_printf(&head, "%s: %s\r\n", name, value);
    add_cookies(&head, request);
    return buf_scratch(&head);
}
