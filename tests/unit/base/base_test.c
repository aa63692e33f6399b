#include "base/clock.h"
#include "base/digest.h"
#include "base/jsonplain.h"
#include "base/jsonscan.h"
#include "base/map.h"
#include "base/metrics.h"
#include "support/expect.h"

#include <string.h>

static struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

static void map_agrees_with_an_array(void **state UNUSED)
{
    struct map map = {0};
    bool present[300] = {0};
    uint64_t seed = seeds_first(1);
    size_t count = 0;

    for (int step = 0; step < 5000; step++) {
        uint32_t slot = seeded_below(&seed, COUNT(present));
        const char *key = scratch_printf("key-number-%u", slot);

        assert_ptr_equal(map_get(&map, key), present[slot] ? &present[slot] : NULL);
        present[slot] ? map_remove(&map, key) : map_put(&map, key, &present[slot]);
        count += present[slot] ? -1 : 1;
        present[slot] = !present[slot];
    }
    assert_int_equal(map.count, count);
    MAP_EACH (entry, &map)
        count -= map_remove(&map, entry->key) != NULL;
    assert_int_equal(count, 0);
    assert_null(map.buckets);
}

static void times_and_durations_parse(void **state UNUSED)
{
    int64_t duration = -1;

    assert_int_equal(clock_parse("1970-01-01T01:00:01.25+01:00"), 1250);
    expect_text("round trip", clock_format(clock_parse("2024-02-29T23:59:59Z")),
                "2024-02-29T23:59:59Z");
    assert_int_equal(clock_parse("yesterday"), 0);
    assert_true(clock_parse_duration("1h30m250ms", &duration));
    assert_int_equal(duration, 90 * MINUTE + 250);
    assert_true(clock_parse_duration("0", &duration));
    assert_int_equal(duration, 0);
    for (const char *bad = "10 -1s 1d 1e3s s 1..2s", *text; (text = text_next(&bad, ' '));)
        assert_false(clock_parse_duration(text, &duration));
}

static void text_stays_text(void **state UNUSED)
{
    size_t len;

    expect_text("url", text_url_escape("a/b?c=d e"), "a%2Fb%3Fc%3Dd%20e");
    expect_text("parent folder", text_url_escape(".."), "%2E%2E");
    expect_text("log", text_one_line("a\nb\033"), "a\\nb\\x1b");
    expect_text("cut", text_cut("a\xc3\xa9", 2), "a");
    expect_text("base64", text_unbase64("aG\r\nk=", &len), "hi");
    assert_int_equal(len, 2);
    assert_null(text_unbase64("a=k=", &len));
}

static void digests_keep_their_parts_apart(void **state UNUSED)
{
    assert_string_not_equal(digest_text(16, "a", "b-c", NULL), digest_text(16, "a-b", "c", NULL));
    expect_text("known value", digest_text(16, "a", "b", NULL), "r6za55r45vaul7bo");
}

static void paths_read_and_write(void **state UNUSED)
{
    json_t *pod = J("{'spec':{'gone':null,'list':[{'env':[{'n':1},{}]},{'env':[{'n':2}]}]}}");

    assert_null(js_get(pod, "spec.gone"));
    expect_json("select", js_select(pod, "spec.list[].env[].n"), "[1,2]");
    js_del_fields(pod, "spec.list spec.gone status.none");
    js_append(pod, "a.b", json_true());
    expect_json("set", pod, "{'a':{'b':[true]},'spec':{}}");
    expect_json("merge", js_merge_patch(pod, J("{'a':{'c':1},'spec':null}")),
                "{'a':{'b':[true],'c':1}}");
}

static void scanner_finds_what_the_parser_does(void **state UNUSED)
{
    const char *text =
        "{ \"s\":\"}\\\"\" , \"m\": {\"a\":[1, {\"x\":\"]\"} ,\"z\"],\"b\":\"\\u003c\"}}";
    struct span list = scan_get(span_of(text), "m.a"), item = {0};
    json_t *items = json_array();

    while (scan_next_item(list, &item))
        json_array_append(items, js_parse(item.start, item.len, NULL));
    expect_json("items", items, "[1,{'x':']'},'z']");
    expect_text("escapes", scan_str(span_of(text), "m.b"), "<");

    struct span cut = scan_member(scan_get(span_of(text), "m"), "a");
    expect_contains("first member", text_replace(text, scratch_strndup(cut.start, cut.len), ""),
                    "{\"b\":");
    for (size_t len = 0; len < strlen(text); len++) {
        char *exact = memcpy(xmalloc(len), text, len);

        assert_true(scan_get((struct span){exact, len}, "m.b").len <= len);
        free(exact);
    }
}

/* Seeded edits of a text that holds every kind of token. */
static void the_plain_reader_agrees_with_jansson(void **state UNUSED)
{
    static const char sample[] =
        "{\"a\": [0, 17, -3, 1.5e3, 9007199254740993, 9223372036854775807, true, false, null],\n"
        "\"k\\\"\\u0031\":{\"\":\"\\\\\",\"\xc3\xa9\":\"\\u0000\",\"b\":[[],{}],\"b\":\"x y\"}}";
    static const char marks[] = "{}[]:,\"\\ 019-.eu\0\x7f\xc3tn";
    uint64_t seed = seeds_first(1);
    size_t accepted = 0;

    for (int round = 0; round < 20000; round++) {
        SCRATCH;
        size_t len = sizeof sample - 1 - (round % 8 == 1 ? seeded_below(&seed, 40) : 0);
        char *text = memcpy(scratch_alloc(len), sample, len);

        for (int edit = 0; edit < round % 3; edit++)
            text[seeded_below(&seed, len)] = marks[seeded_below(&seed, sizeof marks - 1)];

        const json_t *ours = json_read_plain(text, len);
        const json_t *theirs = json_loadb(text, len, JSON_READ_FLAGS, NULL);
        /* jansson overlooks a NUL byte after a number or a word. */
        if (ours || !memchr(text, '\0', len))
            expect_text(scratch_strndup(text, len), ours ? js_dump(ours) : "refused",
                        theirs ? js_dump(theirs) : "refused");
        accepted += ours != NULL;
    }
    assert_in_range(accepted, 5000, 15000);
}

static const struct metric counter = {"x_total", "Exes."}, histogram = {"t_seconds", "Times."};

static void metrics_escape_their_labels(void **state UNUSED)
{
    AUTO_BUF struct buf out = {0};

    metrics_add(&counter, 1, "field", "a\"b", NULL);
    metrics_add(&counter, 2, "field", "a\"b", NULL);
    metrics_render(&out);
    metrics_reset();
    expect_text("rendered", buf_str(&out),
                "# HELP x_total Exes.\n# TYPE x_total counter\nx_total{field=\"a\\\"b\"} 3\n");
}

static void metrics_stay_bounded_whatever_their_labels(void **state UNUSED)
{
    SCRATCH;
    AUTO_BUF struct buf out = {0}, value = {0};

    buf_add_str(&value, "\n");
    for (int i = 0; i < 1000; i++)
        buf_add_str(&value, "\u00e9");
    metrics_add(&counter, 1, "kind", buf_str(&value), NULL);
    for (int i = 1; i < 1000; i++)
        metrics_add(&counter, 1, "kind", scratch_printf("K%d", i), NULL);
    metrics_add(&counter, 1, "kind", "K1", NULL);
    metrics_render(&out);
    metrics_reset();
    expect_contains("old series go on", buf_str(&out), "{kind=\"K1\"} 2\n");
    expect_contains("new ones are pooled", buf_str(&out), "{kind=\"other\"} 800\n");
    expect_contains("no half character", buf_str(&out),
                    scratch_printf("{kind=\"?%.98s\"} 1\n", buf_str(&value) + 1));
}

static void histograms_are_cumulative_and_in_seconds(void **state UNUSED)
{
    AUTO_BUF struct buf out = {0};

    metrics_observe(&histogram, 5, "k", "v", NULL);
    metrics_observe(&histogram, 6, "k", "v", NULL);
    metrics_observe(&histogram, HOUR, "k", "v", NULL);
    metrics_render(&out);
    metrics_reset();
    expect_contains("start", buf_str(&out),
                    "# TYPE t_seconds histogram\nt_seconds_bucket{k=\"v\",le=\"0.002\"} 0\n"
                    "t_seconds_bucket{k=\"v\",le=\"0.005\"} 1\n"
                    "t_seconds_bucket{k=\"v\",le=\"0.01\"} 2\n");
    expect_contains("end", buf_str(&out),
                    "le=\"30\"} 2\nt_seconds_bucket{k=\"v\",le=\"+Inf\"} 3\n"
                    "t_seconds_sum{k=\"v\"} 3600.011\nt_seconds_count{k=\"v\"} 3\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(map_agrees_with_an_array),
        TEST(times_and_durations_parse),
        TEST(text_stays_text),
        TEST(digests_keep_their_parts_apart),
        TEST(paths_read_and_write),
        TEST(scanner_finds_what_the_parser_does),
        TEST(the_plain_reader_agrees_with_jansson),
        TEST(metrics_escape_their_labels),
        TEST(metrics_stay_bounded_whatever_their_labels),
        TEST(histograms_are_cumulative_and_in_seconds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
