#include "admin/access.h"
#include "admin/login.h"
#include "admin/role_token.h"
#include "backup/spool.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/yaml.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/foreground.h"
#include "kube/kubeconfig_edit.h"
#include "kube/kubeconfig_make.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The API server's own floor. */
#define SHORTEST_TOKEN (10 * MINUTE)

static const struct flag flags[] = {
    {"print", NULL, "Print a kubeconfig, and change none"},
    {"as-context", "NAME", "Name of the context (default: sublet-NAME, or sublet-NAME-ROLE)"},
    {"admin", NULL,
     "Use the administrator's shared certificate, which needs no access to the host"},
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
    struct admin admin;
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
    return flags_duration(args, "for", SHORTEST_TOKEN, INT64_MAX, "a duration of 10m or more",
                          &role->lifetime, err) &&
           (address_parse(&connection->local, scratch_printf("127.0.0.1:%s", port ? port : "0")) ||
            flags_reject(args, "local-port", "a port", err));
}

static bool wants_own_certificate(const struct args *args)
{
    if (flags_get(args, "admin"))
        return false;
    if (flags_get(args, "role") || login_plugin_can_read(flags_get(args, "kubeconfig")))
        return true;
    session_progress("using the administrator's shared certificate: the host's kubeconfig is not a "
                     "file");
    return false;
}

static bool choose_route(struct connection *connection, struct err *err)
{
    const struct args *args = connection->args;

    if (!flags_get(args, "port-forward") && !flags_get(args, "local-port") &&
        !admin_route(&connection->admin, err))
        return false;
    if (connection->admin.route.server)
        return true;
    return admin_forward(&connection->admin, &connection->local, err) ||
           err_set(err, err->kind, "%s; choose another --local-port", err->text);
}

static const char *context_name(const struct connection *connection)
{
    const char *chosen = flags_get(connection->args, "as-context"), *role = connection->role.role;

    return js_str(js_string(chosen ? chosen
                                   : scratch_printf("sublet-%s%s%s", connection->admin.found.name,
                                                    role ? "-" : "", role ? role : "")),
                  "");
}

static json_t *make_kubeconfig(struct connection *connection, struct err *err)
{
    const struct admin *admin = &connection->admin;
    json_t *user = admin->is_personal
                       ? login_plugin_user(admin->found.name, admin->found.namespace,
                                           flags_get(connection->args, "kubeconfig"),
                                           flags_get(connection->args, "context"))
                       : kubeconfig_certificate_user(admin->cert_pem, admin->key_pem);

    /* The kubeconfig of an exposed tenant may be meant for another machine. */
    if ((connection->admin.forwarder || connection->role.role) &&
        !admin_reach(&connection->admin, err))
        return NULL;
    if (connection->role.role &&
        !(user = role_token_request(&connection->admin.tenant, &connection->role, err)))
        return NULL;
    /* An idle connection would keep the tenant awake. */
    session_close(&connection->admin.tenant);

    json_t *kubeconfig = kubeconfig_of_one(context_name(connection), connection->admin.route.server,
                                           connection->admin.ca_pem, user);
    js_set_str(json_array_get(js_get(kubeconfig, "clusters"), 0), "cluster.tls-server-name",
               connection->admin.route.tls_name);
    js_set_str(json_array_get(js_get(kubeconfig, "contexts"), 0), "context.namespace",
               connection->role.namespace);
    return kubeconfig;
}

static bool run_command(struct connection *connection, const json_t *kubeconfig, struct err *err)
{
    AUTO_SPOOL struct spool spool = {0};
    const char *text = yaml_dump(kubeconfig);

    return spool_open(&spool, err) && file_replace(spool.file, text, strlen(text), 0600, err) &&
           foreground_run(connection->args->after_dashes,
                          json_pack("{so}", "KUBECONFIG", json_string_nocheck(spool.file)),
                          &connection->exit_code, err);
}

static void keep_forwarding(const struct connection *connection)
{
    if (!connection->admin.forwarder)
        return;
    session_progress("forwarding %s to tenant %s; press Ctrl-C to stop",
                     address_text(&connection->local), connection->admin.found.name);
    foreground_wait();
}

static bool print(const struct connection *connection, const json_t *kubeconfig, struct err *err)
{
    /* A reader sees the end while the port-forward goes on. */
    if (fputs(yaml_dump(kubeconfig), stdout) < 0 || fflush(stdout) ||
        !freopen("/dev/null", "w", stdout))
        return err_errno(err, "print the kubeconfig");
    if (connection->admin.is_personal && !connection->role.role)
        session_progress("this kubeconfig needs sublet and your access to the host; for another "
                         "machine, add --admin or --role");
    keep_forwarding(connection);
    return true;
}

static bool add_context(const struct connection *connection, const json_t *kubeconfig,
                        struct err *err)
{
    const char *origin =
        scratch_printf("%s/%s", connection->admin.host.server, connection->admin.found.namespace);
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
    return !connection->admin.forwarder || kubeconfig_remove(file, kubeconfig, err);
}

static bool deliver_kubeconfig(struct connection *connection, struct err *err)
{
    const json_t *kubeconfig = make_kubeconfig(connection, err);

    if (!kubeconfig)
        return false;
    if (connection->admin.forwarder)
        forwarder_log_failures(connection->admin.forwarder);
    foreground_hold_signals();
    if (connection->args->after_dashes)
        return run_command(connection, kubeconfig, err);
    return flags_get(connection->args, "print") ? print(connection, kubeconfig, err)
                                                : add_context(connection, kubeconfig, err);
}

static bool run(const struct args *args, struct err *err)
{
    struct connection connection = {.args = args, .admin.is_personal = wants_own_certificate(args)};
    bool ok = read_flags(&connection, err) &&
              session_open_timed(&connection.admin.host, args, err) &&
              admin_find(&connection.admin, args->operands[0], err) &&
              choose_route(&connection, err) && deliver_kubeconfig(&connection, err);

    admin_close(&connection.admin);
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
