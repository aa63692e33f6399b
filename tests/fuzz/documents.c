/* JSON and YAML, and the files that are written in them. */
#include "base/jsonplain.h"
#include "base/jsonscan.h"
#include "base/yaml.h"
#include "fuzz/fuzz.h"
#include "kube/kubeconfig.h"
#include "manager/settings.h"
#include "model/config.h"

#include <string.h>

static void read_json(struct span text)
{
    const json_t *plain = json_read_plain(text.start, text.len);
    const json_t *tree = json_loadb(text.start, text.len, JSON_READ_FLAGS, NULL);
    struct span items = scan_get(text, "items"), rest = scan_without(text, "metadata.name");

    REQUIRE(!plain || json_equal(plain, tree));
    REQUIRE(strlen(scan_str(text, "metadata.name")) <= text.len);
    for (struct span item = {0}; scan_next_item(items, &item);)
        REQUIRE(item.start + item.len <= text.start + text.len);
    if (!json_is_object(plain))
        return;
    REQUIRE(*text.start != '{' || !scan_is_cut_short(text));
    REQUIRE(js_parse(rest.start, rest.len, NULL));

    const char *written = js_dump_like_go(tree);
    REQUIRE(json_equal(js_parse(written, strlen(written), NULL), tree));
}

static void read_files(const char *path)
{
    struct kubeconfig kubeconfig;
    struct err err = {0};

    REQUIRE(config_load(path, &err) || *err.text);
    REQUIRE(settings_read(path, &err) || *err.text);
    if (kubeconfig_load(&kubeconfig, path, NULL, &err)) {
        REQUIRE(kubeconfig.server);
        kubeconfig_free(&kubeconfig);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    SCRATCH;
    struct yaml_tree tree;
    struct err err;

    read_json((struct span){(const char *)bytes, len});
    if (yaml_parse(&tree, (const char *)bytes, len, &err) && json_is_object(tree.root))
        read_files(fuzz_file(bytes, len));
    return 0;
}
