#include "cli/output.h"

#include "base/clock.h"
#include "base/int.h"
#include "base/yaml.h"

#include <stdio.h>
#include <string.h>

enum {
    COLUMN_GAP = 3
};

void output_print(const char *format, const json_t *value)
{
    if (text_eq(format, "yaml"))
        (void)fputs(yaml_dump(value), stdout);
    else if (!json_dumpf(value, stdout, JSON_INDENT(2) | JSON_SORT_KEYS))
        (void)putchar('\n');
}

static const char *shown(const json_t *cell)
{
    return *js_str(cell, "") ? text_one_line(js_str(cell, "")) : "-";
}

void output_table(const json_t *rows)
{
    size_t columns = json_array_size(json_array_get(rows, 0));
    int64_t *widths = scratch_alloc(columns * sizeof *widths);

    JS_EACH (row, rows)
        JS_EACH (cell, row)
            widths[cell_index] = int_max(widths[cell_index], (int64_t)strlen(shown(cell)));
    JS_EACH (row, rows) {
        JS_EACH (cell, row)
            printf("%-*s", cell_index + 1 < columns ? (int)widths[cell_index] + COLUMN_GAP : 0,
                   shown(cell));
        printf("\n");
    }
}

const char *output_age(int64_t duration)
{
    static const struct {
        int64_t size;
        char letter;
    } units[] = {{24 * HOUR, 'd'}, {HOUR, 'h'}, {MINUTE, 'm'}, {SECOND, 's'}};
    size_t unit = 0;

    while (unit + 1 < COUNT(units) && duration < 2 * units[unit].size)
        unit++;
    return scratch_printf("%d%c", (int)(int_max(duration, 0) / units[unit].size),
                          units[unit].letter);
}
