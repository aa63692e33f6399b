#include "tenant/publisher.h"

#include "base/digest.h"
#include "base/file.h"
#include "net/url.h"
#include "spec/objects.h"
#include "tenant/control/workers_state.h"
#include "tenant/ha/replica.h"
#include "tenant/own_requests.h"
#include "tenant/pki/certs.h"
#include "tenant/pki/logins.h"
#include "tenant/published.h"

enum {
    MAX_SETTINGS = 1 << 20
};

/* How the host's pods reach the tenant. */
static const char *inner_url(const struct tenant *tenant)
{
    if (!tenant->options.pod_name)
        return scratch_printf("https://%s", url_host_port(tenant->service_ip, "443"));
    return scratch_printf("https://%s.%s.svc", js_str(tenant->config, "expose.service"),
                          tenant->host_namespace);
}

static const char *mounted_settings_digest(struct tenant *tenant)
{
    SCRATCH;
    AUTO_BUF struct buf text = {0};
    const char *path = tenant->options.settings_path;

    return path && file_read(path, MAX_SETTINGS, &text, &(struct err){0})
               ? tenant_strdup(tenant, digest_sha256(buf_str(&text)))
               : NULL;
}

bool publisher_prepare(struct tenant *tenant, struct err *err)
{
    struct pki_pair admin;

    if (!tenant->options.pod_name && !js_len(tenant->config, "publish.secrets"))
        return true;
    if (!certs_admin(tenant, &admin, err))
        return false;

    SCRATCH_IN(&tenant->arena);
    tenant->published = scratch_alloc(sizeof *tenant->published);
    *tenant->published = (struct published){
        .host = tenant->workers->host,
        .name = tenant->options.name,
        .config = tenant->config,
        .is_pod = tenant->options.pod_name != NULL,
        .server = inner_url(tenant),
        .kube_version = kube_version_text(tenant->programs.version),
        .ca_pem = tenant->ca_pem,
        .client_authority = digest_text(16, tenant->client_ca_pem, NULL),
        .cert_pem = xstrdup(admin.cert),
        .key_pem = xstrdup(admin.key),
        .hibernating = tenant->workers->is_hibernating,
        .settings = mounted_settings_digest(tenant),
    };
    return true;
}

static void start_own_requests(struct tenant *tenant)
{
    const struct tenant_options *options = &tenant->options;
    const json_t *settings = settings_complete(datadir_read_json(options->settings_path));

    tenant->own_requests = tenant_alloc(tenant, sizeof *tenant->own_requests);
    *tenant->own_requests =
        (struct own_requests){tenant->workers->host, options->pod_name, options->pod_uid,
                              tenant_copy(tenant, js_get(settings, "pod.resources.requests")),
                              tenant_copy(tenant, objects_requests_asleep(settings))};
    own_requests_start(tenant->own_requests, tenant->publishing);
}

static void start_logins(struct tenant *tenant)
{
    struct logins *logins = tenant_alloc(tenant, sizeof *logins);

    *logins = (struct logins){tenant->workers->host,
                              tenant->options.name,
                              &tenant->config,
                              {tenant->client_ca_pem, tenant->client_ca_key_pem},
                              tenant->ca_pem};
    logins_start(logins, tenant->publishing);
}

bool publisher_start(struct tenant *tenant, struct err *err UNUSED)
{
    if (tenant->published) {
        tenant->publishing = executor_new(NULL, NULL);
        replica_govern(tenant, tenant->publishing);
        published_start(tenant->published, tenant->publishing);
    }
    if (tenant->published && tenant->published->is_pod)
        start_logins(tenant);
    if (tenant->options.settings_path)
        start_own_requests(tenant);
    return true;
}

void publisher_free(struct tenant *tenant)
{
    if (!tenant->published)
        return;
    executor_free(tenant->publishing);
    free(tenant->published->cert_pem);
    free(tenant->published->key_pem);
    free(tenant->published->backup_error);
    free(tenant->published->manifests);
    free(tenant->published->manifests_error);
}

void publisher_set_admin(struct tenant *tenant, const char *cert_pem, const char *key_pem)
{
    if (!tenant->published)
        return;
    xreplace(&tenant->published->cert_pem, cert_pem);
    xreplace(&tenant->published->key_pem, key_pem);
    published_changed(tenant->published);
}

void publisher_set_asleep(struct tenant *tenant, bool asleep)
{
    if (!tenant->published)
        return;
    if (tenant->own_requests)
        own_requests_set_asleep(tenant->own_requests, asleep);
    tenant->published->asleep = asleep;
    published_changed(tenant->published);
}

void publisher_set_settings(struct tenant *tenant, const char *digest)
{
    if (text_eq(tenant->published->settings, digest))
        return;
    tenant->published->settings = tenant_strdup(tenant, digest);
    published_changed(tenant->published);
}

void publisher_reconfigure(struct tenant *tenant)
{
    published_reconfigure(tenant->published, tenant->config);
}

void publisher_set_backup(struct tenant *tenant, int64_t last, const char *error)
{
    struct published *published = tenant->published;

    if (!published || (published->last_backup == last && text_eq(published->backup_error, error)))
        return;
    published->last_backup = last;
    xreplace(&published->backup_error, error);
    if (tenant->publishing)
        published_changed(published);
}

void publisher_set_manifests(struct tenant *tenant, const char *digest, const char *error)
{
    struct published *published = tenant->published;

    if (!published ||
        (text_eq(published->manifests, digest) && text_eq(published->manifests_error, error)))
        return;
    xreplace(&published->manifests, digest);
    xreplace(&published->manifests_error, error);
    published_changed(published);
}

void publisher_set_hibernating(struct tenant *tenant, bool hibernating)
{
    if (!tenant->published)
        return;
    tenant->published->hibernating = hibernating;
    published_changed(tenant->published);
}
