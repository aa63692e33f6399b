#include "tenant/owner/survey.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/log.h"
#include "contract/synced_kinds.h"
#include "model/endpoint_labels.h"
#include "sync/to_host/service/front.h"
#include "tenant/ask.h"
#include "tenant/pki/certs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define METADATA_ONLY                                                                              \
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

enum {
    PAGE_SIZE = 100
};

const char *survey_front_key(const struct tenant *tenant)
{
    return obj_key(front_host_service(tenant->options.name, tenant->host_namespace, NULL, NULL));
}

const char *survey_front_path(const struct tenant *tenant)
{
    return resource_path(&RES_SERVICES, tenant->host_namespace, key_name(survey_front_key(tenant)),
                         NULL);
}

static bool cannot_read(const struct tenant *tenant, const char *what,
                        const struct kube_reply *reply, struct err *err)
{
    return err_set(err, ERR_RETRY, "read the %s of host namespace %s: %s; check the host", what,
                   tenant->host_namespace, text_cut(reply->message, 400));
}

struct tally {
    struct tenant *tenant;
    struct arena *arena;
    struct owner_traces *traces;
};

static void count_copy(const struct tally *tally, const char *plural, struct span item)
{
    SCRATCH;
    const json_t *copy = json_pack("{so?}", "metadata", scan_tree(item, "metadata"));
    struct owner_traces *traces = tally->traces;

    if (!names_origin(tally->tenant->options.name, copy))
        return;
    traces->pods += text_eq(plural, "pods");
    if (stamp_is_later(stamp_of(copy), traces->newest)) {
        SCRATCH_IN(tally->arena);

        traces->newest_name = scratch_printf("%s/%s", plural, obj_name(copy));
        traces->newest = stamp_of(copy);
    }
}

/* An optional kind that the host cannot list must not keep the tenant from starting. */
static bool count_kind(const struct tally *tally, const char *api_version, const char *plural,
                       bool is_optional, struct err *err)
{
    struct tenant *tenant = tally->tenant;
    const char *path = resource_path(&(struct resource){api_version, "", plural, true},
                                     tenant->host_namespace, NULL, NULL);
    const char *selector =
        text_url_escape(scratch_printf(LABEL_TENANT "=%s", tenant->options.name));
    AUTO_BUF struct buf token = {0};

    do {
        SCRATCH;
        const char *page =
            scratch_printf("%s?limit=%d&labelSelector=%s%s%s", path, PAGE_SIZE, selector,
                           token.len ? "&continue=" : "", text_url_escape(buf_str(&token)));
        struct kube_reply reply =
            ask_host(tenant, (struct kube_request){.path = page, .accept = METADATA_ONLY});
        struct span items = scan_get(reply.body, "items"), item = {0};

        if (!kube_ok(&reply) && (!is_optional || tenant->stopping))
            return cannot_read(tenant, plural, &reply, err);
        if (!kube_ok(&reply) && reply.status != 403 && reply.status != 404)
            log_warn("cannot compare the state with the host's %s: %s", plural, reply.message);
        while (scan_next_item(items, &item))
            count_copy(tally, plural, item);
        buf_truncate(&token, 0);
        buf_add_str(&token, scan_str(reply.body, "metadata.continue"));
    } while (token.len);
    return true;
}

static bool count_copies(const struct tally *tally, struct err *err)
{
    SYNCED_KINDS_EACH (kind)
        if (!count_kind(tally, kind->resource->api_version, kind->resource->plural,
                        kind->config_key != NULL, err))
            return false;
    JS_EACH (kind, js_get(tally->tenant->config, "toHost.customResources"))
        if (!count_kind(tally, js_str(kind, "apiVersion"),
                        js_get(kind, "plural") ? js_str(kind, "plural")
                                               : resource_guess_plural(js_str(kind, "kind")),
                        true, err))
            return false;
    return true;
}

bool survey_traces(struct tenant *tenant, struct owner_traces *traces, struct err *err)
{
    *traces = (struct owner_traces){0};
    if (!count_copies(&(struct tally){tenant, scratch_arena(), traces}, err))
        return false;

    /* Last, so that it is of no earlier epoch than any of the copies. */
    struct kube_reply reply =
        ask_host(tenant, (struct kube_request){.path = survey_front_path(tenant)});
    if (!kube_ok(&reply))
        return reply.status == 404 || cannot_read(tenant, "services", &reply, err);

    const json_t *front = ask_body(reply);
    if (names_origin(tenant->options.name, front))
        traces->front = front;
    return true;
}

const char *survey_place(const char *folder)
{
    char path[PATH_MAX], machine[HOST_NAME_MAX + 1] = "";
    struct statx status;

    if (!realpath(folder, path) || statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &status))
        return "";
    gethostname(machine, sizeof machine - 1);
    return digest_text(16, machine, path,
                       scratch_printf("%" PRIu64 " %" PRId64 ".%u", (uint64_t)status.stx_ino,
                                      (int64_t)status.stx_btime.tv_sec, status.stx_btime.tv_nsec),
                       NULL);
}

/* This also finds a process that is frozen, or that has no address. */
static bool is_locked_here(const struct tenant *tenant, const json_t *record)
{
    const char *folder = js_str(record, "folder"), *place = survey_place(folder);

    if (!*place || !js_is(record, "place", place) || text_eq(place, survey_place(tenant->dir.path)))
        return false;

    AUTO_FD int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB);
}

/* Its own gate would hold the question. */
static bool is_own(const struct tenant *tenant, const json_t *endpoint, struct address address)
{
    const struct tenant_options *options = &tenant->options;
    const char *ip = address_ip(&address);

    if (options->pod_name && js_is(endpoint, "targetRef.name", options->pod_name))
        return true;
    if (address_port(&address) != address_port(&options->listen))
        return false;
    if (text_eq(ip, options->advertise_address) || text_eq(ip, address_ip(&options->listen)))
        return true;
    address_from_ip(&address, ip, 0);

    AUTO_FD int local = address_bind_udp(&address, &(struct err){0});
    return local >= 0 && address_is_wildcard(&options->listen);
}

/* The address may have gone to another program since, so only the tenant's certificate counts. */
static bool answers(struct tenant *tenant, const struct address *address)
{
    struct kubeconfig config = {.tls_server_name = "kubernetes"};
    const struct kube_request livez = {.path = "/livez"};

    {
        SCRATCH_IN(&config.arena);
        config.server = scratch_printf("https://%s", address_text(address));
        config.ca_file = certs_path(tenant, TENANT_CA ".crt");
    }

    struct kube_client *client = kube_client_new("owner", &config, 1, &(struct err){0});
    int status = client ? ask_finish(ask_start(tenant, client, livez)).status : 0;
    kube_client_free(client);
    return status != 0;
}

static const char *answering_endpoint(struct tenant *tenant, const json_t *slice)
{
    int64_t port = js_int(js_find(js_get(slice, "ports"), "name", "https"), "port");
    struct address address;

    JS_EACH (endpoint, js_get(slice, "endpoints"))
        JS_EACH (ip, js_get(endpoint, "addresses"))
            if (port && address_from_ip(&address, js_str(ip, ""), (uint16_t)port) &&
                !is_own(tenant, endpoint, address) && answers(tenant, &address))
                return address_text(&address);
    return NULL;
}

bool survey_rival(struct tenant *tenant, const json_t *record, const char **where, struct err *err)
{
    const char *selector =
        scratch_printf(LABEL_SERVICE_NAME "=%s", key_name(survey_front_key(tenant)));
    const char *path =
        scratch_printf("%s?labelSelector=%s",
                       resource_path(&RES_ENDPOINT_SLICES, tenant->host_namespace, NULL, NULL),
                       text_url_escape(selector));

    *where = is_locked_here(tenant, record) ? "on this machine" : NULL;
    if (*where || access(certs_path(tenant, TENANT_CA ".crt"), F_OK))
        return true;

    struct kube_reply reply = ask_host(tenant, (struct kube_request){.path = path});
    if (!kube_ok(&reply))
        return cannot_read(tenant, "endpointslices", &reply, err);
    JS_EACH (slice, scan_tree(reply.body, "items")) {
        const char *address = answering_endpoint(tenant, slice);

        if (address) {
            *where = scratch_printf("at %s", address);
            break;
        }
    }
    return true;
}
