#include "router/client_hello.h"

#include "base/buf.h"
#include "base/text.h"
#include "kube/dns_name.h"

#include <string.h>

enum {
    RECORD_HANDSHAKE = 22,
    RECORD_MAJOR_VERSION = 3,
    RECORD_HEADER = 5,
    MAX_RECORD = 16 << 10,
    /* Clients use one, or a few. Each arrival walks them all again. */
    MAX_RECORDS = 64,
    MESSAGE_CLIENT_HELLO = 1,
    VERSION_AND_RANDOM = 2 + 32,
    EXTENSION_SERVER_NAME = 0,
    NAME_TYPE_HOST = 0,
};

_Static_assert(MAX_RECORD + MAX_RECORDS * RECORD_HEADER <= CLIENT_HELLO_MAX_BYTES,
               "the longest hello must fit");

/* Each of these takes from the front of `rest`, and is false if too little is left. */
static bool take(struct span *rest, size_t len, struct span *part)
{
    if (rest->len < len)
        return false;
    *part = (struct span){rest->start, len};
    *rest = (struct span){rest->start + len, rest->len - len};
    return true;
}

static bool take_number(struct span *rest, size_t size, size_t *number)
{
    struct span digits;

    if (!take(rest, size, &digits))
        return false;
    *number = 0;
    for (size_t i = 0; i < size; i++)
        *number = *number << 8 | (unsigned char)digits.start[i];
    return true;
}

/* What follows a length of `size` bytes. */
static bool take_vector(struct span *rest, size_t size, struct span *part)
{
    size_t len;

    return take_number(rest, size, &len) && take(rest, len, part);
}

/* The list has exactly one entry, as every server demands. */
static const char *read_server_name(struct span extension)
{
    struct span list, host;
    size_t type;

    if (!take_vector(&extension, 2, &list) || extension.len || !take_number(&list, 1, &type) ||
        type != NAME_TYPE_HOST || !take_vector(&list, 2, &host) || list.len ||
        memchr(host.start, 0, host.len))
        return NULL;

    const char *name = text_lower(scratch_strndup(host.start, host.len));
    return is_dns_subdomain(name) ? name : NULL;
}

static const char *read_body(struct span body)
{
    struct span skipped, extensions = {0};
    const char *name = "";

    if (!take(&body, VERSION_AND_RANDOM, &skipped) || !take_vector(&body, 1, &skipped) ||
        !take_vector(&body, 2, &skipped) || !take_vector(&body, 1, &skipped) ||
        (body.len && !take_vector(&body, 2, &extensions)) || body.len)
        return NULL;
    while (name && extensions.len) {
        struct span extension;
        size_t type;

        if (!take_number(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension))
            return NULL;
        if (type == EXTENSION_SERVER_NAME)
            name = *name ? NULL : read_server_name(extension);
    }
    return name;
}

static bool may_be_handshake(struct span record)
{
    return (record.len < 1 || record.start[0] == RECORD_HANDSHAKE) &&
           (record.len < 2 || record.start[1] == RECORD_MAJOR_VERSION);
}

enum client_hello_result client_hello_read(struct span bytes, const char **name)
{
    AUTO_BUF struct buf joined = {0};

    for (int count = 0; count < MAX_RECORDS && may_be_handshake(bytes); count++) {
        struct span type_and_version, fragment, body;
        size_t len, type;

        if (!take(&bytes, 3, &type_and_version) || !take_number(&bytes, 2, &len))
            return CLIENT_HELLO_INCOMPLETE;
        if (!len || joined.len + len > MAX_RECORD)
            break;
        if (!take(&bytes, len, &fragment))
            return CLIENT_HELLO_INCOMPLETE;
        buf_add(&joined, fragment.start, fragment.len);

        struct span message = {joined.data, joined.len};
        if (!take_number(&message, 1, &type) || type != MESSAGE_CLIENT_HELLO)
            break;
        if (take_vector(&message, 3, &body))
            return (*name = read_body(body)) ? CLIENT_HELLO_COMPLETE : CLIENT_HELLO_INVALID;
    }
    return CLIENT_HELLO_INVALID;
}
