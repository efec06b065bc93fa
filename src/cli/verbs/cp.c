/* `cp`: the CP decomposition of a tensor in a file. */
#include "ranks.h"
#include "verbs/decomposition.h"

static const flag rank_flag = {.name = "--rank", .value = "R", .help = "the number of components", .for_library = true};
static const flag mask_flag = {.name = "--mask",
                               .value = "WHICH",
                               .help = "fit only the observed entries: those that are stored,\n"
                                       "that are not nan, or that are 1 in a file",
                               .for_library = true};
static const flag nonnegative_flag = {
    .name = "--nonnegative", .help = "allow no factor a negative element", .for_library = true};
static const flag loss_flag = {.name = "--loss",
                               .value = "NAME",
                               .help = "poisson for counts, bernoulli for 0 and 1\n"
                                       "(default: squares)",
                               .for_library = true};
static const flag ridge_flag = {.name = "--ridge",
                                .value = "X",
                                .help = "penalise the squared weights by this much (default: 0)",
                                .for_library = true};
static const flag folder_flag = {.name = "--out",
                                 .value = "DIR",
                                 .help = "write mode1.npy, mode2.npy, ... and weights.npy there",
                                 .for_library = true};
static const flag kept_memory_flag = {.name = "--memory",
                                      .value = "SIZE",
                                      .help = "the most to keep in order not to recompute: 0, 2GiB\n"
                                              "(default: a quarter of the machine's memory)",
                                      .for_library = true};
static const flag plans_flag = {
    .name = "--explain", .help = "time every candidate plan, beside its prediction", .for_library = true};

static int decompose(command *c)
{
    if (!command_value(c, &rank_flag))
        return command_misused(c, "cp needs the number of components, such as --rank 16");
    return decomposition_run(c, hbltile_cp_open);
}

const verb cp_verb = {.name = "cp",
                      .summary = "find the CP decomposition of a dense or sparse tensor",
                      .examples = "hbltile cp scan.npy --rank 8 --nonnegative --out factors --page scan.html\n"
                                  "hbltile cp ratings.tns --rank 16 --mask stored --ridge 1e-3\n"
                                  "hbltile cp visits.tns --rank 16 --loss poisson --sweeps 200\n"
                                  "hbltile cp links.tns --rank 32 --memory 512MiB --explain\n",
                      .flags =
                          (const flag *const[]){&rank_flag, &mask_flag, &nonnegative_flag, &loss_flag, &sweeps_flag,
                                                &tolerance_flag, &ridge_flag, &start_seed_flag, &init_flag,
                                                &folder_flag, &page_flag, &index_base_flag, &kept_memory_flag,
                                                &sweep_threads_flag, &plans_flag, &mpi_flag, &json_flag, NULL},
                      .takes_file = true,
                      .run = decompose};
