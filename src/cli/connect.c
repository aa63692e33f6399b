#include "base/clock.h"
#include "base/file.h"
#include "base/yaml.h"
#include "cli/await.h"
#include "cli/command.h"
#include "cli/connect_role.h"
#include "cli/connect_route.h"
#include "cli/foreground.h"
#include "kube/forwarder.h"
#include "kube/kubeconfig_edit.h"
#include "kube/kubeconfig_make.h"
#include "manager/objects.h"
#include "model/pod_contract.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The API server's own floor. */
#define SHORTEST_TOKEN (10 * MINUTE)

static const struct flag flags[] = {
    {"print", NULL, "Print a kubeconfig, and change none"},
    {"as-context", "NAME", "Name of the context (default: sublet-NAME, or sublet-NAME-ROLE)"},
    {"role", "ROLE", "Act with only this ClusterRole of the tenant's, such as view or edit"},
    {"role-namespace", "NS", "Hold that role in just this namespace of the tenant's"},
    {"for", "DURATION", "How long the role's credentials last (default: 1h)"},
    {"port-forward", NULL, "Go through a port-forward even if the tenant is exposed"},
    {"local-port", "PORT", "The port-forward's port (default: a free one)"},
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {0},
};

struct connection {
    const struct args *args;
    struct role_request role;
    struct address local;
    struct session host, tenant;
    struct found found;
    struct route route;
    struct forwarder *forwarder;
    json_t *admin; /* the published kubeconfig */
    int exit_code; /* of the command */
};

static bool read_flags(struct connection *connection, struct err *err)
{
    const struct args *args = connection->args;
    const char *lifetime = flags_get(args, "for"), *port = flags_get(args, "local-port");
    struct role_request *role = &connection->role;

    *role = (struct role_request){flags_get(args, "role"), flags_get(args, "role-namespace"), HOUR};
    if (args->after_dashes && (!*args->after_dashes || flags_get(args, "print")))
        return err_set(err, ERR_USAGE,
                       *args->after_dashes ? "give --print or a command, not both"
                                           : "expected a command after --");
    if (!role->role && (lifetime || role->namespace))
        return err_set(err, ERR_USAGE, "--for and --role-namespace need --role");
    if (lifetime &&
        (!clock_parse_duration(lifetime, &role->lifetime) || role->lifetime < SHORTEST_TOKEN))
        return flags_reject(args, "for", "a duration of 10m or more", err);
    return address_parse(&connection->local, scratch_printf("127.0.0.1:%s", port ? port : "0")) ||
           flags_reject(args, "local-port", "a port", err);
}

static const char *admin_pem(const struct connection *connection, const char *pattern)
{
    const char *pem =
        text_unbase64(js_str(json_array_get(js_select(connection->admin, pattern), 0), ""), NULL);

    return pem ? pem : "";
}

#define CA_DATA "clusters[].cluster.certificate-authority-data"
#define CERT_DATA "users[].user.client-certificate-data"
#define KEY_DATA "users[].user.client-key-data"

static bool read_admin(struct connection *connection, struct err *err)
{
    const struct found *found = &connection->found;
    const json_t *secret =
        session_get(&connection->host, &RES_SECRETS, found->namespace, POD_ADMIN_SECRET, err);
    const char *text = text_unbase64(js_str(secret, "data." POD_ADMIN_SECRET), NULL);
    struct yaml_tree tree;

    if (!secret && err->kind != ERR_NOT_FOUND)
        return false;
    if (text && yaml_parse(&tree, text, strlen(text), err))
        connection->admin = tree.root;
    return (*admin_pem(connection, CA_DATA) && *admin_pem(connection, CERT_DATA) &&
            *admin_pem(connection, KEY_DATA)) ||
           err_set(err, ERR_FAILED,
                   "tenant %s has not published its Secret " POD_ADMIN_SECRET
                   "; see kubectl -n %s logs " OWN_POD,
                   found->name, found->namespace);
}

static bool find_tenant(struct connection *connection, struct err *err)
{
    struct found *found = &connection->found;

    if (!session_open_timed(&connection->host, connection->args, err) ||
        !found_tenant(&connection->host, connection->args->operands[0], found, err))
        return false;
    if (js_bool(found->settings, "paused"))
        return err_set(err, ERR_FAILED, "tenant %s is paused; run sublet resume %s%s", found->name,
                       found->name, found_flag(found));
    return await_tenant(&connection->host, found, err) && read_admin(connection, err);
}

static bool choose_route(struct connection *connection, struct err *err)
{
    const struct args *args = connection->args;

    if (!flags_get(args, "port-forward") && !flags_get(args, "local-port") &&
        !connect_route(&connection->host, &connection->found, &connection->route, err))
        return false;
    if (connection->route.server)
        return true;
    connection->forwarder =
        forwarder_new(connection->host.client, key_join(connection->found.namespace, OWN_POD),
                      POD_API_PORT, &connection->local, err);
    connection->route =
        (struct route){scratch_printf("https://%s", address_text(&connection->local))};
    return connection->forwarder ||
           err_set(err, err->kind, "%s; choose another --local-port", err->text);
}

/* Also wakes the tenant, which may take longer than a client waits for a handshake. */
static bool reach_tenant(struct connection *connection, struct err *err)
{
    const struct patience patience = session_patience(&connection->host);
    struct kubeconfig config = {
        .server = connection->route.server,
        .tls_server_name = connection->route.tls_name,
        .ca_pem = admin_pem(connection, CA_DATA),
        .cert_pem = admin_pem(connection, CERT_DATA),
        .key_pem = admin_pem(connection, KEY_DATA),
    };

    connection->tenant =
        (struct session){.client = kube_client_new("tenant", &config, 1, err), .peer = "tenant"};
    if (!connection->tenant.client)
        return false;
    while (!session_send(&connection->tenant, (struct kube_request){.path = "/version"}, err)) {
        if (!connection->forwarder)
            return err_set(err, err->kind, "%s; try --port-forward", err->text);
        if (forwarder_failure(connection->forwarder))
            return err_set(err, ERR_FAILED, "port-forward to tenant %s: %s", connection->found.name,
                           forwarder_failure(connection->forwarder));
        if (err->kind != ERR_RETRY || !session_pause(&patience))
            return false;
    }
    return true;
}

static const char *context_name(const struct connection *connection)
{
    const char *chosen = flags_get(connection->args, "as-context"), *role = connection->role.role;

    return js_str(js_string(chosen ? chosen
                                   : scratch_printf("sublet-%s%s%s", connection->found.name,
                                                    role ? "-" : "", role ? role : "")),
                  "");
}

static json_t *make_kubeconfig(struct connection *connection, struct err *err)
{
    json_t *user = kubeconfig_certificate_user(admin_pem(connection, CERT_DATA),
                                               admin_pem(connection, KEY_DATA));

    /* The kubeconfig of an exposed tenant may be meant for another machine. */
    if ((connection->forwarder || connection->role.role) && !reach_tenant(connection, err))
        return NULL;
    if (connection->role.role &&
        !(user = connect_role(&connection->tenant, &connection->role, err)))
        return NULL;
    /* An idle connection would keep the tenant awake. */
    session_close(&connection->tenant);

    json_t *kubeconfig = kubeconfig_of_one(context_name(connection), connection->route.server,
                                           admin_pem(connection, CA_DATA), user);
    js_set_str(json_array_get(js_get(kubeconfig, "clusters"), 0), "cluster.tls-server-name",
               connection->route.tls_name);
    js_set_str(json_array_get(js_get(kubeconfig, "contexts"), 0), "context.namespace",
               connection->role.namespace);
    return kubeconfig;
}

static bool run_command(struct connection *connection, const json_t *kubeconfig, struct err *err)
{
    const char *parent = getenv("TMPDIR"), *text = yaml_dump(kubeconfig);
    char *folder = scratch_printf("%s/sublet-XXXXXX", parent && *parent ? parent : "/tmp");

    if (!mkdtemp(folder))
        return err_errno(err, "make a folder like %s", folder);

    const char *file = scratch_printf("%s/kubeconfig", folder);
    bool ran = file_replace(file, text, strlen(text), 0600, err) &&
               foreground_run(connection->args->after_dashes, scratch_printf("KUBECONFIG=%s", file),
                              &connection->exit_code, err);
    file_remove_tree(folder);
    return ran;
}

static void keep_forwarding(const struct connection *connection)
{
    if (!connection->forwarder)
        return;
    session_progress("forwarding %s to tenant %s; press Ctrl-C to stop",
                     address_text(&connection->local), connection->found.name);
    foreground_wait();
}

static bool print(const struct connection *connection, const json_t *kubeconfig, struct err *err)
{
    /* A reader sees the end while the port-forward goes on. */
    if (fputs(yaml_dump(kubeconfig), stdout) < 0 || fflush(stdout) ||
        !freopen("/dev/null", "w", stdout))
        return err_errno(err, "print the kubeconfig");
    keep_forwarding(connection);
    return true;
}

static bool add_context(const struct connection *connection, const json_t *kubeconfig,
                        struct err *err)
{
    const char *origin =
        scratch_printf("%s/%s", connection->host.server, connection->found.namespace);
    const char *file =
        kubeconfig_add(flags_get(connection->args, "kubeconfig"), kubeconfig, origin, err);

    if (!file)
        return err_set(err, err->kind, "%s; use %s", err->text,
                       err->kind == ERR_INVALID ? "--as-context or --print" : "--print");
    printf("added context %s to %s; try: kubectl --context %s get pods\n", context_name(connection),
           file, context_name(connection));
    (void)fflush(stdout);
    keep_forwarding(connection);
    /* Another program may get that port next. */
    return !connection->forwarder || kubeconfig_remove(file, kubeconfig, err);
}

static bool hand_over(struct connection *connection, struct err *err)
{
    const json_t *kubeconfig = make_kubeconfig(connection, err);

    if (!kubeconfig)
        return false;
    if (connection->forwarder)
        forwarder_log_failures(connection->forwarder);
    foreground_hold_signals();
    if (connection->args->after_dashes)
        return run_command(connection, kubeconfig, err);
    return flags_get(connection->args, "print") ? print(connection, kubeconfig, err)
                                                : add_context(connection, kubeconfig, err);
}

static bool run(const struct args *args, struct err *err)
{
    struct connection connection = {.args = args};
    bool ok = read_flags(&connection, err) && find_tenant(&connection, err) &&
              choose_route(&connection, err) && hand_over(&connection, err);

    session_close(&connection.tenant);
    forwarder_free(connection.forwarder);
    session_close(&connection.host);
    if (connection.exit_code)
        exit(connection.exit_code);
    return ok;
}

const struct command connect_command = {
    .name = "connect",
    .summary = "Add a context for a tenant, print its kubeconfig, or run a command in it",
    .operands = "NAME [-- COMMAND...]",
    .min_operands = 1,
    .max_operands = 1,
    .takes_dashes = true,
    .flags = flags,
    .example = "sublet connect blue -- kubectl get namespaces\n"
               "  sublet connect blue --role view --for 8h --print > viewer.yaml",
    .run = run,
};
