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
    table_cell(&t, "Leading terms, in %s", answer_text(first, "unit"));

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
        table_cell(&t, "%s", answer_string(level, "formula"));
        if (json_is_true(json_object_get(level, "weakened")))
            table_cell(&t, "(proved, but the search was cut short)");
    }
    table_print(&t, stdout, NEST_VIEW_INDENT, TABLE_COLUMN(1) | (has_traffic ? TABLE_COLUMN(2) | TABLE_COLUMN(3) : 0));
}

/* The bounds in the table hold however early a block ends. */
static void print_longest_runs(const json_t *levels)
{
    size_t l;
    json_t *level;
    json_array_foreach (levels, l, level) {
        const json_t *longest = json_object_get(level, "all_passes_lower_bound_bytes");
        if (longest)
            printf("  If no block ends early, the bound for %s is %s.\n", answer_text(level, "name"),
                   answer_bytes(longest).text);
    }
}

void program_view_print(const json_t *answer)
{
    const json_t *levels = json_object_get(json_object_get(answer, "program"), "levels");
    if (json_array_size(levels) == 0 || !answer_exceeds_one_nest(answer))
        return;

    puts("\nThe whole program, under any order and fusion");
    print_table(levels);
    print_longest_runs(levels);

    const json_t *parallel = json_object_get(json_object_get(answer, "program"), "parallel");
    if (parallel)
        printf("  If %s ranks share each statement equally, the busiest moves at least %s.\n",
               answer_count(json_object_get(parallel, "ranks")).text,
               answer_bytes(json_object_get(parallel, "lower_bound_bytes")).text);

    size_t l;
    json_t *level;
    json_array_foreach (levels, l, level)
        if (*answer_text(level, "proof")) {
            printf("\n  The bound for %s:\n\n", answer_text(level, "name"));
            terminal_lines(stdout, 2 * NEST_VIEW_INDENT, answer_text(level, "proof"));
        }
}
