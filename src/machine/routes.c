#include "machine/routes.h"

#include "base/file.h"
#include "net/cidr.h"
#include "proc/process.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Marks sublet's routes. No routing daemon has registered this number. */
#define PROTOCOL "115"
#define CNI_FILE "10-sublet.conflist"
#define LEASES "/run/sublet-addresses"

enum {
    MAX_CNI_FILE = 1 << 16
};

static bool is_ipv4(const char *text)
{
    struct cidr parsed;

    return cidr_parse(text, &parsed) && parsed.family == AF_INET;
}

static const char *address_of(const json_t *node)
{
    JS_EACH (entry, js_get(node, "status.addresses")) {
        const char *address = js_str(entry, "address");

        if (js_is(entry, "type", "InternalIP") && is_ipv4(address) && !strchr(address, '/'))
            return address;
    }
    return NULL;
}

json_t *routes_wanted(const struct cache *nodes, const char *own_name, const char *pod_range)
{
    json_t *wanted = json_pack("{so s{}}", "podRange", js_string(pod_range), "routes");

    JS_EACH (key, cache_keys(nodes, NULL)) {
        const json_t *node =
            cache_get_fields(nodes, js_str(key, ""), "spec.podCIDR status.addresses");
        const char *range = js_str(node, "spec.podCIDR"), *address = address_of(node);

        if (!is_ipv4(range) || !cidr_contains(pod_range, range))
            continue;
        range = cidr_narrow(range, 0, NULL);
        if (js_is(key, "", own_name))
            js_set_str(wanted, "ownRange", range);
        else if (address)
            json_object_set(js_get(wanted, "routes"), range, js_string(address));
    }
    return js_get(wanted, "ownRange") ? wanted : NULL;
}

json_t *routes_plan(const json_t *wanted, const json_t *present)
{
    json_t *missing = js_copy(js_get(wanted, "routes")), *commands = json_array();

    JS_EACH (route, present) {
        const char *range = js_str(route, "dst"), *via = js_str(route, "gateway");

        if (!*via || !is_ipv4(range))
            continue;
        if (!json_object_get(missing, range))
            json_array_append(commands, COMMAND("ip", "route", "del", range, "proto", PROTOCOL));
        else if (js_is(json_object_get(missing, range), "", via))
            json_object_del(missing, range);
    }
    JS_EACH (key, js_keys(missing)) {
        const char *range = js_str(key, ""), *via = js_str(json_object_get(missing, range), "");

        json_array_append(commands,
                          COMMAND("ip", "route", "replace", range, "via", via, "proto", PROTOCOL));
    }
    return commands;
}

static bool apply_routes(const json_t *wanted, struct err *err)
{
    const char *text =
        process_output(COMMAND("ip", "-json", "-4", "route", "show", "proto", PROTOCOL), err);
    const json_t *present = text ? js_parse(text, strlen(text), err) : NULL;
    bool ok = present != NULL;

    JS_EACH (command, present ? routes_plan(wanted, present) : NULL)
        if (!process_output(command, err))
            ok = err_set(err, ERR_RETRY,
                         "route to %s: %s; nodes that share no link need another pod network",
                         js_str(json_array_get(command, 3), ""), err->text);
    return ok;
}

static bool run_iptables(const char *table, const char *verb, json_t *rule, struct err *err)
{
    json_t *command = COMMAND("iptables", "-w", "-t", table, verb);

    json_array_extend(command, rule);
    json_array_extend(command, COMMAND("-m", "comment", "--comment", "sublet"));
    return process_output(command, err);
}

static bool ensure_rule(const char *table, json_t *rule, struct err *err)
{
    return run_iptables(table, "-C", rule, err) || run_iptables(table, "-A", rule, err);
}

static bool apply_rules(const char *range, struct err *err)
{
    return ensure_rule("nat",
                       COMMAND("POSTROUTING", "-s", range, "!", "-d", range, "-j", "MASQUERADE"),
                       err) &&
           ensure_rule("filter", COMMAND("FORWARD", "-s", range, "-j", "ACCEPT"), err) &&
           ensure_rule("filter", COMMAND("FORWARD", "-d", range, "-j", "ACCEPT"), err);
}

/* Routed, not bridged, so that Services work without br_netfilter. Leases of addresses are kept in
 * /run, since a reboot ends every pod. */
static bool write_cni_file(const char *folder, const char *range, struct err *err)
{
    const char *path = scratch_printf("%s/" CNI_FILE, folder);
    const char *text = js_dump(json_pack(
        "{ss ss s[{ss s{ss ss ss s[{ss}]}} {ss s{sb}}]}", "cniVersion", "0.4.0", "name", "sublet",
        "plugins", "type", "ptp", "ipam", "type", "host-local", "dataDir", LEASES, "subnet", range,
        "routes", "dst", "0.0.0.0/0", "type", "portmap", "capabilities", "portMappings", true));
    AUTO_BUF struct buf stored = {0};

    return (file_read(path, MAX_CNI_FILE, &stored, err) && text_eq(buf_str(&stored), text)) ||
           (file_make_dirs(folder, 0755, err) && file_replace(path, text, strlen(text), 0644, err));
}

/* The CNI file makes the node ready, so the rules come before it. */
bool routes_apply(const json_t *wanted, const char *cni_dir, struct err *err)
{
    return apply_rules(js_str(wanted, "podRange"), err) &&
           (!cni_dir || write_cni_file(cni_dir, js_str(wanted, "ownRange"), err)) &&
           apply_routes(wanted, err);
}

void routes_withdraw_after_boot(const char *cni_dir)
{
    if (access(LEASES, F_OK))
        unlink(scratch_printf("%s/" CNI_FILE, cni_dir));
}
