#include "node/credentials/providers.h"

#include "base/log.h"
#include "kube/client.h"
#include "net/loop.h"
#include "node/container/registry.h"
#include "node/credentials/provider_protocol.h"
#include "node/events.h"
#include "proc/command.h"
#include "proc/process.h"

#include <sys/queue.h>

struct providers {
    struct map answers; /* by scope and subject */
    LIST_HEAD(, credential_lookup) lookups;
};

struct answer {
    int64_t until; /* monotonic */
    char *auth;
};

/* Asks the providers in turn. Its trees and strings are in `arena`. */
struct credential_lookup {
    LIST_ENTRY(credential_lookup) link;
    struct node *node;
    struct arena arena;
    const json_t *pod, *account;
    const char *repository, *token;
    json_t *found;
    size_t turn;
    /* What it asks the provider whose turn it is. Of lookups with one question, only one asks. */
    const char *question;
    struct kube_call *call;
    struct command *command;
    struct timer next;
    credentials_fn *done;
    void *arg;
};

static const json_t *provider_of(const struct credential_lookup *lookup)
{
    return json_array_get(lookup->node->options.credential_providers, lookup->turn);
}

static const json_t *account_for(const struct credential_lookup *lookup)
{
    return provider_wants_token(provider_of(lookup), lookup->pod) ? lookup->account : NULL;
}

static const char *key_of(const struct credential_lookup *lookup, const char *subject)
{
    return scratch_printf(
        "%s %s", provider_scope(provider_of(lookup), lookup->pod, account_for(lookup)), subject);
}

static bool is_asking(const struct credential_lookup *lookup)
{
    return lookup->call || lookup->command;
}

static void free_answer(void *arg)
{
    struct answer *answer = arg;

    if (answer)
        free(answer->auth);
    free(answer);
}

static json_t *kept_auth(const struct credential_lookup *lookup)
{
    struct map *answers = &lookup->node->providers->answers;

    MAP_EACH (slot, answers)
        if (((struct answer *)slot->value)->until <= clock_monotonic())
            free_answer(map_remove(answers, slot->key));
    JS_EACH (subject, provider_subjects(lookup->repository)) {
        const struct answer *answer = map_get(answers, key_of(lookup, js_str(subject, "")));

        if (answer)
            return js_parse_text(answer->auth);
    }
    return NULL;
}

/* `auth` is NULL if the provider has failed. */
static void end_turn(struct credential_lookup *lookup, const json_t *auth)
{
    const json_t *credentials = registry_logins(lookup->repository, auth);

    /* The cause may be what the provider printed, which is for the machine's owner alone. */
    if (!auth)
        events_add(lookup->node, lookup->pod, NULL, "Warning", "FailedCredentialProvider",
                   "Credential provider %s failed for %s; the node's log says why",
                   js_str(provider_of(lookup), "name"), lookup->repository);

    SCRATCH_IN(&lookup->arena);
    json_array_extend(lookup->found, js_copy(credentials));
    lookup->question = lookup->token = NULL;
    lookup->turn++;
    timer_start(&lookup->next, 0);
}

static void share(struct credential_lookup *lookup, const json_t *auth)
{
    struct credential_lookup *other;

    LIST_FOREACH (other, &lookup->node->providers->lookups, link)
        if (other != lookup && other->question && text_eq(other->question, lookup->question))
            end_turn(other, auth);
    end_turn(lookup, auth);
}

static void fail(struct credential_lookup *lookup, const char *why)
{
    log_warn("credential provider %s, for %s: %s", js_str(provider_of(lookup), "name"),
             lookup->repository, lookup->token ? provider_redact(why, lookup->token) : why);
    share(lookup, NULL);
}

static void on_output(void *arg, const char *output, const char *failure)
{
    struct credential_lookup *lookup = arg;
    struct err err = {0};
    const json_t *answer = failure ? NULL
                                   : provider_answer(provider_of(lookup), lookup->repository,
                                                     lookup->token, output, &err);

    lookup->command = NULL;
    if (!answer) {
        fail(lookup, failure ? failure : err.text);
        return;
    }
    if (js_int(answer, "duration") > 0)
        free_answer(map_put(&lookup->node->providers->answers,
                            key_of(lookup, js_str(answer, "subject")),
                            NEW_WITH(struct answer, clock_monotonic() + js_int(answer, "duration"),
                                     xstrdup(js_dump(js_get(answer, "auth"))))));
    share(lookup, js_get(answer, "auth"));
}

static void run_program(struct credential_lookup *lookup)
{
    const json_t *provider = provider_of(lookup);
    json_t *words = COMMAND(js_str(provider, "program")), *variables = json_object();
    const char *request =
        provider_request(provider, lookup->repository,
                         provider_annotations(provider, account_for(lookup)), lookup->token);
    struct err err;

    json_array_extend(words, js_get(provider, "args"));
    JS_EACH (variable, js_get(provider, "env"))
        json_object_set(variables, js_str(variable, "name"), js_string(js_str(variable, "value")));
    lookup->command = command_start(&(struct command_spec){words, process_environment(variables),
                                                           MINUTE, on_output, lookup, request},
                                    &err);
    if (!lookup->command)
        fail(lookup, err.text);
}

static void on_token(void *arg, const struct kube_reply *reply)
{
    struct credential_lookup *lookup = arg;
    const char *token = kube_ok(reply) ? scan_str(reply->body, "status.token") : "";

    lookup->call = NULL;
    if (!*token) {
        fail(lookup,
             scratch_printf("get a token for pod %s: %s", obj_key(lookup->pod), reply->message));
        return;
    }
    {
        SCRATCH_IN(&lookup->arena);

        lookup->token = scratch_strdup(token);
    }
    run_program(lookup);
}

static const char *account_path(const struct credential_lookup *lookup, const char *subresource)
{
    return resource_path(&RES_SERVICE_ACCOUNTS, obj_namespace(lookup->pod),
                         js_str(lookup->pod, "spec.serviceAccountName"), subresource);
}

static void ask_for_token(struct credential_lookup *lookup)
{
    const json_t *request = json_pack(
        "{ss ss s{ss} s{s[s] s{ss ss ss ss}}}", "apiVersion", "authentication.k8s.io/v1", "kind",
        "TokenRequest", "metadata", "uid", obj_uid(lookup->account), "spec", "audiences",
        js_str(provider_of(lookup), "tokenAttributes.serviceAccountTokenAudience"),
        "boundObjectRef", "apiVersion", "v1", "kind", "Pod", "name", obj_name(lookup->pod), "uid",
        obj_uid(lookup->pod));

    lookup->call =
        kube_send(lookup->node->client,
                  &(struct kube_request){"POST", account_path(lookup, "token"), js_dump(request),
                                         .on_done = on_token, .arg = lookup});
}

static void on_account(void *arg, const struct kube_reply *reply)
{
    struct credential_lookup *lookup = arg;

    lookup->call = NULL;
    if (!kube_ok(reply)) {
        fail(lookup, scratch_printf("read the ServiceAccount of pod %s: %s", obj_key(lookup->pod),
                                    reply->message));
        return;
    }

    SCRATCH_IN(&lookup->arena);
    lookup->account = json_pack("{so?}", "metadata", scan_tree(reply->body, "metadata"));
    timer_start(&lookup->next, 0);
}

static void ask(struct credential_lookup *lookup)
{
    const struct credential_lookup *other;
    SCRATCH_IN(&lookup->arena);

    lookup->question = key_of(lookup, lookup->repository);
    LIST_FOREACH (other, &lookup->node->providers->lookups, link)
        if (is_asking(other) && text_eq(other->question, lookup->question))
            return;
    if (account_for(lookup))
        ask_for_token(lookup);
    else
        run_program(lookup);
}

static void finish(struct credential_lookup *lookup)
{
    credentials_fn *done = lookup->done;
    void *arg = lookup->arg;
    json_t *found = js_copy(lookup->found);

    providers_cancel(lookup);
    done(arg, found);
}

static void advance(void *arg)
{
    struct credential_lookup *lookup = arg;
    const json_t *provider, *auth;

    while ((provider = provider_of(lookup)) &&
           !provider_applies(provider, lookup->pod, lookup->repository))
        lookup->turn++;
    if (!provider)
        finish(lookup);
    else if (provider_wants_token(provider, lookup->pod) && !lookup->account)
        lookup->call =
            kube_send(lookup->node->client, &(struct kube_request){.path = account_path(lookup, ""),
                                                                   .on_done = on_account,
                                                                   .arg = lookup});
    else if (!provider_annotations(provider, account_for(lookup)))
        end_turn(lookup, json_object());
    else if ((auth = kept_auth(lookup)))
        end_turn(lookup, auth);
    else
        ask(lookup);
}

struct credential_lookup *providers_look_up(struct node *node, const json_t *pod, const char *image,
                                            credentials_fn *done, void *arg)
{
    struct credential_lookup *lookup =
        NEW_WITH(struct credential_lookup, .node = node, .done = done, .arg = arg);
    SCRATCH_IN(&lookup->arena);

    lookup->pod = js_pick(
        pod,
        "apiVersion kind metadata.namespace metadata.name metadata.uid spec.serviceAccountName");
    lookup->repository = registry_repository(image);
    lookup->found = json_array();
    lookup->next = (struct timer){advance, lookup};
    LIST_INSERT_HEAD(&node->providers->lookups, lookup, link);
    timer_start(&lookup->next, 0);
    return lookup;
}

void providers_cancel(struct credential_lookup *lookup)
{
    struct credential_lookup *other;

    if (!lookup)
        return;
    LIST_REMOVE(lookup, link);
    /* Those that waited for its answer must ask for themselves. */
    LIST_FOREACH (other, &lookup->node->providers->lookups, link)
        if (is_asking(lookup) && other->question && text_eq(other->question, lookup->question)) {
            other->question = NULL;
            timer_start(&other->next, 0);
        }
    if (lookup->call)
        kube_cancel(lookup->call);
    if (lookup->command)
        command_cancel(lookup->command);
    timer_stop(&lookup->next);
    arena_free(&lookup->arena);
    free(lookup);
}

bool providers_start(struct node *node, struct err *err UNUSED)
{
    node->providers = NEW(struct providers);
    return true;
}

void providers_stop(struct node *node)
{
    map_clear(&node->providers->answers, free_answer);
    free(node->providers);
}
