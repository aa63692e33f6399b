#include "contract/folder_order.h"

#include <string.h>

enum {
    MAX_NAME = 63
};

const struct resource RES_FOLDER_ORDERS = {"storage." NAMES_DOMAIN "/v1", "FolderOrder",
                                           "folderorders", false};

bool folder_order_is_done(const json_t *order)
{
    return js_is(order, "status.done", js_str(order, "spec.action"));
}

bool folder_name_is_valid(const char *name)
{
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");

    return len && len <= MAX_NAME && !name[len];
}
