#include "backup/job.h"

#include "backup/catalog.h"
#include "backup/location.h"
#include "backup/node_port.h"
#include "backup/volume_snapshots.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/int.h"
#include "config/config.h"
#include "store/bundle.h"
#include "tenant/health.h"
#include "tenant/state/backup_schedule.h"
#include "tenant/state/snapshot.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#define HOST_TIMEOUT (10 * MINUTE)
/* What an idle API server rewrites, and what tells only of the past. */
#define PASSING "events leases masterleases peerserverleases"

struct job {
    struct datadir dir;
    const json_t *order, *config;
    struct session session; /* without a client if the tenant has no host */
    struct location location;
    const char *folder;
    json_t *backups; /* in the folder */

    struct spool spool;
    struct snapshot_summary snapshot;
    int64_t time;
    json_t *taken;       /* once the bucket has this state */
    const char *problem; /* why that lacks a volume */
};

static bool connect_host(struct job *job, struct err *err)
{
    const json_t *host = js_get(job->order, "host");

    if (!host)
        return true;
    job->session.timeout = HOST_TIMEOUT;
    if (!session_connect(&job->session, "host", json_string_value(js_get(host, "kubeconfig")),
                         json_string_value(js_get(host, "context")), err))
        return false;
    /* Another host would have no claims to back up. */
    return js_is(host, "server", job->session.server) ||
           err_set(err, ERR_INVALID,
                   "the tenant's host is %s, but the kubeconfig leads to %s; use that of serve",
                   js_str(host, "server"), job->session.server);
}

static bool open_job(struct job *job, const char *data_dir, struct err *err)
{
    if (!datadir_inspect(&job->dir, data_dir, err))
        return false;
    job->order = datadir_read_json(datadir_path(&job->dir, BACKUP_ORDER));
    job->config = js_get(job->order, "backup");
    if (!job->config)
        return err_set(err, ERR_INVALID,
                       "tenant %s was last started without backup.url in its configuration",
                       job->dir.name);
    job->folder =
        catalog_folder(js_str(job->config, "url"), job->dir.host_namespace, job->dir.name);
    job->location.recipients = js_get(job->config, "recipients");
    return true;
}

static void close_job(struct job *job)
{
    spool_remove(&job->spool);
    session_close(&job->session);
    datadir_close(&job->dir);
}

static bool read_bucket(struct job *job, struct err *err)
{
    const char *secret = js_str(job->config, "secret");
    struct s3_access *access = &job->location.access;

    if (connect_host(job, err) &&
        (*secret
             ? s3_access_from_secret(access, &job->session, job->dir.host_namespace, secret, err)
             : s3_access_from_environment(access, err)))
        job->backups = catalog_list(access, job->folder, err);
    return job->backups != NULL;
}

json_t *job_list(const char *data_dir, struct err *err)
{
    struct job job = {0};

    if (open_job(&job, data_dir, err))
        read_bucket(&job, err);
    close_job(&job);
    return job.backups;
}

static bool add_member(void *lasting, const char *name, const struct buf *content,
                       struct err *err UNUSED)
{
    const Snapshot__Page *page = snapshot_page(name, content);

    if (text_starts(name, SNAPSHOT_PKI))
        contents_add(lasting, &(Etcd__KeyValue){.key = bytes_of(name),
                                                .value = {content->len, (uint8_t *)content->data}});
    for (size_t i = 0; page && i < page->n_entries; i++) {
        const char *key = (const char *)bytes_copy(page->entries[i]->kv->key).data;

        if (!text_among(scratch_strndup(key, strcspn(key, "/")), PASSING))
            contents_add(lasting, page->entries[i]->kv);
    }
    return true;
}

/* Of all that would make a new backup differ from the last, but for volumes. */
static const char *make_digest(const struct job *job, struct err *err)
{
    AUTO_FD int bundle = bundle_open(job->spool.file, err);
    struct contents lasting = contents_new();

    if (bundle < 0 || !bundle_read(bundle, add_member, &lasting, err))
        return NULL;
    return digest_text(CATALOG_DIGEST_LEN, text_base64(lasting.digest, sizeof lasting.digest),
                       js_dump(js_pick(job->snapshot.manifest, "settings kubeVersion")),
                       js_dump(job->location.recipients), NULL);
}

static bool save_state(struct job *job, struct err *err)
{
    if (!spool_open(&job->spool, err))
        return false;

    const struct snapshot_request request = {job->dir.path, job->spool.file};
    if (!snapshot_take(&request, &job->snapshot, err) ||
        !snapshot_inspect(request.file, &job->snapshot, err))
        return false;

    const struct tenant_lookup found = {job->dir.name, job->dir.host_namespace,
                                        .settings = js_get(job->snapshot.manifest, "settings")};
    return !found.settings || node_port_record(&job->session, &found, request.file, err);
}

static json_t *new_entry(const struct job *job, int64_t time, const char *digest,
                         const char *contents)
{
    return catalog_entry(job->folder, time, job->snapshot.contents.clone.old_uid, digest, contents,
                         json_array_size(job->location.recipients) > 0);
}

static bool upload(struct job *job, const struct volume_source *source, const json_t *claims,
                   int64_t time, const char *digest, struct err *err)
{
    json_t *backup = new_entry(job, time, digest, CONTENTS_STATE);
    json_t *volumes = volume_snapshots_take(source, claims, backup, &job->problem);

    /* First, so that no backup in the bucket lacks this, wherever the process ends. */
    if (!volume_snapshots_retain(source, volumes, err))
        job->problem = scratch_strdup(err->text);
    if (json_array_size(claims) || job->problem)
        backup = new_entry(job, time, digest, job->problem ? CONTENTS_PARTIAL : CONTENTS_VOLUMES);
    job->location.name = js_str(backup, "url");
    if ((json_array_size(volumes) &&
         !snapshot_annotate(job->spool.file, json_pack("{sO}", "volumes", volumes), err)) ||
        !location_write(&job->location, &job->spool, err)) {
        /* If only the reply was lost, the bucket has a backup that needs those snapshots. */
        if (json_array_size(volumes) &&
            s3_delete(&job->location.access, job->location.name, &(struct err){0}))
            volume_snapshots_discard(source, claims, backup);
        return false;
    }
    json_array_append(job->backups, job->taken = backup);
    return true;
}

static bool back_up(struct job *job, bool only_if_changed, struct err *err)
{
    const struct volume_source source = {&job->session, job->dir.name, job->dir.host_namespace,
                                         job->snapshot.contents.clone.old_uid,
                                         js_str(job->config, "snapshotClass")};
    const char *digest = make_digest(job, err);
    const json_t *claims = digest && job->session.client && js_bool(job->config, "volumes")
                               ? volume_snapshots_claims(&source, job->snapshot.contents.uids, err)
                               : json_array();

    if (!digest || !claims)
        return false;

    const json_t *series =
        catalog_series(job->backups, new_entry(job, job->time, digest, CONTENTS_STATE));
    json_t *last = json_array_get(series, json_array_size(series) - 1);

    if (js_bool(job->config, "volumes"))
        job->problem = catalog_shortfall(series, job->snapshot.contents.lost_claim);
    /* Nothing tells whether a volume has changed. */
    if (only_if_changed && !job->problem && !json_array_size(claims) &&
        js_is(last, "digest", digest) && js_is(last, "contents", CONTENTS_STATE)) {
        js_set(job->taken = last, "skipped", json_true());
        return true;
    }
    /* The names keep their order, also after a clock has gone back. */
    return upload(job, &source, claims, int_max(job->time, js_time(last, "time") + SECOND), digest,
                  err);
}

static bool prune(struct job *job, struct err *err)
{
    const json_t *series = catalog_series(job->backups, job->taken);
    const json_t *expired = catalog_expired(series, js_int(job->config, "keep"),
                                            job->time - config_duration(job->config, "keepFor"));
    json_t *kept = json_array();

    JS_EACH (backup, series)
        if (!js_find(expired, "url", js_str(backup, "url")))
            json_array_append(kept, backup);
        else if (!s3_delete(&job->location.access, js_str(backup, "url"), err))
            return false;
    return !job->session.client || js_bool(job->taken, "skipped") ||
           volume_snapshots_prune(&job->session, job->dir.host_namespace, kept, false, err);
}

/* `error` may be NULL. */
static bool record(const struct job *job, const char *error, struct err *err)
{
    json_t *record = datadir_read_json(datadir_path(&job->dir, BACKUP_RECORD));

    if (!json_is_object(record))
        record = json_object();
    js_set_int(record, "tried", job->time);
    js_set(record, "error", error ? js_string(error) : NULL);
    if (job->taken)
        js_set_int(record, "stored", job->time);
    if (job->taken && !job->problem) {
        js_set_int(record, "good", job->time);
        js_set_int(record, "newest", js_time(job->taken, "time"));
    }
    return datadir_write(&job->dir, BACKUP_RECORD, js_dump(record), err);
}

static bool take_in_turn(struct job *job, bool only_if_changed, struct err *err)
{
    const char *path = datadir_path(&job->dir, BACKUP_LOCK);
    AUTO_FD int lock = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

    if (lock < 0 || flock(lock, LOCK_EX))
        return err_errno(err, "lock %s", path);
    job->time = clock_now();

    bool ok = read_bucket(job, err) && save_state(job, err) && back_up(job, only_if_changed, err) &&
              (prune(job, err) || err_wrap(err, "the backup was taken, but older ones stay")) &&
              (!job->problem ||
               err_set(err, ERR_FAILED,
                       "the backup is partial: %s; put that right, or turn off backup.volumes",
                       job->problem));
    return record(job, ok ? NULL : err->text, ok ? err : &(struct err){0}) && ok;
}

json_t *job_take(const char *data_dir, bool only_if_changed, struct err *err)
{
    struct job job = {0};
    bool ok = open_job(&job, data_dir, err) && take_in_turn(&job, only_if_changed, err);

    /* `serve` reads the record again when it is asked, and passes the news on to the host. */
    if (job.time && !only_if_changed)
        health_ask_status(data_dir, &(struct err){0});
    close_job(&job);
    return ok ? job.taken : NULL;
}
