#include "reconcile/server_rewrites.h"

#include "base/file.h"
#include "base/log.h"
#include "net/loop.h"

#include <string.h>

enum {
    FORMAT = 1,
    MAX_MARKS = 256,
    MAX_DROPPED = 1024,
    MAX_FILE_SIZE = 64 << 20
};
/* Objects deleted while sublet was not running are never heard of again. */
#define UNUSED_LIFETIME (HOUR * 24 * 30)

struct marks {
    int64_t used_at;
    size_t count;
    uint64_t hashes[];
};

struct server {
    char *version;
    struct map dropped; /* a set */
    struct map objects; /* UID -> struct marks */
};

struct server_rewrites {
    char *path;
    struct map servers;
    bool unsaved;
    struct timer save;
    char *saving; /* the text that is being written */
};

static struct server *server_named(struct server_rewrites *rewrites, const char *name)
{
    return map_ensure(&rewrites->servers, name, sizeof(struct server));
}

static void server_forget(struct server *server)
{
    map_clear(&server->dropped, NULL);
    map_clear(&server->objects, free);
}

static void server_free(void *server)
{
    server_forget(server);
    free(((struct server *)server)->version);
    free(server);
}

static void changed(struct server_rewrites *rewrites)
{
    rewrites->unsaved = true;
    if (rewrites->path && !rewrites->saving && !timer_pending(&rewrites->save))
        timer_start(&rewrites->save, SECOND / 2);
}

static struct server *server_of(struct server_rewrites *rewrites, const struct cluster *cluster)
{
    struct server *server = server_named(rewrites, cluster->name);
    const char *version = discovery_version(cluster->discovery);

    if (*version && !text_eq(version, server->version)) {
        if (server->version)
            server_forget(server);
        xreplace(&server->version, version);
        changed(rewrites);
    }
    return server;
}

void server_rewrites_add_dropped(struct server_rewrites *rewrites, const struct cluster *cluster,
                                 const char *field)
{
    struct server *server = server_of(rewrites, cluster);

    if (server->dropped.count < MAX_DROPPED && !map_put(&server->dropped, field, server)) {
        log_info("the %s's API server drops %s", cluster->name, field);
        changed(rewrites);
    }
}

bool server_rewrites_is_dropped(struct server_rewrites *rewrites, const struct cluster *cluster,
                                const char *field)
{
    return map_get(&server_of(rewrites, cluster)->dropped, field) != NULL;
}

static void add_mark(struct server *server, const char *uid, uint64_t mark, int64_t now)
{
    struct map_entry *slot = map_entry(&server->objects, uid);
    struct marks *marks = slot->value;
    size_t count = marks ? marks->count : 0;

    if (count == MAX_MARKS)
        memmove(marks->hashes, marks->hashes + 1, --count * sizeof mark);
    slot->value = marks = xrealloc(marks, sizeof *marks + (count + 1) * sizeof mark);
    marks->hashes[count] = mark;
    marks->count = count + 1;
    marks->used_at = now;
}

void server_rewrites_add_mark(struct server_rewrites *rewrites, const struct cluster *cluster,
                              const char *uid, uint64_t mark)
{
    if (!server_rewrites_has_mark(rewrites, cluster, uid, mark)) {
        add_mark(server_of(rewrites, cluster), uid, mark, clock_now());
        changed(rewrites);
    }
}

bool server_rewrites_has_mark(struct server_rewrites *rewrites, const struct cluster *cluster,
                              const char *uid, uint64_t mark)
{
    struct marks *marks = map_get(&server_of(rewrites, cluster)->objects, uid);

    for (size_t i = 0; marks && i < marks->count; i++) {
        if (marks->hashes[i] != mark)
            continue;
        if (clock_now() - marks->used_at > UNUSED_LIFETIME / 4) {
            marks->used_at = clock_now();
            changed(rewrites);
        }
        return true;
    }
    return false;
}

bool server_rewrites_has_marks(struct server_rewrites *rewrites, const struct cluster *cluster,
                               const char *uid)
{
    return map_get(&server_of(rewrites, cluster)->objects, uid) != NULL;
}

void server_rewrites_forget_object(struct server_rewrites *rewrites, const struct cluster *cluster,
                                   const char *uid)
{
    struct marks *marks = map_remove(&server_of(rewrites, cluster)->objects, uid);

    if (marks)
        changed(rewrites);
    free(marks);
}

static json_t *server_to_json(const struct server *server)
{
    json_t *saved = json_object();

    js_set_str(saved, "version", server->version);
    MAP_EACH (field, &server->dropped)
        js_append(saved, "dropped", js_string(field->key));
    MAP_EACH (slot, &server->objects) {
        const struct marks *marks = slot->value;
        json_t *object = json_pack("{sI}", "usedAt", (json_int_t)marks->used_at);

        for (size_t i = 0; i < marks->count; i++)
            js_append(object, "marks", json_integer((json_int_t)marks->hashes[i]));
        json_object_set(js_ensure(saved, "objects"), slot->key, object);
    }
    return saved;
}

static void server_from_json(struct server *server, const json_t *saved)
{
    xreplace(&server->version, json_string_value(js_get(saved, "version")));
    JS_EACH (field, js_get(saved, "dropped"))
        map_put(&server->dropped, js_str(field, ""), server);
    JS_EACH_KEY (uid, object, js_get(saved, "objects"))
        if (clock_now() - js_int(object, "usedAt") < UNUSED_LIFETIME)
            JS_EACH (mark, js_get(object, "marks"))
                add_mark(server, uid, (uint64_t)js_int(mark, ""), js_int(object, "usedAt"));
}

static const char *serialise(struct server_rewrites *rewrites)
{
    json_t *saved = json_pack("{si}", "format", FORMAT);

    MAP_EACH (slot, &rewrites->servers)
        json_object_set(js_ensure(saved, "servers"), slot->key, server_to_json(slot->value));
    rewrites->unsaved = false;
    return js_dump(saved);
}

static void write_file(const char *path, const char *text)
{
    struct err err;

    if (!file_replace(path, text, strlen(text), 0600, &err))
        log_warn("%s; a restart may repeat some writes", err.text);
}

static void load(struct server_rewrites *rewrites)
{
    SCRATCH;
    AUTO_BUF struct buf text = {0};
    struct err err;

    if (!file_read(rewrites->path, MAX_FILE_SIZE, &text, &err)) {
        if (err.kind != ERR_NOT_FOUND)
            log_warn("%s; learning anew", err.text);
        return;
    }

    const json_t *saved = js_parse(text.data, text.len, NULL);
    if (js_int(saved, "format") != FORMAT) {
        log_warn("%s is damaged or from a newer sublet; learning anew", rewrites->path);
        return;
    }
    JS_EACH_KEY (name, server, js_get(saved, "servers"))
        server_from_json(server_named(rewrites, name), server);
}

static void save_off_loop(void *arg)
{
    const struct server_rewrites *rewrites = arg;

    write_file(rewrites->path, rewrites->saving);
}

static void on_saved(void *arg)
{
    struct server_rewrites *rewrites = arg;

    xreplace(&rewrites->saving, NULL);
    if (rewrites->unsaved)
        changed(rewrites);
}

static void start_saving(void *arg)
{
    struct server_rewrites *rewrites = arg;

    rewrites->saving = xstrdup(serialise(rewrites));
    loop_offload(save_off_loop, on_saved, rewrites);
}

struct server_rewrites *server_rewrites_new(const char *path)
{
    struct server_rewrites *rewrites = NEW(struct server_rewrites);

    rewrites->path = xstrdup(path);
    rewrites->save = (struct timer){start_saving, rewrites};
    if (path)
        load(rewrites);
    return rewrites;
}

void server_rewrites_free(struct server_rewrites *rewrites)
{
    SCRATCH;

    loop_abandon(rewrites);
    timer_stop(&rewrites->save);
    if (rewrites->path && (rewrites->unsaved || rewrites->saving))
        write_file(rewrites->path, serialise(rewrites));
    map_clear(&rewrites->servers, server_free);
    free(rewrites->saving);
    free(rewrites->path);
    free(rewrites);
}
