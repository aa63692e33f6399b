#include "admission/webhooks.h"

#include "base/digest.h"
#include "base/log.h"
#include "contract/names.h"
#include "kube/well_known.h"
#include "net/loop.h"

#include <string.h>

#define NOT_OWN_WRITE "request.userInfo.username != 'system:sublet'"
#define PROBE_INTERVAL (SECOND / 50)
/* A tenant's own policies can block the probe, and only an open gate lets it mend them. */
#define WAIT_LIMIT MINUTE

const struct resource RES_MUTATING_WEBHOOKS = {ADMISSION_API, "MutatingWebhookConfiguration",
                                               "mutatingwebhookconfigurations"},
                      RES_VALIDATING_WEBHOOKS = {ADMISSION_API, "ValidatingWebhookConfiguration",
                                                 "validatingwebhookconfigurations"};

/* The API server reads stored configurations before it serves, but learns of a write only a moment
 * later. So after one, dry runs are sent until one arrives that only the new version matches. */
struct registration {
    struct webhooks *webhooks;
    bool mutating;
    struct cache *cache;
    struct reconciler *reconciler;
    char probe_name[32], probe_condition[96];
    bool needs_probe, in_force;
};

struct webhooks {
    struct webhooks_options options;
    struct registration registrations[2];
    struct timer announcement;
    bool announced;
};

static json_t *list_of(const char *words)
{
    json_t *list = json_array();

    for (const char *word; (word = text_next(&words, ' '));)
        js_add_str(list, word);
    return list;
}

static void add_condition(json_t *webhook, const char *name, const char *expression)
{
    js_append(webhook, "matchConditions",
              json_pack("{ss ss}", "name", name, "expression", expression));
}

/* With every default spelled out, so that the stored one compares equal. */
static json_t *describe_hook(const struct admission_hook *hook, const char *ca_pem)
{
    json_t *webhook = json_pack(
        "{ss s[s] ss ss ss si s{} s{}}", "name", scratch_printf("%s." NAMES_DOMAIN, hook->name),
        "admissionReviewVersions", "v1", "failurePolicy", "Fail", "matchPolicy", "Equivalent",
        "sideEffects", "NoneOnDryRun", "timeoutSeconds", ADMISSION_TIMEOUT, "namespaceSelector",
        "objectSelector");

    js_set_str(webhook, "clientConfig.url",
               scratch_printf("https://" ADMISSION_HOST "/%s", hook->name));
    js_set_str(webhook, "clientConfig.caBundle", text_base64(ca_pem, strlen(ca_pem)));
    js_append(webhook, "rules",
              json_pack("{s[s] s[s] so so ss}", "apiGroups", hook->group ? hook->group : "",
                        "apiVersions", hook->version ? hook->version : "v1", "resources",
                        list_of(hook->resources), "operations",
                        list_of(admission_hook_operations(hook)), "scope", "*"));
    if (hook->mutating)
        js_set_str(webhook, "reinvocationPolicy", "Never");
    if (!hook->own_writes)
        add_condition(webhook, "not-from-sublet", NOT_OWN_WRITE);
    if (hook->condition)
        add_condition(webhook, "applies", hook->condition);
    return webhook;
}

/* NULL if it would have no hook. */
static json_t *describe(const struct registration *self)
{
    const struct webhooks_options *options = &self->webhooks->options;
    json_t *configuration = obj_new(cache_resource(self->cache), NULL, WEBHOOKS_NAME);

    for (const struct admission_hook **hook = admission_hooks(options->admission); *hook; hook++)
        if ((*hook)->mutating == self->mutating)
            js_append(configuration, "webhooks", describe_hook(*hook, options->ca_pem));
    return js_len(configuration, "webhooks") ? configuration : NULL;
}

static void announce(void *arg)
{
    struct webhooks *webhooks = arg;

    if (!webhooks->registrations[0].in_force || !webhooks->registrations[1].in_force)
        log_warn("the tenant's API server does not call sublet's admission webhooks yet; check the "
                 "tenant's own webhooks and admission policies");
    webhooks->announced = true;
    webhooks->options.on_in_force(webhooks->options.arg);
}

static void mark_in_force(struct registration *self)
{
    struct webhooks *webhooks = self->webhooks;

    self->in_force = true;
    if (!webhooks->announced && webhooks->registrations[0].in_force &&
        webhooks->registrations[1].in_force)
        timer_start(&webhooks->announcement, 0);
}

static void on_probe(void *registration, struct admission_call *call UNUSED,
                     const json_t *request UNUSED)
{
    mark_in_force(registration);
}

static void plan_probe(struct plan *plan, const struct registration *self)
{
    json_t *probe = json_pack("{s{ss} s{s{s[{ss ss}]}}}", "metadata", "name", self->probe_name,
                              "template", "spec", "containers", "name", "probe", "image", "probe");

    plan_without_lead(plan);
    plan_request(plan, self->webhooks->options.tenant, "POST",
                 "/api/v1/namespaces/kube-system/podtemplates?dryRun=All", probe, .silent = true);
    plan_again_at(plan, plan->now + PROBE_INTERVAL);
}

static void plan_registration(struct plan *plan, void *context, const char *key)
{
    struct registration *self = context;
    const json_t *current = cache_get(self->cache, key), *wanted = describe(self);

    if (!wanted && current) {
        plan_delete(plan, self->cache, current);
    } else if (wanted && !current) {
        plan_create(plan, self->cache, wanted, .owned = "webhooks");
        self->needs_probe = true;
    } else if (wanted && plan_update(plan, self->cache, current, wanted, .owned = "webhooks")) {
        self->needs_probe = true;
    } else if (!self->needs_probe) {
        mark_in_force(self);
    } else if (!self->in_force && !self->webhooks->announced) {
        plan_probe(plan, self);
    }
}

static void on_configuration(struct reconciler *reconciler, void *context UNUSED,
                             struct cache_event *event)
{
    if (text_eq(event->key, WEBHOOKS_NAME))
        reconciler_enqueue(reconciler, WEBHOOKS_NAME);
}

static void register_probe(struct registration *self)
{
    const json_t *others = describe(self);

    if (!others)
        return;
    snprintf(self->probe_name, sizeof self->probe_name, "sublet-%s",
             digest_text(16, js_dump(others), NULL));
    snprintf(self->probe_condition, sizeof self->probe_condition,
             "has(request.name) && request.name == '%s'", self->probe_name);
    admission_register(self->webhooks->options.admission,
                       &(struct admission_hook){
                           .name = self->mutating ? "mutating-probe" : "validating-probe",
                           .resources = "podtemplates",
                           .operations = "CREATE",
                           .condition = self->probe_condition,
                           .mutating = self->mutating,
                           .own_writes = true,
                           .handler = on_probe,
                           .arg = self,
                       });
}

static void stop(void *webhooks)
{
    timer_stop(&((struct webhooks *)webhooks)->announcement);
}

void webhooks_start(const struct webhooks_options *options)
{
    struct webhooks *webhooks = executor_alloc(options->executor, sizeof *webhooks);

    *webhooks = (struct webhooks){*options, .announcement = {announce, webhooks}};
    timer_start(&webhooks->announcement, WAIT_LIMIT);
    executor_on_free(options->executor, stop, webhooks);
    for (size_t i = 0; i < COUNT(webhooks->registrations); i++) {
        struct registration *self = &webhooks->registrations[i];

        *self = (struct registration){
            .webhooks = webhooks,
            .mutating = i == 0,
            .cache = cluster_cache(options->tenant,
                                   i == 0 ? &RES_MUTATING_WEBHOOKS : &RES_VALIDATING_WEBHOOKS),
            .reconciler =
                reconciler_new(options->executor, "sublet/webhooks", plan_registration, self),
        };
        register_probe(self);
        reconciler_watch(self->reconciler, self->cache, on_configuration);
        reconciler_enqueue(self->reconciler, WEBHOOKS_NAME);
    }
}
