#include "gateway/metrics_table.h"

#include "kube/well_known.h"
#include "model/resources.h"

#define COLUMN(name, format) "{\"name\":\"" name "\",\"type\":\"string\",\"format\":\"" format "\"}"

bool metrics_table_is_wanted(const char *accept)
{
    const char *first = accept ? text_next(&accept, ',') : NULL;
    const char *words = text_replace(first ? first : "", ";", " ");

    return text_among("as=Table", words) && text_among("v=v1", words);
}

json_t *metrics_table_row(const json_t *metrics, const char *include)
{
    json_t *usage = json_object();

    JS_EACH (part, js_select_all(metrics, "usage containers[].usage"))
        amounts_add(usage, part, 1);

    json_t *row =
        json_pack("{s[ssss]}", "cells", js_str(metrics, "metadata.name"),
                  quantity_format(amounts_get(usage, "cpu")),
                  quantity_format(amounts_get(usage, "memory")), js_str(metrics, "window"));
    if (text_eq(include, "Object"))
        js_set(row, "object", js_copy(metrics));
    else if (!text_eq(include, "None"))
        js_set(row, "object",
               json_pack("{ss ss sO}", "apiVersion", METADATA_API, "kind", "PartialObjectMetadata",
                         "metadata", js_get(metrics, "metadata")));
    return row;
}

const char *metrics_table_text(const char *rows)
{
    static const char *const columns[] = {COLUMN("Name", "name"), COLUMN("cpu", "quantity"),
                                          COLUMN("memory", "quantity"),
                                          COLUMN("Window", "duration")};

    return scratch_printf("{\"apiVersion\":\"" METADATA_API "\",\"kind\":\"Table\",\"metadata\":{},"
                          "\"columnDefinitions\":[%s,%s,%s,%s],\"rows\":[%s]}",
                          columns[0], columns[1], columns[2], columns[3], rows);
}
