#include "exec/matrix_call.h"

#include "base/integer.h"
#include "exec/runtime_matrix_batch.h"
#include "loopnest/call.h"
#include "loopnest/requirement.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#define LAPACKE_FILE "liblapacke.so.3"

enum { MAX_VECTORS = 20000 }; /* of eigh and svd, whose workspaces of 4 n^2 and more are counted in 32 bits */

static struct hbl_lapack lapack;
static char load_failure[256];
/* A child forked during a call would wait for ever for OpenBLAS's buffers. So calls share this, and a fork takes it. */
static pthread_rwlock_t calls = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

/* A build of OpenBLAS on POSIX threads does not follow OpenMP. It has one count for the whole process, which the first
 * of our calls under way notes and the last puts back. The functions are NULL for every other LAPACK. */
static struct {
    int (*get_threads)(void);
    void (*set_threads)(int threads);
    pthread_mutex_t lock;
    int users, hosts_threads;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

bool matrix_call_check(const call *c, hbltile_diag *diag)
{
    int64_t rows = call_extent(c, c->rows), columns = call_extent(c, c->columns);
    const char *function = call_function_name(c->kind);
    if (max64(max64(rows, columns), call_extent(c, c->extra)) > INT32_MAX / 8)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, c->at, "%s takes at most %d rows and columns", function,
                         INT32_MAX / 8);
    return (c->kind != CALL_EIGH && c->kind != CALL_SVD) || min64(rows, columns) <= MAX_VECTORS ||
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, c->at, "%s takes matrices whose shorter side is at most %d", function,
                     MAX_VECTORS);
}

int64_t matrix_call_workspace_bytes(const call *c, int threads)
{
    static const int copies[] = {
        [CALL_INVERSE] = 2, [CALL_SOLVE] = 1, [CALL_EIGH] = 3, [CALL_SVD] = 7, [CALL_QR] = 2, [CALL_FACTOR] = 0};
    int64_t across = saturating_add(saturating_mul(call_extent(c, c->columns), copies[c->kind] - call_has_factors(c)),
                                    c->kind == CALL_SOLVE ? call_extent(c, c->extra) : 0);
    int64_t at_once = call_extent(c, c->batch) >= threads ? threads : 1;
    return saturating_mul(saturating_mul(call_extent(c, c->rows), across), at_once * (int64_t)sizeof(double));
}

static const int64_t *list_axes(arena *a, const call *c, const call_operand *operand, loop_set loops)
{
    const array *of = operand->value->array;
    if (!operand->loops)
        loops = 0;
    int64_t *list = ARENA_NEW(a, int64_t, 1 + 2 * __builtin_popcount(loops));
    for (; loops; loops &= loops - 1) {
        int l = __builtin_ctz(loops);
        int64_t stride = 1;
        for (int axis = of->rank - 1; operand->loops[axis] != l; axis--)
            stride *= of->shape[axis];
        list[1 + 2 * list[0]] = c->loops[l].extent;
        list[2 + 2 * list[0]] = stride;
        list[0]++;
    }
    return list;
}

const struct hbl_call *matrix_call_layout(arena *a, const call *c)
{
    static const enum hbl_function functions[] = {HBL_INVERSE, HBL_SOLVE, HBL_EIGH, HBL_SVD, HBL_QR, HBL_FACTOR};
    const loop_set r = c->rows, k = c->columns, x = c->extra;
    const loop_set sides[][4][2] = {
        [CALL_INVERSE] = {{k, r}, {r, k}},      [CALL_SOLVE] = {{k, x}, {r, k}, {r, x}},
        [CALL_EIGH] = {{x, 0}, {r, x}, {r, k}}, [CALL_SVD] = {{r, x}, {x, 0}, {x, k}, {r, k}},
        [CALL_QR] = {{r, x}, {x, k}, {r, k}},   [CALL_FACTOR] = {{0, 0}, {r, k}}};
    struct hbl_call layout = {.function = functions[c->kind],
                              .batch = call_extent(c, c->batch),
                              .rows = call_extent(c, r),
                              .columns = call_extent(c, k),
                              .extra = call_extent(c, x),
                              .results = c->result_count,
                              .count = c->result_count + c->argument_count - call_has_factors(c),
                              .factored = call_has_factors(c),
                              .is_complex = c->is_complex,
                              .transposed = call_has_factors(c) && (k & -k) < (r & -r)};
    for (int o = 0; o < layout.count; o++) {
        const call_operand *operand = o < c->result_count ? &c->results[o] : &c->arguments[o - c->result_count];
        layout.operands[o] = (struct hbl_operand){
            operand->value->array->type == DTYPE_F32, list_axes(a, c, operand, c->batch),
            list_axes(a, c, operand, sides[c->kind][o][0]), list_axes(a, c, operand, sides[c->kind][o][1])};
    }
    return ARENA_COPY(a, &layout, 1);
}

static void find_routine(void *library, const char *name, void *routine)
{
    void *found = library ? dlsym(library, name) : NULL;
    memcpy(routine, &found, sizeof found);
    if (!found && !*load_failure)
        snprintf(load_failure, sizeof load_failure, "%s", dlerror());
}

static void find_pool(void *library)
{
    enum { ON_POSIX_THREADS = 1 };
    int (*threading)(void) = NULL;
    if (library && dlsym(library, "openblas_get_parallel"))
        find_routine(library, "openblas_get_parallel", &threading);
    if (threading && threading() == ON_POSIX_THREADS) {
        find_routine(library, "openblas_get_num_threads", &pool.get_threads);
        find_routine(library, "openblas_set_num_threads", &pool.set_threads);
    }
}

static void enter_pool(int threads)
{
    if (!pool.set_threads)
        return;
    pthread_mutex_lock(&pool.lock);
    if (pool.users++ == 0)
        pool.hosts_threads = pool.get_threads();
    pool.set_threads((int)min64(threads, pool.hosts_threads));
    pthread_mutex_unlock(&pool.lock);
}

static void leave_pool(void)
{
    if (!pool.set_threads)
        return;
    pthread_mutex_lock(&pool.lock);
    if (--pool.users == 0)
        pool.set_threads(pool.hosts_threads);
    pthread_mutex_unlock(&pool.lock);
}

static void wait_for_calls(void)
{
    pthread_rwlock_wrlock(&calls);
}

static void allow_calls(void)
{
    pthread_rwlock_unlock(&calls);
}

/* The lock knows its holder, and those that wait, by threads that the child does not have. */
static void allow_calls_in_child(void)
{
    calls = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

static void load(void)
{
    void *library = dlopen(LAPACKE_FILE, RTLD_LAZY);
#define FIND_ROUTINE(name) find_routine(library, "LAPACKE_" #name "_work", &lapack.name);
    HBL_ROUTINES(FIND_ROUTINE)
    find_pool(library);
    pthread_atfork(wait_for_calls, allow_calls, allow_calls_in_child); /* after LAPACK's own, so as to run before it */
}

bool matrix_call_load(const call *c, hbltile_diag *diag)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (requirement_tests_declaration(c))
        return true;
    pthread_once(&once, load);
    return !*load_failure ||
           DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE,
                     "solve, inverse, eigh, svd and qr need LAPACKE (Debian: liblapacke): %s", load_failure);
}

static int64_t place_in_whole_batch(const call *c, int64_t place)
{
    if (!c->shares)
        return place;
    int64_t whole = 0, stride = 1;
    for (int l = c->loop_count - 1; l >= 0; l--)
        if (c->batch & LOOP_BIT(l)) {
            whole += stride * (c->shares[l].first + c->shares[l].step * (place % c->loops[l].extent));
            place /= c->loops[l].extent;
            stride *= c->shares[l].whole_extent;
        }
    return whole;
}

bool matrix_call_fail(const call *c, int outcome, int64_t failed, hbltile_diag *diag)
{
    if (outcome == HBL_SINGULAR && requirement_explain(c, diag))
        return false;
    const char *function = call_function_name(c->kind);
    if (outcome == HBL_NO_MEMORY)
        return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, c->at, "not enough memory for the %s that gives '%s'", function,
                         c->name);
    char which[80] = "the matrix";
    if (c->batch)
        snprintf(which, sizeof which, "matrix %" PRId64 " (from 0) of the batch", place_in_whole_batch(c, failed));
    return DIAG_FAIL(diag, HBLTILE_INVALID, c->at, "in the %s that gives '%s', %s %s", function, c->name, which,
                     outcome == HBL_SINGULAR ? "is singular to working precision" : "does not converge");
}

bool matrix_call_run(const call *c, const struct hbl_call *layout, void *const *arrays, int threads, hbltile_diag *diag)
{
    if (requirement_tests_declaration(c)) {
        *(double *)arrays[0] = 1;
        return *(const double *)arrays[1] != 0 || !requirement_explain(c, diag);
    }

    int64_t failed;
    pthread_rwlock_rdlock(&calls);
    enter_pool(layout->batch >= threads ? 1 : threads);
    enum hbl_outcome outcome = hbl_run_call(layout, &lapack, arrays, threads, &failed);
    leave_pool();
    pthread_rwlock_unlock(&calls);
    return outcome == HBL_DONE || matrix_call_fail(c, (int)outcome, failed, diag);
}
