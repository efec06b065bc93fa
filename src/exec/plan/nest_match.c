#include "exec/plan/nest_match.h"

#include "base/random.h"
#include "loopnest/tape.h"

#include <math.h>
#include <string.h>

static bool same_number(double x, double y)
{
    return x == y && !signbit(x) == !signbit(y);
}

static bool same_domain(const nest *n, const nest *other)
{
    if (n->loop_count != other->loop_count || n->constraint_count != other->constraint_count)
        return false;
    for (int l = 0; l < n->loop_count; l++)
        if (n->loops[l].extent != other->loops[l].extent || strcmp(n->loops[l].name, other->loops[l].name) != 0)
            return false;
    for (int c = 0; c < n->constraint_count; c++)
        if (!affine_equal(&n->constraints[c], &other->constraints[c]))
            return false;
    return true;
}

static bool references_alike(const reference *r, const reference *s)
{
    const array *x = r->value->array, *y = s->value->array;
    if (x->rank != y->rank || x->type != y->type || x->padded != y->padded || !same_number(x->pad, y->pad))
        return false;
    if (x->in_panels != y->in_panels || x->meets_zeros != y->meets_zeros || x->is_finite != y->is_finite)
        return false;
    for (int axis = 0; axis < x->rank; axis++)
        if (x->shape[axis] != y->shape[axis] || !affine_equal(&r->subscripts[axis], &s->subscripts[axis]))
            return false;
    return true;
}

/* A kernel reads all references to one value through one pointer. */
static int first_with_value(const nest *n, int r)
{
    int first = 0;
    while (n->references[first].value != n->references[r].value)
        first++;
    return first;
}

static bool same_body(const nest *n, const nest *other)
{
    arena scratch = {0};
    tape x = tape_of_nest(&scratch, n), y = tape_of_nest(&scratch, other);
    bool same = x.count == y.count && x.body == y.body && x.epilogue == y.epilogue;
    for (int o = 0; same && o < x.count; o++)
        same = operation_equal(&x.operations[o], &y.operations[o]);
    arena_free(&scratch);
    return same;
}

bool nests_alike(const nest *n, const nest *other)
{
    if (n->reference_count != other->reference_count || n->reduce != other->reduce ||
        n->accumulates != other->accumulates || !n->epilogue != !other->epilogue || !n->base != !other->base ||
        !same_domain(n, other))
        return false;
    for (int r = 0; r < n->reference_count; r++)
        if (!references_alike(&n->references[r], &other->references[r]) ||
            first_with_value(n, r) != first_with_value(other, r))
            return false;
    return same_body(n, other);
}

static uint64_t hash_affine(uint64_t hash, const affine *f, const nest *n)
{
    for (int l = 0; l < n->loop_count; l++)
        hash = random_hash(hash, (uint64_t)f->coefficient[l]);
    return random_hash(hash, (uint64_t)f->constant);
}

uint64_t nest_likeness(const nest *n)
{
    uint64_t hash = 0;
    for (int l = 0; l < n->loop_count; l++)
        hash = random_hash(hash, (uint64_t)n->loops[l].extent);
    for (int c = 0; c < n->constraint_count; c++)
        hash = hash_affine(hash, &n->constraints[c], n);
    for (const reference *r = n->references; r < n->references + n->reference_count; r++)
        for (int axis = 0; axis < r->value->array->rank; axis++)
            hash = hash_affine(hash, &r->subscripts[axis], n);

    arena scratch = {0};
    const tape body = tape_of_nest(&scratch, n);
    for (const operation *op = body.operations; op < body.operations + body.count; op++) {
        uint64_t bits;
        memcpy(&bits, &op->number, sizeof bits);
        hash = random_hash(random_hash(hash, op->kind), bits);
    }
    arena_free(&scratch);
    return hash;
}

const nest *nest_piece_of(arena *a, const nest *piece, const nest *alike)
{
    nest *renamed = nest_copy(a, piece);
    renamed->name = alike->name;
    renamed->at = alike->at;
    renamed->base = piece->base ? alike->base : NULL;
    for (int r = 0; r < piece->reference_count; r++)
        renamed->references[r].value = alike->references[r].value;
    return renamed;
}
