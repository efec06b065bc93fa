#include "view/program_view.h"

#include "view/answer.h"
#include "view/group_view.h"
#include "view/nest_view.h"
#include "view/table.h"
#include "view/terminal.h"
#include "view/wording.h"

#include <stdlib.h>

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
            table_cell(&t, "%s", json_is_null(moved) ? "not known" : answer_bytes(moved).text);
            table_cell(&t, "%s", answer_ratio(moved, answer_bound_of_all_passes(level)).text);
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
            printf("  If no block ends early, the bound for %s is %s.%s\n", answer_text(level, "name"),
                   answer_bytes(longest).text,
                   json_object_get(level, "traffic_bytes") ? " The traffic and the ratio are for that case." : "");
    }
}

static void print_schedule(const json_t *level)
{
    const json_t *groups = json_object_get(level, "groups"), *simulated = json_object_get(level, "simulated");
    if (!groups)
        return;

    json_t *alone = json_array(), *group;
    double alone_bytes = 0;
    size_t g;
    json_array_foreach (groups, g, group)
        if (!json_object_get(group, "schedule")) {
            json_array_extend(alone, json_object_get(group, "statements"));
            alone_bytes += answer_number(group, "traffic_bytes");
        }
    char *names = wording_list(alone), *kept = wording_list(json_object_get(level, "kept"));
    json_decref(alone);

    printf("\nThe program's schedule for %s\n", answer_text(level, "name"));
    if (json_is_integer(json_object_get(simulated, "ideal_bytes")))
        printf("  Simulated on an ideal cache, it moves %s.\n",
               answer_bytes(json_object_get(simulated, "ideal_bytes")).text);
    else if (simulated)
        puts("  It is not simulated: it is too large, or has a solver or a reversed block.");
    if (*kept)
        printf("  Kept whole in fast memory, moving %s: %s\n",
               answer_size(answer_number(level, "kept_traffic_bytes")).text, kept);
    if (*names)
        printf("  One by one, moving %s: %s\n", answer_size(alone_bytes).text, names);
    free(names);
    free(kept);
    group_view_print(groups, "  ");
}

static void print_running_groups(const json_t *groups)
{
    if (!json_object_get(json_array_get(groups, 0), "runs"))
        return;
    puts("\nGroups that run");
    group_view_print(groups, "  ");
}

void program_view_print(const json_t *answer)
{
    const json_t *levels = json_object_get(json_object_get(answer, "program"), "levels");
    size_t l;
    json_t *level;
    print_running_groups(json_object_get(json_object_get(answer, "program"), "groups"));
    if (json_array_size(levels) == 0 || !answer_exceeds_one_nest(answer))
        return;

    json_array_foreach (levels, l, level)
        print_schedule(level);

    puts("\nThe whole program, under any order and fusion");
    print_table(levels);
    if (json_object_get(json_array_get(levels, 0), "pooled_bytes"))
        puts("  Data may wait in any of the GPU's cores, so here M is that of all of them together.");
    print_longest_runs(levels);

    const json_t *parallel = json_object_get(json_object_get(answer, "program"), "parallel");
    if (parallel)
        printf("  If %s ranks share each statement equally, the busiest moves at least %s.\n",
               answer_count(json_object_get(parallel, "ranks")).text,
               answer_bytes(json_object_get(parallel, "lower_bound_bytes")).text);

    json_array_foreach (levels, l, level)
        if (*answer_text(level, "proof")) {
            printf("\n  The bound for %s:\n\n", answer_text(level, "name"));
            terminal_lines(stdout, 2 * NEST_VIEW_INDENT, answer_text(level, "proof"));
        }
}
