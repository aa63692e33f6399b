#include "node/server/access.h"

#include "base/digest.h"
#include "kube/client.h"
#include "net/loop.h"

#include <string.h>

#define TOKEN_TTL (2 * MINUTE)
#define ALLOWED_TTL (5 * MINUTE)
#define DENIED_TTL (10 * SECOND)

enum {
    MAX_ANSWERS = 512,
    /* So that strangers' tokens cannot crowd out the node's own requests. */
    MAX_TOKEN_REVIEWS = 8,
    KEY_LENGTH = 51
};

struct access {
    struct node *node;
    struct map answers; /* by the hash of the review */
    unsigned token_reviews;
};

struct answer {
    int64_t until;
    char status[];
};

struct access_check {
    struct arena arena;
    struct access *access;
    struct access_question question;
    const char *asked; /* the key of the review in flight */
    bool asks_about_token;
    struct kube_call *call;
    struct timer begin;
};

static void end_call(struct access_check *check)
{
    check->access->token_reviews -= check->call && check->asks_about_token;
    check->call = NULL;
}

void access_cancel(struct access_check *check)
{
    if (!check)
        return;
    if (check->call)
        kube_cancel(check->call);
    end_call(check);
    timer_stop(&check->begin);
    arena_free(&check->arena);
    free(check);
}

static void conclude(struct access_check *check, int status, const char *refusal)
{
    struct access_question question = check->question;

    access_cancel(check);
    question.on_verdict(question.arg, status, refusal);
}

static void advance(void *arg);

static void on_review(void *arg, const struct kube_reply *reply)
{
    struct access_check *check = arg;
    struct map *answers = &check->access->answers;
    const json_t *status = scan_tree(reply->body, "status");
    const char *text = js_dump(status);

    end_call(check);
    if (!kube_ok(reply) || !json_is_object(status)) {
        conclude(check, 500,
                 scratch_printf("the API server cannot review the request: %s", reply->message));
        return;
    }

    struct answer *answer = xmalloc(sizeof *answer + strlen(text) + 1);
    answer->until = clock_monotonic() + (js_bool(status, "authenticated") ? TOKEN_TTL
                                         : js_bool(status, "allowed")     ? ALLOWED_TTL
                                                                          : DENIED_TTL);
    memcpy(answer->status, text, strlen(text) + 1);
    if (answers->count >= MAX_ANSWERS)
        map_clear(answers, free);
    free(map_put(answers, check->asked, answer));
    advance(check);
}

/* The review's status. If it is not known yet: NULL, and the check goes on or ends by itself. */
static const json_t *review(struct access_check *check, const struct resource *kind, json_t *spec)
{
    struct access *access = check->access;
    const char *body = js_dump(
        json_pack("{ss ss so}", "apiVersion", kind->api_version, "kind", kind->kind, "spec", spec));
    const char *key = digest_text(KEY_LENGTH, body, NULL);
    const struct answer *answer = map_get(&access->answers, key);

    if (answer && answer->until > clock_monotonic())
        return js_parse_text(answer->status);
    check->asks_about_token = js_get(spec, "token");
    if (check->asks_about_token && access->token_reviews >= MAX_TOKEN_REVIEWS) {
        conclude(check, 429, "too many tokens are being reviewed; try again");
        return NULL;
    }
    access->token_reviews += check->asks_about_token;

    SCRATCH_IN(&check->arena);
    check->asked = scratch_strdup(key);
    check->call = kube_send(access->node->client,
                            &(struct kube_request){.method = "POST",
                                                   .path = resource_path(kind, "", "", ""),
                                                   .body = body,
                                                   .on_done = on_review,
                                                   .arg = check});
    return NULL;
}

static void authorize(struct access_check *check, const json_t *user)
{
    static const struct resource reviews = {"authorization.k8s.io/v1", "SubjectAccessReview",
                                            "subjectaccessreviews"};
    const char *rest = check->question.subresources, *verb = check->question.verb;

    for (const char *subresource; (subresource = text_next(&rest, ' '));) {
        json_t *spec =
            json_pack("{ss s{ss ss ss ss ss}}", "user", js_str(user, "username"),
                      "resourceAttributes", "verb", verb, "version", "v1", "resource", "nodes",
                      "subresource", subresource, "name", check->access->node->options.name);

        js_copy_fields(spec, user, "uid groups extra");

        const json_t *status = review(check, &reviews, spec);
        if (!status)
            return;
        if (js_bool(status, "allowed")) {
            conclude(check, 200, NULL);
            return;
        }
    }
    conclude(check, 403,
             scratch_printf("Forbidden (user=%s, verb=%s, resource=nodes, subresource(s)=[%s])",
                            js_str(user, "username"), verb, check->question.subresources));
}

/* From the start each time, since what has been answered is remembered. */
static void advance(void *arg)
{
    static const struct resource reviews = {"authentication.k8s.io/v1", "TokenReview",
                                            "tokenreviews"};
    struct access_check *check = arg;
    const json_t *user = check->question.user;

    if (!user && check->question.token) {
        const json_t *status =
            review(check, &reviews, json_pack("{so}", "token", js_string(check->question.token)));

        if (!status)
            return;
        user = js_bool(status, "authenticated") ? js_get(status, "user") : NULL;
    }
    if (*js_str(user, "username") && !js_is(user, "username", "system:anonymous"))
        authorize(check, user);
    else
        conclude(check, 401, "Unauthorized");
}

struct access_check *access_check(struct access *access, const struct access_question *question)
{
    struct access_check *check = NEW(struct access_check);

    *check =
        (struct access_check){.access = access, .question = *question, .begin = {advance, check}};

    SCRATCH_IN(&check->arena);
    check->question.user = js_copy(question->user);
    check->question.token = question->token ? scratch_strdup(question->token) : NULL;
    timer_start(&check->begin, 0);
    return check;
}

struct access *access_new(struct node *node)
{
    return NEW_WITH(struct access, node);
}

void access_free(struct access *access)
{
    map_clear(&access->answers, free);
    free(access);
}
