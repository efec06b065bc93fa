#include "exec/sparse/plain.h"

#include "exec/buffer.h"
#include "exec/reference/reference_math.h"
#include "exec/sparse/relation.h"
#include "loopnest/counting/region.h"
#include "loopnest/draft.h"

typedef struct {
    const sparse_form *form;
    void *const *arrays;
    const sparse_walk *walk;
    double *results;
    reference_format format;
    int64_t points[2]; /* in the outer and the inner list */
    int64_t at[NEST_MAX_LOOPS];
} walker;

static int64_t value_at(const nest *n, const affine *f, const int64_t *at)
{
    int64_t sum = f->constant;
    for (int l = 0; l < n->loop_count; l++)
        sum += f->coefficient[l] * at[l];
    return sum;
}

/* To the next values of these loops, row-major. After the last they are 0 again, and it gives false. */
static bool advance(const nest *n, loop_set loops, int64_t *at)
{
    for (int l; loops; loops &= ~LOOP_BIT(l)) {
        l = NEST_MAX_LOOPS - 1 - __builtin_clz(loops);
        if (++at[l] < n->loops[l].extent)
            return true;
        at[l] = 0;
    }
    return false;
}

static int64_t entry_of(const walker *w, int r)
{
    const sparse_operand *o = &w->form->operands[r];
    return row_at(o->kind == OPERAND_LISTED ? NULL : w->walk->entries[r], w->points[o->inner]);
}

static bool is_within(const walker *w, const support *s)
{
    if (s->kind == SUPPORT_ENTRIES)
        return entry_of(w, s->reference) != RELATION_ABSENT;
    return is_within(w, s->parts[0]) ? s->kind == SUPPORT_EITHER || is_within(w, s->parts[1])
                                     : s->kind == SUPPORT_EITHER && is_within(w, s->parts[1]);
}

static bool is_outside(const walker *w, int r)
{
    const nest *n = w->form->nest;
    const array *of = n->references[r].value->array;
    FOR_EACH_LOOP (axis, of->padded ? array_all_axes(of) : 0)
        if ((uint64_t)value_at(n, &n->references[r].subscripts[axis], w->at) >= (uint64_t)of->shape[axis])
            return true;
    return false;
}

static double read_operand(const walker *w, int r)
{
    const nest *n = w->form->nest;
    const array *of = n->references[r].value->array;
    const sparse_operand *o = &w->form->operands[r];
    if (is_outside(w, r))
        return arithmetic_pad(of);
    const int64_t entry = o->kind == OPERAND_DENSE ? 0 : entry_of(w, r);
    return entry == RELATION_ABSENT
               ? 0
               : buffer_get(of->type, w->arrays[r], entry * o->width + value_at(n, &o->offset, w->at));
}

static bool has_padded_factor(const walker *w, int k)
{
    const padded_factors *padded = &w->form->padded[k];
    for (int f = 0; padded->masks && f < padded->count; f++)
        if (is_outside(w, w->form->support.tape.operations[padded->reads[f]].reference))
            return true;
    return false;
}

static double evaluate(const walker *w)
{
    const nest_support *s = &w->form->support;
    for (int k = 0; k < s->tape.count; k++) {
        const operation *op = &s->tape.operations[k];
        double x = op->number;
        if (op->kind == EXPR_READ)
            x = read_operand(w, op->reference);
        else if (op->kind == EXPR_INDEX)
            x = (double)value_at(w->form->nest, op->index, w->at);
        else if ((s->guards[k] && !is_within(w, s->guards[k])) || has_padded_factor(w, k))
            x = 0;
        else if (op->kind != EXPR_NUMBER)
            reference_operate(w->format, &s->tape, op, 1, &w->results[op->operand[0]], &w->results[op->operand[1]], &x);
        w->results[k] = w->format.narrow ? (float)x : x;
    }
    return w->results[s->tape.count - 1];
}

/* Reduces the body over the dense loops that are summed. */
static double add_point(walker *w, double total)
{
    const sparse_form *f = w->form;
    const nest *n = f->nest;
    FOR_EACH_LOOP (l, f->listed)
        w->at[l] = w->walk->coordinates[l][w->points[f->inner && !(f->outer->loops & LOOP_BIT(l))]];
    if (loops_are_empty(f->summed, n))
        return total;
    do {
        bool holds = true;
        for (int c = 0; c < n->constraint_count; c++)
            holds &= value_at(n, &n->constraints[c], w->at) >= 0;
        total = holds ? reference_reduce(n->reduce, total, evaluate(w)) : total;
    } while (advance(n, f->summed, w->at));
    return total;
}

static void put(const nest *n, void *data, int64_t at, double total, bool fresh)
{
    const dtype type = n->references[0].value->array->type;
    buffer_set(type, data, at, fresh ? total : reference_reduce(n->reduce, buffer_get(type, data, at), total));
}

static void run_group(walker *w, int64_t k)
{
    const sparse_form *f = w->form;
    const sparse_walk *s = w->walk;
    const int64_t g = s->first + k, target = s->target ? s->target[g] : g * s->stride;
    int64_t spilled = 0;
    do {
        double total = reduction_identity(f->nest->reduce);
        const int64_t end = f->injective ? g + 1 : s->start[k + 1];
        for (w->points[0] = f->injective ? g : s->start[k]; w->points[0] < end; w->points[0]++)
            total = add_point(w, total);
        if (s->spill)
            put(f->nest, s->spill, spilled++, total, true);
        else
            put(f->nest, w->arrays[0], target + value_at(f->nest, &f->operands[0].offset, w->at), total, s->fresh);
    } while (advance(f->nest, f->written, w->at));
}

static void run_products(walker *w, int64_t k)
{
    const sparse_form *f = w->form;
    const sparse_walk *s = w->walk;
    const int64_t g = s->first + k;
    for (uint32_t e = s->row_start ? s->row_start[g] : 0; s->row_start && e < s->row_start[g + 1]; e++)
        s->slot[s->row_column[e]] = e;
    for (int64_t p = s->start[k]; p < s->start[k + 1]; p++)
        for (int64_t q = s->begin[p]; q < s->end[p]; q++) {
            const int64_t target =
                s->row_start ? s->slot[s->column[q]] * s->stride : s->target[g] + s->column_target[q];
            w->points[0] = p;
            w->points[1] = q;
            sparse_total *total = s->spill ? (sparse_total *)s->spill + s->column[q] * f->group_elements : NULL;
            do {
                const int64_t at = target + value_at(f->nest, &f->operands[0].offset, w->at);
                double sum = add_point(w, reduction_identity(f->nest->reduce));
                if (total) {
                    sum += total->group == g + 1 ? total->sum : buffer_get(DTYPE_F32, w->arrays[0], at);
                    *total++ = (sparse_total){g + 1, sum};
                }
                put(f->nest, w->arrays[0], at, sum, total != NULL);
            } while (advance(f->nest, f->written, w->at));
        }
}

void sparse_plain_run(const sparse_form *f, void *const *arrays, const sparse_walk *w, double *room)
{
    walker state = {.form = f, .arrays = arrays, .walk = w, .format = reference_format_of(f->nest)};
    state.results = room;
    for (int64_t k = 0; k < w->count; k++)
        (f->inner ? run_products : run_group)(&state, k);
}

void sparse_plain_add_spill(const sparse_form *f, void *result, int64_t target, const void *spill)
{
    int64_t at[NEST_MAX_LOOPS] = {0}, spilled = 0;
    do
        put(f->nest, result, target + value_at(f->nest, &f->operands[0].offset, at),
            buffer_get(f->nest->references[0].value->array->type, spill, spilled++), false);
    while (advance(f->nest, f->written, at));
}

void sparse_plain_clear(const sparse_form *f, void *result, const sparse_walk *w, double number)
{
    double room;
    walker state = {.form = f, .arrays = &result, .walk = w, .results = &room};
    for (int64_t g = 0; f->group_elements && g < w->count; g++)
        do {
            double points = 0; /* the body is 1 */
            const int64_t end = f->injective ? g + 1 : w->start[g + 1];
            for (state.points[0] = f->injective ? g : w->start[g]; state.points[0] < end; state.points[0]++)
                points = add_point(&state, points);
            const int64_t target = w->target ? w->target[g] : g * w->stride;
            if (points > 0)
                buffer_set(f->nest->references[0].value->array->type, result,
                           target + value_at(f->nest, &f->operands[0].offset, state.at), number);
        } while (advance(f->nest, f->written, state.at));
}
