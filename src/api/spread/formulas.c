#include "api/spread/formulas.h"

#include "api/einsum.h"
#include "api/spread/plans.h"
#include "api/spread/storage.h"
#include "base/text.h"
#include "loopnest/symmetry.h"

#include <inttypes.h>
#include <string.h>

enum { BROADCAST = -1 }; /* in the place of the index of an axis of extent 1 */

/* How the sign of an exchange in the result follows from those in the operands. */
typedef enum { SIGNS_MULTIPLY, SIGNS_AGREE, SIGNS_ARE_POSITIVE } sign_rule;

/* result[the first `rank` indices] OPERATION the operands, each with its indices. */
typedef struct {
    int count;
    const hbltile_spread *const *operands;
    int (*indices)[ARRAY_MAX_RANK];
    int rank, index_count;
    int64_t extents[NEST_MAX_LOOPS];
    const char *expression; /* of a, b, c and so on; NULL for their product */
    const char *update;     /* such as "max"; NULL to assign */
    sign_rule signs;
    const hbltile_options *options;
} formula;

static formula formula_start(spread_job *job, int count, const hbltile_spread *const *operands)
{
    return (formula){count, operands, .indices = arena_alloc(job->arena, (size_t)count, sizeof(int[ARRAY_MAX_RANK]))};
}

/* The group on the result's axes. False unless it has them all, each once. */
static bool group_in_result(const formula *f, int k, const axis_group *g, axis_group *in_result, uint32_t *axes)
{
    *in_result = *g;
    *axes = 0;
    for (int place = 0; place < g->items * g->width; place++) {
        const int index = f->indices[k][g->axes[place]];
        if (index == BROADCAST || index >= f->rank || *axes >> index & 1)
            return false;
        in_result->axes[place] = (uint8_t)index;
        *axes |= UINT32_C(1) << index;
    }
    return true;
}

/* That which exchanges of the group's items give the operand; 0 if they change it otherwise. */
static int sign_in_operand(const formula *f, int k, const axis_group *wanted, uint32_t axes)
{
    const array *of = &f->operands[k]->whole;
    int uses = 0;
    for (int axis = 0; axis < spread_axes(of); axis++)
        uses += f->indices[k][axis] != BROADCAST && axes >> f->indices[k][axis] & 1;
    if (!uses)
        return 1;

    for (int d = 0; of->symmetry && uses == wanted->items * wanted->width && d < of->symmetry->declared_count; d++) {
        axis_group own;
        uint32_t own_axes;
        if (group_in_result(f, k, &of->symmetry->declared[d], &own, &own_axes) && own_axes == axes &&
            own.width == wanted->width && (own.width == 1 || memcmp(own.axes, wanted->axes, (size_t)uses) == 0))
            return own.sign;
    }
    return 0;
}

static int sign_in_result(const formula *f, const axis_group *g, uint32_t axes)
{
    int product = 1;
    for (int k = 0; k < f->count; k++) {
        const int sign = sign_in_operand(f, k, g, axes);
        if (f->operands[k]->whole.sparse_axes || (f->signs == SIGNS_AGREE && sign != g->sign) ||
            (f->signs == SIGNS_ARE_POSITIVE && sign != 1))
            return 0;
        product *= sign;
    }
    return f->signs == SIGNS_MULTIPLY ? product : g->sign;
}

static const symmetry *symmetry_of_result(arena *a, const formula *f, const array *result)
{
    int count = 0;
    axis_group *kept = NULL;
    for (int k = 0; k < f->count && !f->update; k++) {
        const symmetry *own = f->operands[k]->whole.symmetry;
        for (int d = 0; own && d < own->declared_count; d++) {
            axis_group g;
            uint32_t axes;
            if (!group_in_result(f, k, &own->declared[d], &g, &axes) || !(g.sign = sign_in_result(f, &g, axes)))
                continue;

            /* In one order, so that a transpose has the symmetry that a program would declare. */
            for (int place = 0, axis = 0; g.width == 1 && axis < f->rank; axis++)
                if (axes >> axis & 1)
                    g.axes[place++] = (uint8_t)axis;
            bool known = false;
            for (int earlier = 0; earlier < count; earlier++)
                known |= memcmp(&kept[earlier], &g, sizeof g) == 0;
            if (!known)
                *ARENA_PUSH(a, kept, count) = g;
        }
    }
    return count ? symmetry_make(a, result, kept, count) : NULL;
}

static void write_operand(text *t, const formula *f, int k)
{
    const int rank = spread_axes(&f->operands[k]->whole);
    text_add(t, "%s", plans_operand_name(t->arena, k));
    for (int axis = 0; axis < rank; axis++) {
        text_add(t, "%c", axis ? ',' : '[');
        if (f->indices[k][axis] == BROADCAST)
            text_add(t, "0");
        else
            text_add(t, "i%d", f->indices[k][axis]);
    }
    text_add(t, "%s", rank ? "]" : "");
}

static const hbltile_spread *formula_run(spread_job *job, const formula *f)
{
    arena *a = job->arena;
    text t = {.arena = a};
    for (int index = 0; index < f->index_count; index++)
        text_line(&t, "size i%d = %" PRId64, index, f->extents[index]);
    for (int k = 0; k < f->count; k++)
        if (f->operands[k]->whole.symmetry)
            text_add(&t, "%s", storage_declaration(a, plans_operand_name(a, k), &f->operands[k]->whole));
    array result = {.rank = f->rank, .shape = f->extents};
    result.symmetry = symmetry_of_result(a, f, &result);
    if (result.symmetry)
        text_add(&t, "%s", storage_declaration(a, "result", &result));

    if (f->expression) {
        for (int k = 0; k < f->count; k++)
            text_add(&t, "%s%s", k ? ", " : "function each(", plans_operand_name(a, k));
        text_line(&t, ") = %s", f->expression);
    }
    text_add(&t, "result%s %s= %s", storage_indices(a, f->rank), f->update ? f->update : "",
             f->expression ? "each(" : "");
    for (int k = 0; k < f->count; k++) {
        text_add(&t, "%s", !k ? "" : f->expression ? ", " : " * ");
        write_operand(&t, f, k);
    }
    text_add(&t, "%s", f->expression ? ")" : "");
    return plans_run_formula(job, (hbltile_spread_program){.source = text_string(&t), .options = f->options}, f->count,
                             f->operands);
}

/* The operands' last axes line up with the result's. */
static bool broadcast_operands(spread_job *job, formula *f)
{
    f->index_count = f->rank;
    for (int k = 0; k < f->count; k++) {
        const array *of = &f->operands[k]->whole;
        for (int axis = 0, index = f->rank - spread_axes(of); axis < spread_axes(of); axis++, index++) {
            if (of->shape[axis] != 1 && (index < 0 || of->shape[axis] != f->extents[index]))
                return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "the shape %s cannot be broadcast to %s",
                                 spread_shape_text(job->arena, spread_axes(of), of->shape),
                                 f->rank ? spread_shape_text(job->arena, f->rank, f->extents) : "a scalar");
            f->indices[k][axis] = of->shape[axis] == 1 ? BROADCAST : index;
        }
    }
    return true;
}

const hbltile_spread *formula_broadcast(spread_job *job, const hbltile_spread *source, int rank, const int64_t *shape)
{
    formula f = formula_start(job, 1, &source);
    f.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        f.extents[axis] = shape[axis];
    return broadcast_operands(job, &f) ? formula_run(job, &f) : NULL;
}

const hbltile_spread *formula_transpose(spread_job *job, const hbltile_spread *source, const int *axes)
{
    formula f = formula_start(job, 1, &source);
    f.rank = f.index_count = spread_axes(&source->whole);
    for (int axis = 0; axis < f.rank; axis++) {
        f.indices[0][axis] = axes[axis];
        f.extents[axes[axis]] = source->whole.shape[axis];
    }
    return formula_run(job, &f);
}

typedef struct {
    hbltile_spread **result;
    const char *text;
    int count;
    const hbltile_spread *const *operands;
    const hbltile_options *options;
    uint32_t axes;
    json_t *indices;
} formula_call;

static hbltile_status call_formula(spread_task *task, formula_call *c, hbltile_diag *diag)
{
    *c->result = NULL;
    const hbltile_status status = spread_call(c->count > 0 ? c->operands[0]->session : NULL, task, c, diag);
    json_decref(c->indices);
    if (status && diag) /* the caller has not seen the program */
        diag->line = diag->column = 0;
    return status;
}

static sign_rule signs_of(const char *expression)
{
    static const char *const odd[] = {"a * b", "-a", "a", "conj(a)", "real(a)", "imag(a)"};
    for (size_t k = 0; k < sizeof odd / sizeof *odd; k++)
        if (!strcmp(expression, odd[k]))
            return SIGNS_MULTIPLY;
    return !strcmp(expression, "a + b") || !strcmp(expression, "a - b") ? SIGNS_AGREE : SIGNS_ARE_POSITIVE;
}

static bool apply(spread_job *job, void *context)
{
    const formula_call *c = context;
    if (!spread_check_operands(job, c->count, c->operands))
        return false;
    if (strpbrk(c->text, "\r\n;#"))
        return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "'%.100s' is not one expression", c->text);

    formula f = formula_start(job, c->count, c->operands);
    for (int k = 0; k < f.count; k++)
        f.rank = spread_axes(&f.operands[k]->whole) > f.rank ? spread_axes(&f.operands[k]->whole) : f.rank;
    for (int index = 0; index < f.rank; index++) {
        f.extents[index] = 1;
        for (int k = 0; k < f.count && f.extents[index] == 1; k++) {
            const int axis = index - f.rank + spread_axes(&f.operands[k]->whole);
            f.extents[index] = axis < 0 ? 1 : f.operands[k]->whole.shape[axis];
        }
    }
    f.expression = c->text;
    const bool scales = !strcmp(c->text, "a / b") && f.count == 2 && !spread_axes(&f.operands[1]->whole);
    f.signs = scales ? SIGNS_MULTIPLY : signs_of(c->text);
    return broadcast_operands(job, &f) && spread_hand_over(job, formula_run(job, &f), c->result);
}

hbltile_status hbltile_spread_apply(hbltile_spread **array, const char *expression, int count,
                                    const hbltile_spread *const *operands, hbltile_diag *diag)
{
    return call_formula(apply, &(formula_call){array, expression, count, .operands = operands}, diag);
}

static bool reduce(spread_job *job, void *context)
{
    const formula_call *c = context;
    const array *of = &c->operands[0]->whole;
    const bool extreme = !strcmp(c->text, "max") || !strcmp(c->text, "min");
    if ((!extreme && strcmp(c->text, "+") != 0 && strcmp(c->text, "*") != 0) || (uint64_t)c->axes >> spread_axes(of))
        return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE,
                         "a reduction is by +, *, max or min, over axes of the array");

    formula f = formula_start(job, 1, c->operands);
    f.update = strcmp(c->text, "+") == 0 ? NULL : c->text;
    f.rank = spread_axes(of) - __builtin_popcount(c->axes);
    f.index_count = spread_axes(of);
    for (int axis = 0, kept = 0, reduced = f.rank; axis < spread_axes(of); axis++) {
        const bool goes = c->axes >> axis & 1;
        if (goes && extreme && !of->shape[axis])
            return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "an empty axis has no %s", c->text);
        f.indices[0][axis] = goes ? reduced++ : kept++;
        f.extents[f.indices[0][axis]] = of->shape[axis];
    }
    return spread_hand_over(job, formula_run(job, &f), c->result);
}

hbltile_status hbltile_spread_reduce(hbltile_spread **array, const char *operation, const hbltile_spread *source,
                                     uint32_t axes, hbltile_diag *diag)
{
    return call_formula(reduce, &(formula_call){array, operation, 1, .operands = &source, .axes = axes}, diag);
}

/* Indices are numbered as they are first met. */
static int number_index(formula *f, const char **names, const json_t *indices, const json_t *name)
{
    int index = 0;
    while (index < f->index_count && strcmp(names[index], json_string_value(name)) != 0)
        index++;
    if (index == f->index_count) {
        names[f->index_count++] = json_string_value(name);
        f->extents[index] = json_integer_value(json_object_get(json_object_get(indices, "extents"), names[index]));
    }
    return index;
}

static bool read_subscripts(spread_job *job, formula_call *c)
{
    int *ranks = ARENA_NEW(job->arena, int, c->count), extent_count = 0;
    int64_t *extents = NULL;
    for (int k = 0; k < c->count; k++) {
        ranks[k] = spread_axes(&c->operands[k]->whole);
        for (int axis = 0; axis < ranks[k]; axis++)
            *ARENA_PUSH(job->arena, extents, extent_count) = c->operands[k]->whole.shape[axis];
    }
    c->indices = json_object();
    if (!c->indices)
        arena_exhausted();
    return einsum_write_indices(job->arena, &(einsum_call){c->text, c->count, ranks, extents, true}, c->indices,
                                job->diag) &&
           (json_object_size(json_object_get(c->indices, "extents")) <= NEST_MAX_LOOPS ||
            DIAG_FAIL(job->diag, HBLTILE_UNSUPPORTED, NOWHERE, "an einsum of spread arrays has at most %d indices",
                      NEST_MAX_LOOPS));
}

static bool einsum(spread_job *job, void *context)
{
    formula_call *c = context;
    if (!spread_check_operands(job, c->count, c->operands) || !read_subscripts(job, c))
        return false;

    formula f = formula_start(job, c->count, c->operands);
    f.options = c->options;
    const char *names[NEST_MAX_LOOPS];
    const json_t *output = json_object_get(c->indices, "output");
    for (; f.rank < (int)json_array_size(output); f.rank++)
        number_index(&f, names, c->indices, json_array_get(output, (size_t)f.rank));
    for (int k = 0; k < f.count; k++) {
        const json_t *own = json_array_get(json_object_get(c->indices, "inputs"), (size_t)k);
        for (int axis = 0; axis < spread_axes(&f.operands[k]->whole); axis++) {
            const int index = number_index(&f, names, c->indices, json_array_get(own, (size_t)axis));
            f.indices[k][axis] = f.operands[k]->whole.shape[axis] == f.extents[index] ? index : BROADCAST;
        }
    }
    return spread_hand_over(job, formula_run(job, &f), c->result);
}

hbltile_status hbltile_spread_einsum(hbltile_spread **array, const char *subscripts, int count,
                                     const hbltile_spread *const *operands, const hbltile_options *options,
                                     hbltile_diag *diag)
{
    return call_formula(einsum, &(formula_call){array, subscripts, count, operands, .options = options}, diag);
}
