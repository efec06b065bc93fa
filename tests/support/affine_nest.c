#include "support/affine_nest.h"

#include "base/integer.h"
#include "base/random.h"
#include "lang/parse.h"

#include <criterion/criterion.h>
#include <string.h>

const nest *support_nest(arena *a, const char *source)
{
    hbltile_diag diag;
    const program *p = loopnest_parse(a, source, strlen(source), &(bindings){.default_extent = 100}, &diag);
    cr_assert(p, "%d:%d: %s, in: %s", diag.line, diag.column, diag.message, source);
    return p->body.statements[0].nest;
}

static bool chance(uint64_t *seed, double probability)
{
    return random_unit(seed) < probability;
}

static affine random_form(uint64_t *seed, const affine_recipe *recipe)
{
    affine f = {0};
    for (int l = 0; l < recipe->loops; l++) {
        if (!chance(seed, recipe->density))
            continue;
        f.coefficient[l] = chance(seed, 0.6) ? 1 : random_between(seed, 1, recipe->max_coefficient);
        f.coefficient[l] *= chance(seed, 0.2) ? -1 : 1;
    }
    if (!affine_loops(&f))
        f.coefficient[random_between(seed, 0, recipe->loops - 1)] = 1;
    return f;
}

static array *random_array(arena *a, uint64_t *seed, const affine_recipe *recipe, int place)
{
    static const dtype types[] = {DTYPE_F64, DTYPE_F32, DTYPE_I8};
    array *of = ARENA_NEW(a, array, 1);
    of->name = arena_format(a, "A%d", place);
    of->rank = (int)random_between(seed, 1, recipe->max_rank);
    of->shape = ARENA_NEW(a, int64_t, of->rank);
    of->type = recipe->irregular && chance(seed, 0.2) ? types[random_between(seed, 0, 2)] : DTYPE_F64;
    of->padded = recipe->irregular && chance(seed, 0.15);
    return of;
}

/* Widens the array's shape to hold the reference, less an element at either end if it is padded. */
static reference random_reference(arena *a, uint64_t *seed, const affine_recipe *recipe, const nest *n, array *of)
{
    value v = {.array = of, .id = (int)(random_bits(seed) % 1000)};
    reference r = {ARENA_COPY(a, &v, 1), ARENA_NEW(a, affine, of->rank)};
    int64_t *shape = ARENA_COPY(a, of->shape, of->rank);
    for (int axis = 0; axis < of->rank; axis++) {
        affine *f = &r.subscripts[axis];
        *f = random_form(seed, recipe);
        f->constant = -affine_range(f, n).low + (chance(seed, 0.3) ? random_between(seed, -of->padded, 2) : 0);
        shape[axis] = max64(max64(shape[axis], 1), affine_range(f, n).high + 1 - (of->padded && chance(seed, 0.5)));
    }
    of->shape = shape;
    return r;
}

nest *support_affine_nest(arena *a, uint64_t seed, affine_recipe recipe)
{
    nest *n = ARENA_NEW(a, nest, 1);
    *n = (nest){.name = "A0", .loop_count = recipe.loops, .accumulates = chance(&seed, 0.5)};
    for (int l = 0; l < n->loop_count; l++)
        n->loops[l] = (loop){arena_format(a, "i%d", l),
                             chance(&seed, 0.5) ? recipe.max_extent : random_between(&seed, 1, recipe.max_extent)};
    array **arrays = ARENA_NEW(a, array *, recipe.references);
    for (int r = 0; r < recipe.references; r++) {
        bool again = r && recipe.irregular && chance(&seed, 0.2);
        arrays[r] = again ? arrays[random_between(&seed, 0, r - 1)] : random_array(a, &seed, &recipe, r);
        *ARENA_PUSH(a, n->references, n->reference_count) = random_reference(a, &seed, &recipe, n, arrays[r]);
    }
    while (recipe.irregular && chance(&seed, 0.3)) {
        affine f = random_form(&seed, &recipe);
        interval range = affine_range(&f, n);
        f.constant = -random_between(&seed, range.low, range.low + ((range.high - range.low) * 2 / 3));
        *ARENA_PUSH(a, n->constraints, n->constraint_count) = f;
    }
    return n;
}

static int64_t value_at(const affine *f, const nest *n, const int64_t *point)
{
    int64_t sum = f->constant;
    for (int l = 0; l < n->loop_count; l++)
        sum += f->coefficient[l] * point[l];
    return sum;
}

int support_domain_points(arena *a, const nest *n, const int64_t ***points)
{
    int count = 0;
    *points = ARENA_NEW(a, const int64_t *, nest_box_points(n));
    for (int64_t place = 0; place < nest_box_points(n); place++) {
        int64_t *point = ARENA_NEW(a, int64_t, n->loop_count), rest = place;
        for (int l = n->loop_count - 1; l >= 0; rest /= n->loops[l--].extent)
            point[l] = rest % n->loops[l].extent;
        bool inside = true;
        for (int c = 0; c < n->constraint_count; c++)
            inside = inside && value_at(&n->constraints[c], n, point) >= 0;
        for (int e = 0; e < n->exclusion_count; e++)
            inside = inside && value_at(&n->exclusions[e], n, point) != 0;
        if (inside)
            (*points)[count++] = point;
    }
    return count;
}

int64_t support_element(const nest *n, int r, const int64_t *point)
{
    const array *of = n->references[r].value->array;
    int64_t place = 0;
    for (int axis = 0; axis < of->rank; axis++) {
        int64_t subscript = value_at(&n->references[r].subscripts[axis], n, point);
        if (subscript < 0 || subscript >= of->shape[axis])
            return -1;
        place = (place * of->shape[axis]) + subscript;
    }
    return place;
}
