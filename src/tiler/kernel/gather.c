/* An axis written at a*p + d*r collides. Split r by its residue until a divides d, then let u = p + (d/a)*r replace p:
 * the axis depends on u alone, r is summed, and p's old range becomes a constraint. Axes are settled one at a time,
 * each in loops that no earlier one fixed, so the left side ends up triangular and hence one-to-one.
 *
 * A few residues are a piece each. Many are the values of a new loop: each is then a box, and like boxes share a piece.
 */
#include "tiler/kernel/gather.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"
#include "loopnest/tape.h"

#include <math.h>

enum { MAX_PIECES = 128, MAX_INFLATION = 16, SMALL_BOX = 4096 };

/* New variables, one in the place of each of the nest's loops. */
typedef struct {
    nest box;                      /* their names and extents */
    affine origin[NEST_MAX_LOOPS]; /* the nest's loops in terms of them */
    loop_set fixed;                /* those that the settled axes determine */
} variables;

typedef struct {
    arena *arena;
    const nest *nest;
    int piece_count;
    nest **pieces;
    int leaves;   /* pieces, empty ones included */
    bool sheared; /* then a piece's box may hold elements that the nest never names */
    loop_set serial, colliding;
    bool shares_residues; /* they become the serial loops of one piece */
    residue_list residues;
} splitter;

static affine in_new_variables(const variables *v, const affine *f)
{
    affine composed = {.constant = f->constant};
    for (int l = 0; l < v->box.loop_count; l++)
        affine_add_multiple(&composed, f->coefficient[l], &v->origin[l]);
    for (int l = 0; l < v->box.loop_count; l++)
        if (v->box.loops[l].extent == 1)
            composed.coefficient[l] = 0;
    return composed;
}

static void substitute(variables *v, int replaced, const affine *replacement, int64_t extent)
{
    for (int l = 0; l < v->box.loop_count; l++) {
        int64_t factor = v->origin[l].coefficient[replaced];
        v->origin[l].coefficient[replaced] = 0;
        affine_add_multiple(&v->origin[l], factor, replacement);
    }
    v->box.loops[replaced].extent = extent;
}

/* As with digits, each step exceeds the reach of all the smaller ones together. */
static bool is_one_to_one(const variables *v, const affine *f, loop_set loops)
{
    for (int l = 0; l < v->box.loop_count; l++) {
        int64_t below = 0;
        for (int m = 0; m < v->box.loop_count && (loops & LOOP_BIT(l)); m++)
            if (m != l && (loops & LOOP_BIT(m)) && abs64(f->coefficient[m]) <= abs64(f->coefficient[l]))
                below += abs64(f->coefficient[m]) * (v->box.loops[m].extent - 1);
        if (below && below >= abs64(f->coefficient[l]))
            return false;
    }
    return true;
}

/* Narrows a loop that alone subscripts an axis to the values whose writes are not dropped. False if there are none. */
static bool clip_to_output(const splitter *s, variables *v)
{
    const reference *output = &s->nest->references[0];
    for (int axis = 0; axis < output->value->array->rank; axis++) {
        affine f = in_new_variables(v, &output->subscripts[axis]);
        int64_t last = output->value->array->shape[axis] - 1;
        interval reach = affine_range(&f, &v->box);
        if (reach.high < 0 || reach.low > last || last < 0)
            return false;
        if (__builtin_popcount(affine_loops(&f)) != 1)
            continue;
        int l = __builtin_ctz(affine_loops(&f));
        int64_t step = abs64(f.coefficient[l]), start = f.coefficient[l] > 0 ? f.constant : last - f.constant;
        int64_t low = max64(ceil_div(-start, step), 0);
        int64_t high = min64(floor_div(last - start, step), v->box.loops[l].extent - 1);
        if (low > high)
            return false;
        affine shifted = affine_of_loop(l);
        shifted.constant = low;
        substitute(v, l, &shifted, high - low + 1);
    }
    return true;
}

static void set_expressions(arena *a, nest *piece, const nest *n, const variables *v)
{
    tape body = tape_of_nest(a, n);
    expr *nodes = ARENA_NEW(a, expr, body.count);
    for (int o = 0; o < body.count; o++) {
        const operation *op = &body.operations[o];
        nodes[o] = (expr){.kind = op->kind, .number = op->number, .reference = op->reference};
        for (int k = 0; k < expr_operand_count(op->kind); k++)
            nodes[o].operand[k] = &nodes[op->operand[k]];
        if (op->kind == EXPR_INDEX) {
            affine index = in_new_variables(v, op->index);
            nodes[o].index = ARENA_COPY(a, &index, 1);
        }
    }
    piece->body = &nodes[body.body];
    piece->epilogue = n->epilogue ? &nodes[body.epilogue] : NULL;
}

static void constrain(arena *a, nest *piece, affine at_least_zero)
{
    if (affine_range(&at_least_zero, piece).low < 0)
        *ARENA_PUSH(a, piece->constraints, piece->constraint_count) = at_least_zero;
}

static void add_piece(splitter *s, const variables *v)
{
    const nest *n = s->nest;
    nest *piece = nest_copy(s->arena, &v->box);
    set_expressions(s->arena, piece, n, v);
    for (int r = 0; r < n->reference_count; r++)
        for (int axis = 0; axis < n->references[r].value->array->rank; axis++)
            piece->references[r].subscripts[axis] = in_new_variables(v, &n->references[r].subscripts[axis]);
    piece->constraints = NULL;
    piece->constraint_count = 0;
    for (int c = 0; c < n->constraint_count; c++)
        constrain(s->arena, piece, in_new_variables(v, &n->constraints[c]));
    for (int l = 0; l < n->loop_count; l++) {
        affine index = affine_of_loop(l), remaining = {.constant = n->loops[l].extent - 1};
        affine_add_multiple(&remaining, -1, &index);
        constrain(s->arena, piece, in_new_variables(v, &index));
        constrain(s->arena, piece, in_new_variables(v, &remaining));
    }
    *ARENA_PUSH(s->arena, s->pieces, s->piece_count) = piece;
}

/* The subscript with the fewest loops that are not fixed yet. False if none has any. */
static bool next_axis(const splitter *s, const variables *v, affine *subscript)
{
    const reference *output = &s->nest->references[0];
    int fewest = NEST_MAX_LOOPS + 1;
    for (int axis = 0; axis < output->value->array->rank; axis++) {
        affine f = in_new_variables(v, &output->subscripts[axis]);
        int count = __builtin_popcount(affine_loops(&f) & ~v->fixed);
        if (count && count < fewest) {
            fewest = count;
            *subscript = f;
        }
    }
    return fewest <= NEST_MAX_LOOPS;
}

/* The loop of the longest reach: replacing it enlarges the box least. */
static int pivot_of(const variables *v, const affine *f, loop_set loops)
{
    int pivot = __builtin_ctz(loops);
    FOR_EACH_LOOP (l, loops)
        if (abs64(f->coefficient[l]) * v->box.loops[l].extent >
            abs64(f->coefficient[pivot]) * v->box.loops[pivot].extent)
            pivot = l;
    return pivot;
}

static void shear(splitter *s, variables *v, const affine *f, loop_set loops, int pivot)
{
    affine u = {0};
    for (int l = 0; l < v->box.loop_count; l++)
        if (loops & LOOP_BIT(l))
            u.coefficient[l] = f->coefficient[l] / f->coefficient[pivot];
    interval range = affine_range(&u, &v->box);
    affine replacement = {.constant = range.low};
    affine_add_multiple(&replacement, -1, &u);
    replacement.coefficient[pivot] = 1;
    substitute(v, pivot, &replacement, range.high - range.low + 1);
    v->box.loops[pivot].name = arena_format(s->arena, "%s'", v->box.loops[pivot].name);
    v->fixed |= LOOP_BIT(pivot);
    s->sheared = true;
}

static bool settle(splitter *s, variables *v);

static bool split_by_residue(splitter *s, const variables *v, int l, int64_t modulus)
{
    int64_t extent = v->box.loops[l].extent;
    for (int64_t residue = 0; residue < min64(modulus, extent); residue++) {
        variables *part = ARENA_COPY(s->arena, v, 1);
        affine replacement = {.constant = residue};
        replacement.coefficient[l] = extent > modulus ? modulus : 0;
        substitute(part, l, &replacement, ceil_div(extent - residue, modulus));
        part->box.loops[l].name = arena_format(s->arena, "%s'", v->box.loops[l].name);
        if (!settle(s, part))
            return false;
    }
    return true;
}

/* Writes the loop as modulus * l + residue, with a new loop for the residue. The subscript modulo the stride must
 * determine that, so each of its other loops must step by a multiple of the stride. */
static bool add_residue_loop(splitter *s, variables *v, const affine *f, int l, int64_t stride)
{
    FOR_EACH_LOOP (other, affine_loops(f) & ~v->fixed & ~LOOP_BIT(l))
        if (f->coefficient[other] % stride)
            return false;
    const int64_t modulus = stride / gcd64(stride, f->coefficient[l]), extent = v->box.loops[l].extent;
    if (extent <= modulus) {
        v->fixed |= LOOP_BIT(l);
        s->serial |= LOOP_BIT(l);
        return true;
    }
    if (v->box.loop_count == NEST_MAX_LOOPS)
        return false;

    const int residue = v->box.loop_count++;
    v->box.loops[residue] = v->box.loops[l];
    v->box.loops[residue].name = arena_format(s->arena, "%s''", v->box.loops[l].name);
    v->box.loops[residue].extent = modulus;
    v->box.loops[l].name = arena_format(s->arena, "%s'", v->box.loops[l].name);
    affine replacement = affine_of_loop(residue);
    replacement.coefficient[l] = modulus;
    substitute(v, l, &replacement, ceil_div(extent, modulus));
    v->fixed |= LOOP_BIT(residue);
    s->serial |= LOOP_BIT(residue);
    return true;
}

static bool settle(splitter *s, variables *v)
{
    affine f;
    while (next_axis(s, v, &f)) {
        loop_set loops = affine_loops(&f) & ~v->fixed;
        if (is_one_to_one(v, &f, loops)) {
            v->fixed |= loops;
            continue;
        }
        int pivot = pivot_of(v, &f, loops);
        int64_t stride = abs64(f.coefficient[pivot]);
        FOR_EACH_LOOP (l, loops) {
            if (f.coefficient[l] % stride == 0)
                continue;
            if (s->shares_residues)
                return add_residue_loop(s, v, &f, l, stride) && settle(s, v);
            return split_by_residue(s, v, l, stride / gcd64(stride, f.coefficient[l]));
        }
        shear(s, v, &f, loops, pivot);
        if ((double)nest_box_points(&v->box) > MAX_INFLATION * (double)nest_box_points(s->nest) + SMALL_BOX)
            return false;
    }
    if (clip_to_output(s, v))
        add_piece(s, v);
    return ++s->leaves <= MAX_PIECES;
}

/* Proved by an axis on which the two stay in different residue classes. */
static bool write_apart(const nest *one, const nest *other)
{
    for (int axis = 0; axis < one->references[0].value->array->rank; axis++) {
        const affine *f = &one->references[0].subscripts[axis], *g = &other->references[0].subscripts[axis];
        int64_t modulus = 0, gap = f->constant - g->constant;
        for (int l = 0; l < one->loop_count; l++)
            modulus = gcd64(gcd64(modulus, f->coefficient[l]), g->coefficient[l]);
        if (modulus ? gap % modulus : gap)
            return true;
    }
    return false;
}

static int64_t elements_written(const nest *piece, const point_box *box)
{
    const reference *output = &piece->references[0];
    for (int axis = 0; axis < output->value->array->rank; axis++) {
        interval reach = point_box_range(box, &output->subscripts[axis]);
        if (reach.low < 0 || reach.high >= output->value->array->shape[axis])
            return 0;
    }
    int64_t elements = 1;
    FOR_EACH_LOOP (l, reference_loops(output))
        elements = saturating_mul(elements, box->extent[l]);
    return elements;
}

int64_t gather_elements_written(const nest *piece)
{
    const point_box box = point_box_of(piece);
    return elements_written(piece, &box);
}

/* How many constraints have none of these loops. */
static int constraints_without(const nest *n, loop_set loops)
{
    int count = 0;
    for (int c = 0; c < n->constraint_count; c++)
        count += !(affine_loops(&n->constraints[c]) & loops);
    return count;
}

static output_start choose_start(const splitter *s, bool *accumulate)
{
    const nest *n = s->nest;
    loop_set summed = ~reference_loops(&n->references[0]), lasting = summed;
    for (int l = 0; l < n->loop_count; l++)
        if (n->loops[l].extent == 1)
            lasting &= ~LOOP_BIT(l);
    /* Without a summed loop of extent 1, a constraint would seem to spare elements that it only leaves empty. */
    int sparing = constraints_without(n, summed);
    bool misleads = constraints_without(n, lasting) > sparing;
    bool apart = !s->colliding;
    int64_t written = 0;
    for (int p = 0; p < s->piece_count; p++) {
        if (!s->residues.count)
            written = saturating_add(written, gather_elements_written(s->pieces[p]));
        for (int b = 0; b < s->residues.count; b++)
            written = saturating_add(written, elements_written(s->pieces[p], &s->residues.boxes[b]));
        for (int q = 0; q < p; q++)
            apart = apart && write_apart(s->pieces[p], s->pieces[q]);
    }
    *accumulate = !apart || (n->base && (n->accumulates || s->sheared || misleads));
    if (*accumulate)
        return n->base && !n->accumulates ? START_CLEARED : START_BASE;
    bool all = written == array_elements(n->references[0].value->array) && !(n->base && sparing);
    return all ? START_ANYTHING : START_BASE;
}

/* Offsets are computed for points outside a padded array too, and must not overflow there. */
static bool offsets_fit(const nest *n)
{
    for (int r = 0; r < n->reference_count; r++) {
        const array *a = n->references[r].value->array;
        double stride = 1;
        for (int axis = a->rank - 1; axis >= 0; axis--) {
            const affine *f = &n->references[r].subscripts[axis];
            double reach = fabs((double)f->constant) + (double)a->shape[axis];
            for (int l = 0; l < n->loop_count; l++)
                reach += fabs((double)f->coefficient[l]) * (double)n->loops[l].extent;
            if (reach * stride > 0x1p48)
                return false;
            stride *= (double)a->shape[axis];
        }
    }
    return true;
}

static variables *own_variables(arena *a, const nest *n)
{
    variables *v = ARENA_NEW(a, variables, 1);
    v->box = *n;
    for (int l = 0; l < n->loop_count; l++)
        v->origin[l] = affine_of_loop(l);
    return v;
}

static bool collect_pieces(const splitter *s, gather_form *form)
{
    bool accumulate;
    *form = (gather_form){.start = choose_start(s, &accumulate),
                          .piece_count = s->piece_count,
                          .pieces = ARENA_NEW(s->arena, const nest *, s->piece_count),
                          .serial = s->serial,
                          .colliding = s->colliding};
    for (int p = 0; p < s->piece_count; p++) {
        if (!offsets_fit(s->pieces[p]))
            return false;
        s->pieces[p]->accumulates = accumulate;
        form->pieces[p] = s->pieces[p];
    }
    return true;
}

/* `apart` is NULL, or has a piece for each residue. Not under a `where`, whose threads cut each kernel by its work. */
static bool share_residues(arena *a, const nest *n, const splitter *apart, gather_form *form)
{
    splitter s = {.arena = a, .nest = n, .shares_residues = true};
    if (n->constraint_count || !settle(&s, own_variables(a, n)) || !s.piece_count || !s.serial ||
        !offsets_fit(s.pieces[0]))
        return false;
    s.residues = residues_list(a, s.pieces[0], s.serial);
    if (!s.residues.count || !collect_pieces(&s, form))
        return false;

    const int *group_of = residues_group(a, s.pieces[0], s.serial, &s.residues);
    residue_list *lists = ARENA_NEW(a, residue_list, RESIDUES_MAX_KERNELS);
    form->residues = lists;
    form->pieces = ARENA_NEW(a, const nest *, RESIDUES_MAX_KERNELS);
    form->piece_count = 0;
    for (int b = 0; b < s.residues.count; b++) {
        residue_list *list = &lists[group_of[b]];
        if (!list->count) {
            list->first = apart && b < apart->piece_count ? apart->pieces[b] : NULL;
            form->pieces[form->piece_count++] = s.pieces[0];
        }
        *ARENA_PUSH(a, list->boxes, list->count) = s.residues.boxes[b];
    }
    return true;
}

bool gather_form_make(arena *a, const nest *n, gather_form *form)
{
    if (!offsets_fit(n))
        return false;
    splitter s = {.arena = a, .nest = n};
    const bool splits = settle(&s, own_variables(a, n)) && collect_pieces(&s, form);
    if (splits && s.piece_count <= RESIDUES_MAX_KERNELS)
        return true;
    return share_residues(a, n, splits ? &s : NULL, form) || splits;
}

bool gather_form_unchanged(arena *a, const nest *n, gather_form *form)
{
    if (!offsets_fit(n))
        return false;
    splitter s = {.arena = a, .nest = n};
    variables *v = own_variables(a, n);
    affine f;
    while (next_axis(&s, v, &f)) {
        const loop_set loops = affine_loops(&f) & ~v->fixed;
        if (!is_one_to_one(v, &f, loops))
            s.serial |= loops & ~LOOP_BIT(pivot_of(v, &f, loops));
        if (affine_loops(&f) & (s.serial | s.colliding))
            s.colliding |= loops;
        v->fixed |= loops;
    }
    add_piece(&s, v);
    return collect_pieces(&s, form);
}
