/* `show`: the program that runs, in the language or as a graph. */
#include "command.h"
#include "files/c_file.h"
#include "view/adjoint_view.h"
#include "view/answer.h"
#include "view/group_view.h"
#include "view/mapping_view.h"
#include "view/terminal.h"

static const flag dot_flag = {.name = "--dot", .help = "print it as a Graphviz graph", .for_library = true};

static const flag after_flag = {.name = "--after",
                                .value = "PASS",
                                .help = "print it as this pass of the compiler leaves it;\n"
                                        "an unknown name lists the passes",
                                .for_library = true};

static const flag mapping_flag = {.name = "--ranks",
                                  .value = "P",
                                  .help = "print how run --mpi would share it among P ranks,\n"
                                          "by the model; --memory is then each rank's",
                                  .for_library = true};

static void print_mapping(const json_t *parallel)
{
    const json_t *nests = json_object_get(parallel, "nests");
    if (json_array_size(nests)) {
        mapping_view_print(nests);
        putchar('\n');
    }
    printf("This is a model, and nothing has run. On %s ranks it takes %.3g s.\n",
           answer_count(json_object_get(parallel, "ranks")).text,
           json_number_value(json_object_get(parallel, "modelled_seconds")));
}

static void print_cost(const json_t *answer)
{
    const json_t *peak = json_object_get(answer, "peak_bytes");
    printf("# %s flops", answer_count(json_object_get(answer, "flops")).text);
    if (json_is_number(peak))
        printf("; peak memory %s, with %s of temporary arrays", answer_bytes(peak).text,
               answer_bytes(json_object_get(answer, "temporary_bytes")).text);
    putchar('\n');
}

static void print(const json_t *answer)
{
    if (json_object_get(answer, "parallel")) {
        print_mapping(json_object_get(answer, "parallel"));
        return;
    }
    if (json_object_get(answer, "dot")) {
        fputs(answer_string(answer, "dot"), stdout);
        return;
    }
    if (json_object_get(answer, "notice"))
        terminal_note(answer_string(answer, "notice"));
    if (json_is_number(json_object_get(answer, "flops")))
        print_cost(answer);
    adjoint_view_print(answer);
    fputs(answer_string(answer, "program"), stdout);
    group_view_print(json_object_get(answer, "groups"), "# ");
}

static int show(command *c)
{
    if (command_value(c, &mapping_flag) && command_value(c, &dot_flag))
        return command_misused(c, "--dot does not go with --ranks");
    return command_analyse(c, hbltile_show, print);
}

const verb show_verb = {.name = "show",
                        .summary = "print the optimized program, with its derivatives written out",
                        .examples = "hbltile show 'y[i] = A[i,j] * B[j,k] * x[k]' i,j,k=1000\n"
                                    "hbltile show examples/resnet50-layer.hbl --dot\n"
                                    "hbltile show examples/matmul.hbl --ranks 512\n",
                        .flags = (const flag *const[]){&dtype_flag, &shapes_flag, &index_base_flag, &threads_flag,
                                                       &no_optimize_flag, &fast_math_flag, &winograd_flag, &memory_flag,
                                                       &snapshots_flag, &dot_flag, &after_flag, &mapping_flag,
                                                       &device_flag, &gpu_flag, C_FILE_FLAGS, &json_flag, NULL},
                        .takes_program = true,
                        .run = show};
