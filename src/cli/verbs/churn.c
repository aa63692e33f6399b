#include "inspect/churn.h"

#include "base/int.h"
#include "cli/command.h"
#include "net/loop.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    MAX_FINDINGS = 10000,
    SPARE_LINES = 5, /* of a terminal: the heading, the summary and the cursor */
};

static const struct flag flags[] = {
    {"kubeconfig", "FILE", "How to reach the cluster (default: as kubectl does)"},
    {"context", "NAME", "Context in that kubeconfig (default: its current one)"},
    {"namespace", "NS", "Watch only this namespace (default: the whole cluster)", .letter = 'n'},
    {"for", "DURATION", "How long to watch; 0 is until interrupted", "30s"},
    {"ignore", "LIST", "KIND or KIND/NAME to pass over, separated by commas"},
    {"output", "FORMAT", "json, in place of a table", .letter = 'o', .choices = "json"},
    {0},
};

static void erase_lines(int count)
{
    if (count)
        printf("\r\033[%dA\033[J", count);
}

/* Replaces the `lines` that were drawn last, and returns how many there are now. */
static int draw(const struct churn *churn, int lines)
{
    SCRATCH;
    struct winsize size = {0};

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || size.ws_col < 2 || !size.ws_row)
        size = (struct winsize){.ws_row = 24, .ws_col = 80};

    const char *table =
        churn_table(churn_report(churn, int_max(1, size.ws_row - SPARE_LINES)), size.ws_col - 1);
    erase_lines(lines);
    (void)fputs(table, stdout);
    (void)fflush(stdout);
    for (lines = 0; *table; table++)
        lines += *table == '\n';
    return lines;
}

static void on_signal(void *deadline)
{
    *(int64_t *)deadline = 0;
    loop_stop();
}

static void watch(struct churn *churn, int64_t duration, bool live)
{
    int64_t deadline = duration ? clock_monotonic() + duration : INT64_MAX;
    int lines = 0;

    loop_on_termination(on_signal, &deadline);
    (void)fprintf(stderr, "Watching %" PRId64 " kinds; Ctrl-C ends it.\n",
                  js_int(churn_report(churn, 0), "kinds"));
    for (int64_t left; (left = deadline - clock_monotonic()) > 0;) {
        if (live)
            lines = draw(churn, lines);
        churn_run(churn, int_min(left, SECOND));
    }
    erase_lines(lines);
    loop_on_termination(NULL, NULL);
}

static bool conclude(const json_t *report, bool as_json, struct err *err)
{
    int64_t found = (int64_t)js_len(report, "findings") + js_int(report, "more");

    if (!found && !js_int(report, "kinds"))
        return err_set(err, ERR_FAILED, "every watch has failed: %s",
                       js_str(json_array_get(js_get(report, "skipped"), 0), "reason"));
    printf("%s%s", as_json ? js_dump(report) : churn_table(report, 0), as_json ? "\n" : "");
    (void)fflush(stdout);
    return !found ||
           err_set(err, ERR_FAILED, "found %" PRId64 " write loop%s", found, found == 1 ? "" : "s");
}

static bool run(const struct args *args, struct err *err)
{
    const char *format = flags_get(args, "output");
    AUTO_SESSION struct session session = {0};
    int64_t duration = 0;

    if (!flags_duration(args, "for", 0, INT64_MAX, "a duration such as 30s, or 0", &duration,
                        err) ||
        !session_connect(&session, "cluster", flags_get(args, "kubeconfig"),
                         flags_get(args, "context"), err))
        return false;

    struct churn *churn =
        churn_start(&session, flags_get(args, "namespace"), flags_get(args, "ignore"), err);
    const json_t *report = NULL;
    if (churn) {
        watch(churn, duration,
              !format && isatty(STDOUT_FILENO) && !text_eq(getenv("TERM"), "dumb"));
        report = churn_report(churn, MAX_FINDINGS);
        churn_free(churn);
    }
    return report && conclude(report, format, err);
}

const struct command churn_command = {
    .name = "churn",
    .summary = "Find objects that are rewritten without real change, in any cluster",
    .flags = flags,
    .example = "sublet churn --for 1m   # exit code 1 if it finds any",
    .run = run,
};
