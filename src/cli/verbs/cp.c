/* `cp`: the CP decomposition of a .tns or .npy file. */
#include "command.h"
#include "files/path.h"
#include "ranks.h"
#include "view/answer.h"
#include "view/table.h"
#include "view/terminal.h"

enum { INDENT = 2, MAX_LISTED = 8 };

static const flag rank_flag = {.name = "--rank", .value = "R", .help = "the number of components", .for_library = true};
static const flag sweeps_flag = {
    .name = "--sweeps", .value = "N", .help = "update every mode at most N times (default: 50)", .for_library = true};
static const flag tolerance_flag = {.name = "--tol",
                                    .value = "X",
                                    .help = "stop once a sweep changes the fit by less; 0 runs\n"
                                            "every sweep (default: 1e-5)",
                                    .for_library = true};
static const flag ridge_flag = {.name = "--ridge",
                                .value = "X",
                                .help = "penalise the squared weights by this much (default: 0)",
                                .for_library = true};
static const flag seed_flag = {
    .name = "--seed", .value = "N", .help = "of the random start (default: 0)", .for_library = true};
static const flag init_flag = {
    .name = "--init", .value = "DIR", .help = "start from mode1.npy, mode2.npy, ... there", .for_library = true};
static const flag folder_flag = {.name = "--out",
                                 .value = "DIR",
                                 .help = "write mode1.npy, mode2.npy, ... and weights.npy there",
                                 .for_library = true};
static const flag kept_memory_flag = {.name = "--memory",
                                      .value = "SIZE",
                                      .help = "the most to keep in order not to recompute: 0, 2GiB\n"
                                              "(default: a quarter of the machine's memory)",
                                      .for_library = true};
static const flag cp_threads_flag = {
    .name = "--threads", .value = "N", .help = "(default: OMP_NUM_THREADS, else one a core)", .for_library = true};
static const flag plans_flag = {
    .name = "--explain", .help = "time every candidate plan, beside its prediction", .for_library = true};

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static figure time_figure(double seconds)
{
    figure f = {"-"};
    if (seconds > 0)
        snprintf(f.text, sizeof f.text, seconds < 1 ? "%.3g ms" : "%.3g s", seconds < 1 ? 1e3 * seconds : seconds);
    return f;
}

static figure bytes_figure(const json_t *object, const char *key)
{
    return json_object_get(object, key) ? answer_bytes(json_object_get(object, key)) : (figure){"-"};
}

static int show_sweep(void *context, int sweep, double fit, double seconds)
{
    double *before = context;
    if (sweep == 1)
        puts("  sweep         fit      change        time");
    printf("  %5d  %10.7f  %+10.2e  %10s\n", sweep, fit, fit - *before, time_figure(seconds).text);
    *before = fit;
    fflush(stdout);
    return 0;
}

static void append_range(table *t, const json_t *range)
{
    const json_int_t first = json_integer_value(json_array_get(range, 0));
    const json_int_t last = json_integer_value(json_array_get(range, 1));
    table_append(t, "%" JSON_INTEGER_FORMAT, first);
    if (last > first)
        table_append(t, "-%" JSON_INTEGER_FORMAT, last);
}

/* Of modes, or of runs of them. */
static void list_cell(table *t, const json_t *list)
{
    table_cell(t, "%s", json_array_size(list) ? "" : "-");
    if (json_array_size(list) > MAX_LISTED) {
        table_append(t, "%zu of them", json_array_size(list));
        return;
    }
    size_t k;
    const json_t *item;
    json_array_foreach (list, k, item) {
        table_append(t, "%s", k ? " " : "");
        if (json_is_array(item))
            append_range(t, item);
        else
            table_append(t, "%" JSON_INTEGER_FORMAT, json_integer_value(item));
    }
}

static void heading_row(table *t, const char *const *headings)
{
    table_row(t);
    for (; *headings; headings++)
        table_cell(t, "%s", *headings);
}

static void show_candidates(const json_t *candidates, const json_t *chosen)
{
    table t = {0};
    heading_row(&t, (const char *const[]){"", "plan", "trees from", "kept modes", "Mflop", "traffic", "--memory",
                                          "storage", "measured", "sweep", "measured", NULL});
    size_t k;
    const json_t *plan;
    json_array_foreach (candidates, k, plan) {
        table_row(&t);
        table_cell(&t, "%s",
                   json_equal(json_object_get(plan, "name"), json_object_get(chosen, "name")) ? "*"
                   : json_is_true(json_object_get(plan, "fits"))                              ? ""
                                                                                              : "!");
        table_cell(&t, "%s", answer_string(plan, "name"));
        list_cell(&t, json_object_get(plan, "trees"));
        list_cell(&t, json_object_get(plan, "kept"));
        table_cell(&t, "%.1f", 1e-6 * number(plan, "flops"));
        table_cell(&t, "%s", bytes_figure(plan, "traffic_bytes").text);
        table_cell(&t, "%s", bytes_figure(plan, "memory_bytes").text);
        table_cell(&t, "%s", bytes_figure(plan, "predicted_bytes").text);
        table_cell(&t, "%s", bytes_figure(plan, "measured_bytes").text);
        table_cell(&t, "%s", time_figure(number(plan, "predicted_seconds")).text);
        table_cell(&t, "%s", time_figure(number(plan, "measured_seconds")).text);
    }
    puts("\nCandidates, as predicted and measured (* chosen, ! past the limit on memory)");
    table_print(&t, stdout, INDENT, TABLE_COLUMNS_FROM(4));
}

static void show_steps(const json_t *steps)
{
    table t = {0};
    heading_row(&t, (const char *const[]){"modes", "kernel", "Mflop", "measured", NULL});
    size_t k;
    const json_t *step;
    json_array_foreach (steps, k, step) {
        table_row(&t);
        table_cell(&t, "%s", "");
        append_range(&t, json_object_get(step, "from"));
        table_append(&t, " to ");
        append_range(&t, json_object_get(step, "to"));
        table_cell(&t, "%s", answer_string(step, "statement"));
        table_cell(&t, "%.1f", 1e-6 * number(step, "flops"));
        table_cell(&t, "%s", time_figure(number(step, "measured_seconds")).text);
    }
    puts("\nThe steps of a sweep");
    table_print(&t, stdout, INDENT, TABLE_COLUMNS_FROM(2));
}

static void print_product(const json_t *extents)
{
    for (size_t k = 0; k < json_array_size(extents) && k < MAX_LISTED; k++)
        printf("%s%" JSON_INTEGER_FORMAT, k ? " x " : "", json_integer_value(json_array_get(extents, k)));
    if (json_array_size(extents) > MAX_LISTED)
        printf(" x ... (%zu modes)", json_array_size(extents));
}

static void show_ranks(const json_t *answer)
{
    table t = {0};
    heading_row(&t, (const char *const[]){"rank", "sent", "received", NULL});
    size_t k;
    const json_t *rank;
    json_array_foreach (json_object_get(answer, "ranks"), k, rank) {
        table_row(&t);
        table_cell(&t, "%zu", k);
        table_cell(&t, "%s", bytes_figure(rank, "sent_bytes").text);
        table_cell(&t, "%s", bytes_figure(rank, "received_bytes").text);
    }
    printf("\nBytes moved in all sweeps, on a grid of ");
    print_product(json_object_get(answer, "grid"));
    puts(" ranks");
    table_print(&t, stdout, INDENT, TABLE_COLUMNS_FROM(0));
}

static void show(const json_t *answer)
{
    const json_t *plan = json_object_get(answer, "plan");
    if (json_object_get(answer, "candidates"))
        show_candidates(json_object_get(answer, "candidates"), plan);
    if (json_object_get(answer, "steps"))
        show_steps(json_object_get(answer, "steps"));
    if (json_object_get(answer, "ranks"))
        show_ranks(answer);
    putchar('\n');
    print_product(json_object_get(answer, "shape"));
    printf(", %s entries", answer_count(json_object_get(answer, "entries")).text);
    if (json_object_get(answer, "index_base"))
        printf(", index base %.0f", number(answer, "index_base"));
    printf(", ready in %s", time_figure(number(answer, "setup_seconds")).text);
    if (plan)
        printf("; plan: %s, %s", answer_string(plan, "name"), bytes_figure(plan, "measured_bytes").text);
    printf("\nfit %.7f, %s %.0f sweep%s of %s\n", number(answer, "fit"),
           json_is_true(json_object_get(answer, "converged")) ? "converged in" : "after", number(answer, "sweeps"),
           number(answer, "sweeps") == 1 ? "" : "s", time_figure(number(answer, "seconds_per_sweep")).text);
}

static int decompose(command *c)
{
    if (!command_value(c, &rank_flag))
        return command_misused(c, "cp needs the number of components, such as --rank 16");
    if (command_value(c, &seed_flag) && command_value(c, &init_flag))
        return command_misused(c, "--seed is for a random start, so it does not go with --init");
    const bool for_person = !command_value(c, &json_flag);
    hbltile_cp *cp;
    char *json;
    double fit = 0;
    const bool failed = hbltile_cp_open(&cp, path_to_read(c->program_argument), c->options, &c->diag) ||
                        hbltile_cp_run(&json, cp, NULL, NULL, for_person ? show_sweep : NULL, &fit, &c->diag);
    hbltile_cp_free(cp);
    if (failed)
        return command_outcome(c, c->diag.status);
    json_t *answer = json_loads(json, 0, NULL), *notice;
    size_t k;
    json_array_foreach (json_object_get(answer, "notices"), k, notice)
        terminal_note(json_string_value(notice));
    if (for_person)
        show(answer);
    else
        puts(json);
    json_decref(answer);
    hbltile_free(json);
    return 0;
}

const verb cp_verb = {.name = "cp",
                      .summary = "find the CP decomposition of a .tns or .npy file",
                      .examples = "hbltile cp ratings.tns --rank 16 --out factors\n"
                                  "hbltile cp scan.npy --rank 8 --sweeps 200 --tol 1e-7 --ridge 1e-3\n"
                                  "hbltile cp ratings.tns --rank 32 --memory 512MiB --explain\n",
                      .flags = (const flag *const[]){&rank_flag, &sweeps_flag, &tolerance_flag, &ridge_flag, &seed_flag,
                                                     &init_flag, &folder_flag, &index_base_flag, &kept_memory_flag,
                                                     &cp_threads_flag, &plans_flag, &mpi_flag, &json_flag, NULL},
                      .takes_file = true,
                      .run = decompose};
