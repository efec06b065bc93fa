#include "dist/matrix/spread_call.h"

#include "base/integer.h"
#include "dist/matrix/factorize.h"
#include "exec/buffer.h"
#include "exec/matrix_call.h"
#include "exec/runtime_matrix.h"
#include "loopnest/call.h"
#include "loopnest/counting/region.h"

enum { MIN_SPREAD_ELEMENTS = 128 * 128 };

struct spread_call {
    const call *call;
    const post *post;
    rank_lattice lattice;
    int rows, columns, shorter;
};

/* A rank's share of the factors, as it lies in their array:
 *            numbers          left           right
 *   solvers  scales, pivots   L and U
 *   eigh     eigenvalues      eigenvectors
 *   svd      singular values  U              V
 *   qr                        Q              R        */
typedef struct {
    double *outcome; /* NaN if the matrix is not finite */
    double *numbers;
    int *pivots;
    cyclic_matrix left, right;
} factors;

static bool is_solver(const call *c)
{
    return c->kind == CALL_SOLVE || c->kind == CALL_INVERSE;
}

static bool are_real(const call_operand *operands, int count)
{
    for (int k = 0; k < count; k++) {
        const array *of = operands[k].value->array;
        if ((of->type != DTYPE_F32 && of->type != DTYPE_F64) || array_elements(of) == 0)
            return false;
    }
    return true;
}

bool spread_call_suits(const call *c, int ranks)
{
    if (ranks == 1 || !(is_solver(c) || c->kind == CALL_EIGH || c->kind == CALL_SVD || c->kind == CALL_QR))
        return false;
    if (c->is_complex) /* a real routine would not give each vector beside i times itself */
        return false;
    const int64_t elements = call_extent(c, c->rows | c->columns);
    const int64_t widest = max64(elements, call_extent(c, c->rows | c->extra));
    return call_extent(c, c->batch) == 1 && elements >= MIN_SPREAD_ELEMENTS &&
           widest / ranks < INT32_MAX / 2 /* ScaLAPACK counts a share, which may be uneven, in 32 bits */ &&
           are_real(c->arguments, c->argument_count) && are_real(c->results, c->result_count);
}

const spread_call *spread_call_make(arena *a, const call *c, const post *p)
{
    const int rows = (int)call_extent(c, c->rows), columns = (int)call_extent(c, c->columns);
    const spread_call s = {c, p, lattice_for(p->comm, rows, columns), rows, columns, (int)min64(rows, columns)};
    return ARENA_COPY(a, &s, 1);
}

static matrix_form form_of(const call_operand *operand, const division *layout, loop_set down, loop_set across)
{
    matrix_form f = {.array = operand->value->array, .layout = layout};
    for (int side = DOWN; side <= ACROSS; side++)
        FOR_EACH_LOOP (l, side == DOWN ? down : across)
            for (int axis = 0; axis < f.array->rank; axis++)
                if (operand->loops[axis] == l)
                    f.axes[side][f.axis_count[side]++] = axis;
    return f;
}

static matrix_form form_of_matrix(const spread_call *s, const division *layout)
{
    return form_of(&s->call->arguments[0], layout, s->call->rows, s->call->columns);
}

static bool same_sides(const matrix_form *f, const matrix_form *g)
{
    return memcmp(f->axis_count, g->axis_count, sizeof f->axis_count) == 0 &&
           memcmp(f->axes, g->axes, sizeof f->axes) == 0;
}

bool spread_call_shares_factors(const spread_call *s, const spread_call *other, bool *transposed)
{
    const matrix_form own = form_of_matrix(s, NULL), theirs = form_of_matrix(other, NULL);
    const matrix_form turned = matrix_form_transposed(own);
    const bool solvers = is_solver(s->call) && is_solver(other->call);
    *transposed = solvers && same_sides(&turned, &theirs);
    return *transposed || (solvers && same_sides(&own, &theirs));
}

static int left_columns(const spread_call *s)
{
    return s->call->kind == CALL_SVD ? s->shorter : s->columns;
}

static int right_rows(const spread_call *s)
{
    return s->call->kind == CALL_SVD  ? s->shorter
           : s->call->kind == CALL_QR ? (int)call_extent(s->call, s->call->extra)
                                      : 0;
}

static int64_t number_count(const spread_call *s)
{
    return 3 * (int64_t)s->shorter + s->lattice.block;
}

const array *spread_call_factors(arena *a, const spread_call *s)
{
    const int64_t count = 1 + number_count(s) + cyclic_matrix_room(&s->lattice, s->rows, left_columns(s)) +
                          cyclic_matrix_room(&s->lattice, right_rows(s), s->columns);
    const array of = {.name = s->call->name, .rank = 1, .shape = ARENA_COPY(a, &count, 1), .type = DTYPE_F64};
    return ARENA_COPY(a, &of, 1);
}

static factors factors_at(const spread_call *s, double *data)
{
    factors f = {0};
    f.outcome = data;
    f.numbers = data + 1;
    f.pivots = (int *)(f.numbers + 2 * (int64_t)s->shorter);
    f.left = cyclic_matrix_at(&s->lattice, s->rows, left_columns(s), f.numbers + number_count(s));
    f.right = cyclic_matrix_at(&s->lattice, right_rows(s), s->columns,
                               f.left.data + cyclic_matrix_room(&s->lattice, s->rows, left_columns(s)));
    return f;
}

static cyclic_matrix new_matrix(arena *a, const spread_call *s, int rows, int columns)
{
    return cyclic_matrix_at(&s->lattice, rows, columns,
                            ARENA_NEW(a, double, cyclic_matrix_room(&s->lattice, rows, columns)));
}

typedef struct {
    exchange_step step;
    const spread_call *call;
    matrix_form form;
    int64_t bytes; /* of the factors */
} factorizing;

static double factorize(arena *scratch, const factorizing *job, const factors *f, const void *box)
{
    const spread_call *s = job->call;
    const call_kind kind = s->call->kind;
    const bool in_place = kind != CALL_EIGH && kind != CALL_SVD;
    const cyclic_matrix a = in_place ? f->left : new_matrix(scratch, s, s->rows, s->columns);
    cyclic_matrix_add(&a, &job->form, box, kind == CALL_EIGH ? 0.5 : 1);
    if (kind == CALL_EIGH) {
        const matrix_form turned = matrix_form_transposed(job->form);
        cyclic_matrix_add(&a, &turned, box, 0.5);
    }

    if (!comm_least(s->post->comm, buffer_is_finite(DTYPE_F64, a.data, (int64_t)a.own[DOWN] * a.own[ACROSS])))
        return NAN;
    if (kind == CALL_EIGH)
        return factorize_eigh(scratch, &a, f->numbers, &f->left);
    if (kind == CALL_SVD)
        return factorize_svd(scratch, &a, &f->left, f->numbers, &f->right);
    return kind == CALL_QR ? factorize_qr(scratch, &a, &f->right) : factorize_lu(scratch, &a, f->numbers, f->pivots);
}

static bool run_factorizing(const exchange_step *step, void *const *arrays, hbltile_diag *diag)
{
    (void)diag;
    const factorizing *job = (const factorizing *)step;
    const post *p = job->call->post;
    memset(arrays[0], 0, (size_t)job->bytes);
    const factors f = factors_at(job->call, arrays[0]);

    arena scratch = {0};
    const int hosts_threads = factorize_set_threads(p->comm, p->threads);
    *f.outcome = factorize(&scratch, job, &f, arrays[1]);
    factorize_set_threads(p->comm, hosts_threads);
    arena_free(&scratch);
    return true;
}

const exchange_step *spread_call_factorizing(arena *a, const spread_call *s, const division *layout)
{
    const factorizing job = {
        {.run = run_factorizing}, s, form_of_matrix(s, layout), buffer_bytes(spread_call_factors(a, s))};
    return ARENA_COPY(a, &job, 1);
}

typedef struct {
    exchange_step step;
    const spread_call *call;
    spread_delivery how;
} delivering;

static void deliver_solutions(arena *scratch, const delivering *job, const factors *f, void *const *arrays)
{
    const spread_call *s = job->call;
    const call *c = s->call;
    const loop_set across = c->kind == CALL_SOLVE ? c->extra : c->rows;
    const cyclic_matrix sides = new_matrix(scratch, s, s->rows, (int)call_extent(c, across));
    if (c->kind == CALL_SOLVE) {
        const matrix_form given = form_of(&c->arguments[1], job->how.sides_layout, c->rows, across);
        cyclic_matrix_add(&sides, &given, arrays[2], 1);
    }
    for (int j = 0; c->kind == CALL_INVERSE && j < sides.own[ACROSS]; j++)
        for (int i = 0; i < sides.own[DOWN]; i++)
            *cyclic_at(&sides, i, j) = lattice_place(&s->lattice, DOWN, i) == lattice_place(&s->lattice, ACROSS, j);

    const int hosts_threads = factorize_set_threads(s->post->comm, s->post->threads);
    factorize_solve(&f->left, f->numbers, f->pivots, job->how.transposed, &sides);
    factorize_set_threads(s->post->comm, hosts_threads);
    const matrix_form wanted = form_of(&c->results[0], job->how.layout, c->columns, across);
    cyclic_matrix_store(&sides, &wanted, arrays[0]);
}

static void deliver_values(arena *scratch, const delivering *job, const factors *f, void *box)
{
    const spread_call *s = job->call;
    const matrix_form form = form_of(&s->call->results[job->how.result], job->how.layout, s->call->extra, 0);
    int *places = ARENA_NEW(scratch, int, s->shorter);
    int64_t *offsets = ARENA_NEW(scratch, int64_t, s->shorter);
    const int count = matrix_form_list(&form, DOWN, s->post->comm->rank, places, offsets);
    for (int k = 0; k < count; k++)
        buffer_set(form.array->type, box, offsets[k],
                   f->numbers[s->call->kind == CALL_EIGH ? s->shorter - 1 - places[k] : places[k]]);
}

static void deliver_vectors(const delivering *job, const factors *f, void *box)
{
    const call *c = job->call->call;
    const call_operand *result = &c->results[job->how.result];
    const bool left = c->kind == CALL_EIGH || job->how.result == 0;
    matrix_form form = form_of(result, job->how.layout, left ? c->rows : c->extra, left ? c->extra : c->columns);
    form.reverses_columns = c->kind == CALL_EIGH;
    cyclic_matrix_store(left ? &f->left : &f->right, &form, box);
}

static void deliver_nan(const delivering *job, void *box)
{
    const array *of = job->call->call->results[job->how.result].value->array;
    span own[ARRAY_MAX_RANK];
    layout_box(job->how.layout, of, job->call->post->comm->rank, own);
    const int64_t count = box_volume(of->rank, own);
    buffer_fill(&(array){.rank = 1, .shape = &count, .type = of->type}, box, NAN, 1);
}

static bool run_delivering(const exchange_step *step, void *const *arrays, hbltile_diag *diag)
{
    const delivering *job = (const delivering *)step;
    const call *c = job->call->call;
    const factors f = factors_at(job->call, arrays[1]);
    if (*f.outcome > 0)
        return matrix_call_fail(c, (int)*f.outcome, 0, diag);

    arena scratch = {0};
    if (isnan(*f.outcome))
        deliver_nan(job, arrays[0]);
    else if (is_solver(c))
        deliver_solutions(&scratch, job, &f, arrays);
    else if (c->kind != CALL_QR && job->how.result == (c->kind == CALL_SVD))
        deliver_values(&scratch, job, &f, arrays[0]);
    else
        deliver_vectors(job, &f, arrays[0]);
    arena_free(&scratch);
    return true;
}

const exchange_step *spread_call_delivering(arena *a, const spread_call *s, spread_delivery how)
{
    const delivering job = {{.run = run_delivering}, s, how};
    return ARENA_COPY(a, &job, 1);
}
