#include "tenant/pki/logins.h"

#include "base/log.h"
#include "config/config.h"
#include "contract/access.h"
#include "contract/pod_contract.h"
#include "kube/client.h"
#include "kube/well_known.h"
#include "sync/owners.h"

#include <string.h>

#define LABEL_LOGIN NAMES_DOMAIN "/login"
#define ANSWER_LIFETIME MINUTE

enum {
    MAX_USER = 512,
    CONFLICT = 409,
};

/* One request on its way through a plan. */
struct answering {
    const struct logins *logins;
    const char *request, *user;
    const json_t *secret;
};

static struct cache *cache_of(const struct logins *logins, const struct resource *resource)
{
    return cluster_cache(logins->host, resource);
}

static const char *requests_key(const struct logins *logins)
{
    return key_join(logins->host->namespace, LOGIN_REQUESTS);
}

static json_t *new_object(const struct logins *logins, const struct resource *resource,
                          const char *name, const char *label)
{
    json_t *object = obj_new(resource, logins->host->namespace, name);

    obj_set_label(object, label, logins->name);
    obj_set_label(object, LABEL_PUBLISHED, "true");
    return object;
}

static void drop_request(struct plan *plan, const struct answering *self)
{
    struct cache *config_maps = cache_of(self->logins, &RES_CONFIG_MAPS);
    const json_t *requests = cache_get(config_maps, requests_key(self->logins));
    json_t *desired = js_copy(requests);

    if (!requests)
        return;
    js_set_entry(desired, "data", self->request, NULL);
    plan_update(plan, config_maps, requests, desired, .owned = "data", .shared = true);
}

static bool exists_now(const struct answering *self, const struct kube_reply *reply)
{
    if (kube_ok(reply) || reply->status == CONFLICT)
        return true;
    log_warn("cannot show %s a certificate: %s", self->user, reply->message);
    return false;
}

/* The host removes it with the Secret. */
static void create_beside(struct plan *plan, struct answering *self,
                          const struct resource *resource, const json_t *fields,
                          void (*answered)(struct plan *, void *, const struct kube_reply *))
{
    json_t *object = new_object(self->logins, resource, obj_name(self->secret), LABEL_LOGIN);

    js_append(object, "metadata.ownerReferences",
              json_pack("{ss ss ss ss}", "apiVersion", "v1", "kind", "Secret", "name",
                        obj_name(self->secret), "uid", obj_uid(self->secret)));
    plan_request(plan, self->logins->host, "POST",
                 resource_path(resource, obj_namespace(object), NULL, NULL),
                 js_union(object, fields), .answered = answered, .arg = self);
}

static void on_binding(struct plan *plan, void *self, const struct kube_reply *reply)
{
    if (exists_now(self, reply))
        log_info("issued a certificate for the host's user %s", ((struct answering *)self)->user);
    drop_request(plan, self);
}

static void on_role(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct answering *self = arg;

    if (exists_now(self, reply))
        create_beside(plan, self, &RES_ROLE_BINDINGS,
                      json_pack("{s{ss ss ss} s[{ss ss ss}]}", "roleRef", "apiGroup", RBAC_GROUP,
                                "kind", "Role", "name", obj_name(self->secret), "subjects",
                                "apiGroup", RBAC_GROUP, "kind", "User", "name", self->user),
                      on_binding);
    else
        drop_request(plan, self);
}

/* A header and a log must carry the name as it is. Anybody could read an anonymous user's answer.
 */
static bool may_have_certificate(const char *user)
{
    return *user && strlen(user) <= MAX_USER && !text_ends(user, " ") &&
           text_eq(user, text_one_line(user)) && !text_eq(user, "system:anonymous");
}

/* NULL if the user gets none. */
static json_t *new_answer(const struct answering *self, const char *name, int64_t now)
{
    const struct logins *logins = self->logins;
    const struct pki_leaf leaf = {.common_name = scratch_printf(HOST_USER_PREFIX "%s", self->user),
                                  .group = GROUP_HOST_USERS,
                                  .lifetime = config_duration(*logins->config, "access.lifetime")};
    json_t *secret = new_object(logins, &RES_SECRETS, name, LABEL_LOGIN);
    struct pki_pair pair;

    if (!may_have_certificate(self->user) ||
        !pki_issue(logins->authority, &leaf, now, &pair, &(struct err){0}))
        return NULL;
    secret_set_text(secret, "ca.crt", logins->ca_pem);
    secret_set_text(secret, "tls.crt", pair.cert);
    secret_set_text(secret, "tls.key", pair.key);
    secret_set_text(secret, "expires", clock_format(now + leaf.lifetime));
    owners_set(logins->host, secret);
    return secret;
}

static void plan_answer(struct plan *plan, struct answering *self)
{
    struct cache *secrets = cache_of(self->logins, &RES_SECRETS);
    const char *name = login_secret_name(self->request, self->user);

    self->secret = cache_get(secrets, key_join(self->logins->host->namespace, name));
    if (self->secret) {
        create_beside(plan, self, &RES_ROLES,
                      json_pack("{s[{s[s] s[s] s[s] s[s]}]}", "rules", "apiGroups", "", "resources",
                                "secrets", "resourceNames", name, "verbs", "get"),
                      on_role);
        return;
    }

    const json_t *secret = new_answer(self, name, plan->now);
    if (secret)
        plan_create(plan, secrets, secret);
    else
        drop_request(plan, self);
}

static void plan_requests(struct plan *plan, void *context, const char *key)
{
    const struct logins *logins = context;
    struct cache *config_maps = cache_of(logins, &RES_CONFIG_MAPS);
    const json_t *requests = cache_get(config_maps, key);
    const char *first = js_str(json_array_get(js_keys(js_get(requests, "data")), 0), "");

    if (!requests) {
        json_t *empty = new_object(logins, &RES_CONFIG_MAPS, LOGIN_REQUESTS, LABEL_TENANT);

        owners_set(logins->host, empty);
        plan_create(plan, config_maps, empty);
    } else if (*first) {
        struct answering *self = scratch_alloc(sizeof *self);

        *self = (struct answering){logins, first, js_str(js_entry(requests, "data", first), "")};
        plan_remaining(plan, js_len(requests, "data"));
        plan_answer(plan, self);
    }
}

static void plan_removal(struct plan *plan, void *context, const char *key)
{
    const struct logins *logins = context;
    const json_t *secret = cache_get(cache_of(logins, &RES_SECRETS), key);

    if (text_eq(obj_label(secret, LABEL_LOGIN), logins->name) && !obj_deleting(secret) &&
        plan_is_due(plan, obj_created(secret) + ANSWER_LIFETIME))
        plan_delete(plan, cache_of(logins, &RES_SECRETS), secret);
}

static void on_config_map(struct reconciler *reconciler, void *logins, struct cache_event *event)
{
    if (text_eq(event->key, requests_key(logins)))
        reconciler_enqueue(reconciler, event->key);
}

static void on_secret(struct reconciler *reconciler, void *logins UNUSED, struct cache_event *event)
{
    if (text_starts(key_name(event->key), LOGIN_PREFIX))
        reconciler_enqueue(reconciler, event->key);
}

void logins_start(struct logins *logins, struct executor *executor)
{
    struct reconciler *requests = reconciler_new(executor, "sublet/logins", plan_requests, logins);

    reconciler_needs(requests, cache_of(logins, &RES_SECRETS));
    reconciler_watch(requests, cache_of(logins, &RES_CONFIG_MAPS), on_config_map);
    reconciler_enqueue(requests, requests_key(logins));
    reconciler_watch(reconciler_new(executor, "sublet/old-logins", plan_removal, logins),
                     cache_of(logins, &RES_SECRETS), on_secret);
}
