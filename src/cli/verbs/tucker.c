/* `tucker`: the Tucker decomposition of a tensor in a file. */
#include "ranks.h"
#include "verbs/decomposition.h"

static const flag core_flag = {
    .name = "--ranks", .value = "R,R,...", .help = "the extents of the core, one for each mode", .for_library = true};
static const flag folder_flag = {
    .name = "--out", .value = "DIR", .help = "write mode1.npy, mode2.npy, ... and core.npy there", .for_library = true};

static int decompose(command *c)
{
    if (!command_value(c, &core_flag))
        return command_misused(c, "tucker needs a rank for each mode, such as --ranks 8,8,4");
    return decomposition_run(c, hbltile_tucker_open);
}

const verb tucker_verb = {.name = "tucker",
                          .summary = "find the Tucker decomposition of a dense or sparse tensor",
                          .examples = "hbltile tucker scan.npy --ranks 20,20,8 --out model\n"
                                      "hbltile tucker links.tns --ranks 10,4,10 --page links.html\n",
                          .flags = (const flag *const[]){&core_flag, &sweeps_flag, &tolerance_flag, &start_seed_flag,
                                                         &init_flag, &folder_flag, &page_flag, &index_base_flag,
                                                         &sweep_threads_flag, &mpi_flag, &json_flag, NULL},
                          .takes_file = true,
                          .run = decompose};
