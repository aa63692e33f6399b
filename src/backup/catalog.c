#include "backup/catalog.h"

#include "base/clock.h"
#include "base/digest.h"

#include <string.h>

#define SUFFIX ".tar.zst"

enum {
    UID_DIGITS = 8,
    STAMP_LEN = sizeof "20270101T040000Z" - 1,
    HASH_LEN = 10,
};

static const char *as_folder(const char *url)
{
    return text_ends(url, "/") ? url : scratch_printf("%s/", url);
}

const char *catalog_folder(const char *url, const char *namespace, const char *name)
{
    return scratch_printf("%s%s/%s/", as_folder(url), namespace, name);
}

static const char *stamp_of(int64_t time)
{
    return text_replace(text_replace(clock_format(time), "-", ""), ":", "");
}

json_t *catalog_entry(const char *folder, int64_t time, const char *identity, const char *digest,
                      const char *contents, bool encrypted)
{
    const char *uid = *identity ? text_cut(identity, UID_DIGITS) : "unknown";
    const char *url = scratch_printf("%s%s-%s-%s-%s" SUFFIX "%s", folder, stamp_of(time), uid,
                                     digest, contents, encrypted ? ".age" : "");

    return json_pack("{ss ss ss ss ss sb}", "url", url, "time", clock_format(time), "tenantUID",
                     uid, "digest", digest, "contents", contents, "encrypted", encrypted);
}

static const char *folder_of(const char *url)
{
    return scratch_strndup(url, (size_t)(strrchr(url, '/') + 1 - url));
}

json_t *catalog_parse(const char *url)
{
    const char *rest = strrchr(url, '/') + 1;
    const char *stamp = text_next(&rest, '-'), *uid = text_next(&rest, '-');
    const char *digest = text_next(&rest, '-'), *ending = text_next(&rest, '-');
    const char *contents = ending ? text_next(&ending, '.') : NULL;

    if (!contents || strlen(stamp) != STAMP_LEN ||
        !text_among(contents, CONTENTS_STATE " " CONTENTS_VOLUMES " " CONTENTS_PARTIAL))
        return NULL;

    int64_t time = clock_parse(scratch_printf("%.4s-%.2s-%.5s:%.2s:%s", stamp, stamp + 4, stamp + 6,
                                              stamp + 11, stamp + 13));
    json_t *backup =
        catalog_entry(folder_of(url), time, uid, digest, contents, text_ends(url, ".age"));
    return js_is(backup, "url", url) ? backup : NULL;
}

json_t *catalog_list(const struct s3_access *access, const char *url, struct err *err)
{
    const json_t *objects = s3_list(access, as_folder(url), err);
    json_t *backups = objects ? json_array() : NULL;

    JS_EACH (object, objects) {
        const json_t *backup = catalog_parse(js_str(object, "url"));

        if (backup)
            json_array_append(backups, js_union(backup, object));
    }
    if (backups)
        js_sort_by(backups, "time");
    return backups;
}

static const char *series_of(const json_t *backup)
{
    return digest_text(HASH_LEN, folder_of(js_str(backup, "url")), js_str(backup, "tenantUID"),
                       NULL);
}

json_t *catalog_series(const json_t *backups, const json_t *backup)
{
    json_t *series = json_array();

    JS_EACH (other, backups)
        if (text_eq(series_of(other), series_of(backup)))
            json_array_append(series, other);
    return series;
}

json_t *catalog_expired(const json_t *series, int64_t keep, int64_t since)
{
    json_t *expired = json_array();
    int64_t newer = 0, newer_whole = 0;

    for (size_t i = json_array_size(series); i--; newer++) {
        json_t *backup = json_array_get(series, i);
        bool is_whole = !js_is(backup, "contents", CONTENTS_PARTIAL);

        if ((is_whole ? newer_whole : newer) >= keep && js_time(backup, "time") <= since)
            json_array_insert(expired, 0, backup);
        newer_whole += is_whole;
    }
    return expired;
}

/* Whole backups without that claim would push out the only ones that have its data. */
const char *catalog_shortfall(const json_t *series, const char *lost_claim)
{
    return lost_claim && js_find(series, "contents", CONTENTS_VOLUMES)
               ? scratch_printf("the claim %s is Lost, and must be restored or deleted", lost_claim)
               : NULL;
}

const json_t *catalog_newest(const json_t *backups, const char *url, struct err *err)
{
    const json_t *newest = NULL;

    JS_EACH (backup, backups)
        if (!js_is(backup, "contents", CONTENTS_PARTIAL))
            newest = backup;
    if (!newest)
        return err_null(err, ERR_NOT_FOUND, "%s has no whole backup; see: sublet backups %s", url,
                        url);
    /* An empty tenant may have taken the name of the one that was lost. */
    if (json_array_size(catalog_series(backups, newest)) != json_array_size(backups))
        return err_null(err, ERR_INVALID,
                        "%s has backups of more than one tenant; name one of: sublet backups %s",
                        url, url);
    return newest;
}

static const char *snapshot_stamp(const json_t *backup)
{
    return text_lower(stamp_of(js_time(backup, "time")));
}

const char *catalog_snapshot_name(const json_t *backup, const char *claim)
{
    return scratch_printf(BACKUP_PREFIX "%s-%s-%s", snapshot_stamp(backup), series_of(backup),
                          digest_text(HASH_LEN, claim, NULL));
}

bool catalog_snapshot_is_expired(const json_t *backups, const char *name)
{
    const char *rest = text_starts(name, BACKUP_PREFIX) ? name + strlen(BACKUP_PREFIX) : "";
    const char *stamp = text_next(&rest, '-'), *series = text_next(&rest, '-');
    bool has_newer = false;

    JS_EACH (backup, backups) {
        if (!series || !text_eq(series_of(backup), series))
            continue;
        if (text_eq(snapshot_stamp(backup), stamp))
            return false;
        has_newer |= strcmp(snapshot_stamp(backup), stamp) > 0;
    }
    return has_newer;
}
