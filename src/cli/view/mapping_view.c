#include "view/mapping_view.h"

#include "view/answer.h"
#include "view/table.h"

#include <stdbool.h>

static void add_counts(table *t, json_t *counts, const json_t *cyclic)
{
    const char *name, *comma = "";
    json_t *count;
    table_cell(t, "%s", "");
    json_object_foreach (counts, name, count) {
        if (json_integer_value(count) == 1)
            continue;
        table_append(t, "%s%s=%" JSON_INTEGER_FORMAT, comma, name, json_integer_value(count));
        comma = ",";
    }
    table_append(t, "%s%s", *comma ? "" : "-", cyclic ? " cyclic" : "");
}

void mapping_view_print(const json_t *nests)
{
    table t = {0};
    table_row(&t);
    static const char *const headings[] = {"nest", "grid", "panels", "most runs", "moved", "bound", "ratio"};
    for (size_t h = 0; h < sizeof headings / sizeof *headings; h++)
        table_cell(&t, "%s", headings[h]);
    size_t k;
    bool any_below = false;
    const json_t *nest;
    json_array_foreach (nests, k, nest) {
        const json_t *moved = json_object_get(nest, "moved_bytes"), *bound = json_object_get(nest, "lower_bound_bytes");
        table_row(&t);
        table_cell(&t, "%s", answer_string(nest, "name"));
        add_counts(&t, json_object_get(nest, "grid"), json_object_get(nest, "cyclic"));
        add_counts(&t, json_object_get(nest, "panels"), NULL);
        table_cell(&t, "%s", answer_count(json_object_get(nest, "count")).text);
        table_cell(&t, "%s", answer_bytes(moved).text);
        const bool below = json_is_number(moved) && json_number_value(moved) < json_number_value(bound);
        table_cell(&t, "%s", json_is_null(bound) ? "-" : answer_bytes(bound).text);
        table_cell(&t, "%s", json_is_null(bound) ? "-" : below ? "*" : answer_ratio(moved, bound).text);
        any_below |= below;
    }
    table_print(&t, stdout, 0, TABLE_COLUMNS_FROM(3));
    if (any_below)
        puts("* The bound is on operands received plus results sent, from one evenly spread copy of each array.\n"
             "  Here a rank already has more than its share, or the two go in opposite directions.");
}
