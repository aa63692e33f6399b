#include "kube/auth/credentials.h"

#include "base/file.h"
#include "base/int.h"
#include "base/log.h"
#include "kube/auth/plugin.h"
#include "net/loop.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_FILE_BYTES (4 << 20)
#define RENEW_EARLY (10 * SECOND)
#define REJECTION_PAUSE (5 * SECOND)

enum {
    PART_CA,
    PART_CERT,
    PART_KEY,
    PART_TOKEN,
    PART_COUNT
};

struct credentials {
    const struct kubeconfig *config;
    const int64_t *plugin_timeout;
    struct identity *current;
    const char *files[PART_COUNT];
    struct stat seen[PART_COUNT];

    bool uses_plugin;
    struct command *plugin;
    int64_t fresh_until;                  /* by clock_now */
    int64_t next_run, next_rejection_run; /* by clock_monotonic */
    unsigned failures;
    char *failure;
    TAILQ_HEAD(, credentials_wait) waiting;
    struct timer wake;
};

void identity_release(struct identity *identity)
{
    if (!identity || --identity->references)
        return;
    free(identity->ca_pem);
    free(identity->cert_pem);
    free(identity->key_pem);
    free(identity->token);
    free(identity);
}

static struct identity *share(struct identity *identity)
{
    identity->references++;
    return identity;
}

static X509 *parse_certificate(const char *pem)
{
    BIO *bio = BIO_new_mem_buf(pem, -1);
    X509 *certificate = PEM_read_bio_X509_AUX(bio, NULL, NULL, "");

    BIO_free(bio);
    return certificate;
}

static const char *pem_problem(const char *const parts[PART_COUNT])
{
    BIO *bio = BIO_new_mem_buf(parts[PART_KEY], -1);
    /* The empty password keeps OpenSSL from prompting for one. */
    EVP_PKEY *key = *parts[PART_KEY] ? PEM_read_bio_PrivateKey(bio, NULL, NULL, "") : NULL;
    X509 *ca = parse_certificate(parts[PART_CA]), *cert = parse_certificate(parts[PART_CERT]);
    const char *problem = NULL;

    if (*parts[PART_CA] && !ca)
        problem = "the certificate authority is not a PEM certificate; copy it again";
    else if (*parts[PART_CERT] && !cert)
        problem = "the client certificate is not a PEM certificate; copy it again";
    else if (cert && !key)
        problem = "the client key is not a PEM key without a password; copy or decrypt it";
    else if (cert && !X509_check_private_key(cert, key))
        problem = "the client key does not belong to the client certificate; use a matching pair";
    X509_free(ca);
    X509_free(cert);
    EVP_PKEY_free(key);
    BIO_free(bio);
    ERR_clear_error();
    return problem;
}

static const char *trim(const char *text)
{
    text += text_bom_size(text, strlen(text));
    text += strspn(text, " \t\r\n");

    size_t len = strlen(text);
    while (len && isspace((unsigned char)text[len - 1]))
        len--;
    return scratch_strndup(text, len);
}

static bool adopt(struct credentials *credentials, const char *const parts[PART_COUNT],
                  struct err *err)
{
    const struct identity *old = credentials->current;
    const char *token = trim(parts[PART_TOKEN]);
    bool same_pems = old && text_eq(old->ca_pem, parts[PART_CA]) &&
                     text_eq(old->cert_pem, parts[PART_CERT]) &&
                     text_eq(old->key_pem, parts[PART_KEY]);
    const char *problem = same_pems ? NULL : pem_problem(parts);

    if (problem)
        return err_set(err, ERR_INVALID, "%s", problem);
    if (!text_eq(token, text_one_line(token)))
        return err_set(err, ERR_INVALID,
                       "the token holds a line break or a control character; copy it again");
    if (same_pems && text_eq(old->token, token))
        return true;

    struct identity *identity =
        NEW_WITH(struct identity, 1, xstrdup(parts[PART_CA]), xstrdup(parts[PART_CERT]),
                 xstrdup(parts[PART_KEY]), xstrdup(token));
    identity_release(credentials->current);
    credentials->current = identity;
    return true;
}

static bool files_changed(struct credentials *credentials)
{
    bool changed = false;

    for (int i = 0; i < PART_COUNT; i++) {
        struct stat now, *seen = &credentials->seen[i];

        if (!credentials->files[i] || stat(credentials->files[i], &now))
            continue;
        changed |= now.st_ino != seen->st_ino || now.st_size != seen->st_size ||
                   now.st_ctim.tv_sec != seen->st_ctim.tv_sec ||
                   now.st_ctim.tv_nsec != seen->st_ctim.tv_nsec;
        *seen = now;
    }
    return changed;
}

static bool read_files(struct credentials *credentials, const char *parts[PART_COUNT],
                       struct err *err)
{
    for (int i = 0; i < PART_COUNT; i++) {
        const char *file = credentials->files[i];
        AUTO_BUF struct buf text = {0};

        if (file && !file_read(file, MAX_FILE_BYTES, &text, err))
            return false;
        if (file && !*trim(buf_str(&text)))
            return err_set(err, ERR_INVALID, "%s is empty; restore it", file);
        if (file || !parts[i])
            parts[i] = buf_scratch(&text);
    }
    return adopt(credentials, parts, err);
}

/* A file that is missing or half written in the middle of a rotation leaves the old one in use. */
static void reload(struct credentials *credentials)
{
    const struct identity *old = credentials->current;
    const char *parts[PART_COUNT] = {old->ca_pem, old->cert_pem, old->key_pem, old->token};
    struct err err;

    if (!read_files(credentials, parts, &err))
        log_debug("keeping the earlier credentials: %s", err.text);
}

static void wake_waiting(void *arg)
{
    struct credentials *credentials = arg;
    const char *failure = credentials->failure ? scratch_strdup(credentials->failure) : NULL;
    size_t count = 0;
    struct credentials_wait *wait;

    /* Those who ask from inside a callback wait for the next round. */
    TAILQ_FOREACH (wait, &credentials->waiting, link)
        count++;
    while (count-- && (wait = TAILQ_FIRST(&credentials->waiting))) {
        credentials_stop_waiting(wait);
        wait->ready(wait->arg, failure ? NULL : share(credentials->current), failure);
    }
}

static void note_failure(struct credentials *credentials, const char *failure)
{
    xreplace(&credentials->failure,
             scratch_printf("exec plugin %s: %s",
                            text_one_line(js_str(credentials->config->exec, "command")), failure));
    credentials->next_run =
        clock_monotonic() + clock_backoff(credentials->failures++, SECOND, 30 * SECOND);
}

static bool take_answer(struct credentials *credentials, const char *output, struct err *err)
{
    struct plugin_answer answer;

    if (!plugin_read_answer(credentials->config, output, &answer, err))
        return false;

    const char *parts[PART_COUNT] = {credentials->current->ca_pem, answer.cert_pem, answer.key_pem,
                                     answer.token};
    if (!adopt(credentials, parts, err))
        return false;

    /* A plugin may repeat a cached answer to its last moment, and is not asked for each request. */
    credentials->fresh_until =
        answer.expiry ? int_max(answer.expiry - RENEW_EARLY, clock_now() + SECOND) : INT64_MAX;
    credentials->failures = 0;
    xreplace(&credentials->failure, NULL);
    return true;
}

static void on_plugin_done(void *arg, const char *output, const char *failure)
{
    struct credentials *credentials = arg;
    struct err err;

    credentials->plugin = NULL;
    if (failure || !take_answer(credentials, output, &err))
        note_failure(credentials, failure ? failure : err.text);
    wake_waiting(credentials);
}

static void run_plugin(struct credentials *credentials)
{
    struct command_spec spec = {
        .timeout = *credentials->plugin_timeout, .on_done = on_plugin_done, .arg = credentials};
    struct err err;

    timer_stop(&credentials->wake);
    credentials->plugin =
        plugin_start(credentials->config, credentials->current->ca_pem, spec, &err);
    if (!credentials->plugin)
        note_failure(credentials, err.text);
}

struct identity *credentials_get(struct credentials *credentials, struct credentials_wait *wait)
{
    SCRATCH;

    if (files_changed(credentials))
        reload(credentials);
    if (!credentials->uses_plugin ||
        (!credentials->plugin && clock_now() < credentials->fresh_until))
        return share(credentials->current);

    wait->credentials = credentials;
    TAILQ_INSERT_TAIL(&credentials->waiting, wait, link);
    if (!credentials->plugin && clock_monotonic() >= credentials->next_run)
        run_plugin(credentials);
    if (!credentials->plugin)
        timer_start(&credentials->wake, 0);
    return NULL;
}

void credentials_stop_waiting(struct credentials_wait *wait)
{
    if (wait->credentials)
        TAILQ_REMOVE(&wait->credentials->waiting, wait, link);
    wait->credentials = NULL;
}

bool credentials_renew(struct credentials *credentials, const struct identity *rejected)
{
    SCRATCH;

    reload(credentials);
    if (credentials->current != rejected)
        return true;
    if (!credentials->uses_plugin)
        return false;
    if (clock_monotonic() >= credentials->next_rejection_run) {
        credentials->next_rejection_run = clock_monotonic() + REJECTION_PAUSE;
        credentials->fresh_until = 0;
    }
    return clock_now() >= credentials->fresh_until;
}

struct credentials *credentials_new(const struct kubeconfig *config, const int64_t *plugin_timeout,
                                    struct err *err)
{
    struct credentials *credentials = NEW(struct credentials);
    const char *parts[PART_COUNT] = {config->ca_pem, config->cert_pem, config->key_pem,
                                     config->token};
    SCRATCH;

    *credentials = (struct credentials){
        .config = config,
        .plugin_timeout = plugin_timeout,
        .files = {config->ca_file, config->cert_file, config->key_file, config->token_file},
        .wake = {wake_waiting, credentials},
    };
    TAILQ_INIT(&credentials->waiting);
    files_changed(credentials);
    if (!read_files(credentials, parts, err)) {
        credentials_free(credentials);
        return NULL;
    }
    /* As in kubectl, credentials that are written out win over a plugin. */
    credentials->uses_plugin = config->exec && !*parts[PART_TOKEN] && !*parts[PART_CERT];
    return credentials;
}

void credentials_free(struct credentials *credentials)
{
    if (!credentials)
        return;
    if (credentials->plugin)
        command_cancel(credentials->plugin);
    timer_stop(&credentials->wake);
    identity_release(credentials->current);
    free(credentials->failure);
    free(credentials);
}
