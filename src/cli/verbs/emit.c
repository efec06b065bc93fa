/* `emit`: the tuned program as one C file. */
#include "command.h"
#include "files/c_file.h"
#include "view/terminal.h"

#include <string.h>

static const flag file_flag = {.name = "-o", .value = "FILE", .help = "write it here (default: standard output)"};
static const flag trust_flag = {
    .name = "--trust-symmetry", .help = "do not test symmetric inputs at each call", .for_library = true};
static const flag name_flag = {
    .name = "--name", .value = "NAME", .help = "of the C function (default: kernel)", .for_library = true};

static int emit(command *c)
{
    const char *path = command_value(c, &file_flag);
    const bool to_file = path && strcmp(path, "-") != 0;
    int status = command_load(c);
    if (!status && to_file)
        status = command_probe_output(c, path);
    if (status)
        return status;
    char *code;
    if (command_parse(c) || hbltile_emit(&code, c->program, c->options, &c->diag))
        return source_blame(&c->source, &c->diag);
    if (to_file)
        status = command_outcome(c, hbltile_save_text(path, code, &c->diag));
    json_t *answer = !status && command_value(c, &json_flag) ? json_pack("{ss}", "source", code) : NULL;
    if (answer)
        command_print_json(answer);
    else if (!status && command_value(c, &json_flag))
        status = terminal_error(1, "the file is not UTF-8, so JSON cannot hold it; leave out --json");
    else if (!to_file)
        fputs(code, stdout);
    hbltile_free(code);
    return status;
}

const verb emit_verb = {.name = "emit",
                        .summary = "write the tuned code as one C or CUDA file",
                        .examples = "hbltile emit 'C[i,j] = A[i,k] * B[k,j]' i,j,k=512 --name product -o product.c\n"
                                    "cc -O2 -march=native -fopenmp main.c product.c -lm\n",
                        .flags = (const flag *const[]){&file_flag, &name_flag, &dtype_flag, &shapes_flag, &threads_flag,
                                                       &device_flag, &gpu_flag, &no_optimize_flag, &fast_math_flag,
                                                       &winograd_flag, &trust_flag, &memory_flag, &snapshots_flag,
                                                       &tile_flag, &order_flag, C_FILE_FLAGS, &json_flag, NULL},
                        .takes_program = true,
                        .run = emit};
