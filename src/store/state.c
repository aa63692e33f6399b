#include "store/state.h"

#include "base/arena.h"
#include "net/grpc.h"

void state_close(struct state *state)
{
    if (state)
        state->ops->close(state);
}

/* '0' is the byte after '/'. */
struct key_range state_keys_under(const char *prefix)
{
    return (struct key_range){bytes_of(scratch_printf("%s/", prefix)),
                              bytes_of(scratch_printf("%s0", prefix))};
}

Snapshot__Page *state_page(Etcd__KeyValue **kvs, size_t len)
{
    Snapshot__Page *page = grpc_message(&snapshot__page__descriptor);

    page->entries = scratch_alloc(len * sizeof(void *));
    page->n_entries = len;
    for (size_t i = 0; i < len; i++) {
        page->entries[i] = grpc_message(&snapshot__entry__descriptor);
        page->entries[i]->kv = kvs[i];
    }
    return page;
}
