#include "view/overview.h"

#include "view/answer.h"
#include "view/nest_view.h"
#include "view/table.h"

#include <math.h>

enum { MIN_NESTS = 4 };

static const char *const keys[] = {"lower_bound_bytes", "traffic_bytes"}, *const headings[] = {"bound", "traffic"};

/* Each level has the first `kinds` of the keys. */
typedef struct {
    size_t kinds, count;
} columns;

static const json_t *level_at(const json_t *nest, const columns *c, size_t column)
{
    return json_array_get(json_object_get(nest, "levels"), column / c->kinds);
}

/* Of one pass; infinite where the answer has no number. */
static double bytes_at(const json_t *nest, const columns *c, size_t column)
{
    const json_t *bytes = json_object_get(level_at(nest, c, column), keys[column % c->kinds]);
    return json_is_number(bytes) ? json_number_value(bytes) : INFINITY;
}

static void add_bytes(table *t, double bytes)
{
    json_t *number = json_real(bytes); /* NULL if it is not finite */
    table_cell(t, "%s", answer_bytes(number).text);
    json_decref(number);
}

static void add_heading_rows(table *t, const json_t *nest, const columns *c)
{
    table_row(t);
    table_cell(t, "%s", "");
    for (size_t column = 0; column < c->count; column++)
        table_cell(t, "%s", answer_text(level_at(nest, c, column), "name"));
    table_row(t);
    table_cell(t, "%s", "");
    for (size_t column = 0; column < c->count; column++)
        table_cell(t, "%s", headings[column % c->kinds]);
}

void overview_print(const json_t *nests)
{
    if (json_array_size(nests) < MIN_NESTS)
        return;
    const json_t *first = json_array_get(nests, 0), *levels = json_object_get(first, "levels");
    const size_t kinds = json_object_get(json_array_get(levels, 0), keys[1]) ? 2 : 1;
    const columns c = {kinds, kinds * json_array_size(levels)};
    table t = {0};
    add_heading_rows(&t, first, &c);
    size_t n;
    json_t *nest;
    json_array_foreach (nests, n, nest) {
        table_row(&t);
        table_cell(&t, "%s", answer_string(nest, "name"));
        if (json_number_value(json_object_get(nest, "count")) != 1)
            table_append(&t, ", in each of %s passes", answer_count(json_object_get(nest, "count")).text);
        for (size_t column = 0; column < c.count; column++)
            add_bytes(&t, bytes_at(nest, &c, column));
    }
    table_row(&t);
    table_cell(&t, "total (unfused)");
    for (size_t column = 0; column < c.count; column++) {
        double total = 0;
        json_array_foreach (nests, n, nest)
            total += bytes_at(nest, &c, column) * json_number_value(json_object_get(nest, "count"));
        add_bytes(&t, total);
    }
    puts("\nAll nests");
    table_print(&t, stdout, NEST_VIEW_INDENT, TABLE_COLUMNS_FROM(1));
}
