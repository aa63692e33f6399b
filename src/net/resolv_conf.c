#include "net/resolv_conf.h"

#include <string.h>

json_t *resolv_conf_values(const char *resolv_conf, const char *keyword)
{
    const char *rest = text_replace(text_replace(resolv_conf, "\t", " "), "\r", " ");
    json_t *values = json_array();

    for (const char *line; (line = text_next(&rest, '\n'));) {
        line = scratch_strndup(line, strcspn(line, "#;"));
        if (text_eq(text_next(&line, ' '), keyword))
            for (const char *word; (word = text_next(&line, ' '));)
                js_add_str(values, word);
    }
    return values;
}
