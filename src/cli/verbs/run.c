/* `run`: compiles the program, runs it and reports the time. */
#include "files/c_file.h"
#include "files/onnx_file.h"
#include "files/operands.h"
#include "memory.h"
#include "ranks.h"
#include "run_mpi.h"
#include "view/progress.h"
#include "view/terminal.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_REPEAT = 1000000000 };

static const flag check_flag = {.name = "--check", .help = "compare the results with those of plain loops"};
static const flag repeat_flag = {
    .name = "--repeat", .value = "N", .help = "run N times and report the best time (default: 1)"};

static const flag tune_flag = {.name = "--tune",
                               .value = "SECONDS",
                               .help = "first time other schedules for about so long, and\n"
                                       "remember the fastest",
                               .for_library = true};

static const flag mpi_grid_flag = {
    .name = "--grid", .value = "LIST", .help = "with --mpi, your own grid of ranks: i=4,j=2", .for_library = true};

typedef struct {
    long repeat;
    json_t *tuning;
    hbltile_kernel *kernel;
    operands operands;
    double seconds, error;
    bool checked_as_optimized;
} job;

static int read_request(const command *c, job *j)
{
    const char *repeat = command_value(c, &repeat_flag);
    char *end = NULL;
    j->repeat = repeat ? strtol(repeat, &end, 10) : 1;
    if (j->repeat < 1 || j->repeat > MAX_REPEAT || (end && *end))
        return command_misused(c, "--repeat takes a whole number from 1 to %d, not '%s'", MAX_REPEAT, repeat);
    if (command_value(c, &tune_flag) && (command_value(c, &tile_flag) || command_value(c, &order_flag)))
        return command_misused(c, "--tune looks for a schedule, so it does not go with --tile or --order");
    if (command_value(c, &mpi_flag) && command_value(c, &tune_flag))
        return command_misused(c, "--tune does not go with --mpi");
    if (command_value(c, &json_flag) && operands_take_stdout(c))
        return command_misused(c, "--json and --out cannot both write to standard output");
    return command_value(c, &mpi_flag) ? run_refuse_streams(c) : 0;
}

static hbltile_status check(command *c, job *j)
{
    const void *const *inputs = (const void *const *)j->operands.inputs;
    const hbltile_status status =
        hbltile_check(&j->error, c->program, inputs, j->operands.outputs, c->options, &c->diag);
    if ((status != HBLTILE_NO_MEMORY && status != HBLTILE_UNSUPPORTED) || command_value(c, &no_optimize_flag))
        return status;
    char *note = memory_format(
        "%s\nSo it compares with plain loops of the optimized program, which tests the kernels but not the optimizer.",
        c->diag.message);
    j->checked_as_optimized = true;
    const bool failed = hbltile_options_set(c->options, "optimized", "true", &c->diag) ||
                        hbltile_check(&j->error, c->program, inputs, j->operands.outputs, c->options, &c->diag);
    if (!failed)
        terminal_note(note);
    free(note);
    return failed ? c->diag.status : HBLTILE_OK;
}

static hbltile_status run_and_check(command *c, job *j)
{
    hbltile_status status = HBLTILE_OK;
    progress shown;
    j->seconds = INFINITY;
    for (progress_follow(&shown, j->kernel, j->repeat); !status && shown.round < j->repeat;
         progress_next_round(&shown)) {
        const double start = progress_clock();
        status = hbltile_kernel_run(j->kernel, (const void *const *)j->operands.inputs, j->operands.outputs, &c->diag);
        j->seconds = fmin(j->seconds, hbltile_kernel_device(j->kernel) ? hbltile_kernel_device_seconds(j->kernel)
                                                                       : progress_clock() - start);
    }
    progress_end(&shown, j->kernel);
    return status || !command_value(c, &check_flag) ? status : check(c, j);
}

static hbltile_status tune(command *c, job *j)
{
    char *json;
    if (hbltile_tune(&json, c->program, c->options, &c->diag))
        return c->diag.status;
    j->tuning = json_loads(json, 0, NULL);
    hbltile_free(json);
    return HBLTILE_OK;
}

static void print_tuning(FILE *stream, const json_t *tuning)
{
    size_t k, tuned = 0;
    json_int_t candidates = 0;
    const json_t *kernels = json_object_get(tuning, "kernels"), *kernel;
    json_array_foreach (kernels, k, kernel) {
        candidates += json_integer_value(json_object_get(kernel, "candidates"));
        tuned += json_is_number(json_object_get(kernel, "tuned_seconds"));
    }
    if (!tuned)
        fputs("nothing to tune: plain loops run every nest\n", stream);
    else
        fprintf(stream,
                "tuned %zu of %zu kernel%s with %" JSON_INTEGER_FORMAT
                " schedules: the untuned choice takes %.3f times as long\n",
                tuned, json_array_size(kernels), json_array_size(kernels) == 1 ? "" : "s", candidates,
                json_number_value(json_object_get(tuning, "untuned_over_tuned")));
}

static void report(const command *c, const job *j)
{
    const double gflops = j->seconds > 0 ? 1e-9 * hbltile_kernel_flops(j->kernel) / j->seconds : 0;
    const bool checked = command_value(c, &check_flag);
    const char *device = hbltile_kernel_device(j->kernel);
    const json_int_t forward_steps = hbltile_kernel_forward_steps(j->kernel);
    if (command_value(c, &json_flag)) {
        json_t *object =
            json_pack("{sf sf ss}", "seconds", j->seconds, "gflops", gflops, "device", device ? device : "cpu");
        json_object_set_new(object, "temporary_bytes", json_integer(hbltile_kernel_temporary_bytes(j->kernel)));
        for (int k = 0; k < 2; k++)
            if (hbltile_kernel_rounds(j->kernel, k))
                json_object_set_new(object, k ? "derivative_rounds" : "rounds",
                                    json_integer(hbltile_kernel_rounds(j->kernel, k)));
        if (forward_steps >= 0)
            json_object_set_new(object, "forward_steps", json_integer(forward_steps));
        if (checked)
            json_object_set_new(object, "error", isfinite(j->error) ? json_real(j->error) : json_null());
        if (j->checked_as_optimized)
            json_object_set_new(object, "checked_as_optimized", json_true());
        if (j->tuning)
            json_object_set(object, "tuning", j->tuning);
        command_add_index_bases(c, object);
        command_print_json(object);
        return;
    }
    FILE *stream = operands_take_stdout(c) ? stderr : stdout;
    operands_print(stream, c, &j->operands);
    const bool brief = j->seconds < 1;
    fprintf(stream, "\n%.4g %s, %.4g GFLOP/s", brief ? 1e3 * j->seconds : j->seconds, brief ? "ms" : "s", gflops);
    if (forward_steps >= 0)
        fprintf(stream, ", %" JSON_INTEGER_FORMAT " forward step%s", forward_steps, forward_steps == 1 ? "" : "s");
    if (j->repeat > 1)
        fprintf(stream, ", the best of %ld runs", j->repeat);
    if (device)
        fprintf(stream, ", on %s, without the copies to it and back", device);
    fputc('\n', stream);
    if (j->tuning)
        print_tuning(stream, j->tuning);
    if (checked)
        run_print_check(stream, j->error, false);
}

/* Weights are loaded first, to be packed. */
static int bind_and_load(command *c, job *j)
{
    const int status = operands_load(c, &j->operands);
    if (status)
        return status;
    const void **constants = memory_new((size_t)j->operands.input_count, sizeof *constants);
    for (int i = 0; i < j->operands.input_count; i++) {
        const setting *given = command_setting(c, &in_flag, hbltile_program_input(c->program, i)->name);
        constants[i] = given && given->is_constant ? j->operands.inputs[i] : NULL;
    }
    const hbltile_status bound = hbltile_kernel_bind(&j->kernel, c->program, constants, c->options, &c->diag);
    free(constants);
    return command_outcome(c, bound);
}

/* Compiling comes before loading, since it refuses a program whose arrays cannot fit in memory. */
static int compile_and_load(command *c, job *j)
{
    if (onnx_file_is_subject(c))
        return bind_and_load(c, j);
    const int status = command_outcome(c, hbltile_kernel_compile(&j->kernel, c->program, c->options, &c->diag));
    return status ? status : operands_load(c, &j->operands);
}

static int run_job(command *c, job *j)
{
    int status = read_request(c, j);
    if (!status)
        status = operands_settle(c);
    if (!status && command_value(c, &mpi_flag))
        return run_on_ranks(c, j->repeat, command_value(c, &check_flag));
    if (!status && command_value(c, &tune_flag))
        status = command_outcome(c, tune(c, j));
    if (!status) /* files are tested as they are read, so the runs need not */
        status = command_outcome(c, hbltile_options_set(c->options, "trust-symmetry", "true", &c->diag));
    if (!status && command_value(c, &check_flag))
        status = command_outcome(c, hbltile_options_set(c->options, "check", "true", &c->diag));
    if (!status && j->repeat == 1 && !j->tuning)
        status = command_outcome(c, hbltile_options_set(c->options, "repeat", "1", &c->diag));
    if (!status)
        status = compile_and_load(c, j);
    if (!status && hbltile_kernel_notice(j->kernel))
        terminal_note(hbltile_kernel_notice(j->kernel));
    if (!status)
        status = command_outcome(c, run_and_check(c, j));
    if (!status)
        status = operands_save(c, &j->operands);
    if (!status)
        report(c, j);
    return status;
}

static int run(command *c)
{
    if (c_file_is_subject(c))
        return c_file_run(c);
    job j = {0};
    const int status = run_job(c, &j);
    json_decref(j.tuning);
    hbltile_kernel_free(j.kernel);
    operands_free(&j.operands);
    return status;
}

const verb run_verb = {.name = "run",
                       .summary = "compile the program, run it and time it",
                       .examples = "hbltile run 'C[i,j] = A[i,k] * B[k,j]' --in A=a.npy --in B=b.npy --out C=c.npy\n"
                                   "hbltile run examples/resnet50-layer.hbl --dtype f32 --repeat 10 --check\n"
                                   "hbltile run examples/matmul.hbl --tile i=64,j=256,k=128 --order i,k,j\n"
                                   "mpirun -n 4 hbltile run examples/matmul.hbl --mpi\n",
                       .flags = (const flag *const[]){&in_flag,         &out_flag,
                                                      &index_base_flag, &dtype_flag,
                                                      &threads_flag,    &device_flag,
                                                      &gpu_flag,        &repeat_flag,
                                                      &check_flag,      &no_optimize_flag,
                                                      &fast_math_flag,  &winograd_flag,
                                                      &memory_flag,     &snapshots_flag,
                                                      &tune_flag,       &tile_flag,
                                                      &order_flag,      &mpi_flag,
                                                      &mpi_grid_flag,   C_FILE_FLAGS,
                                                      &json_flag,       NULL},
                       .takes_program = true,
                       .run = run};
