#include "machine/policy/nftables.h"

#include "base/digest.h"
#include "base/file.h"
#include "machine/policy/table.h"
#include "proc/shared_library.h"

#include <linux/netlink.h>
#include <nftables/libnftables.h>
#include <string.h>
#include <sys/socket.h>

#define FUNCTIONS(X)                                                                               \
    X(nft_ctx_buffer_error)                                                                        \
    X(nft_ctx_buffer_output)                                                                       \
    X(nft_ctx_free)                                                                                \
    X(nft_ctx_get_error_buffer)                                                                    \
    X(nft_ctx_new) X(nft_ctx_output_set_flags) X(nft_run_cmd_from_buffer)

static struct {
    FUNCTIONS(SHARED_POINTER)
} library;

static bool load(struct err *err)
{
#define ROW(name) SHARED_FUNCTION(library, name),
    static const struct shared_function functions[] = {FUNCTIONS(ROW)};

    return shared_library_load("libnftables.so.1", functions, COUNT(functions), err);
}

bool nftables_is_installed(void)
{
    struct err err;

    return load(&err);
}

/* The library parses with jansson, and so into the caller's scratch memory. */
static bool run(json_t *commands, struct err *err)
{
    /* Without such a socket, the library would end the process. */
    AUTO_FD int probe = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);

    if (probe < 0)
        return err_errno(err, "reach the kernel's nftables");
    if (!load(err))
        return err_wrap(err, "install what Debian calls libnftables1");

    struct nft_ctx *context = library.nft_ctx_new(NFT_CTX_DEFAULT);
    library.nft_ctx_output_set_flags(context, NFT_CTX_OUTPUT_JSON);
    library.nft_ctx_buffer_output(context);
    library.nft_ctx_buffer_error(context);

    const char *text = js_dump(json_pack("{so}", "nftables", commands));
    bool ok = !library.nft_run_cmd_from_buffer(context, text);
    if (!ok) {
        const char *reasons = library.nft_ctx_get_error_buffer(context);
        const char *first = text_next(&reasons, '\n');

        err_set(err, ERR_RETRY, "nftables refused the rules: %s",
                first ? first : "this takes CAP_NET_ADMIN");
    }
    library.nft_ctx_free(context);
    return ok;
}

/* The version is kept as the name of an empty chain. */
static json_t *marker(const char *verb, const char *version)
{
    return table_command(verb, "chain", json_pack("{ss}", "name", version));
}

const char *nftables_version(const json_t *commands)
{
    return scratch_printf("version_%s", digest_text(32, js_dump(commands), NULL));
}

bool nftables_holds(const char *version)
{
    struct err err;

    return run(json_pack("[o]", marker("list", version)), &err);
}

bool nftables_replace(const json_t *commands, const char *version, struct err *err)
{
    /* Only a table that exists can be deleted. */
    json_t *all = json_pack("[oooo]", table_command("add", "table", json_object()),
                            table_command("delete", "table", json_object()),
                            table_command("add", "table", json_object()), marker("add", version));

    json_array_extend(all, (json_t *)commands);
    return run(all, err);
}
