#include "tenant/pki/keyring.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/int.h"
#include "net/jwt.h"
#include "tenant/pki/pki.h"

#include <string.h>

/* A kubelet renews a token within 24 hours. */
#define KEYS_OVERLAP (25 * HOUR)

enum {
    FORMAT = 1,
    MAX_FILE_SIZE = 1 << 20,
    MAX_FORMER_KEYS = 32,
};

struct rotating {
    const char *folder;
    json_t *record;
    int64_t now;
};

static const char *path_of(const char *folder, const char *file)
{
    return scratch_printf("%s/%s", folder, file);
}

static const char *file_of(const char *name, const char *ending)
{
    return scratch_printf("%s%s", name, ending);
}

static const char *text_of(const struct rotating *self, const char *name, const char *ending)
{
    return file_text(path_of(self->folder, file_of(name, ending)), MAX_FILE_SIZE);
}

json_t *keyring_read(const char *folder, struct err *err)
{
    const char *path = path_of(folder, KEYRING_FILE);
    AUTO_BUF struct buf text = {0};

    if (!file_read(path, MAX_FILE_SIZE, &text, err))
        return err->kind == ERR_NOT_FOUND ? json_object() : NULL;

    json_t *record = js_parse_text(buf_str(&text));
    return js_int(record, "format") == FORMAT
               ? record
               : err_null(err, ERR_INVALID,
                          "%s is damaged, or from a later sublet; restore it from a backup", path);
}

bool keyring_install(const char *folder, struct err *err)
{
    const json_t *record = keyring_read(folder, err);

    JS_EACH_KEY (name, content, js_get(record, "files")) {
        const char *path = path_of(folder, name), *text = js_str(content, "");

        if (!strchr(name, '/') && !text_eq(file_text(path, MAX_FILE_SIZE), text) &&
            !file_replace(path, text, strlen(text), 0600, err))
            return false;
    }
    return record != NULL;
}

static void put(struct rotating *self, const char *name, const char *ending, const char *text)
{
    js_set_entry(self->record, "files", file_of(name, ending), js_string(text));
}

/* No earlier one outlasts it, so a second rotation can end an overlap. */
static void retire(struct rotating *self, const char *name, const char *pem, int64_t overlap)
{
    /* Without an overlap it stays ended even if the clock goes back. */
    int64_t until = overlap ? self->now + overlap : 0;

    JS_EACH (earlier, js_filter(js_get(self->record, "retired"), "name", name))
        js_set_int(earlier, "until", int_min(js_int(earlier, "until"), until));
    js_append(self->record, "retired",
              json_pack("{ss ss sI sI}", "name", name, "pem", pem, "at", (json_int_t)self->now,
                        "until", (json_int_t)until));
}

static bool replace_authority(struct rotating *self, const char *name, int64_t overlap,
                              struct err *err)
{
    const struct pki_pair old = {text_of(self, name, ".crt"), text_of(self, name, ".key")};
    const char *chain = text_of(self, name, PKI_CHAIN);
    struct pki_pair fresh;

    if (!pki_succeed(old, name, self->now, &fresh, &chain, err))
        return false;
    put(self, name, ".crt", fresh.cert);
    put(self, name, ".key", fresh.key);
    /* Programs that sublet cannot restart have loaded these two. */
    if (text_among(name, TENANT_CA " " FRONT_PROXY_CA))
        put(self, name, PKI_CHAIN, chain);
    retire(self, name, old.cert, overlap);
    return true;
}

static bool replace_account_key(struct rotating *self, int64_t overlap, struct err *err)
{
    const char *old = text_of(self, ACCOUNT_KEY, ".key"), *fresh = pki_new_key(err);

    if (!fresh)
        return false;
    put(self, ACCOUNT_KEY, ".key", fresh);
    retire(self, ACCOUNT_KEY, pki_public_key(old), overlap);
    js_append(self->record, "formerKeyIDs", js_string(jwt_key_id(old)));
    if (js_len(self->record, "formerKeyIDs") > MAX_FORMER_KEYS)
        json_array_remove(js_get(self->record, "formerKeyIDs"), 0);
    return true;
}

static void forget_ended(struct rotating *self)
{
    json_t *kept = json_array();

    js_set_count(self->record, "revokedBefore", keyring_revoked_before(self->record, self->now));
    JS_EACH (each, js_get(self->record, "retired"))
        if (js_int(each, "until") > self->now)
            json_array_append(kept, each);
    js_set(self->record, "retired", kept);
}

static int64_t overlap_of(const json_t *asked, int64_t usual)
{
    return js_int(asked, "") == KEYRING_USUAL_OVERLAP ? usual : js_int(asked, "");
}

static bool replace_authorities(struct rotating *self, const json_t *overlaps, struct err *err)
{
    const json_t *credentials = js_get(overlaps, KEYRING_CREDENTIALS);
    const json_t *all = js_get(overlaps, KEYRING_AUTHORITIES);
    bool has_nodes = *text_of(self, NODE_CA, ".crt");
    int64_t overlap = overlap_of(all, KEYS_OVERLAP);

    if ((credentials || all) &&
        !replace_authority(self, CLIENT_CA, credentials ? overlap_of(credentials, 0) : overlap,
                           err))
        return false;
    /* Only a new authority ends the certificates in system:masters that this one has signed. */
    if (credentials && pki_is_from_first_release(text_of(self, TENANT_CA, ".crt"))) {
        int64_t needed = overlap_of(credentials, has_nodes ? KEYS_OVERLAP : 0);

        overlap = all ? int_min(overlap, needed) : needed;
    } else if (!all) {
        return true;
    }

    const char *names = TENANT_CA " " FRONT_PROXY_CA " " PRIVATE_CA;
    for (const char *name; (name = text_next(&names, ' '));)
        if (!replace_authority(self, name, overlap, err))
            return false;
    return !has_nodes || replace_authority(self, NODE_CA, overlap, err);
}

bool keyring_rotate(const char *folder, const json_t *request, int64_t now, struct err *err)
{
    struct rotating self = {folder, keyring_read(folder, err), now};
    const json_t *overlaps = js_get(request, "overlaps");
    const json_t *account_key = js_get(overlaps, KEYRING_ACCOUNT_KEY);
    json_t *record = self.record;

    if (!record)
        return false;
    if (!js_get(record, "origin"))
        js_set_str(record, "origin", digest_sha256(text_of(&self, TENANT_CA, ".key")));
    js_set_int(record, "format", FORMAT);
    js_set_int(record, "serial", js_int(record, "serial") + 1);
    js_set_str(record, "request", js_str(request, "id"));
    js_set(record, "counters", js_union(js_get(record, "counters"), js_get(request, "counters")));
    forget_ended(&self);
    if (!replace_authorities(&self, overlaps, err) ||
        (account_key && !replace_account_key(&self, overlap_of(account_key, KEYS_OVERLAP), err)))
        return false;

    const char *text = js_dump(record);
    return file_replace(path_of(folder, KEYRING_FILE), text, strlen(text), 0600, err) &&
           keyring_install(folder, err);
}

const char *keyring_overlapping(const json_t *record, const char *name, int64_t now)
{
    AUTO_BUF struct buf pem = {0};

    JS_EACH (each, js_filter(js_get(record, "retired"), "name", name))
        if (js_int(each, "until") > now)
            buf_add_str(&pem, js_str(each, "pem"));
    return scratch_strdup(buf_str(&pem));
}

int64_t keyring_last_end(const json_t *record, const char *name, int64_t now)
{
    int64_t last = 0;

    JS_EACH (each, js_filter(js_get(record, "retired"), "name", name))
        last = int_max(last, js_int(each, "until"));
    return last > now ? last : 0;
}

int64_t keyring_next_end(const json_t *record, int64_t now)
{
    int64_t next = 0;

    JS_EACH (each, js_get(record, "retired"))
        if (js_int(each, "until") > now && (!next || js_int(each, "until") < next))
            next = js_int(each, "until");
    return next;
}

int64_t keyring_revoked_before(const json_t *record, int64_t now)
{
    int64_t before = js_int(record, "revokedBefore");

    JS_EACH (each, js_filter(js_get(record, "retired"), "name", CLIENT_CA))
        if (js_int(each, "until") <= now)
            before = int_max(before, js_int(each, "at"));
    return before;
}

static const char *text_among_files(const json_t *files, const char *name)
{
    const char *text = text_unbase64(js_str(js_entry(files, "", name), ""), NULL);

    return text ? text : "";
}

const char *keyring_origin(const json_t *files)
{
    const json_t *record = js_parse_text(text_among_files(files, KEYRING_FILE));

    return record ? js_str(record, "origin")
                  : digest_sha256(text_among_files(files, TENANT_CA ".key"));
}

int64_t keyring_serial(const json_t *files)
{
    return js_int(js_parse_text(text_among_files(files, KEYRING_FILE)), "serial");
}
