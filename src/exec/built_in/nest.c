/* A nest runs on a kernel if it is a product or a sum of two strided arrays, and else in strips. */
#include "exec/built_in/built_in.h"

#include "exec/reference/reference_math.h"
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

/* Whether every point runs, and stays inside its arrays. */
static bool is_plain(const nest *n)
{
    for (const reference *r = n->references; r < n->references + n->reference_count; r++)
        if (reference_leaving_axis(r, n) >= 0)
            return false;
    return dtype_is_plain(nest_compute_type(n)) && dtype_is_plain(n->references[0].value->array->type) &&
           !n->constraint_count && !n->epilogue;
}

static bool product_of(arena *a, const nest *piece, strided_product *p)
{
    const dtype type = nest_compute_type(piece);
    for (const reference *r = piece->references; r < piece->references + piece->reference_count; r++)
        if (r->value->array->type != type)
            return false;

    const affine written = reference_offset(&piece->references[0]);
    bool sums = false;
    for (int l = 0; l < piece->loop_count; l++)
        sums |= piece->loops[l].extent > 1 && !written.coefficient[l];
    body_form f;
    if (piece->reduce != REDUCE_SUM || !find_form(piece, sums, &f))
        return false;

    strided_loop *loops = ARENA_NEW(a, strided_loop, piece->loop_count);
    *p = (strided_product){type, f.adds, piece->accumulates, f.scale, .loop_count = piece->loop_count, .loops = loops};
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
    return true;
}

static bool make_plan(arena *a, arena *scratch, const nest *piece, built_in_plan *plan)
{
    strided_product p;
    if (product_of(scratch, piece, &p)) {
        const call_list list = built_in_calls(scratch, &p, &plan->unit, 0);
        built_in_append(a, plan, &list);
        return true;
    }

    /* Some processors have fused multiply-adds without the wider vectors, and their functions have other last bits. */
    if (reference_format_of(piece).fuses != (plan->unit.bytes > 16 || plan->unit.registers > 16))
        return false;
    plan->strips = strip_plan_make(a, piece, &plan->unit);
    plan->cycles = plan->strips ? plan->strips->cycles : 0;
    return plan->strips;
}

const built_in_plan *built_in_plan_of_nest(arena *a, const nest *n, const machine *m, output_start *start)
{
    arena scratch = {0};
    gather_form form;
    built_in_plan plan = {.unit = m->vector, .run_team = team_run_in_openmp};
    const bool is_made = is_plain(n) && gather_form_make(&scratch, n, &form) && form.piece_count == 1 &&
                         !form.residues && !form.serial && !form.colliding && is_plain(form.pieces[0]) &&
                         make_plan(a, &scratch, form.pieces[0], &plan);
    arena_free(&scratch);
    if (!is_made)
        return NULL;
    *start = form.start;
    return ARENA_COPY(a, &plan, 1);
}
