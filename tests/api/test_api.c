#include <hbltile.h>

#include <criterion/criterion.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

TestSuite(api, .timeout = 120);

static hbltile_program *parse(const char *source, const hbltile_options *options)
{
    hbltile_program *program;
    hbltile_diag diag;
    cr_assert_eq(hbltile_program_parse(&program, source, strlen(source), options, &diag), HBLTILE_OK, "%s",
                 diag.message);
    return program;
}

static hbltile_options *options_with(const char *name, const char *value)
{
    hbltile_options *options;
    cr_assert(!hbltile_options_new(&options, NULL) && !hbltile_options_set(options, name, value, NULL));
    return options;
}

Test(api, a_failure_gives_a_status_a_place_and_no_result)
{
    const char *source = "size i = 4\ny[i] = x[i] $";
    hbltile_diag diag;
    hbltile_program *program = (hbltile_program *)&diag;
    cr_expect_eq(hbltile_program_parse(&program, source, strlen(source), NULL, &diag), HBLTILE_INVALID);
    cr_expect(!program && diag.status == HBLTILE_INVALID && diag.line == 2 && diag.column == 13);
    cr_expect_eq(hbltile_program_parse(&program, source, strlen(source), NULL, NULL), HBLTILE_INVALID);
    cr_assert_eq(hbltile_program_parse(&program, source, strlen(source) - 1, NULL, NULL), HBLTILE_OK);

    hbltile_options *options = options_with("cache", "8");
    char *json = diag.message;
    cr_expect_neq(hbltile_tile(&json, program, options, &diag), HBLTILE_OK);
    cr_expect(!json && diag.line == 2);
    hbltile_options_free(options);
    hbltile_program_free(program);
}

Test(api, a_refused_option_changes_nothing)
{
    hbltile_options *options = options_with("cache", "1K");
    cr_expect_eq(hbltile_options_set(options, "cache", "2K,many", NULL), HBLTILE_INVALID);
    cr_expect_eq(hbltile_options_set(options, "colour", "red", NULL), HBLTILE_INVALID);
    cr_expect_eq(hbltile_options_set(options, "explain", "yes", NULL), HBLTILE_INVALID);
    cr_expect_eq(hbltile_options_set_shape(options, "x", 1, (const int64_t[]){-1}, NULL), HBLTILE_INVALID);
    hbltile_program *program = parse("size i = 4; y[i] = x[i]", options);
    char *json;
    cr_assert_eq(hbltile_bound(&json, program, options, NULL), HBLTILE_OK);
    cr_expect_not_null(strstr(json, "\"capacity_bytes\": 1024, \"lower_bound_bytes\": 64,"), "%s", json);
    hbltile_free(json);
    hbltile_program_free(program);
    hbltile_options_free(options);
}

Test(api, a_program_describes_its_arrays_and_outlives_its_options)
{
    hbltile_options *options = options_with("dtype", "f32");
    cr_assert(!hbltile_options_set_shape(options, "x", 1, (const int64_t[]){5}, NULL) &&
              !hbltile_options_set_size(options, "i", "2", NULL) && !hbltile_options_set_size(options, "i", "3", NULL));
    hbltile_program *program = parse("y[i] += A[i,j] * x[j]", options);
    hbltile_options_free(options);
    const hbltile_array *matrix = hbltile_program_input(program, 0), *sum = hbltile_program_input(program, 2);
    cr_expect(strcmp(matrix->name, "A") == 0 && strcmp(matrix->dtype, "f32") == 0 && !matrix->optional);
    cr_expect(matrix->rank == 2 && matrix->shape[0] == 3 && matrix->shape[1] == 5 && matrix->bytes == 60);
    cr_expect(strcmp(sum->name, "y") == 0 && sum->optional);
    cr_expect_str_eq(hbltile_program_output(program, 0)->name, "y");
    cr_expect(!hbltile_program_input(program, 3) && !hbltile_program_input(program, -1) &&
              !hbltile_program_output(program, 1));
    hbltile_program_free(program);
}

Test(api, a_kernel_runs_many_times_on_the_callers_buffers)
{
    hbltile_program *program = parse("size i, j = 2; y[i] += A[i,j] * x[j]", NULL);
    hbltile_kernel *kernel;
    cr_assert_eq(hbltile_kernel_compile(&kernel, program, NULL, NULL), HBLTILE_OK);
    cr_expect_eq(hbltile_kernel_flops(kernel), 8);
    const double matrix[] = {1, 2, 3, 4}, x[] = {1, 1};
    double y[] = {NAN, NAN};
    cr_assert_eq(hbltile_kernel_run(kernel, (const void *[]){matrix, x, NULL}, (void *[]){y}, NULL), HBLTILE_OK);
    cr_assert_eq(hbltile_kernel_run(kernel, (const void *[]){matrix, x, y}, (void *[]){y}, NULL), HBLTILE_OK);
    cr_expect(y[0] == 6 && y[1] == 14);
    cr_expect_eq(hbltile_kernel_run(kernel, (const void *[]){matrix, NULL, y}, (void *[]){y}, NULL), HBLTILE_INVALID);
    cr_expect_eq(hbltile_kernel_run(kernel, (const void *[]){matrix, x, y}, (void *[]){NULL}, NULL), HBLTILE_INVALID);
    hbltile_kernel_free(kernel);
    hbltile_program_free(program);
}

static hbltile_status check_sum(const double x[4], double sum)
{
    hbltile_program *program = parse("size i = 4; s = x[i]", NULL);
    const hbltile_status status = hbltile_check(NULL, program, (const void *[]){x}, (void *[]){&sum}, NULL, NULL);
    hbltile_program_free(program);
    return status;
}

Test(api, the_check_allows_rounding_and_nothing_else)
{
    const double plain[] = {1, 2, 3, 4}, cancelling[] = {1e16, 1, -1e16, 1}, broken[] = {1, NAN, 3, 4};
    cr_expect_eq(check_sum(plain, nextafter(10, 11)), HBLTILE_OK);
    cr_expect_eq(check_sum(plain, 10 + 1e-10), HBLTILE_MISMATCH);
    cr_expect_eq(check_sum(plain, NAN), HBLTILE_MISMATCH);
    cr_expect_eq(check_sum(cancelling, 0), HBLTILE_OK);
    cr_expect_eq(check_sum(cancelling, 2), HBLTILE_OK);
    cr_expect_eq(check_sum(cancelling, 1e4), HBLTILE_MISMATCH);
    cr_expect_eq(check_sum(broken, NAN), HBLTILE_OK);
    cr_expect_eq(check_sum(broken, 8), HBLTILE_MISMATCH);
}

Test(api, a_check_that_cannot_fit_in_memory_is_refused_before_it_reads)
{
    hbltile_program *program = parse("size i = 1000000000000000; y[i] = value(i)", NULL);
    hbltile_diag diag;
    double y = 0;
    cr_expect_eq(hbltile_check(NULL, program, NULL, (void *[]){&y}, NULL, &diag), HBLTILE_NO_MEMORY);
    cr_expect_not_null(strstr(diag.message, "GiB"), "%s", diag.message);
    hbltile_program_free(program);
}

Test(api, random_data_depends_on_the_seed_and_the_name)
{
    hbltile_program *program = parse("size i = 3; s = x[i] * y[i]", NULL);
    const hbltile_array *x = hbltile_program_input(program, 0), *y = hbltile_program_input(program, 1);
    double first[3], again[3], renamed[3], reseeded[3];
    cr_assert(!hbltile_buffer_randomize(first, x, 1, NULL) && !hbltile_buffer_randomize(again, x, 1, NULL) &&
              !hbltile_buffer_randomize(renamed, y, 1, NULL) && !hbltile_buffer_randomize(reseeded, x, 2, NULL));
    for (int i = 0; i < 3; i++)
        cr_expect(first[i] > 0 && first[i] <= 1 && first[i] == again[i] && first[i] != renamed[i] &&
                  first[i] != reseeded[i]);
    hbltile_program_free(program);
}

typedef struct {
    const hbltile_program *program;
    const hbltile_options *options;
    char *json;
} tiling;

static void *tile(void *context)
{
    tiling *job = context;
    hbltile_tile(&job->json, job->program, job->options, NULL);
    return NULL;
}

Test(api, threads_share_a_program_and_get_one_answer)
{
    enum { THREADS = 4 };
    hbltile_options *options = options_with("cache", "2K");
    hbltile_program *program = parse("size i, j, k = 50; C[i+k,j] += A[i,k] * B[k,j]", NULL);
    tiling jobs[THREADS];
    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; t++) {
        jobs[t] = (tiling){program, options, NULL};
        cr_assert_eq(pthread_create(&threads[t], NULL, tile, &jobs[t]), 0);
    }
    for (int t = 0; t < THREADS; t++) {
        pthread_join(threads[t], NULL);
        cr_assert(jobs[t].json && strcmp(jobs[t].json, jobs[0].json) == 0);
    }
    for (int t = 0; t < THREADS; t++)
        hbltile_free(jobs[t].json);
    hbltile_program_free(program);
    hbltile_options_free(options);
}

Test(api, strided_buffers_give_what_dense_ones_do)
{
    enum { I = 3, J = 70, K = 37, ROW = K + 2 };
    hbltile_program *program = parse("size i = 3; size j = 70; size k = 37; y[i,j,k] = x[i,j,k] + b[j,k]", NULL);
    hbltile_kernel *kernel;
    cr_assert_eq(hbltile_kernel_compile(&kernel, program, NULL, NULL), HBLTILE_OK);
    static double transposed[K][J][I], row[K], padded[I][J][ROW];
    for (int at = 0; at < I * J * K; at++)
        transposed[at % K][at / K % J][at / K / J] = at;
    for (int k = 0; k < K; k++)
        row[k] = k / 64.0;
    const int64_t one = sizeof(double), broadcast[] = {0, -one}, turned[] = {one, one * I, one * I * J};
    const int64_t *input_strides[] = {broadcast, turned}, spaced[] = {one * J * ROW, one * ROW, one};
    const void *inputs[] = {&row[K - 1], transposed};
    cr_assert_eq(hbltile_kernel_run_strided(kernel, inputs, input_strides, (void *[]){padded},
                                            (const int64_t *[]){spaced}, NULL),
                 HBLTILE_OK);
    for (int at = 0; at < I * J * ROW; at++) {
        const int line = at / ROW, k = at % ROW;
        cr_assert_eq(padded[line / J][line % J][k], k < K ? line * K + k + row[K - 1 - k] : 0);
    }
    const int64_t overlapping[] = {one * J * ROW, one * (K - 1), one};
    cr_expect_eq(hbltile_kernel_run_strided(kernel, inputs, input_strides, (void *[]){padded},
                                            (const int64_t *[]){overlapping}, NULL),
                 HBLTILE_INVALID);
    hbltile_kernel_free(kernel);
    hbltile_program_free(program);
}

static void note_progress(void *context, double done)
{
    double *last = context;
    cr_expect(done > *last && done <= 1);
    *last = done;
}

Test(api, a_long_run_reports_its_progress)
{
    double last = 0;
    for (int outer = 1; last == 0; outer *= 2) { /* until it takes long enough */
        const int passes = 4000 * outer;
        char source[160];
        snprintf(source, sizeof source,
                 "size i, j = 30; x = 0; repeat %d { x += 1; A[i,j] = x * (value(i) == value(j)); B = inverse(A); x = "
                 "1 / B[0,0] }; output x",
                 passes);
        hbltile_program *program = parse(source, NULL);
        hbltile_kernel *kernel;
        double x = 0;
        cr_assert_eq(hbltile_kernel_compile(&kernel, program, NULL, NULL), HBLTILE_OK);
        hbltile_kernel_set_progress(kernel, note_progress, &last);
        cr_assert(!hbltile_kernel_run(kernel, NULL, (void *[]){&x}, NULL) && fabs(x - passes) < 0.5 && outer < 1000);
        hbltile_kernel_free(kernel);
        hbltile_program_free(program);
    }
}

enum { BOUND_ROWS = 70, BOUND_TERMS = 300 };

static void expect_bound_product(hbltile_kernel *kernel, const double *weights, const double *x)
{
    double y[BOUND_ROWS];
    cr_assert_eq(hbltile_kernel_run(kernel, (const void *[]){NULL, x}, (void *[]){y}, NULL), HBLTILE_OK);
    for (int i = 0; i < BOUND_ROWS; i++) {
        double wanted = 0;
        for (int j = 0; j < BOUND_TERMS; j++)
            wanted += fabs(weights[i * BOUND_TERMS + j]) * x[j];
        cr_assert_eq(y[i], wanted, "row %d", i);
    }
}

Test(api, what_is_derived_from_constants_lasts_as_long_as_a_kernel_is_bound_to_them)
{
    static double weights[BOUND_ROWS * BOUND_TERMS], x[BOUND_TERMS];
    for (int k = 0; k < BOUND_ROWS * BOUND_TERMS; k++)
        weights[k] = x[k % BOUND_TERMS] = k % 13 - 6;
    hbltile_options *options = options_with("compile", "never");
    hbltile_program *program = parse("size i = 70; size j = 300; V[i,j] = abs(W[i,j]); y[i] = V[i,j] * x[j]", NULL);
    const void *const constants[] = {weights, NULL};

    hbltile_kernel *first, *second;
    cr_assert_eq(hbltile_kernel_bind(&first, program, constants, options, NULL), HBLTILE_OK);
    cr_assert_eq(hbltile_kernel_bind(&second, program, constants, options, NULL), HBLTILE_OK);
    expect_bound_product(first, weights, x);
    hbltile_kernel_free(first);
    expect_bound_product(second, weights, x);
    cr_expect_eq(hbltile_kernel_run(second, (const void *[]){NULL, NULL}, (void *[]){x}, NULL), HBLTILE_INVALID);
    hbltile_kernel_free(second);

    /* The same address, with other contents. */
    for (int k = 0; k < BOUND_ROWS * BOUND_TERMS; k++)
        weights[k] = k % 7;
    cr_assert_eq(hbltile_kernel_bind(&first, program, constants, options, NULL), HBLTILE_OK);
    expect_bound_product(first, weights, x);
    hbltile_kernel_free(first);
    hbltile_program_free(program);
    hbltile_options_free(options);
}

Test(api, a_constant_subscript_outside_its_axis_fails_each_run)
{
    hbltile_program *program = parse("size n = 2; array T[3]; y[n] = T[ids[n]] * x[n]", NULL);
    const void *const constants[] = {(const double[]){1, 2, 3}, (const int64_t[]){0, 3}, NULL};
    hbltile_kernel *kernel;
    hbltile_diag diag;
    cr_assert_eq(hbltile_kernel_bind(&kernel, program, constants, NULL, &diag), HBLTILE_OK);
    const void *const inputs[] = {NULL, NULL, (const double[]){1, 1}};
    cr_expect_eq(hbltile_kernel_run(kernel, inputs, (void *[]){(double[2]){0}}, &diag), HBLTILE_INVALID);
    cr_expect_not_null(strstr(diag.message, "ids[1] is 3"), "%s", diag.message);
    hbltile_kernel_free(kernel);
    hbltile_program_free(program);
}
