/* The kernels that are built with the library, against the reference. HBLTILE_TEST_SEEDS asks for more seeds. */
#include "base/random.h"
#include "base/text.h"
#include "exec/built_in/contraction.h"
#include "hbltile.h"
#include "loopnest/operations.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/random_program.h"
#include "support/scratch.h"

#include <complex.h>
#include <criterion/criterion.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(built_in, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 600);

enum { MAX_LETTERS = 9, POINTS = 1 << 16, COMPLEX_KINDS = 4 };
enum { IN_RESULT = 1, IN_FIRST = 2, IN_SECOND = 4, IN_ALL = 7 };

/* The letters whose uses have this bit, in a random order but for `last`. A read may skip elements, or run backwards.
 */
static const char *subscripts(arena *a, const int *uses, const int64_t *extents, int count, int bit, int last,
                              uint64_t *seed)
{
    int order[MAX_LETTERS], listed = 0;
    for (int l = 0; l < count; l++) {
        if (!(uses[l] & bit) || l == last)
            continue;
        const int at = (int)random_between(seed, 0, listed);
        order[listed] = at < listed ? order[at] : l;
        order[at] = l;
        listed++;
    }
    if (last >= 0 && (uses[last] & bit))
        order[listed++] = last;

    text list = {.arena = a};
    for (int k = 0; k < listed; k++) {
        const int l = order[k], twist = bit == IN_RESULT ? 2 : (int)random_between(seed, 0, 19);
        text_add(&list, "%s", k ? "," : "[");
        if (twist == 0)
            text_add(&list, "%d-", (int)extents[l]);
        text_add(&list, twist == 1 ? "2*%c+1" : "%c", 'a' + l);
    }
    text_add(&list, "%s", listed ? "]" : "");
    return text_string(&list);
}

static const char *random_statement(arena *a, uint64_t seed)
{
    static const int uses_of_a_product[] = {IN_RESULT | IN_FIRST, IN_RESULT | IN_SECOND, IN_FIRST | IN_SECOND, IN_ALL};
    const int count = (int)random_between(&seed, 1, seed % 8 ? 4 : MAX_LETTERS),
              form = (int)random_between(&seed, 0, 5);
    int uses[MAX_LETTERS];
    int64_t extents[MAX_LETTERS];
    text source = {.arena = a};
    double room = POINTS;
    for (int l = 0; l < count; l++) {
        const double side = pow(room, 1.0 / (count - l)) * (l < count - 1 ? exp2(3 * random_unit(&seed) - 1.5) : 1);
        extents[l] = (int64_t)fmax(side, 2) + random_between(&seed, 0, 1);
        room /= (double)extents[l];
        text_add(&source, "size %c = %d; ", 'a' + l, (int)extents[l]);
        uses[l] = uses_of_a_product[l < 3 && form > 3 ? l : random_between(&seed, 0, 3)];
        if (form < 2) /* one read, or a sum of two */
            uses[l] = form == 0 && random_between(&seed, 0, 2) == 0 ? IN_FIRST : IN_ALL;
    }

    const int last = (int)random_between(&seed, -count, count - 1);
    const char *result = subscripts(a, uses, extents, count, IN_RESULT, last, &seed);
    const char *first = subscripts(a, uses, extents, count, IN_FIRST, last, &seed);
    const char *second = subscripts(a, uses, extents, count, IN_SECOND, last, &seed);
    text_add(&source, "C%s %s ", result, random_between(&seed, 0, 3) ? "=" : "+=");
    if (form == 0)
        text_add(&source, "-1.5 * A%s", first);
    else
        text_add(&source, "A%s %c B%s", first, form == 1 ? "+-"[seed % 2] : '*', second);
    return text_string(&source);
}

/* Gives a bit for each kind that the plan calls, and one more for plain loops. 0 if it runs otherwise. */
static unsigned check_source(const char *source, dtype type, const machine *m, int threads)
{
    arena a = {0};
    const program *p = support_parse(&a, source, type);
    const built_in_plan *plan = built_in_plan_of_nest(&a, p->body.statements[0].nest, m, &(output_start){0});
    unsigned kinds = 0;
    for (int number = 0; plan && number < plan->call_count; number++)
        kinds |= 1U << (plan->calls[number].kind ? plan->calls[number].kind - built_in_kinds : BUILT_IN_KINDS);
    if (plan)
        support_check_executor(p, m, &(plan_options){.threads = threads, .compile = COMPILE_NEVER},
                               arena_format(&a, "kinds %x, %s, --dtype %s --threads %d '%s'", kinds, m->vector.name,
                                            dtype_name(type), threads, source));
    arena_free(&a);
    return kinds;
}

static void check_target(const char *target)
{
    const machine m = support_machine(target);
    const seed_range seeds = support_seeds(150);
    unsigned used = 0;
    int covered = 0;
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        const char *source = random_statement(&support_arena, seed + (uint64_t)m.vector.bytes * 1000003);
        const unsigned kinds = check_source(source, seed % 2 ? DTYPE_F32 : DTYPE_F64, &m, 1 + (int)(seed % 3));
        covered += kinds != 0;
        used |= kinds;
    }
    cr_expect_geq(__builtin_popcount(used), BUILT_IN_KINDS - COMPLEX_KINDS - 3, "only the kinds %x ran", used);
    cr_expect_gt(covered, (int)(seeds.end - seeds.first) * 3 / 4);
}

Test(built_in, avx512)
{
    check_target("avx512");
}

Test(built_in, avx2)
{
    check_target("avx2");
}

Test(built_in, baseline)
{
    check_target("baseline");
}

Test(built_in, several_blocks_and_more_loops_than_a_kernel_has)
{
    static const char *const sources[] = {
        "size i = 1030; size j = 9; size k = 330; C[i,j] = A[k,i] * B[k,j]",
        "size i = 3100; size j = 40; size k = 9; size l = 50; C[i,j] = A[k,i,l] * B[l,j,k]",
        "size i = 13; size j = 7000; size k = 6; C[i,j] += A[i,k] * B[k,j]",
        "size i = 19; size j = 430; size k = 330; C[i,j] = -A[i,k] * B[j,k]",
        "size a,b,c,d,e,f,g,h = 4; C[a,b,c,d,e,f,g,h] = A[h,g,f,e,d,c,b,a]",
        "size a,b,c,d,e = 5; size i,j = 9; C[i,j] += A[a,b,c,d,e,i] * B[e,d,c,b,a,j]",
        "size a,b,c,d = 5; size i,j,k = 7; C[a,b,c,d,i,j] = A[d,c,b,a,i,k] * B[b,d,a,c,k,j]",
        "size p = 90; size r = 5; size k = 20; Y[p,k] = X[p+r] * W[r,k]",
        "size i = 200000; s = x[i]^2"};
    const machine m = support_machine(NULL);
    for (size_t k = 0; k < sizeof sources / sizeof *sources; k++)
        cr_expect_neq(check_source(sources[k], k % 2 ? DTYPE_F32 : DTYPE_F64, &m, 4), 0, "%s", sources[k]);
}

/* One chain of additions would lose about a thousandth. */
Test(built_in, long_float_sums_keep_their_digits)
{
    enum { ROWS = 200000, COLUMNS = 20 };
    const machine m = support_machine(NULL);
    const program *p = support_parse(&support_arena, "size i = 200000; size j = 20; s[j] = A[i,j]", DTYPE_F32);
    const built_in_plan *plan =
        built_in_plan_of_nest(&support_arena, p->body.statements[0].nest, &m, &(output_start){0});
    cr_assert(plan && plan->calls[0].slab_extent);

    float *terms = ARENA_NEW(&support_arena, float, ROWS *COLUMNS), sums[COLUMNS];
    for (int e = 0; e < ROWS * COLUMNS; e++)
        terms[e] = 0.1F;
    for (int threads = 1; threads < 4; threads++) {
        char *workspace = buffer_alloc(built_in_workspace_bytes(plan, threads));
        memset(sums, 0xff, sizeof sums);
        built_in_run(plan, (void *const[]){sums, terms}, workspace, threads);
        free(workspace);
        for (int j = 0; j < COLUMNS; j++)
            cr_expect_float_eq(sums[j], 0.1 * ROWS, 3e-6 * 0.1 * ROWS);
    }
}

Test(built_in, a_map_with_two_roundings_is_not_regrouped)
{
    const machine m = support_machine(NULL);
    cr_expect_eq(check_source("size i = 5000; C[i] = 3 * A[i] * B[i]", DTYPE_F64, &m, 1), 0);
    cr_expect_eq(check_source("size i = 5000; C[i] = 1e300 * (1e300 * A[i])", DTYPE_F64, &m, 1), 0);
}

static bool runs_in_strips(const program *p, const machine *m)
{
    const built_in_plan *plan =
        built_in_plan_of_nest(&support_arena, p->body.statements[0].nest, m, &(output_start){0});
    return plan && plan->strips;
}

/* Each operation, on all pairs of hostile numbers. */
static void check_operations(const machine *m, dtype type)
{
    static const double numbers[] = {0,  -0.0,  1,     -1,     0.5,      -2.5,      3.3,
                                     90, -1e30, 1e-40, 1e-310, INFINITY, -INFINITY, NAN};
    enum { COUNT = sizeof numbers / sizeof *numbers };
    const char *bodies[EXPR_KIND_COUNT + 8] = {
        "x[j]^1", "x[j]^-7", "x[j]^2.5", "x[j]^-0.5 * y[i]", "-x[j] + value(i-j)", "y[i] / 3"};
    int count = 6;
    for (expr_kind kind = EXPR_ABS; kind < EXPR_CONJ; kind++)
        bodies[count++] = arena_format(&support_arena,
                                       expr_operand_count(kind) == 1 ? "%s(x[j] * y[i])"
                                       : expr_has(kind, OP_FUNCTION) ? "%s(x[j], y[i])"
                                                                     : "2 * (x[j] %s y[i]) + 1",
                                       expr_spelling(kind));

    for (int k = 0; k < count; k++) {
        const char *source = arena_format(&support_arena, "size i, j = %d; C[i,j] = %s", COUNT, bodies[k]);
        const program *p = support_parse(&support_arena, source, type);
        const nest *n = p->body.statements[0].nest;
        const built_in_plan *plan = built_in_plan_of_nest(&support_arena, n, m, &(output_start){0});
        cr_assert(plan && plan->strips, "%s", source);

        void *given = ARENA_NEW(&support_arena, double, COUNT);
        for (int e = 0; e < COUNT; e++)
            buffer_set(type, given, e, numbers[e]);
        void *got = ARENA_NEW(&support_arena, double, COUNT *COUNT),
             *workspace = buffer_alloc(built_in_workspace_bytes(plan, 1));
        built_in_run(plan, (void *const[]){got, given, given}, workspace, 1);
        free(workspace);
        const void *wanted = support_evaluate(&support_arena, p, (void *const[]){given, given})[0];
        for (int e = 0; e < COUNT * COUNT; e++) {
            const double x = buffer_get(type, got, e), y = buffer_get(type, wanted, e);
            cr_assert(isnan(x) ? isnan(y) : x == y && !signbit(x) == !signbit(y), "%s at %d: %a, not %a", source, e, x,
                      y);
        }
    }
}

static void check_strips(const char *target)
{
    static const char *const sources[] = {
        "size i = 37; size j = 2100; m[i] max= abs(A[i,j] - b[j])",
        "size i = 37; size j = 2100; m[j] min= A[i,j] / c[i]",
        "size i = 3; size j = 40; size k = 50; m[j] *= 1 + A[i,j,k] / 99",
        "size i = 50000; s += exp(x[i]) * y[2*i+1]",
        "size i = 300; size j = 3; array A[i,j] f16; array n[i] i32; C[j,2*i] = A[299-i,j] * x[j] + n[i]",
        "size i = 700; size j = 90; array C[i,j] f32; array A[j,i] f64; C[i,j] += tanh(A[j,i])"};
    const machine m = support_machine(target);
    check_operations(&m, DTYPE_F32);
    check_operations(&m, DTYPE_F64);
    for (size_t k = 0; k < 2 * (sizeof sources / sizeof *sources); k++) {
        const program *p = support_parse(&support_arena, sources[k / 2], k % 2 ? DTYPE_F32 : DTYPE_F64);
        cr_assert(runs_in_strips(p, &m), "%s", sources[k / 2]);
        support_check_executor(p, &m, &(plan_options){.threads = 3, .compile = COMPILE_NEVER}, sources[k / 2]);
    }

    const seed_range seeds = support_seeds(150);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        const random_case c = support_random_nest(&support_arena, seed, POINTS);
        if (runs_in_strips(c.program, &m))
            support_check_executor(c.program, &m,
                                   &(plan_options){.threads = 1 + (int)(seed % 3), .compile = COMPILE_NEVER},
                                   c.description);
    }
}

Test(built_in, strips_avx512)
{
    check_strips("avx512");
}

Test(built_in, strips_avx2)
{
    check_strips("avx2");
}

Test(built_in, strips_baseline)
{
    check_strips("baseline");
}

Test(built_in, a_contraction_orders_real_and_complex_operands)
{
    double matrix[] = {1, 2, 3, 4, 5, 6}, x[] = {1, 1, 0, 2, -1, 0}, weights[] = {2, 0, 0, 1}, y[4];
    hbltile_contraction *c;
    cr_assert_eq(hbltile_contraction_plan(&c, "dzzz", (int[]){2, 1, 1, 1}, (int[]){0, 1, 1, 0, 0},
                                          (int64_t[]){2, 3, 24, 8, 3, 16, 2, 16, 2, 16}, NULL),
                 HBLTILE_OK);
    cr_expect_eq(hbltile_contraction_run(c, (void *[]){matrix, x, weights, y}, NULL), HBLTILE_OK);
    cr_expect_arr_eq(y, ((double[]){-4, 10, -14, -2}), sizeof y);
    cr_expect_eq(hbltile_contraction_run(c, (void *[]){matrix, NULL, weights, y}, NULL), HBLTILE_INVALID);
    hbltile_contraction_free(c);
    hbltile_contraction_release();
}

/* Complex, with its axes in the order of `letters`, and sometimes with gaps. Its numbers are small and whole. */
static strided_tensor random_tensor(arena *a, const char *letters, const int64_t *extents, dtype type, void **data,
                                    uint64_t *seed)
{
    const int rank = (int)strlen(letters);
    strided_tensor t = {.rank = rank + 1, .axes = ARENA_NEW(a, tensor_axis, rank + 1)};
    int64_t stride = 2;
    t.axes[rank] = (tensor_axis){'z' - 'a', 1};
    for (int axis = rank - 1; axis >= 0; axis--) {
        stride += random_between(seed, 0, 7) ? 0 : random_between(seed, 1, 2);
        t.axes[axis] = (tensor_axis){letters[axis] - 'a', stride};
        stride *= extents[letters[axis] - 'a'];
    }
    *data = ARENA_NEW(a, char, stride *dtype_bytes(type));
    for (int64_t e = 0; e < stride; e++)
        buffer_set(type, *data, e, (double)random_between(seed, -3, 3));
    return t;
}

static double complex number_at(const strided_tensor *t, dtype type, const void *data, const int64_t *point)
{
    int64_t at = 0;
    for (int axis = 0; axis < t->rank - 1; axis++)
        at += t->axes[axis].stride * point[t->axes[axis].index];
    return buffer_get(type, data, at) + I * buffer_get(type, data, at + 1);
}

/* The sum's letters are k and l. Gives a bit for each kind that folds and has run. */
static unsigned check_complex_product(const machine *m, uint64_t seed)
{
    static const char *const forms[][3] = {{"ik", "kj", "ij"},     {"ik", "jk", "ij"},     {"ki", "kj", "ij"},
                                           {"bik", "bkj", "bij"},  {"kil", "lbkj", "ibj"}, {"ikb", "jkb", "ijb"},
                                           {"ilk", "jlbk", "jib"}, {"ij", "ji", "ij"},     {"ibj", "b", "jbi"},
                                           {"kji", "k", "ij"},     {"ibk", "bk", "bi"}};
    const char *const *form = forms[seed % (sizeof forms / sizeof *forms)];
    const dtype type = random_between(&seed, 0, 1) ? DTYPE_F32 : DTYPE_F64;
    const int threads = (int)random_between(&seed, 1, 3);
    int64_t extents['z' - 'a' + 1], point['z' - 'a' + 1];
    for (int l = 'a'; l <= 'z'; l++) {
        const bool is_used = strchr(form[0], l) || strchr(form[1], l);
        extents[l - 'a'] = !is_used ? 1 : (int64_t)exp2(1 + random_unit(&seed) * (l == 'b' || l == 'l' ? 2.5 : 7.9));
    }
    extents['z' - 'a'] = 2;

    arena a = {0};
    void *arrays[3];
    strided_tensor tensors[3];
    for (int k = 0; k < 3; k++) {
        tensors[k] = random_tensor(&a, form[k], extents, type, &arrays[k], &seed);
        tensors[k].place.array = k;
    }
    built_in_plan plan = {.unit = m->vector, .run_team = team_run};
    cr_assert(contraction_plan(&a, &a, &(strided_contraction){type, 'z' - 'a', extents, 2, tensors}, &plan));
    char *workspace = buffer_alloc(built_in_workspace_bytes(&plan, threads));
    built_in_run(&plan, arrays, workspace, threads);
    free(workspace);

    for (int sample = 0; sample < 100; sample++) {
        for (int l = 0; l < 'z' - 'a'; l++) /* half of them are at an edge */
            point[l] = min64(random_between(&seed, 0, extents[l] * (1 + sample % 2)), extents[l] - 1);
        double complex sum = 0;
        for (int64_t term = 0; term < extents['k' - 'a'] * extents['l' - 'a']; term++) {
            point['k' - 'a'] = term % extents['k' - 'a'];
            point['l' - 'a'] = term / extents['k' - 'a'];
            sum += number_at(&tensors[0], type, arrays[0], point) * number_at(&tensors[1], type, arrays[1], point);
        }
        cr_assert(sum == number_at(&tensors[2], type, arrays[2], point), "%s,%s on %s", form[0], form[1],
                  m->vector.name);
    }

    unsigned kinds = 0;
    for (const product_call *call = plan.calls; call < plan.calls + plan.call_count; call++)
        kinds |= call->kind && call->kind->folds ? 1U << (call->kind - built_in_kinds) : 0;
    arena_free(&a);
    return kinds;
}

static void check_complex_products(const char *target)
{
    const machine m = support_machine(target);
    const seed_range seeds = support_seeds(165);
    unsigned used = 0;
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++)
        used |= check_complex_product(&m, seed);
    cr_expect_geq(__builtin_popcount(used), COMPLEX_KINDS - 1, "only the kinds %x ran", used);
}

Test(built_in, complex_avx512)
{
    check_complex_products("avx512");
}

Test(built_in, complex_avx2)
{
    check_complex_products("avx2");
}

Test(built_in, complex_baseline)
{
    check_complex_products("baseline");
}

enum { MOST_PARTS = 5 };

static void count_part(const void *context, int part)
{
    (*(int *const *)context)[part]++;
}

/* Gives NULL if each part of each run has run once. Now and then the team falls asleep. */
static void *run_many_teams(void *failure)
{
    for (int run = 0; run < 300; run++) {
        const int parts = 2 + run % (MOST_PARTS - 1);
        int counts[MOST_PARTS] = {0};
        team_run(count_part, (const void *)&(int *){counts}, parts);
        for (int part = 0; part < MOST_PARTS; part++)
            if (counts[part] != (part < parts))
                return failure;
        if (run % 30 == 0)
            usleep((useconds_t)(2e6 * TEAM_SECONDS_AWAKE));
    }
    return NULL;
}

Test(built_in, a_team_runs_each_part_once_for_callers_that_compete)
{
    pthread_t other;
    void *failure = &other;
    cr_assert_eq(pthread_create(&other, NULL, run_many_teams, failure), 0);
    cr_expect_null(run_many_teams(failure));
    pthread_join(other, &failure);
    cr_expect_null(failure);
}

static void meet(const void *context, int part)
{
    (void)part;
    pthread_barrier_wait(*(pthread_barrier_t *const *)context);
}

/* The parts end only if they run at once. */
static void run_parts_that_meet(void)
{
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, MOST_PARTS);
    team_run(meet, (const void *)&(pthread_barrier_t *){&barrier}, MOST_PARTS);
    pthread_barrier_destroy(&barrier);
}

Test(built_in, a_team_wakes_from_its_sleep_and_starts_anew_after_a_fork, .timeout = 60)
{
    run_parts_that_meet();
    usleep((useconds_t)(20e6 * TEAM_SECONDS_AWAKE));
    run_parts_that_meet();

    const pid_t child = fork();
    if (!child) {
        alarm(50);
        run_parts_that_meet();
        _exit(0);
    }
    int status;
    cr_expect(waitpid(child, &status, 0) == child && status == 0);
}

typedef struct {
    pthread_barrier_t barrier;
    pthread_t threads[MOST_PARTS];
    int roundings[MOST_PARTS];
    sigset_t blocked[MOST_PARTS];
} census;

static void answer_census(const void *context, int part)
{
    census *c = *(census *const *)context;
    c->threads[part] = pthread_self();
    c->roundings[part] = fegetround();
    pthread_sigmask(SIG_BLOCK, NULL, &c->blocked[part]);
    pthread_barrier_wait(&c->barrier);
}

static void take_census(team_runner *run, census *c)
{
    pthread_barrier_init(&c->barrier, NULL, MOST_PARTS);
    run(answer_census, (const void *)&c, MOST_PARTS);
    pthread_barrier_destroy(&c->barrier);
}

Test(built_in, parts_round_as_their_caller_does_and_report_faults, .timeout = 60)
{
    team_runner *const runners[] = {team_run_in_openmp, team_run};
    const int roundings[] = {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST};
    census c;
    for (int run = 0; run < 6; run++) {
        fesetround(roundings[run % 3]);
        take_census(runners[run / 3], &c);
        for (int part = 0; part < MOST_PARTS; part++) {
            cr_expect_eq(c.roundings[part], roundings[run % 3]);
            cr_expect(!sigismember(&c.blocked[part], SIGBUS) && !sigismember(&c.blocked[part], SIGSEGV));
        }
    }
    cr_expect(sigismember(&c.blocked[1], SIGINT));
}

static int64_t nanoseconds_used(pthread_t thread)
{
    clockid_t clock;
    struct timespec used;
    cr_assert_eq(pthread_getcpuclockid(thread, &clock), 0);
    clock_gettime(clock, &used);
    return (int64_t)used.tv_sec * 1000000000 + used.tv_nsec;
}

Test(built_in, workers_beyond_a_run_s_parts_stay_asleep, .timeout = 60)
{
    census c;
    take_census(team_run, &c);
    bool has_slept = false;
    for (int attempt = 0; attempt < 500 && !has_slept; attempt++) { /* it may be slow to fall asleep */
        const int64_t before = nanoseconds_used(c.threads[2]);
        for (int run = 0; run < 20; run++) {
            team_run(count_part, (const void *)&(int *){(int[2]){0}}, 2);
            usleep(500);
        }
        has_slept = nanoseconds_used(c.threads[2]) == before;
    }
    cr_expect(has_slept);
}

Test(built_in, a_wrong_contraction_is_refused)
{
    static const struct {
        const char *types;
        int labels[3];
        int64_t axes[6];
        const char *cause;
    } calls[] = {{"ddx", {0, 0, 0}, {4, 8, 4, 8, 4, 8}, "the types"},
                 {"sdd", {0, 0, 0}, {4, 8, 4, 8, 4, 8}, "precision"},
                 {"zdd", {0, 0, 0}, {4, 16, 4, 8, 4, 8}, "complex"},
                 {"ddd", {0, 3, 0}, {4, 8, 4, 8, 4, 8}, "labels run"},
                 {"ddd", {0, 0, 0}, {4, 8, 5, 8, 4, 8}, "extents 4 and 5"},
                 {"ddd", {0, 0, 1}, {4, 8, 4, 8, 4, 8}, "does not match"},
                 {"ddd", {0, 0, 0}, {4, 8, 4, 8, 4, 0}, "does not match"},
                 {"ddd", {0, 0, 0}, {4, 12, 4, 8, 4, 8}, "multiple of 8"}};
    for (size_t k = 0; k < sizeof calls / sizeof *calls; k++) {
        hbltile_contraction *c;
        hbltile_diag diag;
        cr_assert_neq(
            hbltile_contraction_plan(&c, calls[k].types, (int[]){1, 1, 1}, calls[k].labels, calls[k].axes, &diag),
            HBLTILE_OK);
        cr_expect(!c && strstr(diag.message, calls[k].cause), "%s", diag.message);
    }
}
