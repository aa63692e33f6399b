#include "inspect/write_history.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/int.h"
#include "base/map.h"
#include "inspect/changes.h"
#include "inspect/routine.h"

#include <math.h>
#include <string.h>

#define UNKNOWN "unknown"
/* With a full budget, an object that has rested this long makes room. */
#define RESTED MINUTE

enum {
    IDLE_WRITES = 2, /* that make a loop */
    RETURNS = 3,     /* of a field to its value before last, likewise */
    MAX_FIELDS = 32, /* followed for one object */
    STALE_AFTER = 4, /* writes that leave such a field alone */
    MAX_SHOWN = 8,   /* fields or writers of one finding */
    MAX_TEXT = 200,
    GROWTH = 64 << 20, /* past the budget, of the objects that it follows already */
    OVERHEAD = 96,     /* of an allocation and a map entry */
};

enum fault {
    FAULT_TIMESTAMPS,
    FAULT_VERSION,
    FAULT_ORDER,
    FAULT_FLIP,
    FAULT_WIPE,
    FAULT_COUNT
};

static const char fault_names[FAULT_COUNT][16] = {"timestamps", "resourceVersion", "reorder",
                                                  "flip", "wipe"};

struct field {
    uint64_t id, previous; /* the essence of its value before last */
    unsigned last_write, returns;
    bool has_returned; /* with its last change */
    bool is_disowned;  /* its last removal was its own writer's doing */
    char *writer;
};

struct finding {
    unsigned rewrites;
    struct map fields, writers;
};

struct subject {
    char *bytes; /* its last state */
    size_t len, cost;
    int64_t written_at;
    unsigned writes, field_count;
    struct field *fields;
    struct finding *findings[FAULT_COUNT];
};

struct write_history {
    struct map subjects; /* by `identity` */
    size_t budget, used;
    int64_t writes, unjudged, swept_at;
};

struct write {
    struct subject *subject;
    const json_t *before, *after;
    const struct change *changes;
    int64_t now;
    const char *author; /* NULL if the write left no trace of one */
};

struct write_history *write_history_new(size_t budget)
{
    return NEW_WITH(struct write_history, .budget = budget);
}

static void free_subject(void *arg)
{
    struct subject *subject = arg;

    for (unsigned i = 0; i < subject->field_count; i++)
        free(subject->fields[i].writer);
    for (int fault = 0; fault < FAULT_COUNT; fault++) {
        if (subject->findings[fault]) {
            map_clear(&subject->findings[fault]->fields, NULL);
            map_clear(&subject->findings[fault]->writers, NULL);
        }
        free(subject->findings[fault]);
    }
    free(subject->fields);
    free(subject->bytes);
    free(subject);
}

void write_history_free(struct write_history *history)
{
    map_clear(&history->subjects, free_subject);
    free(history);
}

static void add_text(struct map *set, const char *text)
{
    if (set->count < MAX_SHOWN)
        map_entry(set, text_cut(text ? text : UNKNOWN, MAX_TEXT));
}

static struct finding *blame(struct subject *subject, enum fault fault, const char *path,
                             const char *writer)
{
    if (!subject->findings[fault])
        subject->findings[fault] = NEW(struct finding);
    add_text(&subject->findings[fault]->fields, path);
    add_text(&subject->findings[fault]->writers, writer);
    return subject->findings[fault];
}

static bool is_found(const struct finding *finding)
{
    return finding && finding->rewrites >= IDLE_WRITES;
}

static bool has_findings(const struct subject *subject)
{
    for (int fault = 0; fault < FAULT_COUNT; fault++)
        if (is_found(subject->findings[fault]))
            return true;
    return false;
}

/* The manager whose entry is new or newer. The server stamps none for a mere removal. */
static const char *stamped_manager(const struct write *write)
{
    JS_EACH (entry, js_get(write->after, "metadata.managedFields")) {
        bool is_old = false;

        JS_EACH (old, js_get(write->before, "metadata.managedFields"))
            is_old |= js_is(old, "manager", js_str(entry, "manager")) &&
                      js_time(old, "time") == js_time(entry, "time");
        if (!is_old)
            return js_str(entry, "manager");
    }
    return NULL;
}

static const char *find_author(const struct write *write)
{
    for (const struct change *change = write->changes; change; change = change->next)
        if (change->after && change->kind != CHANGE_ORDER)
            return changes_owner(write->after, change->at);
    return NULL;
}

/* NULL if there is no room. A new one has no `last_write`. */
static struct field *find_field(struct subject *subject, uint64_t id)
{
    struct field *spare = NULL;

    for (unsigned i = 0; i < subject->field_count; i++) {
        struct field *field = &subject->fields[i];

        if (field->id == id)
            return field;
        if (field->last_write + STALE_AFTER < subject->writes &&
            (!spare || field->last_write < spare->last_write))
            spare = field;
    }
    if (subject->field_count < MAX_FIELDS) {
        subject->fields = xrealloc(subject->fields, ++subject->field_count * sizeof *spare);
        spare = &subject->fields[subject->field_count - 1];
    } else if (spare) {
        free(spare->writer);
    }
    if (spare)
        *spare = (struct field){id};
    return spare;
}

static void follow_value(const struct write *write, const struct change *change)
{
    const char *path = changes_path(change->at);
    uint64_t item = *change->at->key ? 0 : changes_essence(change->at->item, write->now);
    struct field *field = find_field(write->subject, digest_number(path, NULL) ^ item);

    if (!field)
        return;

    bool is_flip = change->before && change->after;
    const char *writer = change->after ? changes_owner(write->after, change->at) : write->author;
    if (!change->after) {
        field->is_disowned = routine_is_count(change) ||
                             (writer && text_eq(writer, changes_owner(write->before, change->at)));
        writer = writer ? writer : stamped_manager(write);
    }
    /* To be absent again is a return only if the value in between was one. */
    field->has_returned = field->last_write &&
                          field->previous == changes_essence(change->after, write->now) &&
                          (is_flip ? !text_eq(writer, field->writer)
                                   : !field->is_disowned && (change->after || field->has_returned));
    if (field->has_returned && ++field->returns >= RETURNS) {
        struct finding *finding =
            blame(write->subject, is_flip ? FAULT_FLIP : FAULT_WIPE, path, writer);

        add_text(&finding->writers, field->writer);
        finding->rewrites = (unsigned)int_max(finding->rewrites, field->returns + 1);
    }
    field->previous = changes_essence(change->before, write->now);
    field->last_write = write->subject->writes;
    xreplace(&field->writer, writer);
}

static void count_idle_write(const struct write *write)
{
    static const enum fault faults[] = {[CHANGE_TIME] = FAULT_TIMESTAMPS,
                                        [CHANGE_VERSION] = FAULT_VERSION,
                                        [CHANGE_ORDER] = FAULT_ORDER};
    bool counted[FAULT_COUNT] = {0};

    for (const struct change *change = write->changes; change; change = change->next) {
        enum fault fault = faults[change->kind];
        struct finding *finding = blame(write->subject, fault, changes_path(change->at),
                                        changes_owner(write->after, change->at));

        finding->rewrites += !counted[fault];
        counted[fault] = true;
    }
}

/* As when an apply that changes nothing is still recorded. */
static bool only_stamps_moved(const struct write *write)
{
    json_t *sides[] = {js_copy(write->before), js_copy(write->after)};

    for (size_t i = 0; i < COUNT(sides); i++) {
        js_del_fields(sides[i], "metadata.resourceVersion metadata.generation");
        JS_EACH (entry, js_get(sides[i], "metadata.managedFields"))
            js_del(entry, "time");
        js_sort_by(js_get(sides[i], "metadata.managedFields"), "manager");
    }
    return json_equal(sides[0], sides[1]);
}

static void judge(struct write *write)
{
    bool is_idle = true;

    write->changes = changes_between(write->before, write->after, write->now);
    write->author = find_author(write);
    for (const struct change *change = write->changes; change; change = change->next) {
        bool is_routine = routine_covers(write->after, change);

        is_idle &= change->kind != CHANGE_VALUE && !is_routine;
        if (change->kind == CHANGE_VALUE && !is_routine)
            follow_value(write, change);
    }
    if (is_idle && write->changes)
        count_idle_write(write);
    else if (is_idle && stamped_manager(write) && only_stamps_moved(write))
        blame(write->subject, FAULT_TIMESTAMPS, "metadata.managedFields", stamped_manager(write))
            ->rewrites++;
}

static void keep(struct write_history *history, struct subject *subject, struct span state)
{
    free(subject->bytes);
    subject->bytes = xmemdup(state.start, state.len);
    subject->len = state.len;

    history->used -= subject->cost;
    subject->cost = sizeof *subject + state.len + (size_t)OVERHEAD * (subject->field_count + 2);
    for (int fault = 0; fault < FAULT_COUNT; fault++) {
        const struct finding *finding = subject->findings[fault];

        if (finding)
            subject->cost +=
                (size_t)OVERHEAD * (finding->fields.count + finding->writers.count + 4);
    }
    history->used += subject->cost;
}

static void forget(struct write_history *history, const char *uid)
{
    struct subject *subject = map_remove(&history->subjects, uid);

    history->used -= subject->cost;
    free_subject(subject);
}

static bool make_room(struct write_history *history, int64_t now)
{
    if (history->used >= history->budget && now - history->swept_at > RESTED / 4) {
        history->swept_at = now;
        MAP_EACH (slot, &history->subjects) {
            const struct subject *subject = slot->value;

            if (now - subject->written_at > RESTED && !has_findings(subject))
                forget(history, slot->key);
        }
    }
    return history->used < history->budget;
}

/* An aggregated API may give no UIDs. */
static const char *identity(struct span object)
{
    return scratch_printf("%s %s %s/%s", scan_str(object, "metadata.uid"), scan_str(object, "kind"),
                          scan_str(object, "metadata.namespace"),
                          scan_str(object, "metadata.name"));
}

void write_history_add(struct write_history *history, struct span object, int64_t now)
{
    SCRATCH;
    const char *id = identity(object);
    struct subject *subject = map_get(&history->subjects, id);

    history->writes++;
    if (subject && history->used > history->budget + GROWTH && !has_findings(subject)) {
        forget(history, id);
        subject = NULL;
    }
    if (!subject && !make_room(history, now)) {
        history->unjudged++;
        return;
    }
    subject = map_ensure(&history->subjects, id, sizeof *subject);

    struct write write = {subject, js_parse(subject->bytes, subject->len, NULL), .now = now};
    subject->writes++;
    subject->written_at = now;
    if (write.before && (write.after = js_parse(object.start, object.len, NULL)))
        judge(&write);
    keep(history, subject, object);
}

void write_history_delete(struct write_history *history, struct span object)
{
    SCRATCH;
    const char *id = identity(object);
    const struct subject *subject = map_get(&history->subjects, id);

    if (subject && !has_findings(subject))
        forget(history, id);
}

struct row {
    const struct subject *subject;
    const char *id;
    enum fault fault;
};

static int busiest_first(const void *first, const void *second)
{
    const struct row *a = first, *b = second;
    int order = int_compare(b->subject->findings[b->fault]->rewrites,
                            a->subject->findings[a->fault]->rewrites);

    if (!order)
        order = strcmp(strchr(a->id, ' '), strchr(b->id, ' '));
    return order ? order : int_compare(a->fault, b->fault);
}

static json_t *sorted_texts(const struct map *set)
{
    json_t *texts = json_array();

    MAP_EACH (entry, set)
        js_add_str(texts, entry->key);
    js_sort_by(texts, "");
    return texts;
}

static json_t *describe(const struct row *row, int64_t duration)
{
    const struct finding *finding = row->subject->findings[row->fault];
    struct span object = {row->subject->bytes, row->subject->len};
    const char *paths = "apiVersion kind metadata.namespace metadata.name";
    json_t *described = json_pack(
        "{ss si sI so so}", "fault", fault_names[row->fault], "rewrites", finding->rewrites,
        "perMinute", llround(fmax(1, (double)finding->rewrites * MINUTE / (double)duration)),
        "fields", sorted_texts(&finding->fields), "writers", sorted_texts(&finding->writers));

    for (const char *path; (path = text_next(&paths, ' '));)
        js_set_str(described, strchr(path, '.') ? strchr(path, '.') + 1 : path,
                   scan_str(object, path));
    return described;
}

json_t *write_history_report(const struct write_history *history, int64_t duration, size_t limit)
{
    struct row *rows = xmalloc((history->subjects.count + 1) * sizeof(struct row[FAULT_COUNT]));
    json_t *report = json_pack("{sI sI s[]}", "writes", (json_int_t)history->writes, "unjudged",
                               (json_int_t)history->unjudged, "findings");
    size_t count = 0;

    MAP_EACH (slot, &history->subjects) {
        const struct subject *subject = slot->value;

        for (int fault = 0; fault < FAULT_COUNT; fault++)
            if (is_found(subject->findings[fault]))
                rows[count++] = (struct row){subject, slot->key, (enum fault)fault};
    }
    qsort(rows, count, sizeof *rows, busiest_first);
    for (size_t i = 0; i < count && i < limit; i++)
        js_append(report, "findings", describe(&rows[i], int_max(duration, SECOND)));
    js_set_int(report, "more", count > limit ? (int64_t)(count - limit) : 0);
    free(rows);
    return report;
}
