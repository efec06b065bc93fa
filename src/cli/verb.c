#include "verb.h"

#include <stddef.h>
#include <string.h>

const verb *const verbs[] = {&bound_verb,  &tile_verb,      &sweep_verb, &report_verb, &polytope_verb,
                             &show_verb,   &run_verb,       &emit_verb,  &survey_verb, &cp_verb,
                             &tucker_verb, &calibrate_verb, NULL};

const flag accumulator_flag = {.name = "--accumulator",
                               .value = "TYPE",
                               .help = "of partial sums (default: i32 for narrower integers,\n"
                                       "f32 for narrower floats, else the result's type)",
                               .for_library = true};
const flag cache_flag = {.name = "--cache",
                         .value = "SIZES",
                         .help = "fast memories, the smallest first: 32KiB, 4096words,\n"
                                 "32K,1M (default: this machine's registers and caches)",
                         .for_library = true};
const flag device_flag = {.name = "--device",
                          .value = "KIND",
                          .help = "cpu, cuda or opencl; cuda:1 is the second of its kind\n"
                                  "(default: cpu)",
                          .for_library = true};
const flag gpu_flag = {.name = "--gpu",
                       .value = "SPEC",
                       .help = "the GPU to plan for: h100, a100 or rtx4090, or with your\n"
                               "own figures, as in h100,cores=114,l2=40MiB",
                       .for_library = true};
const flag double_buffer_flag = {
    .name = "--double-buffer", .help = "a tile that is ever replaced takes twice its size", .for_library = true};
const flag dtype_flag = {.name = "--dtype",
                         .value = "TYPE",
                         .help = "of arrays that declare none: f64, f32, f16, bf16, i64,\n"
                                 "i32, i16, i8, bool, c128 or c64 (default: f32 if it\n"
                                 "holds what the --in files have, else f64)",
                         .for_library = true};
const flag explain_flag = {.name = "--explain", .help = "print the proofs", .for_library = true};
const flag index_base_flag = {.name = "--index-base",
                              .value = "0|1",
                              .help = "where the coordinates in .tns and .csv start (default:\n"
                                      "1, or 0 in a file that has a 0)",
                              .for_library = true};
const flag json_flag = {.name = "--json", .help = "print one JSON object and nothing else"};
const flag memory_flag = {.name = "--memory",
                          .value = "SIZE",
                          .help = "the most that temporary arrays may take together:\n"
                                  "512MiB (default: what the machine has)",
                          .for_library = true};
const flag no_optimize_flag = {
    .name = "--no-optimize", .help = "keep the statements as they are written", .for_library = true};
const flag fast_math_flag = {.name = "--fast-math",
                             .help = "also rewrite as if numbers were reals: cancel terms,\n"
                                     "split differences, multiply out squares",
                             .for_library = true};
const flag optimized_fast_math_flag = {
    .name = "--fast-math", .help = "with --optimized, also rewrite as if numbers were reals", .for_library = true};
const flag winograd_flag = {.name = "--winograd",
                            .help = "let convolutions use fewer multiplications; errors are\n"
                                    "then relative to the largest numbers of a tile",
                            .for_library = true};
const flag optimized_winograd_flag = {
    .name = "--winograd", .help = "with --optimized, let convolutions multiply less", .for_library = true};
const flag optimized_memory_flag = {.name = "--memory",
                                    .value = "SIZE",
                                    .help = "with --optimized, the limit on temporary arrays",
                                    .for_library = true};
const flag multiple_of_flag = {
    .name = "--multiple-of", .value = "LIST", .help = "tiles span multiples of these: k=16,j=4", .for_library = true};
const flag optimized_flag = {
    .name = "--optimized", .help = "analyse the nests that run, not those written", .for_library = true};
const flag optimized_threads_flag = {
    .name = "--threads", .value = "N", .help = "with --optimized, the threads to plan for", .for_library = true};
const flag order_flag = {
    .name = "--order", .value = "LIST", .help = "your own loop order, the outermost first: j,i,k", .for_library = true};
const flag ranks_flag = {
    .name = "--ranks", .value = "P", .help = "add the bound for P ranks, and their best grid", .for_library = true};
const flag grid_flag = {
    .name = "--grid", .value = "LIST", .help = "your own grid of ranks: i=4,j=2", .for_library = true};
const flag rank_memory_flag = {.name = "--memory",
                               .value = "SIZE",
                               .help = "with --ranks, each rank's memory (default: ample);\n"
                                       "with --optimized, the limit on temporaries",
                               .for_library = true};
const flag shapes_flag = {
    .name = "--in", .value = "NAME=FILE", .help = "take an input's shape from a .npy file", .repeatable = true};
const flag snapshots_flag = {.name = "--snapshots",
                             .value = "N",
                             .help = "states that a derivative through a block keeps, the\n"
                                     "first among them (default: as many as fit in memory)",
                             .for_library = true};
const flag threads_flag = {.name = "--threads",
                           .value = "N",
                           .help = "threads that kernels are planned for\n"
                                   "(default: OMP_NUM_THREADS, else one a core)",
                           .for_library = true};
const flag tile_flag = {.name = "--tile",
                        .value = "LIST",
                        .help = "your own tiles: i=64,j=256, or nested: i=512:64,j=256",
                        .for_library = true};

const verb *verb_named(const char *name)
{
    const verb *const *v = verbs;
    while (*v && strcmp((*v)->name, name) != 0)
        v++;
    return *v;
}

const flag *verb_flag(const verb *v, const char *name)
{
    const flag *const *f = v->flags;
    while (*f && strcmp((*f)->name, name) != 0)
        f++;
    return *f;
}
