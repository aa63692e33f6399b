
#include "contract/names.h"
#include "inspect/why/why.h"
#include "kube/api_resources.h"

#include <string.h>

enum {
    USUAL_LIMIT = 500
};

struct reading {
    const struct why_clusters *clusters;
    struct err failures[2]; /* the tenant's and the host's first */
};

static const char *name_selector(const char *name)
{
    for (const char *special = "\\,="; *special; special++)
        name = text_replace(name, scratch_printf("%c", *special), scratch_printf("\\%c", *special));
    return scratch_printf("metadata.name=%s", name);
}

static json_t *list(void *arg, const struct why_query *query)
{
    struct reading *reading = arg;
    struct session *session = query->on_host ? reading->clusters->host : reading->clusters->tenant;
    struct err *failure = &reading->failures[query->on_host], err;

    /* A server that has failed once is not waited for again. */
    if (!session->client || failure->kind == ERR_FAILED)
        return NULL;

    json_t *items =
        session_list(session, query->resource, query->namespace,
                     (struct session_query){
                         query->labels, query->name ? name_selector(query->name) : query->fields,
                         query->metadata_only, query->limit ? query->limit : USUAL_LIMIT,
                         query->keep, query->arg},
                     &err);
    if (!items && err.kind != ERR_NOT_FOUND)
        err_set(failure, session->status == STATUS_FORBIDDEN ? ERR_INVALID : ERR_FAILED, "%s",
                err.text);
    return items;
}

/* The kubeconfig at hand may lead to another cluster, whose lack of copies would mean nothing. */
static void check_host(struct reading *reading)
{
    const struct why_clusters *clusters = reading->clusters;
    const json_t *services =
        list(reading,
             &(struct why_query){&RES_SERVICES, true, true, clusters->host_namespace, .limit = 1,
                                 .labels = scratch_printf(LABEL_TENANT "=%s", clusters->name)});

    if (clusters->host_namespace &&
        (!clusters->host->client || (services && !js_len(services, ""))))
        err_set(&reading->failures[1], ERR_FAILED, "give the host's kubeconfig with --kubeconfig");
}

json_t *why_ask(const struct why_clusters *clusters, const char *target, const char *namespace,
                struct err *err)
{
    struct reading reading = {clusters};
    const struct why_source source = {clusters->name, clusters->host_namespace, list, &reading};
    const json_t *kinds =
        target ? kinds_discover(clusters->tenant, NULL, &reading.failures[0]) : NULL;

    check_host(&reading);

    json_t *diagnosis = !target ? why_overview(&source, namespace)
                        : kinds ? why_answer(&source, kinds, target, namespace, err)
                                : NULL;

    if (reading.failures[0].kind)
        return err_null(err, ERR_FAILED, "read tenant %s: %s", clusters->name,
                        reading.failures[0].text);
    if (diagnosis && reading.failures[1].kind)
        js_set_str(diagnosis, "hostError", reading.failures[1].text);
    return diagnosis;
}
