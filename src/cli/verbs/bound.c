/* `bound`: each statement's lower bound. */
#include "command.h"
#include "files/c_file.h"
#include "view/nest_view.h"

static void show(const json_t *answer)
{
    nest_view_print(answer, NULL);
}

static int bound(command *c)
{
    return command_analyse(c, hbltile_bound, show);
}

const verb bound_verb = {
    .name = "bound",
    .summary = "prove how many bytes each statement must move",
    .examples = "hbltile bound 'C[i,j] = A[i,k] * B[k,j]' i,j,k=1024 --cache 32KiB\n"
                "hbltile bound examples/mttkrp.hbl --cache 4096words --explain\n"
                "hbltile bound examples/matmul.hbl i,j,k=32768 --ranks 512 --memory 96MiB\n"
                "hbltile bound examples/resnet50-layer.hbl n=32 --dtype bf16 --json\n",
    .flags = (const flag *const[]){&cache_flag, &dtype_flag, &accumulator_flag, &shapes_flag, &index_base_flag,
                                   &explain_flag, &optimized_flag, &optimized_fast_math_flag, &optimized_winograd_flag,
                                   &ranks_flag, &grid_flag, &rank_memory_flag, &optimized_threads_flag, &device_flag,
                                   &gpu_flag, C_FILE_FLAGS, &json_flag, NULL},
    .takes_program = true,
    .run = bound};
