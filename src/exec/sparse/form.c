#include "exec/sparse/form.h"

#include "base/integer.h"
#include "exec/sparse/data.h"
#include "loopnest/counting/region.h"
#include "loopnest/draft.h"

int64_t sparse_stride(const array *of, int axis)
{
    int64_t stride = !(of->sparse_axes >> axis & 1);
    for (int later = axis + 1; later < of->rank; later++)
        stride *= of->sparse_axes >> later & 1 ? 1 : of->shape[later];
    return stride;
}

static affine offset_over(const reference *r, uint32_t axes)
{
    affine offset = {0};
    FOR_EACH_LOOP (axis, axes)
        affine_add_multiple(&offset, sparse_stride(r->value->array, axis), &r->subscripts[axis]);
    return offset;
}

static loop_set lone_loop(const affine *f)
{
    const loop_set loops = affine_loops(f);
    const affine lone = affine_of_loop(loops ? __builtin_ctz(loops) : 0);
    return affine_equal(f, &lone) ? loops : 0;
}

/* A loop on the left is dense only if it has an axis to itself, so that groups never write one element. */
static void sort_loops(sparse_form *f)
{
    const nest *n = f->nest;
    const reference *left = &n->references[0];
    const array *result = left->value->array;
    loop_set seen = 0, alone = 0;
    for (int r = 0; r < n->reference_count; r++)
        f->listed |= reference_sparse_loops(&n->references[r]);
    for (int axis = 0; axis < result->rank; axis++) {
        const loop_set loops = affine_loops(&left->subscripts[axis]), lone = lone_loop(&left->subscripts[axis]);
        const bool fits = lone && n->loops[__builtin_ctz(lone)].extent <= result->shape[axis];
        f->listed |= fits ? loops & seen : loops;
        seen |= loops;
        alone |= lone;
    }
    f->written = seen & ~f->listed;
    f->summed = all_loops(n) & ~seen & ~f->listed;
    f->injective = !(f->listed & ~alone);
    f->group_elements = 1;
    f->covers = true;
    for (int axis = 0; axis < result->rank; axis++) {
        const loop_set own = affine_loops(&left->subscripts[axis]) & f->written;
        f->key_axes |= own ? 0 : LOOP_BIT(axis);
        f->covers &= !own || n->loops[__builtin_ctz(own)].extent == result->shape[axis];
        f->group_elements *= own ? n->loops[__builtin_ctz(own)].extent : 1;
    }
}

static void describe_operands(arena *a, sparse_form *f)
{
    const nest *n = f->nest;
    f->operands = ARENA_NEW(a, sparse_operand, n->reference_count);
    for (int r = 0; r < n->reference_count; r++) {
        const array *of = n->references[r].value->array;
        f->operands[r].offset = offset_over(&n->references[r], array_all_axes(of) & ~(r ? 0 : f->key_axes));
        f->operands[r].width = sparse_width(of);
    }
    for (const operation *op = f->support.tape.operations; op < f->support.tape.operations + f->support.tape.count;
         op++) {
        if (op->kind != EXPR_READ)
            continue;
        const support *entries = support_of_reference(a, n, op->reference);
        sparse_operand *o = &f->operands[op->reference];
        o->kind = !entries                                 ? OPERAND_DENSE
                  : !support_implies(n, f->outer, entries) ? OPERAND_OPTIONAL
                  : o->width == 1                          ? OPERAND_LISTED
                                                           : OPERAND_INDEXED;
    }
}

/* A union within the loops of the other factors is left to the kernel, since listing it could take far longer. */
static const support *domain_to_list(arena *a, const nest *n, const support *domain)
{
    const support *factors[SUPPORT_MAX_FACTORS], *kept = NULL;
    const int count = support_factors(domain, factors);
    for (int k = 0; k < count; k++)
        kept = factors[k]->kind == SUPPORT_EITHER ? kept : support_both(a, n, kept, factors[k]);
    for (int k = 0; k < count; k++)
        if (!kept || factors[k]->loops & ~kept->loops)
            kept = support_both(a, n, kept, factors[k]);
    return kept;
}

static bool may_pair(const sparse_form *f)
{
    const nest *n = f->nest;
    const reference *left = &n->references[0];
    const array *result = left->value->array;
    loop_set seen = 0;
    FOR_EACH_LOOP (axis, f->key_axes) {
        const loop_set lone = lone_loop(&left->subscripts[axis]);
        if (!lone || lone & seen || n->loops[__builtin_ctz(lone)].extent > result->shape[axis])
            return false;
        seen |= lone;
    }
    for (int r = 1; r < n->reference_count; r++)
        if (f->operands[r].kind == OPERAND_OPTIONAL)
            return false;
    return f->outer && f->outer->loops == f->listed && !f->injective && !n->constraint_count &&
           !(result->sparse_axes && (n->base || f->key_axes != result->sparse_axes));
}

/* The outer list should have the result's first axis, so that groups come in order and threads share them out. */
static void choose_pair(arena *a, sparse_form *f)
{
    const nest *n = f->nest;
    const support *factors[SUPPORT_MAX_FACTORS];
    const int count = may_pair(f) ? support_factors(f->outer, factors) : 0;
    const loop_set first = f->key_axes ? affine_loops(&n->references[0].subscripts[__builtin_ctz(f->key_axes)]) : 0;
    for (int k = 0; k < count && !(f->inner && f->outer->loops & first); k++) {
        const support *sides[2] = {NULL, NULL};
        for (int other = 0; other < count; other++) {
            const bool within = !(factors[other]->loops & ~factors[k]->loops);
            sides[within] = support_both(a, n, sides[within], factors[other]);
        }
        if (sides[0] && sides[0]->loops != f->listed) {
            f->outer = sides[0];
            f->inner = sides[1];
        }
    }
    for (int r = 1; f->inner && r < n->reference_count; r++)
        f->operands[r].inner = !support_implies(n, f->outer, support_of_reference(a, n, r));
}

const sparse_form *sparse_form_of(arena *a, const nest *n)
{
    sparse_form *f = ARENA_NEW(a, sparse_form, 1);
    f->nest = n;
    f->support = support_of_nest(a, n);
    f->padded = arithmetic_padded_factors(a, n, &f->support.tape);
    const bool is_zero = n->body->kind == EXPR_NUMBER && n->body->number == 0;
    f->has_kernel = !nest_drops_zeros(n) &&
                    !(is_zero && !n->stored_count && !n->base && n->references[0].value->array->sparse_axes);
    f->outer = domain_to_list(a, n, f->support.domain);
    if (!support_implies(n, f->outer, f->support.domain)) { /* the guards must not count on what was left out */
        nest unlimited = *n;
        unlimited.reduce = REDUCE_MAX;
        f->support.guards = support_of_nest(a, &unlimited).guards;
    }
    sort_loops(f);
    describe_operands(a, f);
    choose_pair(a, f);
    if (f->inner && n->reduce == REDUCE_SUM && n->references[0].value->array->type == DTYPE_F32)
        f->longest_chain = f->summed ? 1 : ARITHMETIC_CONTRACTION_CHAIN;
    return f;
}
