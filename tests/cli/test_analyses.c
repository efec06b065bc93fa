#include "cli/shell.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

SHELL_SUITE(cli_analyses);

Test(cli_analyses, bound_tells_a_person_the_exponent_the_inequality_and_the_formula)
{
    const char *text = shell_output("hbltile bound examples/matmul.hbl --cache 32KiB");
    shell_expect_words(text, "C[i,j] = A[i,k] * B[k,j]");
    shell_expect_words(text, "1,073,741,824 iterations: i=1024 j=1024 k=1024");
    shell_expect_words(text, "Exponent 3/2");
    shell_expect_words(text, "|C|^(1/2)");
    shell_expect_words(text, "2·i·j·k/√M");
    const char *explained = shell_output("hbltile bound examples/matmul.hbl --cache 32KiB --explain");
    shell_expect_words(explained, "The bound for 32 KiB:");
}

/* 1,310,719 elements of 8 bytes are 9.999992 MiB, which the nearest four digits would turn into an unproved 10. */
Test(cli_analyses, a_bound_is_rounded_down)
{
    shell_expect_words(shell_output("hbltile bound 's = x[i]' i=1310718 --cache 1K"), " 9.999 MiB");
    shell_expect_words(shell_output("hbltile bound 's = x[i]' i=1310719 --cache 1K"), " 10 MiB");
}

Test(cli_analyses, a_nest_without_an_exponent_still_has_a_bound)
{
    json_t *answer = shell_json("hbltile tile 'y[i+j] += x[i+j]' i,j=10 --cache 1K --json");
    cr_expect(json_is_null(json_at(answer, "nests.0.exponent")) && json_is_null(json_at(answer, "nests.0.weights")));
    cr_expect_eq(json_integer_at(answer, "nests.0.levels.0.lower_bound_bytes"), 3L * 19 * 8);
    shell_expect_words(shell_output("hbltile tile 'y[i+j] += x[i+j]' i,j=10 --cache 1K"), "No exponent");
}

Test(cli_analyses, empty_and_enormous_nests_have_answers)
{
    shell_expect_words(shell_output("hbltile tile " MATMUL " i=0 j,k=4 --cache 1K"), "0 iterations");
    shell_expect_words(shell_output("hbltile tile 'y = 2 * x' --cache 1K"), "1 iteration\n");
    json_t *answer = shell_json("hbltile tile " MATMUL " i,j,k=1000000000 --cache 32K --json");
    cr_expect_float_eq(json_number_value(json_at(answer, "nests.0.iterations")), 1e27, 1e15);
    cr_expect_float_eq(json_number_value(json_at(answer, "nests.0.levels.0.lower_bound_bytes")), 2.5e26, 2e24);
    cr_expect(json_is_null(json_at(answer, "nests.0.levels.0.traffic_bytes")));
    shell_expect_words(shell_output("hbltile tile " MATMUL " i,j,k=1000000000 --cache 32K"), "over 8 EiB");
}

Test(cli_analyses, traffic_is_the_sum_over_arrays_and_above_the_bound)
{
    json_t *levels = json_at(shell_json("hbltile tile examples/mttkrp.hbl --cache 4K,64K --json"), "nests.0.levels");
    cr_assert_eq(json_array_size(levels), 2);
    size_t l;
    const char *name;
    json_t *level, *moved;
    json_array_foreach (levels, l, level) {
        int64_t sum = 0;
        json_object_foreach (json_at(level, "arrays"), name, moved)
            sum += json_integer_at(moved, "load_bytes") + json_integer_at(moved, "store_bytes");
        cr_expect_eq(sum, json_integer_at(level, "traffic_bytes"));
        cr_expect_geq(sum, json_integer_at(level, "lower_bound_bytes"));
    }
}

Test(cli_analyses, a_users_schedule_is_scored_and_simulated_beside_ours)
{
    const char *command =
        "hbltile tile " MATMUL " i,j,k=32 --cache 128words --tile i=8,j=8,k=1 --order i,j,k --simulate";
    json_t *nest = json_at(shell_json(arena_format(&shell_arena, "%s --json", command)), "nests.0");
    /* C is stored once. A and B are each loaded once for each of the four tiles across. */
    const int64_t given = json_integer_at(nest, "given.levels.0.traffic_bytes");
    cr_expect_leq(given, 8L * 32 * 32 * (1 + 4 + 4));
    cr_expect_leq(json_integer_at(nest, "levels.0.traffic_bytes"), given);
    cr_expect_leq(json_integer_at(nest, "given.levels.0.simulated.ideal_bytes"), given);
    cr_expect_geq(json_integer_at(nest, "levels.0.simulated.ideal_bytes"),
                  json_integer_at(nest, "levels.0.lower_bound_bytes"));
    cr_expect_eq(json_integer_at(nest, "given.loops.0.step"), 8);
    const char *text = shell_output(command);
    shell_expect_words(text, "Your schedule");
    shell_expect_words(text, "simulated, 8-way LRU, 64 B lines");
}

Test(cli_analyses, an_architects_rules_cost_traffic)
{
    const char *command = "hbltile tile examples/matmul.hbl --cache 32K --json";
    const char *traffic = "nests.0.levels.0.traffic_bytes";
    const int64_t free_choice = json_integer_at(shell_json(command), traffic);
    cr_expect_gt(json_integer_at(shell_json(arena_format(&shell_arena, "%s --double-buffer", command)), traffic),
                 free_choice);
    cr_expect_gt(
        json_integer_at(shell_json(arena_format(&shell_arena, "%s --multiple-of i=48,j=48", command)), traffic),
        free_choice);
}

Test(cli_analyses, what_cannot_be_analysed_is_refused_with_its_cause)
{
    shell_expect_refusal("hbltile tile examples/matmul.hbl --cache 2words", 1, "matmul.hbl:4:");
    shell_expect_refusal("hbltile tile examples/matmul.hbl --cache 1M,32K", 1, "smallest");
    shell_expect_refusal("hbltile tile examples/matmul.hbl --cache 1K..1M", 1, "sweep");
    shell_expect_refusal("hbltile tile examples/matmul.hbl --cache 32K --tile row=4", 1, "row");
    shell_expect_refusal("hbltile tile examples/matmul.hbl --cache 32K --simulate", 1, "simul");
    shell_expect_refusal("hbltile bound examples/matmul.hbl row=4", 1, "row");
    shell_expect_refusal("hbltile polytope examples/resnet50-layer.hbl", 1, "one nest");
    shell_expect_refusal("hbltile polytope " MATMUL " --weights 1,1", 1, "3");
}

Test(cli_analyses, optimized_leaves_out_dead_statements_and_shows_the_kernels_loops)
{
    shell_write_file("two.hbl", "size i, j, k = 96\nC[i,j] = A[i,k] * B[k,j]\ndead[i] = A[i,k]\noutput C\n");
    cr_expect_eq(json_array_size(json_at(shell_json("hbltile bound two.hbl --json"), "nests")), 2);
    cr_expect_eq(json_array_size(json_at(shell_json("hbltile bound two.hbl --optimized --json"), "nests")), 1);
    shell_expect_words(shell_output("HBLTILE_COMPILE=always hbltile tile two.hbl --optimized --json"), "\"vector\"");
    shell_expect_words(shell_output("hbltile tile two.hbl --optimized"), "This machine");
}

Test(cli_analyses, sweep_repeats_what_tile_says_and_totals_it)
{
    const char *program = "'size i, j, k = 60; first: C[i,j] = A[i,k] * B[k,j]\ny[i] = C[i,j] * x[j]'";
    const char *csv = shell_output(arena_format(&shell_arena, "hbltile sweep %s --cache 1K..4K", program));
    const char *header = "name,line,count,capacity_bytes,lower_bound_bytes,traffic_bytes\n";
    cr_expect(strncmp(csv, header, strlen(header)) == 0);
    for (int capacity = 1024; capacity <= 4096; capacity *= 2) {
        json_t *answer = shell_json(arena_format(&shell_arena, "hbltile tile %s --cache %d --json", program, capacity));
        int64_t bounds = 0, traffics = 0;
        for (size_t n = 0; n < 2; n++) {
            json_t *level = json_at(json_array_get(json_at(answer, "nests"), n), "levels.0");
            const int64_t bound = json_integer_at(level, "lower_bound_bytes");
            const int64_t traffic = json_integer_at(level, "traffic_bytes");
            shell_expect_words(csv, arena_format(&shell_arena, "\n%s,1,%d,%" PRId64 ",%" PRId64 "\n",
                                                 n ? "y,2" : "first,1", capacity, bound, traffic));
            bounds += bound;
            traffics += traffic;
        }
        shell_expect_words(csv, arena_format(&shell_arena, "\ntotal (unfused),,,%d,%" PRId64 ",%" PRId64 "\n", capacity,
                                             bounds, traffics));
    }
}

/* Which is why sweep can write names as they are. */
Test(cli_analyses, a_name_cannot_break_a_csv_row)
{
    for (const char *letter = "\",=+-@"; *letter; letter++)
        shell_expect_refusal(arena_format(&shell_arena, "hbltile sweep ' %ca: y[i] = x[i]' i=4", *letter), 1, "error");
}

Test(cli_analyses, polytope_needs_no_extents)
{
    json_t *answer = shell_json("hbltile polytope " MATMUL " --json");
    cr_expect(json_array_size(json_at(answer, "facets")) == 3 && json_array_size(json_at(answer, "vertices")) == 5);
    shell_expect_words(shell_output("hbltile polytope " MATMUL), "s1 + s2 ≥ 1");
    shell_expect_words(shell_output("hbltile polytope " MATMUL " --weights 1,1/3,1/2"), "H = span(k)");
    shell_expect_words(shell_output("hbltile polytope 'y[i+j] += x[i+j]'"), "empty");
    answer = shell_json("hbltile polytope 'z[i+j] += x[i] * y[j]' --weights 2/3,2/3,2/3 --json");
    cr_expect_float_eq(json_number_value(json_at(answer, "constant")), sqrt(3) / 2, 1e-6);
}

Test(cli_analyses, the_combinatorial_examples_say_what_their_comments_do)
{
    const char *exponent = "nests.0.exponent";
    cr_expect_str_eq(json_string_value(json_at(shell_json("hbltile bound examples/matching.hbl --json"), exponent)),
                     "3");
    json_t *changed =
        shell_json("sed '$s/G.b,y/G[b,x/; $s/F.a,y/F[a,x/' examples/matching.hbl | hbltile bound - --json");
    cr_expect_str_eq(json_string_value(json_at(changed, exponent)), "4");
    static const char *const pairs[] = {"1,0,1", "1,1,0", "0,1,1"};
    for (int p = 0; p < 3; p++) {
        json_t *answer = shell_json(
            arena_format(&shell_arena, "hbltile polytope examples/matroids.hbl --weights 0,%s --json", pairs[p]));
        cr_expect_eq(json_is_true(json_at(answer, "member")), p == 0, "%s", pairs[p]);
    }
}

Test(cli_analyses, a_long_program_ends_with_a_table_of_its_nests)
{
    shell_write_file("long.hbl", "size i = 64; a[i] = x[i]; b[i] = a[i]; c[i] = b[i]; repeat 5 { d[i] += c[i] }");
    shell_expect_words(shell_output("hbltile tile long.hbl --cache 4K"), "All nests\n"
                                                                         "                     4 KiB     4 KiB\n"
                                                                         "                     bound   traffic\n"
                                                                         "  a                  1 KiB     1 KiB\n");
    shell_expect_words(shell_output("hbltile bound long.hbl --cache 4K"), "  d, all 5 passes  1.5 KiB\n"
                                                                          "  total (unfused)  4.5 KiB\n");
}

Test(cli_analyses, tile_shows_what_runs_unless_asked_about_ideal_memories)
{
#define CHAIN "hbltile tile 'D[i,l] = A[i,j] * B[j,k] * C[k,l]' i,j,k,l=600 --json"
    json_t *answer = shell_json(CHAIN " --threads 1");
    cr_expect(json_equal(answer, shell_json(CHAIN " --threads 1 --optimized")));
    cr_expect_eq(json_array_size(json_at(answer, "nests")), 2);
    cr_expect(json_is_true(json_at(answer, "nests.0.runs")));

    /* The refined register tile is the one in the loops, whose last runs over the lanes of a vector. */
    json_t *tiles = json_at(answer, "nests.0.tiles"), *loops = json_at(answer, "nests.0.loops"), *loop;
    int64_t tile_points = 1, loop_points = 1, outer_step = 0;
    size_t l;
    for (l = 0; l < json_array_size(json_at(tiles, "along")); l++) {
        tile_points *= json_integer_value(json_array_get(json_at(tiles, "refined.register_tile"), l));
        cr_expect_geq(json_integer_value(json_array_get(json_at(tiles, "dual.cache_block"), l)),
                      json_integer_value(json_array_get(json_at(tiles, "dual.register_tile"), l)));
    }
    json_array_foreach (loops, l, loop)
        if (!json_object_get(loop, "role") && json_integer_at(loop, "step") > 1) {
            loop_points = outer_step * json_integer_at(loop, "step");
            outer_step = json_integer_at(loop, "step");
        }
    cr_expect_eq(tile_points, loop_points);

    const char *const as_written[] = {"--cache 32K", "--dtype i8", "--double-buffer", "--ranks 4", "--tile i=8"};
    for (size_t k = 0; k < sizeof as_written / sizeof *as_written; k++) {
        json_t *nests = json_at(shell_json(arena_format(&shell_arena, CHAIN " %s", as_written[k])), "nests");
        cr_expect(json_array_size(nests) == 1 && !json_object_get(json_array_get(nests, 0), "runs"), "%s",
                  as_written[k]);
    }
    shell_expect_refusal(CHAIN " --cache 32K --threads 1", 2, "without --optimized");
#undef CHAIN
}
