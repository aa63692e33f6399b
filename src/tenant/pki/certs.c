#include "tenant/pki/certs.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/int.h"
#include "base/yaml.h"
#include "contract/access.h"
#include "kube/kubeconfig_make.h"
#include "net/url.h"
#include "proc/process.h"
#include "tenant/network/network.h"
#include "tenant/pki/pki.h"

#include <string.h>
#include <unistd.h>

#define SERVING_LEAF "apiserver"
#define LOOPBACK_HOSTS "localhost 127.0.0.1 ::1"

enum {
    MAX_FILE_SIZE = 1024 * 1024
};

static const char *const authorities[] = {TENANT_CA, CLIENT_CA, FRONT_PROXY_CA, PRIVATE_CA};

static const struct pki_leaf admin = {ADMIN_LEAF, CLIENT_CA, "kubernetes-admin", GROUP_ADMINS};

static const struct pki_leaf leaves[] = {
    {SUBLET_LEAF, TENANT_CA, "system:sublet", "system:masters"},
    {"controller-manager", TENANT_CA, "system:kube-controller-manager"},
    {"controller-manager-serving", TENANT_CA, "kube-controller-manager", NULL, LOOPBACK_HOSTS},
    {"scheduler", TENANT_CA, "system:kube-scheduler"},
    {"scheduler-serving", TENANT_CA, "kube-scheduler", NULL, LOOPBACK_HOSTS},
    {"front-proxy-client", FRONT_PROXY_CA, "front-proxy-client"},
    {"kubelet-client", PRIVATE_CA, "kube-apiserver"},
};

static const struct pki_leaf leaves_for_nodes[] = {
    {"node-client", TENANT_CA, "kube-apiserver-kubelet-client", "system:masters"},
};

const char *certs_folder(const struct tenant *tenant)
{
    return datadir_path(&tenant->dir, "pki");
}

const char *certs_path(const struct tenant *tenant, const char *file)
{
    return scratch_printf("%s/%s", certs_folder(tenant), file);
}

void certs_add_args(const struct tenant *tenant, json_t *command, const struct certs_arg *args,
                    size_t count)
{
    for (size_t i = 0; i < count; i++)
        process_add_arg(command, "--%s=%s", args[i].flag, certs_path(tenant, args[i].file));
}

static const char *leaf_path(const struct tenant *tenant, const char *leaf)
{
    return certs_path(tenant, scratch_printf("%s.pem", leaf));
}

static bool ensure_each(const struct tenant *tenant, const struct pki_leaf *list, size_t count,
                        struct err *err)
{
    for (size_t i = 0; i < count; i++)
        if (!pki_ensure_leaf(certs_folder(tenant), &list[i], clock_now(), NULL, err))
            return false;
    return true;
}

static bool ensure_leaves(const struct tenant *tenant, struct err *err)
{
    return ensure_each(tenant, leaves, COUNT(leaves), err) && ensure_each(tenant, &admin, 1, err) &&
           (tenant->options.mode != MODE_PRIVATE ||
            ensure_each(tenant, leaves_for_nodes, COUNT(leaves_for_nodes), err));
}

static bool keep_text(struct tenant *tenant, const char *file, const char **text, struct err *err)
{
    AUTO_BUF struct buf bytes = {0};

    if (!file_read(certs_path(tenant, file), MAX_FILE_SIZE, &bytes, err))
        return false;
    *text = tenant_strdup(tenant, buf_str(&bytes));
    return true;
}

static bool has_nodes(const struct tenant *tenant)
{
    return tenant->options.mode == MODE_PRIVATE;
}

bool certs_prepare_keys(struct tenant *tenant, struct err *err)
{
    const char *folder = certs_folder(tenant);

    if (!keyring_install(folder, err))
        return false;
    for (size_t i = 0; i < COUNT(authorities); i++)
        if (!pki_ensure_authority(folder, authorities[i], clock_now(), err))
            return false;
    return pki_ensure_key(folder, ACCOUNT_KEY, err) &&
           (!has_nodes(tenant) || pki_ensure_authority(folder, NODE_CA, clock_now(), err));
}

static bool keep_keys(struct tenant *tenant, struct err *err)
{
    return keep_text(tenant, TENANT_CA ".crt", &tenant->ca_pem, err) &&
           keep_text(tenant, TENANT_CA ".key", &tenant->ca_key_pem, err) &&
           keep_text(tenant, CLIENT_CA ".crt", &tenant->client_ca_pem, err) &&
           keep_text(tenant, CLIENT_CA ".key", &tenant->client_ca_key_pem, err) &&
           keep_text(tenant, PRIVATE_CA ".crt", &tenant->private_ca_pem, err) &&
           keep_text(tenant, PRIVATE_CA ".key", &tenant->private_ca_key_pem, err) &&
           keep_text(tenant, FRONT_PROXY_CA ".crt", &tenant->front_proxy_ca_pem, err) &&
           keep_text(tenant, ACCOUNT_KEY ".key", &tenant->account_key_pem, err) &&
           (!has_nodes(tenant) ||
            (keep_text(tenant, NODE_CA ".crt", &tenant->node_ca_pem, err) &&
             keep_text(tenant, NODE_CA ".key", &tenant->node_ca_key_pem, err)));
}

static const char *with_overlap(const struct tenant *tenant, const char *name, const char *pem)
{
    return scratch_printf("%s%s", pem,
                          keyring_overlapping(tenant->keyring, name, tenant->keys_loaded_at));
}

static bool write_trusted(struct tenant *tenant, struct err *err)
{
    const char *clients = scratch_printf("%s%s", with_overlap(tenant, TENANT_CA, tenant->ca_pem),
                                         with_overlap(tenant, CLIENT_CA, tenant->client_ca_pem));
    const char *keys = with_overlap(tenant, ACCOUNT_KEY, pki_public_key(tenant->account_key_pem));

    if (js_get(tenant->keyring, "serial"))
        tenant->trusted_pem = tenant_strdup(
            tenant,
            scratch_printf("%s%s", clients,
                           with_overlap(tenant, FRONT_PROXY_CA, tenant->front_proxy_ca_pem)));
    return datadir_write(&tenant->dir, TRUSTED_CLIENT_CAS, clients, err) &&
           datadir_write(&tenant->dir, TRUSTED_ACCOUNT_KEYS, keys, err) &&
           (!has_nodes(tenant) ||
            datadir_write(&tenant->dir, TRUSTED_NODE_CAS,
                          with_overlap(tenant, NODE_CA, tenant->node_ca_pem), err));
}

bool certs_prepare(struct tenant *tenant, struct err *err)
{
    json_t *record = keyring_read(certs_folder(tenant), err);

    if (!record)
        return false;
    js_del(record, "files");
    tenant->keyring = tenant_copy(tenant, record);
    tenant->keys_loaded_at = clock_now();
    if (js_len(record, "formerKeyIDs"))
        tenant->former_key_ids =
            tenant_strdup(tenant, js_join(js_get(record, "formerKeyIDs"), " "));
    return ensure_leaves(tenant, err) && keep_keys(tenant, err) && write_trusted(tenant, err);
}

static void add_host(struct buf *hosts, const char *host)
{
    if (host && !text_among(host, buf_str(hosts)))
        buf_printf(hosts, " %s", host);
}

/* The names that others than pods use. */
static void add_exposed_hosts(const struct tenant *tenant, struct buf *hosts)
{
    struct url url;

    if (url_parse(js_str(tenant->config, "expose.url"), &url))
        add_host(hosts, url.host);
    JS_EACH (name, js_get(tenant->config, "expose.names"))
        add_host(hosts, js_str(name, ""));
    if (!tenant->options.pod_name)
        return;

    const char *service = js_str(tenant->config, "expose.service");
    add_host(hosts, service);
    add_host(hosts, scratch_printf("%s.%s", service, tenant->host_namespace));
    add_host(hosts, scratch_printf("%s.%s.svc", service, tenant->host_namespace));
    JS_EACH (zone, js_get(tenant->config, "dns.hostZones"))
        add_host(hosts,
                 scratch_printf("%s.%s.svc.%s", service, tenant->host_namespace, js_str(zone, "")));
}

bool certs_issue_serving(struct tenant *tenant, struct err *err)
{
    AUTO_BUF struct buf hosts = {0};

    buf_add_str(&hosts, LOOPBACK_HOSTS " kubernetes kubernetes.default kubernetes.default.svc");
    add_host(&hosts, scratch_printf("kubernetes.default.svc.%s", tenant->dns_zone));
    if (!address_is_wildcard(&tenant->options.listen))
        add_host(&hosts, address_ip(&tenant->options.listen));
    add_host(&hosts, tenant->options.advertise_address);
    add_host(&hosts, tenant->network->host.address);
    add_host(&hosts, tenant->service_ip);
    add_exposed_hosts(tenant, &hosts);

    const struct pki_leaf leaf = {SERVING_LEAF, TENANT_CA, "kube-apiserver", NULL, buf_str(&hosts)};
    return pki_ensure_leaf(certs_folder(tenant), &leaf, clock_now(), NULL, err);
}

static const char *url_of(const struct address *address)
{
    return scratch_printf("https://%s", address_text(address));
}

static const char *gate_url(const struct tenant *tenant)
{
    struct address address = tenant->options.listen;

    if (address_is_wildcard(&address))
        address_from_ip(&address, address.any.sa_family == AF_INET6 ? "::1" : "127.0.0.1",
                        address_port(&address));
    return url_of(&address);
}

static bool file_has(const char *path, const char *text)
{
    AUTO_BUF struct buf content = {0};
    struct err err;

    return file_read(path, MAX_FILE_SIZE, &content, &err) && strstr(buf_str(&content), text);
}

static bool write_kubeconfig(const struct tenant *tenant, const char *path, const char *server,
                             json_t *user, struct err *err)
{
    const char *text = yaml_dump(kubeconfig_of_one(
        scratch_printf("sublet-%s", tenant->options.name), server, tenant->ca_pem, user));

    return file_has(path, text) || file_replace(path, text, strlen(text), 0600, err);
}

static const char *kubeconfig_path(const struct tenant *tenant)
{
    return datadir_path(&tenant->dir, "kubeconfig");
}

bool certs_admin(const struct tenant *tenant, struct pki_pair *pair, struct err *err)
{
    return pki_ensure_leaf(certs_folder(tenant), &admin, clock_now(), pair, err);
}

bool certs_write_kubeconfig(struct tenant *tenant, struct err *err)
{
    struct pki_pair pair;

    return certs_admin(tenant, &pair, err) &&
           write_kubeconfig(tenant, kubeconfig_path(tenant), gate_url(tenant),
                            kubeconfig_certificate_user(pair.cert, pair.key), err);
}

void certs_remove_kubeconfig(struct tenant *tenant)
{
    unlink(kubeconfig_path(tenant));
}

void certs_drop_misleading_kubeconfig(struct tenant *tenant)
{
    if (!tenant->dir.is_new &&
        !file_has(kubeconfig_path(tenant), scratch_printf("server: %s\n", gate_url(tenant))))
        certs_remove_kubeconfig(tenant);
}

bool certs_write_child_kubeconfig(struct tenant *tenant, const struct address *server,
                                  const char *leaf, const char *path, struct err *err)
{
    const char *file = leaf_path(tenant, leaf);

    return write_kubeconfig(
        tenant, path, url_of(server),
        json_pack("{so so}", "client-certificate", js_string(file), "client-key", js_string(file)),
        err);
}

struct kube_client *certs_new_client(struct tenant *tenant, const char *name,
                                     const struct address *address, const char *leaf,
                                     unsigned max_in_flight, struct err *err)
{
    struct kubeconfig config = {0};

    {
        SCRATCH_IN(&config.arena);
        config.server = url_of(address);
        config.ca_pem = scratch_strdup(tenant->ca_pem);
        config.cert_file = config.key_file = leaf ? leaf_path(tenant, leaf) : NULL;
    }
    return kube_client_new(name, &config, max_in_flight, err);
}

bool certs_renew(struct tenant *tenant, struct pki_pair *pair, struct err *err)
{
    return ensure_leaves(tenant, err) && certs_issue_serving(tenant, err) &&
           certs_write_kubeconfig(tenant, err) && certs_admin(tenant, pair, err);
}

int64_t certs_until_first_is_due(const struct tenant *tenant)
{
    const char *folder = certs_folder(tenant);
    int64_t first = int_min(pki_due(folder, SERVING_LEAF), pki_due(folder, admin.name));

    for (size_t i = 0; i < COUNT(leaves); i++)
        first = int_min(first, pki_due(folder, leaves[i].name));
    return first - clock_now();
}
