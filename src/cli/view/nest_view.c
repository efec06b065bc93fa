#include "view/nest_view.h"

#include "files/c_file.h"
#include "view/answer.h"
#include "view/overview.h"
#include "view/program_view.h"
#include "view/table.h"
#include "view/terminal.h"
#include "view/wording.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static void print_heading(const json_t *nest)
{
    char *name = wording_name(nest);
    printf("%s (line %" JSON_INTEGER_FORMAT ")\n", name, json_integer_value(json_object_get(nest, "line")));
    free(name);
    terminal_lines(stdout, NEST_VIEW_INDENT, answer_text(nest, "statement"));
}

static void print_sparse(const json_t *nest)
{
    const json_t *bound = json_object_get(json_array_get(json_object_get(nest, "levels"), 0), "lower_bound_bytes");
    size_t k;
    json_t *name;
    json_array_foreach (json_object_get(nest, "sparse"), k, name)
        printf("%s%s", k ? ", " : "  Sparse: ", json_string_value(name));
    puts(". The iterations depend on the entries, so there is no exponent, schedule or grid.");
    if (json_number_value(bound) > 0)
        printf("  Lower bound at every level: %s, since each entry's value is loaded once.\n",
               answer_bytes(bound).text);
}

static void print_iterations(const json_t *nest)
{
    const json_t *iterations = json_object_get(nest, "iterations");
    printf("  %s iteration%s", answer_count(iterations).text, json_integer_value(iterations) == 1 ? "" : "s");
    size_t l;
    json_t *index;
    json_array_foreach (json_object_get(nest, "indices"), l, index)
        printf("%s %s=%" JSON_INTEGER_FORMAT, l ? "" : ":", json_string_value(index),
               json_integer_value(json_array_get(json_object_get(nest, "extents"), l)));

    char *passes = wording_passes(nest), *part = wording_part(nest);
    puts(passes);
    if (json_object_get(nest, "accumulator"))
        printf("  Partial sums are held in %s.\n", answer_string(nest, "accumulator"));
    terminal_lines(stdout, NEST_VIEW_INDENT, part);
    free(passes);
    free(part);
}

static void print_proof(const json_t *object)
{
    if (*answer_text(object, "proof")) {
        putchar('\n');
        terminal_lines(stdout, 2 * NEST_VIEW_INDENT, answer_text(object, "proof"));
    }
}

static void print_exponent(const json_t *nest)
{
    const char *exponent = answer_string(nest, "exponent"), *at_least = answer_string(nest, "exponent_at_least");
    const char *inequality = answer_text(nest, "inequality");
    if (!*exponent)
        puts("\n  No exponent: some direction changes no subscript, so a few elements serve any number of iterations.");
    else if (*at_least)
        printf("\n  Exponent from %s to %s (too large to settle): for any set S of iterations, %s\n", at_least,
               exponent, inequality);
    else
        printf("\n  Exponent %s: for any set S of iterations, %s\n", exponent, inequality);
    print_proof(nest);
}

static void print_bounds(const json_t *nest)
{
    const json_t *levels = json_object_get(nest, "levels");
    table t = {0};
    table_row(&t);
    table_cell(&t, "Memory M");
    table_cell(&t, "Lower bound");
    table_cell(&t, "Regime");
    table_cell(&t, "Leading terms, in %s", answer_text(json_array_get(levels, 0), "unit"));
    size_t l;
    json_t *level;
    json_array_foreach (levels, l, level) {
        table_row(&t);
        table_cell(&t, "%s", answer_text(level, "name"));
        table_cell(&t, "%s", answer_bytes(json_object_get(level, "lower_bound_bytes")).text);
        table_cell(&t, "%s", answer_text(level, "regime"));
        table_cell(&t, "%s", answer_string(level, "formula"));
        if (json_is_true(json_object_get(level, "weakened")))
            table_cell(&t, "(proved, but the search was cut short)");
    }
    putchar('\n');
    table_print(&t, stdout, NEST_VIEW_INDENT, TABLE_COLUMN(1));
    json_array_foreach (levels, l, level) {
        if (*answer_text(level, "proof"))
            printf("\n  The bound for %s:\n", answer_text(level, "name"));
        print_proof(level);
    }
}

static void print_grid(const json_t *parallel)
{
    const char *index;
    json_t *parts, *dealt;
    size_t k;
    json_int_t used = 1;
    printf("    grid        ");
    json_object_foreach (json_object_get(parallel, "grid"), index, parts) {
        used *= json_integer_value(parts);
        printf(" %s=%" JSON_INTEGER_FORMAT, index, json_integer_value(parts));
    }
    json_array_foreach (json_object_get(parallel, "cyclic"), k, dealt)
        printf("%s %s", k ? "" : ", cyclic in", json_string_value(dealt));
    const json_int_t idle = json_integer_value(json_object_get(parallel, "ranks")) - used;
    if (idle)
        printf(", which leaves %" JSON_INTEGER_FORMAT " idle", idle);
    putchar('\n');
}

static void print_parallel(const json_t *parallel)
{
    const json_t *bound = json_object_get(parallel, "lower_bound_bytes");
    const json_t *moved = json_object_get(parallel, "traffic_bytes");
    printf("\n  The busiest of %s rank%s\n", answer_count(json_object_get(parallel, "ranks")).text,
           json_integer_value(json_object_get(parallel, "ranks")) == 1 ? "" : "s");
    printf("    lower bound  %s%s\n", answer_bytes(bound).text,
           strcmp(answer_string(parallel, "regime"), "memory") == 0 ? ", raised by the limit on memory" : "");
    printf("    traffic      %s", answer_bytes(moved).text);
    if (json_number_value(bound) > 0)
        printf(", %s times the bound", answer_ratio(moved, bound).text);
    putchar('\n');
    print_grid(parallel);
}

void nest_view_print(const json_t *answer, void (*more)(const json_t *nest))
{
    const json_t *nests = json_object_get(answer, "nests");
    if (json_array_size(nests) == 0) {
        puts(json_object_get(answer, "regions") ? "No statement of these loops has a bound of its own."
                                                : "The program has no loop nest to analyse.");
        c_file_print_bounds(answer);
        return;
    }
    if (*answer_text(answer, "machine")) {
        const char *gpu = answer_text(answer, "gpu");
        printf("%s%s (--cache sets other sizes). A level's memory M includes the levels inside it:\n",
               *gpu ? "The " : "This machine", gpu);
        terminal_lines(stdout, NEST_VIEW_INDENT, answer_text(answer, "machine"));
        putchar('\n');
    }
    size_t n;
    json_t *nest;
    json_array_foreach (nests, n, nest) {
        if (n > 0)
            putchar('\n');
        print_heading(nest);
        if (json_object_get(nest, "sparse")) {
            print_sparse(nest);
            continue;
        }
        print_iterations(nest);
        print_exponent(nest);
        print_bounds(nest);
        if (more)
            more(nest);
        if (json_object_get(nest, "parallel"))
            print_parallel(json_object_get(nest, "parallel"));
    }
    c_file_print_bounds(answer);
    overview_print(answer);
    if (json_array_size(nests) > 1)
        puts("\nEach bound is for one nest alone. Their sum is no bound on the program, since fusion may move less.");
    else if (answer_number(json_array_get(nests, 0), "count") > 1)
        puts("\nEach bound is for one pass alone. The passes together may move less than their sum.");
    program_view_print(answer);
}
