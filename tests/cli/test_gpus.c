/* Descriptions of GPUs, and the analyses for them. None of this needs a device. */
#include "cli/shell.h"

#include <criterion/criterion.h>
#include <string.h>

SHELL_SUITE(cli_gpus);

#define PRODUCT MATMUL " i,j,k=4096 --dtype f32"
#define NORM "'u[i] = X[i,j]; Y[i,j] = X[i,j] / u[i]' i=65536 j=768 --dtype f32"

static const char *with_gpu(const char *command, const char *description)
{
    return arena_format(&shell_arena, "hbltile %s --gpu '%s'", command, description);
}

static int64_t capacity(const char *description, int level)
{
    json_t *answer = shell_json(with_gpu("bound " PRODUCT " --json", description));
    return json_integer_at(answer, arena_format(&shell_arena, "nests.0.levels.%d.capacity_bytes", level));
}

Test(cli_gpus, a_level_holds_the_inner_ones_of_the_cores_that_share_it)
{
    cr_expect_eq(capacity("a100", 0), 256 << 10);
    cr_expect_eq(capacity("a100", 1), (256 + 192) << 10);
    cr_expect_eq(capacity("a100", 2), (40 << 20) + 108 * ((256 + 192) << 10));
    cr_expect_eq(capacity("a100,cores=2,l2=1MiB", 2), (1 << 20) + 2 * ((256 + 192) << 10));
}

Test(cli_gpus, blanks_and_capitals_do_not_matter)
{
    cr_expect_eq(capacity(" A100 , cores = 2 , l2 = 1MiB ", 2), capacity("a100,cores=2,l2=1MiB", 2));
}

Test(cli_gpus, a_bad_description_is_refused)
{
    static const char *const cases[][2] = {{"h200", "one of h100, a100, rtx4090"},
                                           {"cores=4,a100", "not 'a100'"},
                                           {"", "one of h100"},
                                           {"warps=4", "no figure 'warps'"},
                                           {"cores=0", "from 1 to 65536"},
                                           {"cores=1.5", "a whole number"},
                                           {"shared=2MiB", "to 1048576"},
                                           {"block-threads=96", "a power of two"},
                                           {"l1=8KiB,shared=9KiB", "shared within l1"}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++)
        shell_expect_refusal(with_gpu("bound " PRODUCT, cases[c][0]), 2, cases[c][1]);
    shell_expect_refusal(with_gpu("bound " PRODUCT " --device cpu", "h100"), 2, "--device cpu");
    shell_expect_refusal(with_gpu("emit " PRODUCT, "h100"), 2, "without --device");
}

/* A can stay in the registers of an H100's 132 cores for all the passes, though in no single core's. */
Test(cli_gpus, a_program_may_keep_its_data_in_all_the_cores)
{
    const char *command = "bound 'size i, j = 2000; repeat 50 { y[i] = A[i,j] * x[j]; s = y[i]^2; x[i] = y[i] / s }; "
                          "output x' --dtype f32 --json";
    const int64_t matrix = INT64_C(4) * 2000 * 2000;
    json_t *answer = shell_json(with_gpu(command, "h100"));
    cr_expect_eq(json_integer_at(answer, "program.levels.0.pooled_bytes"), INT64_C(132) * (256 << 10));
    cr_expect_lt(json_integer_at(answer, "program.levels.0.lower_bound_bytes"), 2 * matrix);
    answer = shell_json(with_gpu(command, "h100,cores=4"));
    cr_expect_gt(json_integer_at(answer, "program.levels.0.lower_bound_bytes"), 40 * matrix);

    answer = shell_json(with_gpu("bound " PRODUCT " --json", "h100"));
    cr_expect_geq(json_integer_at(answer, "program.levels.0.lower_bound_bytes"),
                  json_integer_at(answer, "nests.0.levels.0.lower_bound_bytes"));
}

Test(cli_gpus, a_plan_fits_the_gpu_that_is_described)
{
    static const struct {
        const char *description;
        int64_t threads, shared_bytes, register_bytes;
    } gpus[] = {{"rtx4090", 256, 99 << 10, 256 << 10},
                {"l1=8KiB,core-threads=96", 64, 8 << 10, 256 << 10},
                {"registers=16KiB,shared=48KiB", 256, 48 << 10, 16 << 10},
                {"block-threads=1,core-threads=32,cores=1", 1, 48 << 10, 256 << 10},
                {"l1=4KiB,shared=4KiB,l2=4KiB,f32-lanes=2,hertz=1e6,bandwidth=1e6", 256, 4 << 10, 256 << 10},
                {"cores=65536,core-threads=65536,registers=16MiB,l1=1GiB,hertz=1e12", 256, 227 << 10, 16 << 20}};
    for (size_t g = 0; g < sizeof gpus / sizeof *gpus; g++) {
        json_t *plan =
            json_at(shell_json(with_gpu("tile " PRODUCT " --json", gpus[g].description)), "nests.0.tiles.device");
        const int64_t threads = json_integer_at(plan, "threads"), registers = json_integer_at(plan, "registers");
        const int64_t tile = json_integer_at(plan, "register_tile.0") * json_integer_at(plan, "register_tile.1");
        cr_expect(threads <= gpus[g].threads && json_integer_at(plan, "shared_bytes") <= gpus[g].shared_bytes &&
                      4 * threads * registers <= gpus[g].register_bytes && tile < registers &&
                      threads * tile * json_integer_at(plan, "blocks") >= INT64_C(4096) * 4096,
                  "%s", gpus[g].description);
    }
}

Test(cli_gpus, the_views_speak_of_the_gpu)
{
    const char *text = shell_output(with_gpu("tile " NORM, "a100"));
    shell_expect_words(text, "The a100");
    shell_expect_words(text, "of buffers for each block");
    shell_expect_words(text, "M is that of all of them together");
    shell_output(with_gpu("report " NORM " -o page.html", "a100"));
    shell_expect_words(shell_read_file("page.html"), "the stated figures of the a100");
}

/* In 32 bits, the two offsets would be the same. */
Test(cli_gpus, indices_are_wide_if_a_limit_is)
{
    const char *form =
        "hbltile emit 'size i, j = 64; array A[64,64] pad 0; y[i,j] = A[i+%s,j-64*%s] + B[i,j]' --device cuda";
    cr_expect(strstr(shell_output(arena_format(&shell_arena, form, "1", "0")), "const int thread"));
    cr_expect(
        strstr(shell_output(arena_format(&shell_arena, form, "4294967296", "4294967296")), "const int64_t thread"));
}

/* nvcc fuses a plain product with the next addition. */
Test(cli_gpus, a_scale_is_rounded_before_the_epilogue)
{
    shell_expect_words(shell_output("hbltile emit 'u[i] = 0.1 * X[i,j]; y[i] = u[i] - floor(u[i])' i,j=999 "
                                    "--no-optimize --device cuda | grep 'result.* = '"),
                       "HBL_PRODUCT_f64(");
}
