#include "node/join/joining.h"

#include "base/file.h"
#include "base/log.h"
#include "base/yaml.h"
#include "contract/joining.h"
#include "net/certificate.h"
#include "net/loop.h"
#include "node/join/csr.h"

#include <string.h>
#include <unistd.h>

#define REMEDY "`sublet join-command` prints a new line to join with"

enum {
    MAX_FILE_BYTES = 4 << 20
};

/* A step that runs the loop until it has `text`, or a failure. */
struct step {
    const struct node *node;
    struct kube_client *client;
    unsigned tries;
    struct timer next;
    struct buf text;
    struct err failure;
};

const char *joining_path(const struct node *node, const char *name)
{
    return scratch_printf("%s/pki/%s", node->options.data_dir, name);
}

const char *joining_read(const struct node *node, const char *name)
{
    return file_text(joining_path(node, name), MAX_FILE_BYTES);
}

static void conclude(void *arg, const char *text, const char *failure)
{
    struct step *step = arg;

    if (failure)
        (void)err_set(&step->failure, ERR_FAILED, "%s", failure);
    else
        buf_add_str(&step->text, text);
    loop_stop();
}

/* NULL also after a signal. */
static const char *outcome(struct step *step, struct err *err)
{
    const char *text = step->text.len && !step->node->stopping ? buf_scratch(&step->text) : NULL;

    timer_stop(&step->next);
    kube_client_free(step->client);
    buf_free(&step->text);
    *err = step->failure;
    return text;
}

/* Only the certificate with that key is trusted, whatever else stands beside it. */
static const char *authority_with_hash(const char *bundle, const char *hash)
{
    for (const char *at = bundle; at && (at = strstr(at, "-----BEGIN CERTIFICATE")); at++) {
        AUTO_IDENTITY struct identity authority = identity_parse(at, NULL);

        if (authority.cert && !strcasecmp(certificate_key_hash(authority.cert), hash))
            return certificate_pem(authority.cert);
    }
    return NULL;
}

const char *joining_published_authority(const char *kubeconfig)
{
    struct yaml_tree tree = {0};

    yaml_parse(&tree, kubeconfig, strlen(kubeconfig), &(struct err){0});

    const json_t *cluster = json_array_get(js_get(tree.root, "clusters"), 0);
    return text_unbase64(js_str(cluster, "cluster.certificate-authority-data"), NULL);
}

static void on_cluster_info(void *arg, const struct kube_reply *reply)
{
    struct step *step = arg;
    const char *kubeconfig = scan_str(reply->body, "data.kubeconfig");

    if (!reply->status || reply->status >= 500) {
        if (!step->tries)
            log_warn("waiting for %s: %s", step->node->options.server, reply->message);
        timer_start(&step->next, clock_backoff(step->tries++, SECOND / 4, 5 * SECOND));
        return;
    }
    if (!kube_ok(reply)) {
        conclude(step, NULL,
                 scratch_printf("it does not publish its CA in " JOIN_NAMESPACE
                                "/" JOIN_CLUSTER_INFO " (%s); join with --bootstrap-kubeconfig",
                                reply->message));
        return;
    }

    const char *authority =
        authority_with_hash(joining_published_authority(kubeconfig), step->node->options.ca_hash);
    conclude(step, authority,
             authority ? NULL
                       : "its CA does not match --ca-hash, so it was not sent the token; check "
                         "--server, or " REMEDY);
}

static void ask_for_cluster_info(void *arg)
{
    struct step *step = arg;

    kube_send(step->client,
              &(struct kube_request){
                  .path = resource_path(&RES_CONFIG_MAPS, JOIN_NAMESPACE, JOIN_CLUSTER_INFO, ""),
                  .on_done = on_cluster_info,
                  .arg = step});
}

/* From a server that is not trusted yet, and so is told nothing. */
static const char *fetch_authority(const struct node *node, struct err *err)
{
    struct kubeconfig config = {.server = node->options.server, .insecure = true};
    struct step step = {node, kube_client_new("cluster", &config, 1, err),
                        .next = {ask_for_cluster_info, &step}};

    if (!step.client)
        return NULL;
    ask_for_cluster_info(&step);
    loop_run();
    return outcome(&step, err);
}

static bool load_bootstrap(const struct node *node, struct kubeconfig *config, struct err *err)
{
    const struct node_options *options = &node->options;

    if (options->bootstrap_kubeconfig)
        return kubeconfig_load(config, options->bootstrap_kubeconfig, NULL, err);
    *config = (struct kubeconfig){
        .server = options->server, .token = options->token, .ca_pem = fetch_authority(node, err)};
    return config->ca_pem;
}

static const char *own_kubeconfig(const struct node *node)
{
    return scratch_printf("%s/kubeconfig", node->options.data_dir);
}

static bool write_text(const char *path, const char *text, struct err *err)
{
    return file_replace(path, text, strlen(text), 0600, err);
}

/* It names files, so that whoever uses it finds a renewed certificate there. */
static bool write_kubeconfig(const struct node *node, const struct kubeconfig *config,
                             const char *authority, struct err *err)
{
    const char *own = joining_path(node, JOINING_CLIENT);
    json_t *cluster = json_pack("{so}", "server", js_string(config->server));

    js_set_str(cluster, "certificate-authority",
               *authority ? joining_path(node, JOINING_AUTHORITY) : NULL);
    js_set_str(cluster, "tls-server-name", config->tls_server_name);
    js_set_str(cluster, "proxy-url", config->proxy_url);
    js_set(cluster, "insecure-skip-tls-verify", config->insecure ? json_true() : NULL);
    return write_text(joining_path(node, JOINING_AUTHORITY), authority, err) &&
           write_text(
               own_kubeconfig(node),
               js_dump(json_pack("{ss ss ss s[{ss so}] s[{ss s{so so}}] s[{ss s{ss ss}}]}",
                                 "apiVersion", "v1", "kind", "Config", "current-context", "node",
                                 "clusters", "name", "cluster", "cluster", cluster, "users", "name",
                                 "node", "user", "client-certificate", js_string(own), "client-key",
                                 js_string(own), "contexts", "name", "node", "context", "cluster",
                                 "cluster", "user", "node")),
               err);
}

/* The kubeconfig comes last, since other programs wait for it. */
static bool join(const struct node *node, struct err *err)
{
    AUTO_BUF struct buf authority = {0};
    struct kubeconfig config;

    if (!file_make_dirs(joining_path(node, ""), 0700, err) || !load_bootstrap(node, &config, err))
        return false;

    const struct kubeconfig way = {
        .server = scratch_strdup(config.server),
        .tls_server_name = config.tls_server_name ? scratch_strdup(config.tls_server_name) : NULL,
        .proxy_url = config.proxy_url ? scratch_strdup(config.proxy_url) : NULL,
        .insecure = config.insecure};
    buf_add_str(&authority, config.ca_pem ? config.ca_pem : "");
    if (config.ca_file)
        file_read(config.ca_file, MAX_FILE_BYTES, &authority, err);

    struct step step = {node, kube_client_new("cluster", &config, 1, err)};
    if (!step.client)
        return false;

    struct csr *csr =
        csr_start(&(struct csr_options){step.client, node->options.name, NULL,
                                        joining_path(node, JOINING_CLIENT), conclude, &step});
    loop_run();
    if (!step.text.len && !step.failure.kind)
        csr_cancel(csr);
    if (!outcome(&step, err))
        return err_set(err, ERR_FAILED, "%s; " REMEDY, err->text);
    unlink(joining_path(node, JOINING_SERVER));
    log_info("joined the cluster at %s", way.server);
    return write_kubeconfig(node, &way, buf_str(&authority), err);
}

/* Another cluster would take this one's pods for strays, and end them. */
static bool check_is_same(const struct node *node, const X509 *cert, struct err *err)
{
    const struct node_options *options = &node->options;
    const json_t *names = certificate_subject(cert, NID_commonName);

    if (options->ca_hash &&
        !authority_with_hash(joining_read(node, JOINING_AUTHORITY), options->ca_hash) &&
        !authority_with_hash(joining_read(node, JOINING_FORMER_AUTHORITIES), options->ca_hash))
        return err_set(err, ERR_INVALID,
                       "data folder %s has joined another cluster; choose another with --data-dir",
                       options->data_dir);
    return js_find(names, "", scratch_printf("system:node:%s", options->name)) ||
           err_set(err, ERR_INVALID,
                   "data folder %s belongs to %s; use that --name, or another --data-dir",
                   options->data_dir, js_str(json_array_get(names, 0), ""));
}

bool joining_start(struct node *node, struct err *err)
{
    struct node_options *options = &node->options;
    const char *path = own_kubeconfig(node), *pem = joining_read(node, JOINING_CLIENT);
    AUTO_IDENTITY struct identity own = identity_parse(pem, pem);
    bool may_join = options->token || options->bootstrap_kubeconfig;
    bool has_joined = own.cert && own.key && !access(path, F_OK);

    if (!may_join && (!has_joined || (options->kubeconfig && !text_eq(options->kubeconfig, path))))
        return true;
    if (has_joined && !check_is_same(node, own.cert, err))
        return false;

    bool is_valid = has_joined && X509_cmp_current_time(X509_get0_notAfter(own.cert)) > 0;
    if (!is_valid && !may_join)
        return err_set(err, ERR_INVALID, "the node's certificate has expired; " REMEDY);
    if (!is_valid && !join(node, err))
        return err_wrap(err, "join %s",
                        options->server ? options->server : options->bootstrap_kubeconfig);
    options->kubeconfig = path;
    node->has_joined = true;
    /* The same cluster may have moved. */
    return !is_valid || !options->server ||
           write_kubeconfig(node, &(struct kubeconfig){.server = options->server},
                            joining_read(node, JOINING_AUTHORITY), err);
}
