#include "run_mpi.h"

#include "files/operands.h"
#include "files/path.h"
#include "memory.h"
#include "view/answer.h"
#include "view/mapping_view.h"
#include "view/table.h"
#include "view/terminal.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LISTED_RANKS = 16 };

typedef const hbltile_array *array_lister(const hbltile_program *program, int number);

int run_refuse_streams(const command *c)
{
    bool found = strcmp(c->program_argument, "-") == 0;
    for (const setting *s = c->settings; s != c->settings + c->setting_count; s++)
        found |= (s->flag == &in_flag || s->flag == &out_flag) && strcmp(s->value, "-") == 0;
    return found ? command_misused(c, "with --mpi every rank opens the files, so - cannot stand for one") : 0;
}

static int count_of(const command *c, array_lister *list)
{
    int count = 0;
    while (list(c->program, count))
        count++;
    return count;
}

static const char **paths_of(const command *c, const flag *f, array_lister *list)
{
    const int count = count_of(c, list);
    const char **paths = memory_new((size_t)count, sizeof *paths);
    for (int k = 0; k < count; k++) {
        const setting *given = command_setting(c, f, list(c->program, k)->name);
        paths[k] = !given ? NULL : f == &in_flag ? path_to_read(given->value) : path_to_write(given->value);
    }
    return paths;
}

static json_int_t bytes_moved(const json_t *rank)
{
    return json_integer_value(json_object_get(rank, "sent_bytes")) +
           json_integer_value(json_object_get(rank, "received_bytes"));
}

static void print_ranks(const json_t *ranks)
{
    size_t k, busiest = 0;
    const json_t *rank;
    json_array_foreach (ranks, k, rank)
        busiest = bytes_moved(rank) > bytes_moved(json_array_get(ranks, busiest)) ? k : busiest;
    const bool all = json_array_size(ranks) <= MAX_LISTED_RANKS;
    table t = {0};
    table_row(&t);
    table_cell(&t, "%s", all ? "rank" : "busiest rank");
    table_cell(&t, "sent");
    table_cell(&t, "received");
    json_array_foreach (ranks, k, rank) {
        if (!all && k != busiest)
            continue;
        table_row(&t);
        table_cell(&t, "%zu", k);
        table_cell(&t, "%s", answer_bytes(json_object_get(rank, "sent_bytes")).text);
        table_cell(&t, "%s", answer_bytes(json_object_get(rank, "received_bytes")).text);
    }
    putchar('\n');
    table_print(&t, stdout, 0, TABLE_COLUMNS_FROM(1));
}

/* Of the outputs' data, only the scalars are here. */
static void print_operands(const command *c, const json_t *scalars)
{
    operands o = {count_of(c, hbltile_program_input), count_of(c, hbltile_program_output), NULL, NULL, c->program};
    union {
        float f32;
        double f64;
    } *numbers = memory_new((size_t)o.output_count, sizeof *numbers);
    o.outputs = memory_new((size_t)o.output_count, sizeof *o.outputs);
    for (int k = 0; k < o.output_count; k++) {
        const hbltile_array *output = hbltile_program_output(c->program, k);
        const json_t *scalar = json_object_get(scalars, output->name);
        const double number =
            json_is_string(scalar) ? strtod(json_string_value(scalar), NULL) : json_number_value(scalar);
        if (strcmp(output->dtype, "f32") == 0)
            numbers[k].f32 = (float)number;
        else
            numbers[k].f64 = number;
        o.outputs[k] = scalar ? &numbers[k] : NULL;
    }
    operands_print(stdout, c, &o);
    free(o.outputs);
    free(numbers);
}

static void print_report(const command *c, const json_t *answer, long repeat)
{
    const json_t *ranks = json_object_get(answer, "ranks"), *nests = json_object_get(answer, "nests");
    print_operands(c, json_object_get(answer, "scalars"));
    if (json_array_size(nests)) {
        putchar('\n');
        mapping_view_print(nests);
    }
    print_ranks(ranks);
    const double seconds = json_number_value(json_object_get(answer, "seconds"));
    printf("\n%.4g %s, %.4g GFLOP/s on %zu rank%s", seconds < 1 ? 1e3 * seconds : seconds, seconds < 1 ? "ms" : "s",
           json_number_value(json_object_get(answer, "gflops")), json_array_size(ranks),
           json_array_size(ranks) == 1 ? "" : "s");
    if (json_object_get(answer, "forward_steps"))
        printf(", %s forward steps", answer_count(json_object_get(answer, "forward_steps")).text);
    if (repeat > 1)
        printf(", the best of %ld runs", repeat);
    printf("; a rank holds at most %s\n", answer_bytes(json_object_get(answer, "held_bytes")).text);
    if (json_object_get(answer, "error"))
        run_print_check(stdout, json_number_value(json_object_get(answer, "error")),
                        json_object_get(answer, "checked_as_optimized") != NULL);
}

void run_print_check(FILE *stream, double error, bool as_optimized)
{
    const double one_digit = 0.1;
    const char *of = as_optimized ? " of the optimized program" : "";
    if (error < one_digit)
        fprintf(stream, "check passed: plain loops%s give the same, to a relative error of %.2g\n", of, error);
    else
        fprintf(stream,
                "check inconclusive: plain loops%s differ by a relative error of %.2g, but rounding can explain that. "
                "An output is so sensitive to it, at these inputs, that it may have no correct digit\n",
                of, error);
}

int run_on_ranks(command *c, long repeat, bool check)
{
    const char **inputs = paths_of(c, &in_flag, hbltile_program_input);
    const char **outputs = paths_of(c, &out_flag, hbltile_program_output);
    char *json = NULL, *count = memory_format("%ld", repeat);
    const bool failed = hbltile_options_set(c->options, "repeat", count, &c->diag) ||
                        hbltile_options_set(c->options, "check", check ? "true" : "false", &c->diag) ||
                        hbltile_mpi_run(&json, c->program, inputs, outputs, c->options, &c->diag);
    free(count);
    free(inputs);
    free(outputs);
    if (failed)
        return command_outcome(c, c->diag.status);
    json_t *answer = json_loads(json, 0, NULL);
    if (*answer_text(answer, "notice"))
        terminal_note(answer_text(answer, "notice"));
    if (command_value(c, &json_flag))
        command_print_answer(c, json);
    else
        print_report(c, answer, repeat);
    json_decref(answer);
    hbltile_free(json);
    return 0;
}
