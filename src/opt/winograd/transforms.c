/* For Y[p,k] = X[p+r,c] * W[r,c,k], in tiles of 4:
 *
 *   X_tiles[a,t,c] = sliding[a,i] * X[4*t+i,c]
 *   W_tiles[a,c,k] = short[a,r] * W[r,c,k]
 *   Y_tiles[a,t,k] = X_tiles[a,t,c] * W_tiles[a,c,k]
 *   Y[4*t+j,k] = long[a,j] * Y_tiles[a,t,k] */
#include "opt/winograd/transforms.h"

#include "base/integer.h"
#include "loopnest/draft.h"

#include <assert.h>

enum { MIN_VECTOR_EXTENT = 8 };

/* The loops that an axis adds. `within` numbers the columns of each role's matrix. */
typedef struct {
    int tile, taps;
    int point, number, within[ROLE_COUNT];
} axis_loops;

typedef struct {
    transform_writer *writer;
    arena *arena;
    const sliding_sum *sum;
    nest *draft;
    axis_loops loops[SLIDING_MAX_AXES];
    loop_set points, own; /* of all axes: the loops over points, and the references' own */
} rewriter;

/* The axes of a temporary, each a loop of the draft. */
typedef struct {
    int count;
    int loops[ARRAY_MAX_RANK];
} layout;

static int add_loop(rewriter *r, const char *stem, int axis, int64_t extent)
{
    r->draft->loops[r->draft->loop_count] = (loop){arena_format(r->arena, "%s%d", stem, axis + 1), extent};
    return r->draft->loop_count++;
}

static void add_axis_loops(rewriter *r, int axis, int tile)
{
    const sliding_axis *own = &r->sum->axes[axis];
    axis_loops *l = &r->loops[axis];
    l->tile = tile;
    l->taps = (int)r->draft->loops[own->loop[ROLE_SHORT]].extent;
    l->point = add_loop(r, "point", axis, tile + l->taps - 1);
    l->number = add_loop(r, "tile", axis, ceil_div(r->draft->loops[own->loop[ROLE_LONG]].extent, tile));
    l->within[ROLE_LONG] = add_loop(r, "place", axis, tile);
    l->within[ROLE_SLIDING] = add_loop(r, "offset", axis, tile + l->taps - 1);
    l->within[ROLE_SHORT] = own->loop[ROLE_SHORT];

    r->points |= LOOP_BIT(l->point);
    for (sliding_role role = 0; role < ROLE_COUNT; role++)
        r->own |= LOOP_BIT(own->loop[role]);
}

static nest *add_nest(rewriter *r, reference left, const expr *body)
{
    nest *n = draft_finish(r->arena, r->draft, left, body, 0, NULL);
    n->name = left.value->array->name;
    builder_add(&r->writer->builder, statement_of_nest(n));
    return n;
}

static reference new_temporary(rewriter *r, const layout *axes, const char *stem)
{
    int64_t *shape = ARENA_NEW(r->arena, int64_t, axes->count);
    affine *subscripts = ARENA_NEW(r->arena, affine, axes->count);
    for (int axis = 0; axis < axes->count; axis++) {
        shape[axis] = r->draft->loops[axes->loops[axis]].extent;
        subscripts[axis] = affine_of_loop(axes->loops[axis]);
    }

    /* The last tile along a later axis may reach past the end. */
    const array model = {.rank = axes->count, .shape = shape, .type = r->draft->references[0].value->array->type};
    array *made = builder_new_array(&r->writer->builder, &model, stem);
    for (int axis = 0; axis < axes->count; axis++)
        made->padded |= (r->own & LOOP_BIT(axes->loops[axis])) != 0;
    return (reference){builder_new_value(&r->writer->builder, made), subscripts};
}

/* Each entry that is not 0 is a term, times the test that the element is that one. */
static const value *write_matrix(rewriter *r, const toom_cook_matrix *m, sliding_role role, const axis_loops *l)
{
    static const char *const names[] = {[ROLE_LONG] = "toom_y", [ROLE_SHORT] = "toom_w", [ROLE_SLIDING] = "toom_x"};
    arena *a = r->arena;
    affine *position = ARENA_NEW(a, affine, 1);
    position->coefficient[l->point] = m->columns;
    position->coefficient[l->within[role]] = 1;

    const expr *index = expr_index(a, position), *sum = NULL;
    for (int entry = 0; entry < m->points * m->columns; entry++) {
        const double number = m->entries[entry / m->columns][entry % m->columns];
        const expr *is_entry = expr_binary(a, EXPR_EQUAL, index, expr_number(a, entry));
        const expr *term = expr_binary(a, EXPR_MULTIPLY, expr_number(a, number), is_entry);
        if (number != 0)
            sum = sum ? expr_binary(a, EXPR_ADD, sum, term) : term;
    }

    builder *b = &r->writer->builder;
    const int depth = b->depth;
    b->depth = 0;
    const reference made = new_temporary(r, &(layout){2, {l->point, l->within[role]}}, names[role]);
    add_nest(r, made, sum);
    b->depth = depth;
    return made.value;
}

static const expr *read_matrix(rewriter *r, int axis, sliding_role role)
{
    const axis_loops *l = &r->loops[axis];
    const int key[] = {role, l->tile, l->taps, r->draft->references[0].value->array->type};
    void **known = table_slot(&r->writer->matrices, key, sizeof key);
    if (!*known) {
        const toom_cook_matrix m = toom_cook(role, l->tile, l->taps);
        *known = (void *)write_matrix(r, &m, role, l);
    }
    const affine subscripts[] = {affine_of_loop(l->point), affine_of_loop(l->within[role])};
    return draft_read(r->arena, r->draft, *known, ARENA_COPY(r->arena, subscripts, 2));
}

/* The value of a reference's own loop at a column of its matrix. */
static affine position_in_tile(const rewriter *r, int axis, sliding_role role)
{
    const axis_loops *l = &r->loops[axis];
    affine position = affine_of_loop(l->within[role]);
    position.coefficient[l->number] = role == ROLE_SHORT ? 0 : l->tile;
    position.constant = role == ROLE_SLIDING ? r->sum->axes[axis].shift : 0;
    return position;
}

static bool has_loop(const layout *axes, int l)
{
    for (int axis = 0; axis < axes->count; axis++)
        if (axes->loops[axis] == l)
            return true;
    return false;
}

/* The reference's loops in the order of its axes, but with a long loop that does not slide last, for the vectors. That
 * is `preferred` if it has that one. */
static layout layout_of(const rewriter *r, const reference *source, int preferred)
{
    layout axes = {0};
    int last = -1;
    for (int axis = 0; axis < source->value->array->rank; axis++)
        for (int l = 0; l < r->draft->loop_count; l++)
            if (source->subscripts[axis].coefficient[l] && !has_loop(&axes, l)) {
                const bool suits = !(r->own & LOOP_BIT(l)) && r->draft->loops[l].extent >= MIN_VECTOR_EXTENT;
                if (suits && (last < 0 || axes.loops[last] != preferred))
                    last = axes.count;
                axes.loops[axes.count++] = l;
            }

    for (; last >= 0 && last < axes.count - 1; last++) {
        const int moved = axes.loops[last];
        axes.loops[last] = axes.loops[last + 1];
        axes.loops[last + 1] = moved;
    }
    return axes;
}

/* The layout of a reference once its first `count` axes are transformed: their points lead, as the product's batch. */
static layout transformed_layout(const rewriter *r, const layout *plain, int reference, int count)
{
    layout axes = {0};
    for (int axis = 0; axis < count; axis++)
        axes.loops[axes.count++] = r->loops[axis].point;

    for (const int *l = plain->loops; l < plain->loops + plain->count; l++) {
        int axis = 0;
        while (axis < count && r->sum->axes[axis].loop[r->sum->axes[axis].role[reference]] != *l)
            axis++;
        if (axis == count)
            axes.loops[axes.count++] = *l;
        else if (r->sum->axes[axis].role[reference] != ROLE_SHORT)
            axes.loops[axes.count++] = r->loops[axis].number;
    }
    return axes;
}

/* Whether the source is padding at this value of its own loop, and so at all that lie further out. */
static bool is_padding_from(const reference *source, int l, int64_t at, int direction)
{
    const array *of = source->value->array;
    for (int axis = 0; of->padded && axis < of->rank; axis++) {
        const affine *f = &source->subscripts[axis];
        const int64_t element = f->constant + f->coefficient[l] * at;
        if (f->coefficient[l] && (f->coefficient[l] * direction > 0 ? element >= of->shape[axis] : element < 0))
            return true;
    }
    return false;
}

/* Whether tiles that reach outside the loop find zeros there. */
static bool is_zero_outside(const rewriter *r, const reference *source, int l, const affine *position)
{
    const int64_t extent = r->draft->loops[l].extent;
    const interval reach = affine_range(position, r->draft);
    return (reach.low >= 0 || is_padding_from(source, l, -1, -1)) &&
           (reach.high < extent || is_padding_from(source, l, extent, 1));
}

static reference padded_copy(rewriter *r, reference source, const layout *axes)
{
    const reference copy = new_temporary(r, axes, arena_format(r->arena, "%s_padded", source.value->array->name));
    add_nest(r, copy, draft_read(r->arena, r->draft, source.value, source.subscripts));
    return copy;
}

static const expr *product_of(rewriter *r, const expr *first, reference second)
{
    return expr_binary(r->arena, EXPR_MULTIPLY, first, draft_read(r->arena, r->draft, second.value, second.subscripts));
}

static const char *stem_of(const rewriter *r, int reference, bool is_last_stage)
{
    const char *name = r->draft->references[reference].value->array->name;
    return arena_format(r->arena, "%s_%s", name, is_last_stage ? "tiles" : "strips");
}

static reference transform_factor(rewriter *r, int factor, int preferred)
{
    reference source = r->draft->references[factor];
    const layout plain = layout_of(r, &source, preferred);
    for (int axis = 0; axis < r->sum->axis_count; axis++) {
        const sliding_role role = r->sum->axes[axis].role[factor];
        const int own = r->sum->axes[axis].loop[role];
        const affine position = position_in_tile(r, axis, role);
        if (!is_zero_outside(r, &source, own, &position))
            source = padded_copy(r, source, &plain);
        const expr *body = product_of(r, read_matrix(r, axis, role), reference_with(r->arena, source, own, &position));

        const layout axes = transformed_layout(r, &plain, factor, axis + 1);
        source = new_temporary(r, &axes, stem_of(r, factor, axis + 1 == r->sum->axis_count));
        add_nest(r, source, body);
    }
    return source;
}

/* The result along this axis, with its last tile whole. */
static reference untransformed(rewriter *r, const layout *plain, int axis)
{
    const sliding_role role = r->sum->axes[axis].role[0];
    loop *own = &r->draft->loops[r->sum->axes[axis].loop[role]];
    const int64_t extent = own->extent;
    const layout axes = transformed_layout(r, plain, 0, axis);
    own->extent = role == ROLE_LONG ? round_up(extent, r->loops[axis].tile) : extent;
    const reference made = new_temporary(r, &axes, stem_of(r, 0, false));
    own->extent = extent;
    return made;
}

static void transform_result(rewriter *r, const nest *replaced, const layout *plain, reference source)
{
    const reference result = r->draft->references[0];
    nest *last = NULL;
    for (int axis = r->sum->axis_count - 1; axis >= 0; axis--) {
        const sliding_role role = r->sum->axes[axis].role[0];
        const int own = r->sum->axes[axis].loop[role];
        assert(r->loops[axis].tile > 0);
        const bool is_ragged = role == ROLE_LONG && r->draft->loops[own].extent % r->loops[axis].tile;
        const affine position = position_in_tile(r, axis, role);
        const expr *body = product_of(r, read_matrix(r, axis, role), source);
        source = axis || is_ragged ? untransformed(r, plain, axis) : result;
        last = add_nest(r, reference_with(r->arena, source, own, &position), body);
    }
    if (source.value != result.value)
        last = add_nest(r, result, draft_read(r->arena, r->draft, source.value, source.subscripts));

    assert(last);
    last->name = replaced->name;
    last->accumulates = replaced->accumulates;
    last->base = replaced->base;
}

void transforms_write(transform_writer *w, const nest *replaced, const sliding_sum *sum, const int *tiles)
{
    arena *a = w->builder.arena;
    rewriter r = {.writer = w, .arena = a, .sum = sum, .draft = draft_of_nest(a, sum->draft)};
    for (int axis = 0; axis < sum->axis_count; axis++)
        add_axis_loops(&r, axis, tiles[axis]);

    const layout plain = layout_of(&r, &r.draft->references[0], -1);
    const int along_vectors = plain.count ? plain.loops[plain.count - 1] : -1;
    const reference first = transform_factor(&r, 1, along_vectors), second = transform_factor(&r, 2, along_vectors);

    const layout axes = transformed_layout(&r, &plain, 0, sum->axis_count);
    const reference product = new_temporary(&r, &axes, stem_of(&r, 0, true));
    add_nest(&r, product, product_of(&r, draft_read(a, r.draft, first.value, first.subscripts), second));
    transform_result(&r, replaced, &plain, product);
}
