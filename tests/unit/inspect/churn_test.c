/* Which runs of writes are loops, and which are a healthy cluster's. */
#include "base/buf.h"
#include "base/clock.h"
#include "inspect/churn.h"
#include "inspect/write_history.h"
#include "kube/object.h"
#include "support/expect.h"

#include <string.h>

#define NOW INT64_C(1893456000000) /* 2030-01-01 */
#define NOTE(value) "{'metadata':{'annotations':{'n':" value "}}}"
#define SPEC(value) "{'spec':" value "}"
#define STATUS(value) "{'status':" value "}"

enum {
    WRITES = 8,
    ROOMY = 1 << 20
};

static json_t *fields_of(const json_t *patch)
{
    json_t *fields = json_object();

    JS_EACH_KEY (key, value, patch)
        json_object_set(fields, scratch_printf("f:%s", key), fields_of(value));
    return fields;
}

/* As a server would: the writer owns what it sets. A mere removal leaves no trace of who did it. */
static json_t *write_as(const json_t *object, const char *writer, const json_t *patch, int turn)
{
    json_t *next = js_merge_patch(object, patch);
    json_t *entry = json_pack("{ss ss so}", "manager", writer, "time",
                              clock_format(NOW + turn * SECOND), "fieldsV1", fields_of(patch));

    js_set_str(next, "metadata.resourceVersion", scratch_printf("%d", 700 + turn));
    js_set_int(next, "metadata.generation", turn);
    if (*writer)
        js_set(next, "metadata.managedFields", json_pack("[o]", entry));
    return next;
}

static void feed(struct write_history *history, const json_t *object, int64_t now)
{
    const char *text = js_dump(object);

    write_history_add(history, (struct span){text, strlen(text)}, now);
}

static json_t *new_object(const char *kind, const char *name)
{
    return J("{'apiVersion':'v1','kind':'%s','metadata':{'namespace':'ns','name':'%s','uid':'u'}}",
             kind, name);
}

static const char *summary(const json_t *report)
{
    AUTO_BUF struct buf out = {0};

    JS_EACH (finding, js_get(report, "findings")) {
        buf_printf(&out, "%s%s", out.len ? "; " : "", js_str(finding, "fault"));
        JS_EACH (field, js_get(finding, "fields"))
            buf_printf(&out, " %s", js_str(field, ""));
        JS_EACH (writer, js_get(finding, "writers"))
            buf_printf(&out, " @%s", js_str(writer, ""));
    }
    return buf_scratch(&out);
}

/* The two patches take turns. In them # is the turn, and \x60 is a quote inside a string. */
struct row {
    const char *name, *kind, *first, *second, *second_writer, *want;
};

static json_t *play(const struct row *row, int writes)
{
    struct write_history *history = write_history_new(ROOMY);
    json_t *object = new_object(row->kind, "x");

    for (int turn = 0; turn < writes; turn++) {
        bool is_second = turn % 2 && row->second;
        const char *patch =
            text_replace(is_second ? row->second : row->first, "#", scratch_printf("%d", turn));

        patch = text_replace(patch, "~", js_str(object, "metadata.resourceVersion"));
        object = write_as(object, is_second ? row->second_writer : "a",
                          J("%s", text_replace(patch, "\x60", "\\\"")), turn);
        feed(history, object, NOW);
    }

    json_t *report = write_history_report(history, 30 * SECOND, 10);
    write_history_free(history);
    return report;
}

static const struct row loops[] = {
    {"a time", "ConfigMap", NOTE("'2030-01-01T00:00:0#Z'"),
     .want = "timestamps metadata.annotations.n @a"},
    {"a time as Go prints it", "ConfigMap", NOTE("'at 2030-01-01 00:00:0#.1# +0000 UTC m=+#.5'"),
     .want = "timestamps metadata.annotations.n @a"},
    {"a Unix time", "Widget", STATUS("{'seen':189345600#000,'f':189345600#.5}"),
     .want = "timestamps status.f status.seen @a"},
    {"a condition's time", "Widget",
     STATUS("{'observedGeneration':#,'conditions':[{'type':'Ready','at':'2030-01-01T00:00:0#Z'}]}"),
     .want = "timestamps status.conditions[Ready].at @a"},
    {"a time inside JSON", "ConfigMap", NOTE("'{`t`:`2030-01-01T00:00:0#Z`}'"),
     .want = "timestamps metadata.annotations.n @a"},
    {"an apply that changes nothing", "ConfigMap", NOTE("'same'"),
     .want = "timestamps metadata.managedFields @a"},
    {"a template that is stamped", "Deployment",
     SPEC("{'template':" NOTE("'2030-01-01T00:00:0#Z'") "}"),
     .want = "timestamps spec.template.metadata.annotations.n @a"},
    {"a reference's version", "Widget", SPEC("{'refs':[{'uid':'1','resourceVersion':'#'}]}"),
     .want = "resourceVersion spec.refs[].resourceVersion @a"},
    {"a version inside JSON", "ConfigMap", NOTE("'{`metadata`:{`resourceVersion`:`#`}}'"),
     .want = "resourceVersion metadata.annotations.n @a"},
    {"a version inside YAML", "ConfigMap", NOTE("'a: 1\\nresourceVersion: `#`'"),
     .want = "resourceVersion metadata.annotations.n @a"},
    {"its own version by another name", "ConfigMap", NOTE("'seen ~.'"),
     .want = "resourceVersion metadata.annotations.n @a"},
    {"a list", "Widget", SPEC("{'l':[1,2,2]}"), SPEC("{'l':[2,1,2]}"), "b", "reorder spec.l @a @b"},
    {"named items", "Widget", SPEC("{'l':[{'name':'p'},{'name':'q'}]}"),
     SPEC("{'l':[{'name':'q'},{'name':'p'}]}"), "a", "reorder spec.l @a"},
    {"words", "ConfigMap", NOTE("'p,q'"), NOTE("'q,p'"), "a", "reorder metadata.annotations.n @a"},
    {"order and times at once", "Widget", STATUS("{'l':[{'p':'00:00:0#'},{'q':1}]}"),
     STATUS("{'l':[{'q':1},{'p':'00:00:0#'}]}"), "a",
     "timestamps status.l[].p @a; reorder status.l @a"},
    {"two writers", "Deployment", SPEC("{'replicas':1}"), SPEC("{'replicas':2}"), "b",
     "flip spec.replicas @a @b"},
    {"a list that becomes a map", "Widget", SPEC("{'v':[1]}"), SPEC("{'v':{'k':1}}"), "b",
     "flip spec.v @a @b"},
    {"a list that becomes its text", "Widget", SPEC("{'v':[1]}"), SPEC("{'v':'[1]'}"), "b",
     "flip spec.v @a @b"},
    {"the same inside a text", "ConfigMap", NOTE("'[1]'"), NOTE("'{}'"), "b",
     "flip metadata.annotations.n @a @b"},
    {"one of them moves on", "Deployment", SPEC("{'replicas':99}"), SPEC("{'replicas':#}"), "b",
     "flip spec.replicas @a @b"},
    {"a flip beside real change", "Widget", SPEC("{'n':#,'v':'p'}"), SPEC("{'n':#,'v':'q'}"), "b",
     "flip spec.v @a @b"},
    {"a wipe without a trace", "Pod", STATUS("{'observedGeneration':1}"),
     STATUS("{'observedGeneration':null}"), "", "wipe status.observedGeneration @a @unknown"},
    {"a wipe by a known writer", "Widget", SPEC("{'v':'p'}"), SPEC("{'v':null,'n':#}"), "b",
     "wipe spec.v @a @b"},
    {"a whole map", "ConfigMap", NOTE("'p'"), "{'metadata':{'annotations':null}}", "",
     "wipe metadata.annotations.n @a @unknown"},
    {"a condition, restored with a new time", "Widget",
     STATUS("{'conditions':[{'type':'A'},{'type':'B','at':'00:00:0#'}]}"),
     STATUS("{'conditions':[{'type':'A'}]}"), "", "wipe status.conditions[B] @a @unknown"},
    {"one of a set", "Widget", SPEC("{'l':['p','q']}"), SPEC("{'l':['p']}"), "",
     "wipe spec.l[] @a @unknown"},
};

static const struct row healthy[] = {
    {"a counter", "ConfigMap", NOTE("'#'")},
    {"a counter with its time", "Widget", STATUS("{'n':#,'at':'2030-01-01T00:00:0#Z'}")},
    {"both in one text", "Widget", STATUS("{'m':'try # at 2030-01-01T00:00:0#Z'}")},
    {"a size that is not near now", "Widget", STATUS("{'bytes':150000000#}")},
    {"a hardware address", "Widget", STATUS("{'mac':'02:42:10:11:00:0#'}")},
    {"one writer's changes of mind", "Deployment", SPEC("{'replicas':1}"), SPEC("{'replicas':2}"),
     "a"},
    {"a writer's own removals", "Widget", STATUS("{'error':'e','phase':'Bad'}"),
     STATUS("{'error':null,'phase':'Good'}"), "a"},
    {"new values each time", "Widget", SPEC("{'v':'#'}"), SPEC("{'v':null}"), ""},
    {"a pod that flaps", "ReplicaSet", STATUS("{'readyReplicas':1}"),
     STATUS("{'readyReplicas':null}"), ""},
    {"a heartbeat", "Node",
     STATUS("{'conditions':[{'type':'Ready','lastHeartbeatTime':'2030-01-01T00:00:0#Z'}]}")},
    {"an old lease", "Endpoints",
     "{'metadata':{'annotations':{'control-plane.alpha.kubernetes.io/leader':'00:00:0#'}}}"},
    {"restarts", "Deployment",
     SPEC("{'template':{'metadata':{'annotations':"
          "{'kubectl.kubernetes.io/restartedAt':'2030-01-01T00:00:0#Z'}}}}")},
    {"quota", "ResourceQuota", STATUS("{'used':{'pods':'1'}}"), STATUS("{'used':{'pods':'2'}}"),
     "b"},
};

static void loops_are_named(void **state UNUSED)
{
    for (size_t i = 0; i < COUNT(loops); i++) {
        expect_text(loops[i].name, summary(play(&loops[i], WRITES)), loops[i].want);
        expect_text(loops[i].name, summary(play(&loops[i], 2)), "");
    }
}

static void healthy_writes_are_not(void **state UNUSED)
{
    for (size_t i = 0; i < COUNT(healthy); i++)
        expect_text(healthy[i].name, summary(play(&healthy[i], WRITES)), "");
}

static void a_secret_is_judged_by_its_plain_text_and_never_shown(void **state UNUSED)
{
    struct write_history *history = write_history_new(ROOMY);
    json_t *secret = new_object("Secret", "x");

    for (int turn = 0; turn < WRITES; turn++) {
        const char *text = scratch_printf("{\"hunter2\":\"00:00:0%d\"}", turn);

        secret = write_as(secret, "a\033[2J",
                          J("{'data':{'k':'%s'}}", text_base64(text, strlen(text))), turn);
        feed(history, secret, NOW);
    }

    const char *gone = js_dump(secret);
    write_history_delete(history, (struct span){gone, strlen(gone)});
    expect_text("table", churn_table(write_history_report(history, MINUTE, 10), 0),
                "PER-MINUTE  FAULT       OBJECT       WRITERS   FIELDS\n"
                "7           timestamps  Secret ns/x  a\\x1b[2J  data.k\n"
                "Found in 8 writes to 0 kinds over 0 s.\n");
    write_history_free(history);
}

static void a_full_history_keeps_what_it_follows_and_counts_the_rest(void **state UNUSED)
{
    struct write_history *history = write_history_new(1);

    for (int turn = 0; turn < 6; turn++) {
        json_t *patch = J(NOTE("'00:00:0%d'"), turn);

        feed(history, write_as(new_object("ConfigMap", turn ? "late" : "early"), "a", patch, turn),
             turn < 3 ? NOW : NOW + 2 * MINUTE);
    }

    json_t *report = write_history_report(history, MINUTE, 10);
    expect_json("until the first has rested", js_get(report, "unjudged"), "2");
    expect_json("then", js_select(report, "findings[].name"), "['late']");
    expect_json("past the limit", js_get(write_history_report(history, MINUTE, 0), "more"), "1");
    write_history_free(history);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(loops_are_named),
        TEST(healthy_writes_are_not),
        TEST(a_secret_is_judged_by_its_plain_text_and_never_shown),
        TEST(a_full_history_keeps_what_it_follows_and_counts_the_rest),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
