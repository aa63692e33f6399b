#include "backup/location.h"

#include "backup/age.h"
#include "backup/catalog.h"
#include "base/file.h"

bool location_is_url(const char *name)
{
    return text_starts(name, S3_SCHEME);
}

static bool is_file(const struct location *location)
{
    return !location_is_url(location->name) && !text_eq(location->name, "-");
}

bool location_is_plain_file(const struct location *location)
{
    return is_file(location) && !json_array_size(location->recipients);
}

bool location_write(const struct location *location, const struct spool *spool, struct err *err)
{
    const char *name = location->name, *file = spool->file;

    if (json_array_size(location->recipients) &&
        !age_encrypt(file, is_file(location) ? name : file, location->recipients, err))
        return false;
    if (location_is_url(name))
        return s3_put(&location->access, name, file, err);
    return is_file(location) || file_copy(file, "-", err);
}

static bool download(const struct location *location, const char *file, struct err *err)
{
    const char *url = location->name;

    if (!text_ends(url, "/"))
        return s3_get(&location->access, url, file, err);

    const json_t *backups = catalog_list(&location->access, url, err);
    const json_t *newest = backups ? catalog_newest(backups, url, err) : NULL;
    if (!newest)
        return false;
    session_progress("the newest backup is %s", js_str(newest, "url"));
    return s3_get(&location->access, js_str(newest, "url"), file, err);
}

const char *location_read(const struct location *location, struct spool *spool, struct err *err)
{
    const char *name = location->name, *file = name;

    if (is_file(location) && !age_is_encrypted(file))
        return file;
    if (!spool_open(spool, err))
        return NULL;
    if (!is_file(location)) {
        file = spool->file;
        if (!(location_is_url(name) ? download(location, file, err) : file_copy("-", file, err)))
            return NULL;
    }
    if (!age_is_encrypted(file))
        return file;
    if (!location->identity_file)
        return err_null(err, ERR_INVALID, "%s is encrypted; give its key with --identity", name);
    if (age_decrypt(file, spool->file, location->identity_file, err))
        return spool->file;
    err_wrap(err, "decrypt %s", name);
    return NULL;
}
