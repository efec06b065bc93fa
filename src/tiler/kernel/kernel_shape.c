#include "tiler/kernel/kernel_shape.h"

#include "base/integer.h"
#include "base/random.h"
#include "loopnest/counting/region.h"
#include "loopnest/integer_range.h"
#include "loopnest/operations.h"

#include <math.h>

enum { MIN_MIXED_ROW = 32, MAX_FACTORS = 64, FAILURE_SAMPLES = 256 };

bool kernel_coefficient_is_open(const kernel_shape *s, int form, int l)
{
    for (int part = 1; part <= s->stride_count; part++)
        if (kernel_form_parts(s, form)[part].coefficient[l])
            return true;
    return false;
}

static bool has_parts(const kernel_shape *s, int form, const affine *parts)
{
    for (int part = 0; part <= s->stride_count; part++)
        if (!affine_equal(&kernel_form_parts(s, form)[part], &parts[part]))
            return false;
    return true;
}

/* Moves the constants of the parts to the term, and finds or adds the form that is left. */
static form_term intern_parts(arena *a, kernel_shape *s, affine typical, affine *parts)
{
    int64_t *constants = ARENA_NEW(a, int64_t, 1 + s->stride_count);
    for (int part = 0; part <= s->stride_count; part++) {
        constants[part] = parts[part].constant;
        parts[part].constant = 0;
    }
    form_term term = {0, constants[0], s->stride_count ? constants + 1 : NULL};
    while (term.form < s->form_count && !has_parts(s, term.form, parts))
        term.form++;
    if (term.form < s->form_count)
        return term;

    int part_count = s->form_count * (1 + s->stride_count);
    for (int part = 0; part <= s->stride_count; part++)
        *ARENA_PUSH(a, s->form_parts, part_count) = parts[part];

    /* The generator has short cuts for a coefficient of 0 or 1, which an open one must not take. */
    typical.constant = 0;
    for (int l = 0; l < s->whole->loop_count; l++)
        if (abs64(typical.coefficient[l]) <= 1 && kernel_coefficient_is_open(s, term.form, l))
            typical.coefficient[l] = 2;
    *ARENA_PUSH(a, s->forms, s->form_count) = typical;
    return term;
}

static form_term intern(arena *a, kernel_shape *s, affine f)
{
    affine *parts = ARENA_NEW(a, affine, 1 + s->stride_count);
    parts[0] = f;
    return intern_parts(a, s, f, parts);
}

static form_term intern_open_offset(arena *a, kernel_shape *s, const reference *r, const open_reference *open)
{
    affine *parts = ARENA_NEW(a, affine, 1 + s->stride_count);
    int64_t stride = 1;
    for (int axis = r->value->array->rank - 1; axis >= 0; axis--) {
        if (open->strides[axis] == FIXED_STRIDE)
            affine_add_multiple(&parts[0], stride, &r->subscripts[axis]);
        else
            affine_add_multiple(&parts[1 + open->strides[axis]], 1, &r->subscripts[axis]);
        stride *= r->value->array->shape[axis];
    }
    return intern_parts(a, s, reference_offset(r), parts);
}

void condition_list_add(arena *a, condition_list *list, condition added)
{
    for (int c = 0; c < list->count; c++) {
        condition *same = &list->items[c];
        if (same->form != added.form)
            continue;
        bool other_side = (same->low == -NO_LIMIT) != (added.low == -NO_LIMIT) &&
                          (same->high == NO_LIMIT) != (added.high == NO_LIMIT);
        same->failing = other_side                      ? same->failing + added.failing
                        : same->failing > added.failing ? same->failing
                                                        : added.failing;
        same->low = max64(same->low, added.low);
        same->high = min64(same->high, added.high);
        return;
    }
    *ARENA_PUSH(a, list->items, list->count) = added;
}

static double share_failing(const nest *n, const affine *form, const condition *c)
{
    uint64_t seed = 0;
    int failures = 0;
    for (int sample = 0; sample < FAILURE_SAMPLES; sample++) {
        int64_t at = 0;
        for (int l = 0; l < n->loop_count; l++)
            if (form->coefficient[l])
                at += form->coefficient[l] * random_between(&seed, 0, n->loops[l].extent - 1);
        failures += at < c->low || at > c->high;
    }
    return (failures + 0.5) / (FAILURE_SAMPLES + 1);
}

/* Requires 0 <= f <= last. The form's sign is made canonical, so that the two ends of one range meet in one condition.
 */
static void require(arena *a, kernel_shape *s, condition_list *list, const affine *f, int64_t last)
{
    interval reach = tiling_range(s->tiling, s->whole, f);
    if (reach.low >= 0 && reach.high <= last)
        return;
    int64_t low = reach.low < 0 ? -f->constant : -NO_LIMIT, high = reach.high > last ? last - f->constant : NO_LIMIT;
    bool flip = affine_loops(f) && f->coefficient[__builtin_ctz(affine_loops(f))] < 0;
    affine canonical = {0};
    affine_add_multiple(&canonical, flip ? -1 : 1, f);
    condition c = {intern(a, s, canonical).form, flip ? -high : low, flip ? -low : high, 0};
    c.failing = share_failing(s->whole, &s->forms[c.form], &c);
    condition_list_add(a, list, c);
}

static int add_operand(arena *a, kernel_shape *s, int r)
{
    const reference *references = s->nest->references;
    const array *stored = references[r].value->array;
    kernel_operand made = {.type = stored->type, .pad = arithmetic_pad(stored)};
    while (references[made.buffer].value != references[r].value)
        made.buffer++;

    if (s->tiling->generic) {
        const open_reference *open = &s->tiling->generic->references[r];
        made.offset = intern_open_offset(a, s, &references[r], open);
        for (int g = 0; g < open->guard_count; g++)
            require(a, s, &made.guards, &open->guards[g], NO_LIMIT);
    } else {
        made.offset = intern(a, s, reference_offset(&references[r]));
        for (int axis = 0; axis < stored->rank; axis++)
            require(a, s, &made.guards, &references[r].subscripts[axis], stored->shape[axis] - 1);
    }

    s->operands[s->operand_count] = made;
    s->operand_reference[s->operand_count] = r;
    return s->operand_count++;
}

/* Whether a factor that the sum does not change may multiply its total instead, though the sum may have no terms. */
static bool may_scale(const kernel_shape *s, const operation *op)
{
    if (!s->constraints.count)
        return true;
    return s->limits.count ? op->kind == EXPR_NUMBER && isfinite((float)op->number) : !op->loops;
}

/* Only the term of a sum is regrouped. A square keeps its base whole, which the user may have scaled to fit. */
static void collect_factors(arena *a, kernel_shape *s, int o, int depth)
{
    const operation *op = &s->body.operations[o];
    bool splits =
        s->nest->reduce == REDUCE_SUM && s->sum_loops && depth + s->factors.count + s->scales.count < MAX_FACTORS;
    if (splits && op->kind == EXPR_NEGATE) {
        s->negated = !s->negated;
        collect_factors(a, s, op->operand[0], depth + 1);
    } else if (splits && (op->loops & s->sum_loops) && arithmetic_is_square(&s->body, op)) {
        for (int twice = 0; twice < 2; twice++)
            collect_factors(a, s, op->operand[0], MAX_FACTORS);
    } else if (splits && op->kind == EXPR_MULTIPLY && !arithmetic_is_square(&s->body, op)) {
        collect_factors(a, s, op->operand[0], depth + 1);
        collect_factors(a, s, op->operand[1], depth + 1);
    } else if (splits && !(op->loops & s->sum_loops) && !s->padded[o].count && may_scale(s, op)) {
        *ARENA_PUSH(a, s->scales.operations, s->scales.count) = o;
    } else {
        *ARENA_PUSH(a, s->factors.operations, s->factors.count) = o;
        for (int f = 0; s->nest->reduce == REDUCE_SUM && s->sum_loops && f < s->padded[o].count; f++)
            s->operands[s->operand_of[s->padded[o].reads[f]]].absorbs = true;
    }
}

static bool contiguous(const kernel_shape *s, int outer, int inner)
{
    if (!extent_is_fixed(&s->extents[inner]))
        return false;
    int64_t span;
    for (const affine *part = s->form_parts; part < kernel_form_parts(s, s->form_count); part++)
        if (!checked_mul(part->coefficient[inner], s->extent[inner], &span) || part->coefficient[outer] != span)
            return false;
    return checked_mul(s->extent[outer], s->extent[inner], &span) && span <= NEST_MAX_MAGNITUDE;
}

static void merge_pair(arena *a, kernel_shape *s, int outer, int inner)
{
    affine_add_multiple(&s->along[inner], s->extent[inner], &s->along[outer]);
    extent_list *extents = &s->extents[inner];
    *extents = s->extents[outer];
    extents->values = ARENA_COPY(a, extents->values, extents->count);
    for (int e = 0; e < extents->count; e++)
        extents->values[e] *= s->extent[inner];
    s->outermost[inner] = s->outermost[outer];
    s->extent[inner] *= s->extent[outer];
    s->extent[outer] = 1;
    s->output_loops &= ~LOOP_BIT(outer);
    s->sum_loops &= ~LOOP_BIT(outer);
}

static void merge_loops(arena *a, kernel_shape *s)
{
    for (int inner = 0; inner < s->nest->loop_count; inner++)
        for (int outer = 0; outer < s->nest->loop_count; outer++) {
            if (outer == inner || s->extent[outer] == 1 || s->extent[inner] == 1 || !contiguous(s, outer, inner))
                continue;
            merge_pair(a, s, outer, inner);
            outer = -1; /* the longer loop may now continue into one that was passed */
        }
}

static void add_constraints(arena *a, kernel_shape *s, bool limited)
{
    for (int c = 0; c < s->nest->constraint_count; c++)
        require(a, s, limited ? &s->limits : &s->constraints, &s->nest->constraints[c], NO_LIMIT);
    for (const condition *c = s->limits.items; c < s->limits.items + s->limits.count; c++)
        condition_list_add(a, affine_loops(&s->forms[c->form]) & s->whole_sum_loops ? &s->constraints : &s->stored, *c);
    s->limit_shares = ARENA_NEW(a, limit_share, s->limits.count);
    for (int c = 0; c < s->limits.count; c++) {
        const condition *limit = &s->limits.items[c];
        s->limit_shares[c] = limit_share_of(s->whole, &s->forms[limit->form], (interval){limit->low, limit->high});
    }
    s->clears = !s->nest->accumulates && !s->nest->base;
    s->covers = s->covers && (s->clears || !s->stored.count);
}

static void add_loops(arena *a, kernel_shape *s)
{
    const loop_set named = reference_loops(&s->whole->references[0]);
    nest *box = ARENA_COPY(a, s->whole, 1);
    for (int l = 0; l < box->loop_count; l++) {
        s->extents[l] = s->tiling->extents[l];
        s->extent[l] = box->loops[l].extent = s->extents[l].values[0];
        s->along[l] = affine_of_loop(l);
        s->outermost[l] = l;
        if (s->extent[l] > 1)
            *(named & LOOP_BIT(l) ? &s->output_loops : &s->sum_loops) |= LOOP_BIT(l);
        if (s->whole->loops[l].extent > 1)
            s->whole_sum_loops |= LOOP_BIT(l) & ~named;
    }
    s->nest = box;
}

/* Only long contiguous rows and simple arithmetic gain from the wider loads. The loops are not merged yet. */
static bool is_mixed_map(const kernel_shape *s)
{
    const int inner = s->nest->loop_count - 1;
    bool is = s->type == DTYPE_F64 && s->nest->reduce == REDUCE_SUM && !s->whole_sum_loops && !s->sum_loops &&
              !s->nest->constraint_count && !s->nest->epilogue && inner >= 0 && s->extent[inner] >= MIN_MIXED_ROW;
    for (const kernel_operand *o = s->operands; is && o < s->operands + s->operand_count; o++) {
        const int64_t stride = s->forms[o->offset.form].coefficient[inner];
        is = o->type == DTYPE_F32 && !o->guards.count && (stride == 1 || (stride == 0 && o != s->operands));
    }
    for (const operation *op = s->body.operations; is && op < s->body.operations + s->body.count; op++)
        is = op->kind != EXPR_INDEX && (op->kind <= EXPR_ABS || (op->kind >= EXPR_F32 && op->kind <= EXPR_DIVIDE));
    return is;
}

static void find_panels(kernel_shape *s)
{
    if (s->factors.count != 2 || s->operand_count != 3 || s->constraints.count || s->limits.count || s->tiling->generic)
        return;
    for (int f = 0; f < 2; f++)
        if (s->body.operations[s->factors.operations[f]].kind != EXPR_READ)
            return;

    for (int operand = 1; operand < 3; operand++) {
        const array *of = s->nest->references[s->operand_reference[operand]].value->array;
        const kernel_operand *own = &s->operands[operand], *other = &s->operands[3 - operand];
        if (!of->in_panels || own->guards.count || own->type != s->type)
            continue;
        s->panels = operand;
        if (of->meets_zeros && of->is_finite && other->type == s->type && (!other->guards.count || other->pad == 0))
            s->zeros = 3 - operand;
    }
}

const kernel_shape *kernel_shape_of_leaf(arena *a, const nest *piece, const tiling *boxes, bool limited)
{
    kernel_shape *s = ARENA_NEW(a, kernel_shape, 1);
    s->whole = piece;
    s->tiling = boxes;
    s->stride_count = boxes->generic ? boxes->generic->stride_count : 0;
    add_loops(a, s);
    /* Fusion has seen that all of a nest with an epilogue fits its result's type, or f32 if that is a half. */
    const dtype stored = piece->references[0].value->array->type;
    s->type = !piece->epilogue ? nest_lane_type(piece) : dtype_is_half(stored) ? DTYPE_F32 : stored;
    s->covers = !boxes->collides && !boxes->box_count && !boxes->generic &&
                gather_elements_written(piece) == array_elements(piece->references[0].value->array);
    s->body = tape_of_nest(a, piece);
    s->padded = arithmetic_padded_factors(a, piece, &s->body);
    s->operands = ARENA_NEW(a, kernel_operand, piece->reference_count);
    s->operand_reference = ARENA_NEW(a, int, piece->reference_count);
    s->operand_of = ARENA_NEW(a, int, s->body.count);
    s->index_of = ARENA_NEW(a, form_term, s->body.count);
    add_operand(a, s, 0);
    const int summand = s->body.body;
    for (int o = 0; o < s->body.count; o++) {
        s->epilogue_operand_count += o > summand && s->body.operations[o].kind == EXPR_READ;
        const operation *op = &s->body.operations[o];
        s->ends_in_series |= o > summand && expr_has(op->kind, OP_SERIES);
        if (op->kind == EXPR_READ)
            s->operand_of[o] = add_operand(a, s, op->reference);
        else if (op->kind == EXPR_INDEX)
            s->index_of[o] = intern(a, s, *op->index);
    }
    s->operand_count -= s->epilogue_operand_count;
    add_constraints(a, s, limited);
    collect_factors(a, s, summand, 0);
    find_panels(s);
    s->is_mixed_map = is_mixed_map(s);
    merge_loops(a, s);
    return s;
}

const kernel_shape *kernel_shape_make(arena *a, const nest *piece, bool limited)
{
    return kernel_shape_of_leaf(a, piece, tiling_whole(a, piece), limited);
}

/* Whether an operand of the sum has the form, and nothing else does. */
static bool is_only_read_in_sum(const kernel_shape *s, int form)
{
    bool is = false;
    for (int operand = 0; operand < s->operand_count + s->epilogue_operand_count; operand++) {
        const kernel_operand *o = &s->operands[operand];
        if (o->offset.form == form && (!operand || operand >= s->operand_count || o->type != s->type))
            return false;
        is |= o->offset.form == form;
        for (int g = 0; g < o->guards.count; g++)
            if (o->guards.items[g].form == form)
                return false;
    }
    for (int c = 0; c < s->constraints.count; c++)
        is &= s->constraints.items[c].form != form;
    for (int o = 0; o < s->body.count; o++)
        is &= s->body.operations[o].kind != EXPR_INDEX;
    return is;
}

static bool is_whole_loop(const kernel_shape *s, int l, int64_t extent)
{
    return s->extent[l] == extent && s->whole->loops[l].extent == extent && !(s->tiling->cut & LOOP_BIT(l));
}

/* The one form that keeps the two loops from merging, if it is that of an operand to spread. Its width is 0 if not. */
static spread_operand find_spread(const kernel_shape *s, int groups, int inner)
{
    const int64_t width = s->extent[inner];
    spread_operand found = {.loop = inner, .form = -1, .within = -1, .unspread = s};
    for (int form = 0; form < s->form_count; form++) {
        const int64_t *coefficient = s->forms[form].coefficient;
        if (coefficient[groups] == coefficient[inner] * width)
            continue;
        if (found.form >= 0 || coefficient[inner] || coefficient[groups] != width || !is_only_read_in_sum(s, form))
            return (spread_operand){0};
        found.form = form;
    }

    for (int l = 0; found.form >= 0 && l < s->nest->loop_count; l++)
        if (s->forms[found.form].coefficient[l] == 1 && is_whole_loop(s, l, width)) {
            found.within = l;
            found.width = (int)width;
        }

    /* A guard on c would not cover the lanes that are loaded beside it. */
    for (int operand = 1; found.width && operand < s->operand_count; operand++) {
        const condition_list *guards = &s->operands[operand].guards;
        for (int g = 0; s->operands[operand].offset.form == found.form && g < guards->count; g++)
            if (affine_loops(&s->forms[guards->items[g].form]) & (LOOP_BIT(found.within) | LOOP_BIT(inner)))
                return (spread_operand){0};
    }
    return found;
}

static const kernel_shape *with_spread(arena *a, const kernel_shape *plain, int groups, spread_operand spread)
{
    kernel_shape *s = ARENA_COPY(a, plain, 1);
    s->forms = s->form_parts = NULL;
    s->form_count = 0;
    for (int form = 0, parts = 0; form < plain->form_count; form++) {
        affine own = plain->forms[form];
        if (form == spread.form) {
            own.coefficient[spread.within] = 0;
            own.coefficient[spread.loop] = 1;
        }
        *ARENA_PUSH(a, s->forms, s->form_count) = *ARENA_PUSH(a, s->form_parts, parts) = own;
    }
    spread.within = intern(a, s, affine_of_loop(spread.within)).form;
    s->spread = spread;

    s->body.operations = ARENA_COPY(a, plain->body.operations, plain->body.count);
    for (operation *op = s->body.operations; op < s->body.operations + s->body.count; op++)
        op->loops |= op->loops & LOOP_BIT(groups) ? LOOP_BIT(spread.loop) : 0;
    merge_pair(a, s, groups, spread.loop);
    return s;
}

const kernel_shape *kernel_shape_spread(arena *a, const kernel_shape *plain, int lanes)
{
    if (!plain->sum_loops || plain->limits.count || plain->tiling->generic || plain->tiling->box_count)
        return NULL;
    FOR_EACH_LOOP (inner, plain->output_loops) {
        const int64_t width = plain->extent[inner];
        if (width >= lanes || lanes % width || !is_whole_loop(plain, inner, width) ||
            plain->forms[plain->operands[0].offset.form].coefficient[inner] != 1)
            continue;
        FOR_EACH_LOOP (groups, plain->output_loops & ~LOOP_BIT(inner)) {
            const spread_operand spread = find_spread(plain, groups, inner);
            if (spread.width)
                return with_spread(a, plain, groups, spread);
        }
    }
    return NULL;
}

static bool multiplies_shorts(const kernel_shape *s)
{
    bool does = s->type == DTYPE_I32 && s->factors.count == 2;
    for (int f = 0; does && f < 2; f++)
        does = s->body.operations[s->factors.operations[f]].kind == EXPR_READ;
    for (const kernel_operand *o = s->operands + 1; does && o < s->operands + s->operand_count; o++)
        does = dtype_bytes(o->type) <= 2 && o->pad == 0 && (affine_loops(&s->forms[o->offset.form]) & s->sum_loops);
    return does;
}

/* The summed loop along which an operand is densest, among those that are even and that no condition has; or -1. */
static int loop_to_pair(const kernel_shape *s)
{
    loop_set unconditioned = s->sum_loops;
    for (int operand = 0; operand < s->operand_count; operand++)
        for (int g = 0; g < s->operands[operand].guards.count; g++)
            unconditioned &= ~affine_loops(&s->forms[s->operands[operand].guards.items[g].form]);
    for (int c = 0; c < s->constraints.count; c++)
        unconditioned &= ~affine_loops(&s->forms[s->constraints.items[c].form]);

    int best = -1;
    int64_t least = INT64_MAX;
    FOR_EACH_LOOP (l, unconditioned)
        for (int operand = 1; operand < s->operand_count && s->extent[l] % 2 == 0 && s->extent[l] > 2; operand++) {
            const int64_t stride = abs64(s->forms[s->operands[operand].offset.form].coefficient[l]);
            if (stride && stride < least) {
                best = l;
                least = stride;
            }
        }
    return best;
}

const kernel_shape *kernel_shape_paired(arena *a, const kernel_shape *plain)
{
    const tiling *boxes = plain->tiling;
    const int l =
        multiplies_shorts(plain) && !boxes->cut && !boxes->generic && !boxes->box_count ? loop_to_pair(plain) : -1;
    if (l < 0)
        return plain;

    kernel_shape *s = ARENA_COPY(a, plain, 1);
    s->pairs = (paired_loop){l, plain};
    s->extent[l] /= 2;
    s->extents[l].values = ARENA_COPY(a, &s->extent[l], 1);
    s->forms = s->form_parts = ARENA_COPY(a, plain->forms, plain->form_count);
    for (int form = 0; form < s->form_count; form++)
        s->forms[form].coefficient[l] *= 2;
    return s;
}
