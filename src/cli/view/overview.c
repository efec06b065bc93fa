#include "view/overview.h"

#include "view/answer.h"
#include "view/nest_view.h"
#include "view/table.h"
#include "view/terminal.h"
#include "view/wording.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

enum { MIN_NESTS = 4 };

static const char *const keys[] = {"lower_bound_bytes", "traffic_bytes"}, *const headings[] = {"bound", "traffic"};

/* For each of the levels, the first `kinds` of the keys. */
typedef struct {
    const json_t *levels;
    size_t kinds, count;
} columns;

/* A nest lacks the levels that cannot hold one of its iterations, so the columns are those that all have. */
static columns columns_of(const json_t *nests)
{
    columns c = {.kinds = 1};
    size_t n;
    json_t *nest;
    json_array_foreach (nests, n, nest) {
        const json_t *levels = json_object_get(nest, "levels");
        const bool is_named = *answer_text(json_array_get(levels, 0), "name");
        if (is_named && (!c.levels || json_array_size(levels) < json_array_size(c.levels)))
            c.levels = levels;
        if (json_object_get(nest, "loops"))
            c.kinds = 2;
    }
    c.count = c.kinds * json_array_size(c.levels);
    return c;
}

/* Over all its passes; NaN if the nest has no such figure. */
static double bytes_at(const json_t *nest, const columns *c, size_t column)
{
    const json_t *level = answer_level(nest, json_array_get(c->levels, column / c->kinds));
    const char *key = keys[column % c->kinds];
    return json_object_get(level, key) ? answer_total(level, key) : NAN;
}

static void add_bytes(table *t, double bytes)
{
    table_cell(t, "%s", isnan(bytes) ? "-" : answer_size(bytes).text);
}

static void add_heading_rows(table *t, const columns *c)
{
    table_row(t);
    table_cell(t, "%s", "");
    for (size_t column = 0; column < c->count; column++)
        table_cell(t, "%s", answer_text(json_array_get(c->levels, column / c->kinds), "name"));

    table_row(t);
    table_cell(t, "%s", "");
    for (size_t column = 0; column < c->count; column++)
        table_cell(t, "%s", headings[column % c->kinds]);
}

static void add_nest_row(table *t, const json_t *nest, const columns *c)
{
    char *name = wording_name(nest);
    table_row(t);
    table_cell(t, "%s", name);
    free(name);
    if (json_number_value(json_object_get(nest, "count")) != 1)
        table_append(t, ", all %s passes", answer_count(json_object_get(nest, "count")).text);

    for (size_t column = 0; column < c->count; column++)
        add_bytes(t, bytes_at(nest, c, column));
}

static bool is_worth_a_table(const json_t *nests)
{
    bool worth = json_array_size(nests) >= MIN_NESTS;
    size_t n;
    json_t *nest;
    json_array_foreach (nests, n, nest)
        worth |= json_object_get(nest, "passes_differ") != NULL;
    return worth;
}

void overview_print(const json_t *answer)
{
    const json_t *nests = json_object_get(answer, "nests");
    const columns c = columns_of(nests);
    if (!is_worth_a_table(nests) || c.count == 0)
        return;

    table t = {0};
    add_heading_rows(&t, &c);
    size_t n;
    json_t *nest;
    json_array_foreach (nests, n, nest)
        add_nest_row(&t, nest, &c);

    table_row(&t);
    table_cell(&t, "total (unfused)");
    for (size_t column = 0; column < c.count; column++) {
        double total = 0;
        json_array_foreach (nests, n, nest)
            total += bytes_at(nest, &c, column);
        add_bytes(&t, total);
    }

    puts("\nAll nests");
    table_print(&t, stdout, NEST_VIEW_INDENT, TABLE_COLUMNS_FROM(1));
    char *remarks = wording_totals(answer);
    terminal_lines(stdout, NEST_VIEW_INDENT, remarks);
    free(remarks);
}
