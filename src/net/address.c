#include "net/address.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static bool is_v6(const struct address *address)
{
    return address->any.sa_family == AF_INET6;
}

bool address_from_ip(struct address *address, const char *ip, uint16_t port)
{
    *address = (struct address){.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (strchr(ip, ':'))
        return inet_pton(AF_INET6, ip, &address->v6.sin6_addr) == 1;
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    return inet_pton(AF_INET, ip, &address->v4.sin_addr) == 1;
}

bool address_parse(struct address *address, const char *text)
{
    SCRATCH;
    const char *colon = strrchr(text, ':');
    int64_t port;

    if (!colon || !text_to_int(colon + 1, &port) || port < 0 || port > UINT16_MAX)
        return false;

    const char *host = scratch_strndup(text, colon - text);
    if (text_starts(host, "[") && text_ends(host, "]"))
        return address_from_ip(address, scratch_strndup(host + 1, strlen(host) - 2), port) &&
               is_v6(address);
    if (text_eq(host, "localhost"))
        host = "127.0.0.1";
    return address_from_ip(address, *host ? host : "0.0.0.0", port) && !is_v6(address);
}

bool address_split(const char *text, const char **host, uint16_t *port)
{
    static const char letters[] =
        "-._0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const char *colon = strrchr(text, ':');
    struct address address;
    int64_t number;

    if (!colon || !text_to_int(colon + 1, &number) || number < 1 || number > UINT16_MAX)
        return false;
    *port = (uint16_t)number;
    *host = scratch_strndup(text, colon - text);
    if (*text != '[')
        return **host && strlen(*host) <= 254 && !(*host)[strspn(*host, letters)];
    if (!address_parse(&address, text))
        return false;
    *host = address_ip(&address);
    return true;
}

const char *address_ip(const struct address *address)
{
    char *text = scratch_alloc(INET6_ADDRSTRLEN);
    const void *ip = is_v6(address) ? (const void *)&address->v6.sin6_addr : &address->v4.sin_addr;

    inet_ntop(address->any.sa_family, ip, text, INET6_ADDRSTRLEN);
    return text;
}

const char *address_text(const struct address *address)
{
    return scratch_printf(is_v6(address) ? "[%s]:%u" : "%s:%u", address_ip(address),
                          address_port(address));
}

uint16_t address_port(const struct address *address)
{
    return ntohs(is_v6(address) ? address->v6.sin6_port : address->v4.sin_port);
}

socklen_t address_size(const struct address *address)
{
    return is_v6(address) ? sizeof address->v6 : sizeof address->v4;
}

bool address_is_wildcard(const struct address *address)
{
    return is_v6(address) ? IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)
                          : address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
}

bool address_is_loopback(const struct address *address)
{
    return is_v6(address)
               ? IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr)
               : ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

/* `bound` receives the address that the kernel settled on. */
static int open_bound(struct sockaddr *bound, socklen_t size, int type, bool listening,
                      const char *name, struct err *err)
{
    int fd = socket(bound->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0) {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, type == SOCK_STREAM);
        if (!bind(fd, bound, size) && !(listening && listen(fd, SOMAXCONN)) &&
            !getsockname(fd, bound, &size))
            return fd;
    }
    err_errno(err, "listen on %s", name);
    if (fd >= 0)
        close(fd);
    return -1;
}

int address_listen(struct address *address, struct err *err)
{
    return open_bound(&address->any, address_size(address), SOCK_STREAM, true,
                      address_text(address), err);
}

int address_bind_udp(struct address *address, struct err *err)
{
    return open_bound(&address->any, address_size(address), SOCK_DGRAM, false,
                      scratch_printf("%s (UDP)", address_text(address)), err);
}

int address_reserve(struct address *address, struct err *err)
{
    address_from_ip(address, "127.0.0.1", 0);
    return open_bound(&address->any, address_size(address), SOCK_STREAM, false, "a loopback port",
                      err);
}

int address_listen_unix(const char *path, struct err *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (strlen(path) >= sizeof address.sun_path) {
        err_set(err, ERR_INVALID, "listen on %s: the path is too long for a socket", path);
        return -1;
    }
    memcpy(address.sun_path, path, strlen(path) + 1);
    unlink(path);

    int fd = open_bound((struct sockaddr *)&address, sizeof address, SOCK_STREAM, true, path, err);
    if (fd >= 0 && chmod(path, 0600)) {
        err_errno(err, "listen on %s", path);
        close(fd);
        return -1;
    }
    return fd;
}

void address_tune_connection(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 60);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 15);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 4);
}

const char *address_default_gateway(const char *routes)
{
    for (const char *line; (line = text_next(&routes, '\n'));) {
        text_next(&line, '\t');

        const char *destination = text_next(&line, '\t'), *hex = text_next(&line, '\t');
        struct in_addr gateway = {hex ? (in_addr_t)strtoul(hex, NULL, 16) : 0};

        if (text_eq(destination, "00000000") && gateway.s_addr)
            return inet_ntop(AF_INET, &gateway, scratch_alloc(INET_ADDRSTRLEN), INET_ADDRSTRLEN);
    }
    return "";
}
