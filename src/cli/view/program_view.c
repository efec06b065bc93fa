#include "view/program_view.h"

#include "view/answer.h"
#include "view/nest_view.h"
#include "view/table.h"
#include "view/terminal.h"

static void print_table(const json_t *levels)
{
    const json_t *first = json_array_get(levels, 0);
    const bool has_traffic = json_object_get(first, "traffic_bytes") != NULL;
    table t = {0};
    table_row(&t);
    table_cell(&t, "Memory M");
    table_cell(&t, "Lower bound");
    if (has_traffic) {
        table_cell(&t, "Traffic, fused");
        table_cell(&t, "Ratio");
    }
    if (json_object_get(first, "formula"))
        table_cell(&t, "Leading terms");

    size_t l;
    json_t *level;
    json_array_foreach (levels, l, level) {
        const json_t *bound = json_object_get(level, "lower_bound_bytes");
        const json_t *moved = json_object_get(level, "traffic_bytes");
        table_row(&t);
        table_cell(&t, "%s", answer_text(level, "name"));
        table_cell(&t, "%s", answer_bytes(bound).text);
        if (has_traffic) {
            table_cell(&t, "%s", answer_bytes(moved).text);
            table_cell(&t, "%s", answer_ratio(moved, bound).text);
        }
        if (json_object_get(level, "formula"))
            table_cell(&t, "%s", answer_string(level, "formula"));
    }
    table_print(&t, stdout, NEST_VIEW_INDENT, TABLE_COLUMN(1) | (has_traffic ? TABLE_COLUMN(2) | TABLE_COLUMN(3) : 0));
}

void program_view_print(const json_t *answer)
{
    const json_t *levels = json_object_get(json_object_get(answer, "program"), "levels");
    if (json_array_size(levels) == 0 || !answer_exceeds_one_nest(answer))
        return;

    puts("\nThe whole program, under any order and fusion");
    print_table(levels);

    size_t l;
    json_t *level;
    json_array_foreach (levels, l, level)
        if (*answer_text(level, "proof")) {
            printf("\n  The bound for %s:\n\n", answer_text(level, "name"));
            terminal_lines(stdout, 2 * NEST_VIEW_INDENT, answer_text(level, "proof"));
        }
}
