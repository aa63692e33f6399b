#include "net/lookup.h"

#include "base/arena.h"
#include "net/loop.h"

#include <netdb.h>
#include <string.h>

struct lookup {
    char *name;
    uint16_t port;
    struct lookup_result result;
    void (*done)(void *arg, const struct lookup_result *result);
    void *arg;
};

static void resolve(void *arg)
{
    struct lookup *lookup = arg;
    struct lookup_result *result = &lookup->result;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int code = getaddrinfo(lookup->name, scratch_printf("%u", lookup->port), &hints, &found);

    result->failure = gai_strerror(code ? code : EAI_NONAME);
    if (code)
        return;
    for (const struct addrinfo *at = found; at; at = at->ai_next)
        if (result->count < LOOKUP_MAX_ADDRESSES && at->ai_addrlen <= sizeof(struct address))
            memcpy(&result->addresses[result->count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(found);
}

static void on_resolved(void *arg)
{
    struct lookup ended = *(struct lookup *)arg;

    free(ended.name);
    free(arg);
    ended.done(ended.arg, &ended.result);
}

struct lookup *lookup_start(const char *name, uint16_t port,
                            void (*done)(void *arg, const struct lookup_result *result), void *arg)
{
    struct lookup *lookup = NEW_WITH(struct lookup, xstrdup(name), port, .done = done, .arg = arg);

    loop_offload(resolve, on_resolved, lookup);
    return lookup;
}

void lookup_abandon(struct lookup *lookup)
{
    if (!lookup)
        return;
    loop_abandon(lookup);
    free(lookup->name);
    free(lookup);
}
