#include "backup/s3_access.h"

#include "config/checks.h"
#include "kube/object.h"
#include "net/url.h"

#include <ctype.h>
#include <string.h>

#define KEY_ID "AWS_ACCESS_KEY_ID"
#define SECRET_KEY "AWS_SECRET_ACCESS_KEY"
#define TOKEN "AWS_SESSION_TOKEN"

/* A Secret that was made from a file has that file's last newline. */
static const char *trimmed(const char *text)
{
    size_t len = strlen(text);

    while (len && isspace((unsigned char)text[len - 1]))
        len--;
    return len ? scratch_strndup(text, len) : NULL;
}

/* The first of the space-separated `names` that has a value. `secret` may be NULL. */
static const char *variable(const json_t *secret, const char *names)
{
    for (const char *name; (name = text_next(&names, ' '));) {
        const char *value = secret ? secret_text(secret, name) : getenv(name);

        if (value && trimmed(value))
            return trimmed(value);
    }
    return NULL;
}

static bool fits_header(const struct s3_access *access, const char *name, const char *value,
                        struct err *err)
{
    for (; value && *value; value++)
        if (!isgraph((unsigned char)*value))
            return err_set(err, ERR_INVALID, "%s in %s has a space or an unprintable character",
                           name, access->origin);
    return true;
}

static bool read_endpoint(struct s3_access *access, const char *text, struct err *err)
{
    struct url url;

    if (!text)
        return true;
    if (!url_parse(text, &url) || !text_among(url.scheme, "http https") || strpbrk(text, "@?#"))
        return err_set(err, ERR_INVALID,
                       "AWS_ENDPOINT_URL in %s must be a URL such as https://s3.example.com",
                       access->origin);
    access->endpoint = scratch_printf("%s://%s%s", url.scheme, url.authority, url.path);
    return true;
}

static bool read_variables(struct s3_access *access, const json_t *secret, struct err *err)
{
    const char *region = variable(secret, "AWS_REGION AWS_DEFAULT_REGION");

    access->region = region ? region : "us-east-1";
    access->key_id = variable(secret, KEY_ID);
    access->secret_key = variable(secret, SECRET_KEY);
    access->token = variable(secret, TOKEN);
    if (!access->key_id || !access->secret_key)
        return err_set(err, ERR_INVALID, "no credentials for the bucket: %s has no %s",
                       access->origin, access->key_id ? SECRET_KEY : KEY_ID);
    if (access->region[strspn(access->region, LETTERS "-_")])
        return err_set(err, ERR_INVALID, "AWS_REGION in %s must be a name such as eu-west-1",
                       access->origin);
    return fits_header(access, KEY_ID, access->key_id, err) &&
           fits_header(access, TOKEN, access->token, err) &&
           read_endpoint(access, variable(secret, "AWS_ENDPOINT_URL_S3 AWS_ENDPOINT_URL"), err);
}

bool s3_access_from_environment(struct s3_access *access, struct err *err)
{
    *access = (struct s3_access){"the environment", .ca_file = variable(NULL, "AWS_CA_BUNDLE")};
    return read_variables(access, NULL, err);
}

bool s3_access_from_secret(struct s3_access *access, struct session *session, const char *namespace,
                           const char *secret, struct err *err)
{
    const char *key = strchr(secret, '/') ? secret : key_join(namespace, secret);
    const json_t *found =
        session_get(session, &RES_SECRETS, key_namespace(key), key_name(key), err);

    if (!found)
        return err_wrap(err, "read the bucket's credentials from the Secret %s", key);
    *access = (struct s3_access){scratch_printf("the Secret %s", key),
                                 .ca_pem = variable(found, "ca.crt")};
    return read_variables(access, found, err);
}
