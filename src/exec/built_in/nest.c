/* The nests that are products or sums of two strided arrays. */
#include "exec/built_in/built_in.h"

#include "loopnest/counting/region.h"
#include "loopnest/draft.h"

#include <math.h>

/* scale * (first * second), or first + scale * second. */
typedef struct {
    int read_count, reads[2]; /* references */
    int number_count;
    double scale;
    bool adds;
} body_form;

static bool add_factors(body_form *f, const expr *e)
{
    if (e->kind == EXPR_NEGATE) {
        f->scale = -f->scale;
        return add_factors(f, e->operand[0]);
    }
    if (e->kind == EXPR_MULTIPLY)
        return add_factors(f, e->operand[0]) && add_factors(f, e->operand[1]);
    if (e->kind == EXPR_POWER && e->operand[0]->kind == EXPR_READ && e->operand[1]->kind == EXPR_NUMBER)
        return e->operand[1]->number == 2 && add_factors(f, e->operand[0]) && add_factors(f, e->operand[0]);

    if (e->kind == EXPR_NUMBER) {
        f->scale *= e->number;
        f->number_count += fabs(e->number) != 1;
        return isnormal((float)e->number);
    }
    if (e->kind != EXPR_READ || f->read_count == 2)
        return false;
    f->reads[f->read_count++] = e->reference;
    return true;
}

/* A map must round as it is written, so it has one operation that rounds. A sum's one number multiplies its total. */
static bool find_form(const nest *n, bool sums, body_form *f)
{
    const expr *e = n->body;
    *f = (body_form){.scale = 1, .reads = {-1, -1}};
    if ((e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT) && e->operand[0]->kind == EXPR_READ &&
        e->operand[1]->kind == EXPR_READ) {
        *f =
            (body_form){2, {e->operand[0]->reference, e->operand[1]->reference}, 0, e->kind == EXPR_ADD ? 1 : -1, true};
        return !sums;
    }
    return add_factors(f, e) && f->read_count && f->number_count <= (sums ? 1 : 2 - f->read_count);
}

static bool is_plain(const nest *n)
{
    const dtype type = nest_compute_type(n);
    for (const reference *r = n->references; r < n->references + n->reference_count; r++)
        if (r->value->array->type != type || !dtype_is_plain(type) || reference_leaving_axis(r, n) >= 0)
            return false;
    return n->reduce == REDUCE_SUM && !n->constraint_count && !n->epilogue;
}

static bool product_of(arena *a, const nest *n, strided_product *p, output_start *start)
{
    body_form f;
    gather_form form;
    if (!is_plain(n) || (!find_form(n, true, &f) && !find_form(n, false, &f)))
        return false;
    if (!gather_form_make(a, n, &form) || form.piece_count != 1 || form.residues || !is_plain(form.pieces[0]))
        return false;

    const nest *piece = form.pieces[0];
    const affine written = reference_offset(&piece->references[0]);
    bool sums = false;
    for (int l = 0; l < piece->loop_count; l++)
        sums |= piece->loops[l].extent > 1 && !written.coefficient[l];
    if (!find_form(piece, sums, &f))
        return false;

    strided_loop *loops = ARENA_NEW(a, strided_loop, piece->loop_count);
    *p = (strided_product){nest_compute_type(n), f.adds, piece->accumulates, f.scale, .loop_count = piece->loop_count,
                           .loops = loops};
    const int references[BUILT_IN_ARRAYS] = {0, f.reads[0], f.reads[1]};
    for (int array = 0; array < BUILT_IN_ARRAYS; array++) {
        const int r = references[array];
        const affine offset = r < 0 ? (affine){0} : reference_offset(&piece->references[r]);
        p->places[array] = (array_place){r < 0 ? PLACE_ONE : r, offset.constant};
        for (int l = 0; l < piece->loop_count; l++) {
            loops[l].extent = piece->loops[l].extent;
            loops[l].strides[array] = offset.coefficient[l];
        }
    }
    *start = form.start;
    return true;
}

const built_in_plan *built_in_plan_of_nest(arena *a, const nest *n, const machine *m, output_start *start)
{
    arena scratch = {0};
    strided_product p;
    built_in_plan *plan = NULL;
    if (product_of(&scratch, n, &p, start)) {
        plan = ARENA_COPY(a, &(built_in_plan){.unit = m->vector}, 1);
        const call_list list = built_in_calls(&scratch, &p, &m->vector, 0);
        built_in_append(a, plan, &list);
    }
    arena_free(&scratch);
    return plan;
}
