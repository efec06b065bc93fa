#include "base/random.h"
#include "machine/time_fit.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/scratch.h"
#include "tiler/kernel/kernel_choice.h"
#include "tune/calibration.h"
#include "tune/record.h"
#include "tune/tuner.h"

#include <criterion/criterion.h>
#include <glob.h>
#include <math.h>
#include <string.h>

TestSuite(tuning, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 600);

#define MATMUL "size i = 100; size j = 200; size k = 300; C[i,j] = A[i,k] * B[k,j]"

/* The formats' first versions, which every later release must read. */
static const char record_1[] =
    "{\"format\": \"tuning\", \"version\": 1, \"vector_unit\": \"baseline\", \"vector\": \"column\", \"unroll\": 1,\n"
    " \"order\": [\"batch\", \"sum\", \"column\", \"row\"], \"rows_outside\": false, \"looks_ahead\": true,\n"
    " \"batch\": {\"loops\": [], \"chunk\": 1, \"entries\": 1, \"block\": 1, \"packed\": false, \"parts\": 1},\n"
    " \"row\": {\"loops\": [0], \"chunk\": 3, \"entries\": 1, \"block\": 5, \"packed\": true, \"parts\": 1},\n"
    " \"column\": {\"loops\": [1], \"chunk\": 4, \"entries\": 1, \"block\": 7, \"packed\": false, \"parts\": 1},\n"
    " \"sum\": {\"loops\": [2], \"chunk\": 70, \"entries\": 1, \"block\": 1, \"packed\": false, \"parts\": 2}}\n";
static const char record_1_path[] = "cache/tuning/tuning-e6b780be7cd4a9e63100bdd4e949b1a6.json";
static const char calibration_1[] = "{\"format\": \"calibration\", \"version\": 1, \"seconds\": {\"step\": 2.5e-10}}";

static const machine made_up = {.cpu = "made up",
                                .vector = {"baseline", "", 16, 16, false, false},
                                .cores = 2,
                                .cache_count = 2,
                                .caches = {{32 << 10, 64, 8, 1}, {1 << 20, 64, 16, 1}},
                                .memory_bytes = 1 << 30};

static kernel_plan planned(const char *source, const machine *m, int threads)
{
    nest_plan plan;
    const program *p = support_parse(&support_arena, source, DTYPE_F64);
    cr_assert(nest_plan_make(&support_arena, p->body.statements[0].nest, m, threads, kernel_choose, &plan));
    return *plan.kernels[0];
}

static kernel_plan recalled(const char *source, const machine *m, int threads)
{
    kernel_plan k = planned(source, m, threads);
    record_recall(&k);
    return k;
}

static const char *only_file(void)
{
    glob_t found;
    cr_assert(glob("cache/tuning/*", 0, NULL, &found) == 0 && found.gl_pathc == 1);
    const char *path = arena_format(&support_arena, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

static void write_edited(const char *path, const char *content, const char *old, const char *new)
{
    const char *at = strstr(content, old);
    cr_assert(at, "%s", old);
    const char *edited = arena_format(&support_arena, "%.*s%s%s", (int)(at - content), content, new, at + strlen(old));
    support_write_file(path, edited, strlen(edited));
}

Test(tuning, a_record_serves_its_own_kernel_under_any_names)
{
    kernel_plan saved = planned(MATMUL, &made_up, 2), other = planned(MATMUL, &made_up, 1);
    saved.rows_outside = !saved.rows_outside;
    saved.looks_ahead = !saved.looks_ahead;
    cr_assert(record_save(&support_arena, &saved, NULL));
    kernel_plan got = recalled("size a = 100; size b = 200; size c = 300; Z[a,b] = X[a,c] * Y[c,b]", &made_up, 2);
    cr_assert(kernel_plans_equal(&got, &saved));
    got = recalled(MATMUL, &made_up, 1);
    cr_assert(kernel_plans_equal(&got, &other));
}

Test(tuning, the_models_choice_is_kept_for_its_own_weights_and_caches)
{
    kernel_plan chosen = planned(MATMUL, &made_up, 2);
    for (int pass = 0; pass < 2; pass++) {
        kernel_plan k = {.shape = chosen.shape, .machine = &made_up, .lanes = chosen.lanes, .threads = 2};
        record_choose(&k);
        cr_assert(kernel_plans_equal(&k, &chosen) && support_count_files("cache/kernels-1") == 1);
    }
    machine smaller = made_up;
    smaller.caches[1].bytes /= 16;
    kernel_plan k = chosen, wanted = planned(MATMUL, &smaller, 2);
    k.machine = &smaller;
    record_choose(&k);
    cr_assert(kernel_plans_equal(&k, &wanted) && !kernel_plans_equal(&k, &chosen));
}

Test(tuning, a_first_version_record_is_followed)
{
    kernel_plan k = planned(MATMUL, &made_up, 2);
    cr_assert(record_save(&support_arena, &k, NULL));
    cr_assert_str_eq(only_file(), record_1_path, "%s", only_file());
    support_write_file(record_1_path, record_1, strlen(record_1));
    k = recalled(MATMUL, &made_up, 2);
    cr_assert(k.looks_ahead && k.bundles[BUNDLE_ROW].chunk == 3 && k.bundles[BUNDLE_SUM].chunk == 70 &&
              k.grid.parts[BUNDLE_SUM] == 2);
    support_check_executor(support_parse(&support_arena, MATMUL, DTYPE_F64), &made_up,
                           &(plan_options){.threads = 2, .choose = record_choose}, "a recalled plan");
}

Test(tuning, a_damaged_record_is_passed_over)
{
    static const char *const damage[][2] = {
        {"}}", ""},
        {"\"version\": 1", "\"version\": 2"},
        {"\"chunk\": 3", "\"chunk\": 0"},
        {"\"chunk\": 3", "\"chunk\": 9000000000000000000"},
        {"\"chunk\": 4", "\"chunk\": 5"},
        {"\"chunk\": 70", "\"chunk\": -70"},
        {"\"block\": 5", "\"block\": 1000000"},
        {"[1]", "[0]"},
        {"[2]", "[200]"},
        {"\"parts\": 2", "\"parts\": 3"},
        {"\"batch\", \"sum\"", "\"sum\", \"sum\""},
        {"\"vector\": \"column\"", "\"vector\": \"row\""},
        {"\"unroll\": 1", "\"unroll\": 0"},
    };
    kernel_plan chosen = planned(MATMUL, &made_up, 2);
    cr_assert(record_save(&support_arena, &chosen, NULL));
    for (size_t d = 0; d < sizeof damage / sizeof *damage; d++) {
        write_edited(only_file(), record_1, damage[d][0], damage[d][1]);
        kernel_plan got = recalled(MATMUL, &made_up, 2);
        cr_expect(kernel_plans_equal(&got, &chosen), "%s", damage[d][1]);
    }
}

Test(tuning, the_winner_is_remembered_and_right)
{
    machine m = support_machine(NULL);
    const program *p = support_parse(&support_arena, MATMUL "; D[i,j] = E[i,k] * B[k,j]", DTYPE_F64);
    program_plan plan;
    int count;
    tuner_result *results;
    cr_assert(program_plan_make(&support_arena, p, &m, &(plan_options){.threads = 1}, &plan, NULL));
    cr_assert(tuner_run(&support_arena, &plan, 1e-3, &count, &results, NULL));
    cr_assert(count == 1 && results->uses == 2 && results->candidates > 1);
    cr_assert(results->tuned_seconds > 0 && results->tuned_seconds <= results->untuned_seconds);
    cr_assert(strstr(only_file(), "tuning-"));
    support_check_executor(p, &m, &(plan_options){.threads = 1, .choose = record_choose}, "a tuned plan");
}

Test(tuning, a_calibration_is_saved_and_read)
{
    machine m;
    calibration made;
    cr_assert(calibration_machine(&support_arena, &m, NULL) && !m.timing);
    cr_assert(calibration_run(&support_arena, &m, 1, 1e-3, &made, NULL) && made.error <= made.default_error + 1e-6);
    cr_assert(calibration_machine(&support_arena, &m, NULL) && m.timing);
    for (work_kind kind = 0; kind < WORK_KINDS; kind++)
        cr_assert(fabs(m.timing->seconds[kind] / made.model.seconds[kind] - 1) < 1e-5);

    support_write_file(only_file(), calibration_1, strlen(calibration_1));
    cr_assert(calibration_machine(&support_arena, &m, NULL) && m.timing->seconds[WORK_STEP] == 2.5e-10);
    write_edited(only_file(), calibration_1, "2.5e-10", "-1");
    cr_assert(calibration_machine(&support_arena, &m, NULL) && !m.timing);
}

Test(tuning, the_fit_finds_what_samples_show_and_keeps_the_prior_elsewhere)
{
    time_model truth = time_model_default;
    truth.seconds[WORK_STEP] *= 2;
    truth.seconds[WORK_PACK] /= 2;
    time_sample samples[200] = {0};
    uint64_t seed = 0;
    for (int i = 0; i < 200; i++) {
        for (work_kind kind = 0; kind < WORK_THREAD_START; kind++)
            samples[i].done.amount[kind] = pow(random_unit(&seed), 4) / truth.seconds[kind];
        samples[i].seconds = time_model_seconds(&truth, &samples[i].done);
    }
    time_model fitted = time_fit(&time_model_default, 200, samples, 0.001);
    for (work_kind kind = 0; kind < WORK_KINDS; kind++)
        cr_expect(fabs(fitted.seconds[kind] / truth.seconds[kind] - 1) < (kind == WORK_THREAD_START ? 0.15 : 0.01),
                  "%s", work_names[kind]);
}
