#include "admin/join_info.h"
#include "base/clock.h"
#include "base/file.h"
#include "cli/command.h"
#include "kube/kubeconfig_make.h"

#include <stdio.h>
#include <string.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@%_+=:,./-"
#define LONGEST_TTL (24 * HOUR)

static const struct flag flags[] = {
    {"data-dir", "DIR", "The tenant's data folder, in place of --kubeconfig"},
    {"kubeconfig", "FILE", "How to reach the tenant (default: as kubectl does)"},
    {"context", "NAME", "Context in that kubeconfig (default: its current one)"},
    {"ttl", "DURATION", "How long the token lets machines join", "1h"},
    {"kubelet", "DIR", "Write files for upstream's kubelet there, and print its command"},
    {0},
};

/* The line is for a shell, and parts of it are the tenant's word. */
static const char *quoted(const char *word)
{
    return *word && !word[strspn(word, PLAIN)]
               ? word
               : scratch_printf("'%s'", text_replace(text_one_line(word), "'", "'\\''"));
}

static bool connect_to_tenant(struct session *session, const struct args *args, struct err *err)
{
    const char *folder = flags_get(args, "data-dir"), *path = flags_get(args, "kubeconfig");

    if (folder && path)
        return err_set(err, ERR_USAGE, "give --data-dir or --kubeconfig, not both");
    return session_connect(session, "tenant",
                           folder ? scratch_printf("%s/kubeconfig", folder) : path,
                           flags_get(args, "context"), err) ||
           (folder && err_set(err, err->kind,
                              "no tenant is ready in %s; start sublet serve --private-nodes, or "
                              "check --data-dir",
                              folder));
}

static bool write_file(const char *folder, const char *name, const char *text, struct err *err)
{
    return file_replace(scratch_printf("%s/%s", folder, name), text, strlen(text), 0600, err);
}

/* Paths inside are relative, so that the folder can be copied to any place on the machine. */
static bool print_kubelet_command(const struct join_info *info, const char *folder, struct err *err)
{
    json_t *config =
        json_pack("{ss ss sb sb s[s] ss}", "apiVersion", "kubelet.config.k8s.io/v1beta1", "kind",
                  "KubeletConfiguration", "rotateCertificates", true, "serverTLSBootstrap", true,
                  "clusterDNS", js_str(info->settings, "dnsAddress"), "clusterDomain",
                  js_str(info->settings, "dnsZone"));
    const json_t *bootstrap = kubeconfig_of_one("sublet", info->server, info->ca_pem,
                                                json_pack("{ss}", "token", info->token));
    const char *at = quoted(folder);

    js_set_str(config, "authentication.x509.clientCAFile", "ca.crt");
    if (!write_file(folder, "ca.crt", info->ca_pem, err) ||
        !write_file(folder, "kubelet.json", js_dump(config), err) ||
        !write_file(folder, "bootstrap.kubeconfig", js_dump(bootstrap), err))
        return false;
    printf("kubelet --config %s/kubelet.json --bootstrap-kubeconfig %s/bootstrap.kubeconfig "
           "--kubeconfig %s/kubeconfig\n",
           at, at, at);
    return true;
}

static void print_node_command(const struct join_info *info)
{
    printf("sublet node --server %s --token %s --ca-hash %s --cluster-dns %s --cluster-domain %s "
           "--network\n",
           quoted(info->server), info->token, info->ca_hash,
           quoted(js_str(info->settings, "dnsAddress")), quoted(js_str(info->settings, "dnsZone")));
}

static bool run(const struct args *args, struct err *err)
{
    const char *folder = flags_get(args, "kubelet");
    AUTO_SESSION struct session session = {0};
    struct join_info info = {0};
    int64_t ttl = 0;

    if (!flags_duration(args, "ttl", SECOND, LONGEST_TTL, "a duration from 1s to 24h", &ttl, err) ||
        !connect_to_tenant(&session, args, err) || !join_info_read(&session, &info, err) ||
        (folder && !file_make_dirs(folder, 0700, err)))
        return false;
    info.token = join_token_create(&session, ttl, err);
    if (info.token && folder)
        return print_kubelet_command(&info, folder, err);
    if (info.token)
        print_node_command(&info);
    return info.token != NULL;
}

const struct command join_command = {
    .name = "join-command",
    .summary = "Print a command that makes a machine a node of a tenant with private nodes",
    .flags = flags,
    .example = "sublet join-command --data-dir blue",
    .run = run,
};
