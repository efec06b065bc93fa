#include "verbs/decomposition.h"

#include "files/path.h"
#include "page/decomposition.h"
#include "ranks.h"
#include "view/answer.h"
#include "view/table.h"
#include "view/terminal.h"

#include <stdlib.h>
#include <string.h>

enum { INDENT = 2, MAX_LISTED = 8 };

const flag sweeps_flag = {
    .name = "--sweeps", .value = "N", .help = "update every mode at most N times (default: 50)", .for_library = true};
const flag tolerance_flag = {.name = "--tol",
                             .value = "X",
                             .help = "stop once a sweep changes the fit by less; 0 runs\n"
                                     "every sweep (default: 1e-5)",
                             .for_library = true};
const flag start_seed_flag = {
    .name = "--seed", .value = "N", .help = "of the random start (default: 0)", .for_library = true};
const flag init_flag = {
    .name = "--init", .value = "DIR", .help = "start from mode1.npy, mode2.npy, ... there", .for_library = true};
const flag page_flag = {
    .name = "--page", .value = "FILE", .help = "draw the fit by sweep and the factors on a web page"};
const flag sweep_threads_flag = {
    .name = "--threads", .value = "N", .help = "(default: OMP_NUM_THREADS, else one a core)", .for_library = true};

typedef struct {
    bool prints;
    double fit;
    json_t *fits; /* NULL unless there is to be a page */
} sweep_log;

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

static int log_sweep(void *context, int sweep, double fit, double seconds)
{
    sweep_log *log = context;
    if (log->fits)
        json_array_append_new(log->fits, json_real(fit));
    if (!log->prints)
        return 0;

    if (sweep == 1)
        puts("  sweep         fit      change        time");
    printf("  %5d  %10.7f  %+10.2e  %10s\n", sweep, fit, fit - log->fit, time_figure(seconds).text);
    log->fit = fit;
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
    printf("\nBytes moved in all sweeps");
    if (json_object_get(answer, "grid")) {
        printf(", on a grid of ");
        print_product(json_object_get(answer, "grid"));
        printf(" ranks");
    }
    putchar('\n');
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
    if (json_object_get(answer, "loss"))
        printf("; loss: %s, deviance %.7g", answer_string(answer, "loss"), number(answer, "deviance"));
    printf("\nfit %.7f, %s %.0f sweep%s of %s\n", number(answer, "fit"),
           json_is_true(json_object_get(answer, "converged")) ? "converged in" : "after", number(answer, "sweeps"),
           number(answer, "sweeps") == 1 ? "" : "s", time_figure(number(answer, "seconds_per_sweep")).text);
}

static int save_page(command *c, const char *path, const json_t *answer, const json_t *fits)
{
    char *html = decomposition_page(answer, fits, basename(c->program_argument));
    const int status = command_outcome(c, hbltile_save_text(path, html, &c->diag));
    free(html);
    return status;
}

static int prepare_page(command *c, const char *path)
{
    if (hbltile_options_set(c->options, "describe", "true", &c->diag))
        return command_outcome(c, c->diag.status);
    const flag *mask_flag = verb_flag(c->verb, "--mask");
    const char *mask = mask_flag ? command_value(c, mask_flag) : NULL;
    if (path_same_file(path, c->program_argument) || (mask && path_same_file(path, mask)))
        return command_misused(c, "--page would write over the tensor or its mask");
    return ranks_is_first() ? command_outcome(c, hbltile_save_probe(path, &c->diag)) : 0;
}

int decomposition_run(command *c, decomposition_opener *open)
{
    if (command_value(c, &start_seed_flag) && command_value(c, &init_flag))
        return command_misused(c, "--seed is for a random start, so it does not go with --init");
    const char *page_path = command_value(c, &page_flag);
    int status = page_path ? prepare_page(c, page_path) : 0;
    if (status)
        return status;

    hbltile_cp *handle;
    char *json = NULL;
    sweep_log log = {.prints = !command_value(c, &json_flag), .fits = page_path ? json_array() : NULL};
    if (open(&handle, path_to_read(c->program_argument), c->options, &c->diag) ||
        hbltile_cp_run(&json, handle, NULL, NULL, log_sweep, &log, &c->diag))
        status = command_outcome(c, c->diag.status);
    hbltile_cp_free(handle);

    json_t *answer = json ? json_loads(json, 0, NULL) : NULL, *notice;
    size_t k;
    json_array_foreach (json_object_get(answer, "notices"), k, notice)
        terminal_note(json_string_value(notice));
    if (answer && log.prints)
        show(answer);
    else if (answer)
        puts(json);
    if (answer && page_path && ranks_is_first())
        status = save_page(c, page_path, answer, log.fits);
    json_decref(log.fits);
    json_decref(answer);
    hbltile_free(json);
    return status;
}
