/* `show`: the program that runs, in the language or as a graph. */
#include "adjoint_view.h"
#include "answer.h"
#include "c_file.h"
#include "command.h"
#include "terminal.h"

static const flag dot_flag = {.name = "--dot", .help = "print it as a Graphviz graph", .for_library = true};

static void print(const json_t *answer)
{
    if (json_object_get(answer, "dot")) {
        fputs(answer_string(answer, "dot"), stdout);
        return;
    }
    if (json_object_get(answer, "notice"))
        terminal_note(answer_string(answer, "notice"));
    const json_t *peak = json_object_get(answer, "peak_bytes");
    printf("# %s flops", answer_count(json_object_get(answer, "flops")).text);
    if (json_is_number(peak))
        printf("; peak memory %s, with %s of temporary arrays", answer_bytes(peak).text,
               answer_bytes(json_object_get(answer, "temporary_bytes")).text);
    putchar('\n');
    adjoint_view_print(answer);
    fputs(answer_string(answer, "program"), stdout);
}

static int show(command *c)
{
    return command_analyse(c, hbltile_show, print);
}

const verb show_verb = {.name = "show",
                        .summary = "print the optimized program, with its derivatives written out",
                        .examples = "hbltile show 'y[i] = A[i,j] * B[j,k] * x[k]' i,j,k=1000\n"
                                    "hbltile show examples/resnet50-layer.hbl --dot\n",
                        .flags = (const flag *const[]){&dtype_flag, &shapes_flag, &threads_flag, &no_optimize_flag,
                                                       &memory_flag, &snapshots_flag, &dot_flag, C_FILE_FLAGS,
                                                       &json_flag, NULL},
                        .takes_program = true,
                        .run = show};
