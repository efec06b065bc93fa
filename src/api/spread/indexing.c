/* Elements, slices and other shapes of spread arrays. */
#include "api/spread/formulas.h"
#include "api/spread/storage.h"
#include "base/integer.h"
#include "base/text.h"
#include "exec/buffer.h"
#include "exec/repack.h"
#include "loopnest/support.h"
#include "loopnest/symmetry.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    hbltile_spread *array;
    int64_t count;
    const int64_t *coordinates;
    double *values;
    bool adds;
} element_call;

static bool check_coordinates(spread_job *job, const element_call *c)
{
    const array *of = &c->array->whole;
    const int axes = spread_axes(of);
    if (c->count < 0)
        return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "the count of elements is negative");
    for (int64_t k = 0; k < c->count * axes; k++)
        if (c->coordinates[k] < 0 || c->coordinates[k] >= of->shape[k % axes])
            return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE,
                             "the coordinate %" PRId64 " is outside axis %d, whose length is %" PRId64,
                             c->coordinates[k], (int)(k % axes), of->shape[k % axes]);
    return true;
}

/* With each part of a complex number as an element. */
static element_call in_parts(arena *a, const element_call *given)
{
    element_call c = *given;
    const int axes = spread_axes(&c.array->whole);
    if (!c.array->whole.has_pairs)
        return c;

    c.count *= 2;
    int64_t *next = ARENA_NEW(a, int64_t, c.count * (axes + 1));
    c.coordinates = next;
    for (int64_t k = 0; k < c.count; k++) {
        for (int axis = 0; axis < axes; axis++)
            *next++ = given->coordinates[k / 2 * axes + axis];
        *next++ = k % 2;
    }
    return c;
}

/* Where the elements are stored. Each is its factor times the stored number; one whose factor is 0 is not stored, and
 * is left out. */
typedef struct {
    int64_t count;
    const int64_t *subscripts;
    double *factors; /* for each element that was named; NULL if the array is not packed */
} stored_elements;

static stored_elements find_stored(arena *a, const element_call *c)
{
    const array *whole = &c->array->whole, *stored = &c->array->stored;
    if (!whole->symmetry)
        return (stored_elements){c->count, c->coordinates, NULL};

    const repacking how = {.to = packing_whole(a, whole), .from = whole->symmetry->packing};
    call_operand result = {.value = &(value){.array = whole}}, argument = {.value = &(value){.array = stored}};
    const call unpacking = {.kind = CALL_REPACK, .results = &result, .arguments = &argument, .repacking = &how};
    const struct hbl_repack *map = repack_layout_in_rows(a, &unpacking, 0);

    int64_t *subscripts = ARENA_NEW(a, int64_t, c->count * stored->rank);
    stored_elements found = {0, subscripts, ARENA_NEW(a, double, c->count)};
    for (int64_t k = 0; k < c->count; k++) {
        int64_t place = 0, offset;
        for (int axis = 0; axis < whole->rank; axis++)
            place = place * whole->shape[axis] + c->coordinates[k * whole->rank + axis];
        repack_sources(map, place, 1, &offset, &found.factors[k]);
        if (found.factors[k] == 0)
            continue;
        for (int axis = stored->rank - 1; axis >= 0; offset /= stored->shape[axis--])
            subscripts[found.count * stored->rank + axis] = offset % stored->shape[axis];
        found.count++;
    }
    return found;
}

static bool read_elements(spread_job *job, void *context)
{
    const element_call *c = context;
    if (!check_coordinates(job, c) || !spread_begin(job, "read %s", spread_describe(job->arena, c->array)))
        return false;
    const element_call parts = in_parts(job->arena, c);
    stored_elements found = find_stored(job->arena, &parts);
    part_read(&c->array->part, found.count, found.subscripts, c->values);
    for (int64_t k = parts.count - 1; found.factors && k >= 0; k--)
        c->values[k] = found.factors[k] == 0 ? 0 : found.factors[k] * c->values[--found.count];
    return true;
}

hbltile_status hbltile_spread_read(const hbltile_spread *array, int64_t count, const int64_t *coordinates,
                                   double *values, hbltile_diag *diag)
{
    element_call c = {(hbltile_spread *)array, count, coordinates, NULL, false}; /* it is only read */
    c.values = values;
    return spread_call(array->session, read_elements, &c, diag);
}

/* Otherwise an element's images are stored in several places. */
static bool is_fully_packed(const symmetry *s)
{
    double order = 1;
    for (int axis = 0; axis < s->packing.rank; axis++)
        order *= fold_order(&s->packing.axes[axis]);
    return order == s->order;
}

static bool write_elements(spread_job *job, void *context)
{
    const element_call *c = context;
    const array *of = &c->array->whole;
    if (of->symmetry && !is_fully_packed(of->symmetry))
        return DIAG_FAIL(job->diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "elements cannot be written where groups of axes overlap; write to a copy without symmetry");
    if (!check_coordinates(job, c))
        return false;

    const element_call parts = in_parts(job->arena, c);
    const stored_elements found = find_stored(job->arena, &parts);
    double *values = ARENA_NEW(job->arena, double, found.count);
    for (int64_t k = 0, kept = 0; k < parts.count; k++) {
        const double factor = found.factors ? found.factors[k] : 1;
        if (factor == 0 && c->values[k] != 0)
            return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE,
                             "an antisymmetric array is 0 where two of its subscripts are equal, and not %g",
                             c->values[k]);
        if (of->type == DTYPE_F32 && isinf((float)c->values[k]) && isfinite(c->values[k]))
            return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "%g is too large for f32", c->values[k]);
        if (factor != 0)
            values[kept++] = factor * c->values[k];
    }

    if (!spread_begin(job, "write %s %d", spread_describe(job->arena, c->array), c->adds))
        return false;
    part_write(&c->array->part, found.count, found.subscripts, values, c->adds);
    spread_count_entries(c->array);
    return true;
}

hbltile_status hbltile_spread_write(hbltile_spread *array, int64_t count, const int64_t *coordinates,
                                    const double *values, int adds, hbltile_diag *diag)
{
    element_call c = {array, count, coordinates, (double *)values, adds != 0}; /* they are only read */
    return spread_call(array->session, write_elements, &c, diag);
}

typedef struct {
    hbltile_spread **result;
    hbltile_spread *array;
    int rank;
    const int64_t *shape;
    const hbltile_subscript *subscripts;
    const hbltile_spread *value;
} selection_call;

static bool stays_within(const hbltile_subscript *x, int64_t count, int64_t length)
{
    int64_t last;
    return count == 0 || (x->first >= 0 && x->first < length && !__builtin_mul_overflow(x->step, count - 1, &last) &&
                          last >= -x->first && last < length - x->first);
}

/* Gives subscripts whose steps are 1 where they do not matter, with one for any parts; NULL on failure. */
static const hbltile_subscript *begin_selection(spread_job *job, const selection_call *c)
{
    const array *of = &c->array->whole;
    const int axes = spread_axes(of);
    hbltile_subscript *subscripts = ARENA_NEW(job->arena, hbltile_subscript, axes + 1);
    for (int axis = 0; axis <= axes; axis++)
        subscripts[axis] = axis < axes ? c->subscripts[axis] : (hbltile_subscript){0, 1, c->rank};
    text account = {.arena = job->arena};
    uint32_t used = 0;
    bool fits = true;
    for (hbltile_subscript *x = subscripts; fits && x < subscripts + axes; x++) {
        fits = x->axis < c->rank && (x->axis < 0 || (x->step && !(used >> x->axis & 1)));
        const int64_t count = fits && x->axis >= 0 ? c->shape[x->axis] : 1;
        fits = fits && stays_within(x, count, of->shape[x - subscripts]);
        used |= fits && x->axis >= 0 ? UINT32_C(1) << x->axis : 0;
        *x = (hbltile_subscript){count ? x->first : 0, count > 1 ? x->step : 1, x->axis};
        text_add(&account, " %" PRId64 " %" PRId64 " %d", x->first, x->step, x->axis);
    }
    for (int axis = 0; axis < c->rank; axis++)
        fits &= used >> axis & 1 || c->shape[axis] <= 1;

    if (!fits) {
        diag_set(job->diag, HBLTILE_INVALID, NOWHERE,
                 "the selection must stay within the array, and have each of its elements at most once");
        return NULL;
    }
    return spread_begin(job, "select %s %s%s %s", spread_describe(job->arena, c->array),
                        spread_shape_text(job->arena, c->rank, c->shape), text_string(&account),
                        c->value ? spread_describe(job->arena, c->value) : "")
               ? subscripts
               : NULL;
}

/* Without a symmetry. */
static bool describe_selection(spread_job *job, const selection_call *c, array *of)
{
    if (!spread_check_shape(job, c->rank, c->shape))
        return false;
    *of = (array){.name = "array", .rank = c->rank, .shape = c->shape};
    of->sparse_axes = c->array->whole.sparse_axes ? array_all_axes(of) : 0;
    return spread_set_type(job, of, array_given_type(&c->array->whole));
}

/* The selection is a scalar. */
static element_call element_of(arena *a, const selection_call *c, double *number)
{
    int64_t *at = ARENA_NEW(a, int64_t, c->array->whole.rank);
    for (int axis = 0; axis < spread_axes(&c->array->whole); axis++)
        at[axis] = c->subscripts[axis].first;
    return (element_call){c->array, 1, at, number, false};
}

static bool is_transposition(const selection_call *c, const hbltile_subscript *subscripts, int *axes)
{
    bool whole = c->rank == spread_axes(&c->array->whole);
    for (int axis = 0; whole && axis < c->rank; axis++) {
        axes[axis] = subscripts[axis].axis;
        whole = axes[axis] >= 0 && subscripts[axis].step == 1 && c->shape[axes[axis]] == c->array->whole.shape[axis];
    }
    return whole;
}

static const hbltile_spread *select_from(spread_job *job, const selection_call *c)
{
    array selection;
    const hbltile_subscript *subscripts = describe_selection(job, c, &selection) ? begin_selection(job, c) : NULL;
    if (!subscripts)
        return NULL;
    if (!c->rank) {
        double number[2];
        element_call element = element_of(job->arena, c, number);
        const hbltile_spread *s = read_elements(job, &element) ? spread_new(job, &selection, NULL) : NULL;
        for (int part = 0; s && part <= selection.has_pairs; part++)
            buffer_set(selection.type, s->part.data, part, number[part]);
        return s;
    }

    int axes[ARRAY_MAX_RANK];
    if (c->array->whole.symmetry && is_transposition(c, subscripts, axes))
        return formula_transpose(job, c->array, axes);
    const hbltile_spread *source = storage_unpacked(job, c->array);
    if (!source)
        return NULL;
    const division layout = part_selection_layout(&selection, &source->part, subscripts);
    hbltile_spread *s = spread_new(job, &selection, &layout);
    if (s) {
        part_select(&s->part, &source->part, subscripts);
        spread_count_entries(s);
    }
    return s;
}

static bool select_elements(spread_job *job, void *context)
{
    const selection_call *c = context;
    return spread_hand_over(job, select_from(job, c), c->result);
}

hbltile_status hbltile_spread_select(hbltile_spread **array, const hbltile_spread *source, int rank,
                                     const int64_t *shape, const hbltile_subscript *subscripts, hbltile_diag *diag)
{
    *array = NULL;
    selection_call c = {array, (hbltile_spread *)source, rank, shape, subscripts, NULL}; /* it is only read */
    return spread_call(source->session, select_elements, &c, diag);
}

static bool has_shape(const hbltile_spread *s, int rank, const int64_t *shape)
{
    return spread_axes(&s->whole) == rank &&
           (!rank || memcmp(s->whole.shape, shape, (size_t)rank * sizeof *shape) == 0);
}

/* The value as the selection's own array would hold it, and apart from the target. A scalar may stay one. */
static const hbltile_spread *value_to_assign(spread_job *job, const selection_call *c, const array *selection)
{
    const hbltile_spread *v = c->value;
    if (selection->sparse_axes && !v->whole.rank && buffer_get(v->whole.type, v->part.data, 0) == 0)
        return spread_new(job, selection, NULL);
    if ((spread_axes(&v->whole) || selection->sparse_axes) && !has_shape(v, c->rank, c->shape))
        v = formula_broadcast(job, v, c->rank, c->shape);
    if (!v)
        return NULL;

    array wanted = spread_axes(&v->whole) ? *selection : v->whole;
    v = spread_set_type(job, &wanted, array_given_type(selection)) ? storage_convert(job, v, &wanted) : NULL;
    return v == c->array ? storage_copy(job, v) : v;
}

static bool assign_number(spread_job *job, const selection_call *c, const hbltile_subscript *subscripts,
                          const hbltile_spread *v)
{
    const array *of = &c->array->whole;
    double number[2] = {0};
    for (int part = 0; part <= of->has_pairs; part++)
        number[part] = buffer_get(of->type, v->part.data, part);
    if (!c->rank) {
        element_call element = element_of(job->arena, c, number);
        return write_elements(job, &element);
    }

    const array selection = {.rank = c->rank, .shape = c->shape, .type = of->type};
    hbltile_subscript *of_part = ARENA_COPY(job->arena, subscripts, spread_axes(of) + 1);
    for (int part = 0; part <= of->has_pairs; part++) {
        of_part[spread_axes(of)] = (hbltile_subscript){part, 1, -1};
        part_fill_selection(&selection, &c->array->part, of_part, number[part]);
    }
    return true;
}

static bool assign_elements(spread_job *job, void *context)
{
    const selection_call *c = context;
    if (c->array->whole.symmetry && c->rank)
        return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE,
                         "a slice of a symmetric array cannot be assigned; write its elements, or take a copy without "
                         "symmetry");
    array selection;
    if (!spread_check_operands(job, 1, &c->value) || !describe_selection(job, c, &selection))
        return false;
    const hbltile_subscript *subscripts = begin_selection(job, c);
    const hbltile_spread *v = subscripts ? value_to_assign(job, c, &selection) : NULL;
    if (!v)
        return false;
    if (!spread_axes(&v->whole))
        return assign_number(job, c, subscripts, v);

    part_assign(&v->part, &c->array->part, subscripts);
    spread_count_entries(c->array);
    return true;
}

hbltile_status hbltile_spread_assign(hbltile_spread *array, int rank, const int64_t *shape,
                                     const hbltile_subscript *subscripts, const hbltile_spread *value,
                                     hbltile_diag *diag)
{
    return spread_call(array->session, assign_elements, &(selection_call){NULL, array, rank, shape, subscripts, value},
                       diag);
}

static bool reshape(spread_job *job, void *context)
{
    selection_call *c = context;
    const array *of = &c->array->whole;
    array wanted;
    if (!describe_selection(job, c, &wanted))
        return false;
    const char *shape = spread_shape_text(job->arena, c->rank, c->shape);
    if (array_elements(of) == INT64_MAX)
        return DIAG_FAIL(job->diag, HBLTILE_UNSUPPORTED, NOWHERE, "an array of 2^63 places or more cannot be reshaped");
    if (array_elements(&wanted) != array_elements(of))
        return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "%" PRId64 " elements cannot take the shape %s",
                         array_elements(of) >> of->has_pairs, c->rank ? shape : "of a scalar");

    if (!spread_axes(of) || !c->rank) { /* the one element is selected */
        hbltile_subscript *first = ARENA_NEW(job->arena, hbltile_subscript, of->rank);
        for (int axis = 0; axis < of->rank; axis++)
            first[axis].axis = -1;
        c->subscripts = first;
        return select_elements(job, c);
    }

    if (!spread_begin(job, "reshape %s %s", spread_describe(job->arena, c->array), shape))
        return false;
    const hbltile_spread *source = storage_unpacked(job, c->array);
    hbltile_spread *s = source ? spread_new(job, &wanted, NULL) : NULL;
    if (s) {
        part_reshape(&s->part, &source->part);
        spread_count_entries(s);
    }
    return spread_hand_over(job, s, c->result);
}

hbltile_status hbltile_spread_reshape(hbltile_spread **array, const hbltile_spread *source, int rank,
                                      const int64_t *shape, hbltile_diag *diag)
{
    *array = NULL;
    selection_call c = {array, (hbltile_spread *)source, rank, shape, NULL, NULL}; /* it is only read */
    return spread_call(source->session, reshape, &c, diag);
}
