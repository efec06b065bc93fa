#include "exec/sparse/step.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "exec/sparse/plain.h"
#include "exec/sparse/traversal.h"
#include "loopnest/counting/region.h"
#include "loopnest/draft.h"

#include <math.h>
#include <string.h>

enum { WORK_FOR_A_THREAD = 1 << 14, ALLOWED_IMBALANCE = 32 };

typedef struct {
    sparse_data pattern; /* that the traversal was made for; it has no values */
    void *listed;        /* the values in the order of the list, where that is not their own */
    uint64_t serial;     /* of those that were copied there */
} operand_memory;

struct sparse_step {
    const sparse_form *form;
    int threads;
    int64_t memory_bytes;
    sparse_step *clearing; /* of the base's elements that the nest replaces */
    bool planned;
    traversal traversal;
    operand_memory *operands; /* by reference; the first is the base */
    sparse_data base;         /* while the result takes its place */
    shared_pool scratch;
    arena entries;
    void *room; /* for each part: slots, a spill, and the plain loops' numbers */
};

/* A place in the outer list. */
typedef struct {
    int64_t group, point;
} cut;

typedef struct {
    const sparse_step *step;
    kernel_function *function;
    void *const *arrays;
    sparse_walk walk;
    int parts;
    bool keeps_totals; /* in the spills; see SPARSE_WALK */
    int64_t slot_bytes, spill_bytes, part_bytes;
} launch;

static sparse_step *new_step(arena *a, const sparse_form *f, int threads, int64_t memory_bytes)
{
    sparse_step *s = ARENA_NEW(a, sparse_step, 1);
    s->form = f;
    s->threads = threads;
    s->memory_bytes = memory_bytes;
    s->operands = ARENA_NEW(a, operand_memory, f->nest->reference_count);
    return s;
}

/* Its points name the elements of the base that the nest replaces. */
static const nest *clearing_nest(arena *a, const nest *n)
{
    nest *draft = draft_of_left_side(a, n);
    if (n->base->array->sparse_axes)
        draft_require_stored(a, draft, (reference){n->base, n->references[0].subscripts});
    nest *clearing = draft_finish(a, draft, n->references[0], expr_number(a, 1), 0, NULL);
    clearing->base = n->base;
    return clearing;
}

sparse_step *sparse_step_make(arena *a, const sparse_form *f, int threads, int64_t memory_bytes)
{
    sparse_step *s = new_step(a, f, threads, memory_bytes);
    if (f->nest->base && !f->nest->accumulates)
        s->clearing = new_step(a, sparse_form_of(a, clearing_nest(a, f->nest)), threads, memory_bytes);
    return s;
}

void sparse_step_release(sparse_step *s)
{
    if (!s)
        return;
    for (int r = 0; r < s->form->nest->reference_count; r++) {
        sparse_clear(&s->operands[r].pattern);
        shared_release(s->operands[r].listed);
    }
    sparse_clear(&s->base);
    shared_pool_empty(&s->traversal.pool);
    shared_pool_empty(&s->scratch);
    shared_release(s->room);
    sparse_step_release(s->clearing);
}

static const array *array_of(const sparse_step *s, int r)
{
    return s->form->nest->references[r].value->array;
}

/* A list that was made again with the same contents is the same pattern. */
static bool same_pattern(const sparse_data *x, const sparse_data *y)
{
    bool same = x->count == y->count;
    for (int axis = 0; same && x->count && axis < ARRAY_MAX_RANK; axis++)
        same = x->index[axis] == y->index[axis] ||
               memcmp(x->index[axis], y->index[axis], (size_t)x->count * sizeof **x->index) == 0;
    return same;
}

static void plan(sparse_step *s, void *const *arrays, const sparse_data *base)
{
    const nest *n = s->form->nest;
    for (int r = 0; r < n->reference_count; r++) {
        const sparse_data *now = r ? arrays[r] : base;
        if (!now || !array_of(s, r)->sparse_axes)
            continue;
        sparse_data pattern = *now;
        pattern.values = NULL;
        s->planned = s->planned && same_pattern(&s->operands[r].pattern, now);
        sparse_assign(&s->operands[r].pattern, &pattern);
    }
    if (s->planned)
        return;
    for (int r = 0; r < n->reference_count; r++)
        s->operands[r].serial = 0;
    relations w = {&s->scratch, n->loops, s->threads, s->memory_bytes};
    traversal_make(&s->traversal, &w, s->form, arrays, base);
    shared_pool_empty(&s->scratch);
    s->planned = true;
}

static void *values_to_read(sparse_step *s, int r, const sparse_data *from)
{
    const uint32_t *entries = s->traversal.entries[r];
    operand_memory *own = &s->operands[r];
    if (s->form->operands[r].kind != OPERAND_LISTED || !entries)
        return from->values;
    if (own->serial == shared_serial(from->values))
        return own->listed;
    const int64_t count = s->traversal.points[s->form->operands[r].inner];
    const dtype type = array_of(s, r)->type;
    shared_renew(&own->listed, count * dtype_bytes(type));
#pragma omp parallel for num_threads(s->threads) if (count > WORK_FOR_A_THREAD)
    for (int64_t k = 0; k < count; k++)
        buffer_set(type, own->listed, k, buffer_get(type, from->values, entries[k]));
    own->serial = shared_serial(from->values);
    return own->listed;
}

/* Gives the result its pattern and the contents that the kernel starts from. Returns its values. */
static void *start_sparse_result(sparse_step *s, sparse_data *result, const sparse_data *base)
{
    const traversal *t = &s->traversal;
    const array *of = array_of(s, 0);
    const int64_t width = sparse_width(of), kept = base ? base->count * width : 0;
    const int64_t elements = saturating_mul(t->pattern.count, width), added = elements - kept;
    const int size = dtype_bytes(of->type);
    if (elements > s->memory_bytes / size)
        arena_exhausted();
    shared_renew(&result->values, elements * size);
    result->count = t->pattern.count;
    for (int axis = 0; axis < of->rank; axis++) {
        const uint32_t *old = result->index[axis];
        result->index[axis] = shared_hold(of->sparse_axes >> axis & 1 ? t->pattern.column[axis] : NULL);
        shared_release(old);
    }
    if (base)
        buffer_copy(&(array){.rank = 1, .shape = &kept, .type = of->type}, result->values, base->values, s->threads);
    if (base || !t->walk.fresh)
        buffer_fill(&(array){.rank = 1, .shape = &added, .type = of->type}, (char *)result->values + kept * size,
                    reduction_identity(s->form->nest->reduce), s->threads);
    return result->values;
}

static void clear_base(const sparse_step *s, void *const *arrays, void *values)
{
    const nest *n = s->form->nest, *clearing = s->clearing->form->nest;
    void *own[NEST_MAX_REFERENCES] = {values};
    for (int r = 1; r < clearing->reference_count; r++) {
        own[r] = (void *)&s->base;
        for (int k = 0; k < n->stored_count; k++)
            own[r] = n->references[n->stored[k]].value == clearing->references[r].value ? arrays[n->stored[k]] : own[r];
    }
    plan(s->clearing, own, array_of(s, 0)->sparse_axes ? &s->base : NULL);
    sparse_plain_clear(s->clearing->form, values, &s->clearing->traversal.walk, reduction_identity(n->reduce));
}

/* The work before a group, in points; each group counts as one too. */
static int64_t work_before(const launch *l, int64_t group)
{
    const traversal *t = &l->step->traversal;
    return t->work ? t->work[group] : group + (l->walk.start ? l->walk.start[group] : 0);
}

/* Where a part starts. A long group is cut, so that one full row does not hold up the other threads. */
static cut cut_at(const launch *l, int part)
{
    const int64_t all = work_before(l, l->walk.count), share = all / l->parts;
    const int64_t goal = part == l->parts ? all : share * part;
    int64_t low = 0;
    for (int64_t high = l->walk.count; low < high;) {
        const int64_t middle = (low + high + 1) / 2;
        *(work_before(l, middle) <= goal ? &low : &high) = work_before(l, middle) <= goal ? middle : middle - 1;
    }
    const int64_t rest = goal - work_before(l, low);
    const bool splits = l->spill_bytes && !l->keeps_totals && rest > share / ALLOWED_IMBALANCE + 1;
    return (cut){low, l->walk.start ? l->walk.start[low] + (splits ? rest - 1 : 0) : 0};
}

static bool is_within_group(const launch *l, cut c)
{
    return l->walk.start && c.point > l->walk.start[c.group];
}

static char *room_of(const launch *l, int part)
{
    return (char *)l->step->room + part * l->part_bytes;
}

static void run_groups(const launch *l, int part, int64_t first, int64_t count, const uint32_t *start, bool spills)
{
    sparse_walk w = l->walk;
    w.first = first;
    w.count = count;
    w.start = start;
    w.fresh |= spills;
    w.slot = (uint32_t *)room_of(l, part);
    w.spill = spills || l->keeps_totals ? room_of(l, part) + l->slot_bytes : NULL;
    if (l->keeps_totals)
        memset(room_of(l, part) + l->slot_bytes, 0, (size_t)l->spill_bytes);
    if (l->function)
        l->function(l->arrays, &w, NULL);
    else
        sparse_plain_run(l->step->form, l->arrays, &w, (double *)(room_of(l, part) + l->slot_bytes + l->spill_bytes));
}

static void run_part(const launch *l, int part)
{
    const cut from = cut_at(l, part), to = cut_at(l, part + 1);
    const uint32_t *start = l->walk.start;
    const int64_t next = from.group + is_within_group(l, from);
    if (start && next > from.group)
        run_groups(l, part, from.group, 1, (uint32_t[]){(uint32_t)from.point, (uint32_t)min64(start[next], to.point)},
                   true);
    if (next < to.group)
        run_groups(l, part, next, to.group - next, start ? start + next : NULL, false);
    if (start && next <= to.group && is_within_group(l, to))
        run_groups(l, part, to.group, 1, (uint32_t[]){start[to.group], (uint32_t)to.point}, false);
}

static void run_kernel(sparse_step *s, kernel_function *function, void *const *arrays, bool fresh)
{
    const sparse_form *f = s->form;
    launch l = {.step = s, .function = function, .arrays = arrays, .walk = s->traversal.walk};
    l.walk.fresh = fresh;
    double work = (double)work_before(&l, l.walk.count);
    FOR_EACH_LOOP (dense, f->written | f->summed)
        work *= ceil((double)f->nest->loops[dense].extent / 4);
    l.parts = (int)fmin(s->threads, ceil(work / WORK_FOR_A_THREAD));
    if (!l.parts) /* a dense loop may be empty */
        l.parts = 1;
    const bool may_split = l.parts > 1 && !f->injective && !f->inner;
    l.slot_bytes = round_up(s->traversal.columns * (int64_t)sizeof *l.walk.slot, BUFFER_ALIGNMENT);
    l.spill_bytes = may_split ? round_up(f->group_elements * (int64_t)sizeof(double), BUFFER_ALIGNMENT) : 0;
    for (int64_t g = 0; f->longest_chain && !l.keeps_totals && g < l.walk.count; g++)
        l.keeps_totals = l.walk.start[g + 1] - l.walk.start[g] > f->longest_chain;
    if (l.keeps_totals)
        l.spill_bytes =
            round_up(s->traversal.columns * f->group_elements * (int64_t)sizeof(sparse_total), BUFFER_ALIGNMENT);
    l.part_bytes =
        l.slot_bytes + l.spill_bytes + round_up(f->support.tape.count * (int64_t)sizeof(double), BUFFER_ALIGNMENT);
    shared_renew(&s->room, l.parts * l.part_bytes);
    if (l.parts == 1) {
        run_groups(&l, 0, 0, l.walk.count, l.walk.start, false);
        return;
    }
#pragma omp parallel for schedule(static) num_threads(l.parts)
    for (int part = 0; part < l.parts; part++)
        run_part(&l, part);
    for (int part = 1; part < l.parts; part++) {
        const cut from = cut_at(&l, part);
        if (is_within_group(&l, from))
            sparse_plain_add_spill(f, arrays[0], l.walk.target ? l.walk.target[from.group] : from.group * l.walk.stride,
                                   room_of(&l, part) + l.slot_bytes);
    }
}

static void take_nonzeros(sparse_step *s, void *const *arrays)
{
    const int r = s->form->nest->body->reference;
    if (!r) {
        sparse_clear(arrays[0]);
        return;
    }
    const coo entries = sparse_coo_of_dense(&s->entries, array_of(s, r), arrays[r]);
    if (entries.count > SPARSE_MAX_ENTRIES)
        arena_exhausted();
    sparse_from_coo(arrays[0], array_of(s, 0), &entries);
}

static void run(sparse_step *s, kernel_function *function, void *const *arrays, const void *base)
{
    const nest *n = s->form->nest;
    const array *result = array_of(s, 0);
    const sparse_data *sparse_base = n->base && result->sparse_axes ? &s->base : NULL;
    if (sparse_base && base)
        sparse_assign(&s->base, base);
    plan(s, arrays, sparse_base);
    void *values[NEST_MAX_REFERENCES] = {arrays[0]};
    for (int r = 1; r < n->reference_count; r++)
        values[r] = array_of(s, r)->sparse_axes ? values_to_read(s, r, arrays[r]) : arrays[r];
    const bool idle = !s->form->group_elements || loops_are_empty(s->form->summed, n);
    if (idle)
        s->traversal.walk.fresh = false;
    if (result->sparse_axes)
        values[0] = start_sparse_result(s, arrays[0], sparse_base);
    else if (!n->base && !s->traversal.walk.fresh)
        buffer_fill(result, arrays[0], reduction_identity(n->reduce), s->threads);
    else if (n->base && base != arrays[0])
        buffer_copy(result, arrays[0], base, s->threads);
    if (s->clearing)
        clear_base(s, arrays, values[0]);
    if (!idle)
        run_kernel(s, function, values, s->traversal.walk.fresh && !n->base);
}

static bool run_guarded(sparse_step *s, kernel_function *function, void *const *arrays, const void *base,
                        jmp_buf *place)
{
    if (setjmp(*place))
        return false;
    if (s->form->has_kernel)
        run(s, function, arrays, base);
    else
        take_nonzeros(s, arrays);
    return true;
}

bool sparse_step_run(sparse_step *s, kernel_function *function, void *const *arrays, const void *base,
                     hbltile_diag *diag)
{
    jmp_buf place;
    jmp_buf *outer = arena_on_exhaustion(&place);
    const bool done = run_guarded(s, function, arrays, base, &place);
    arena_on_exhaustion(outer);
    sparse_clear(&s->base);
    shared_pool_empty(&s->scratch);
    arena_free(&s->entries);
    return done || DIAG_FAIL(diag, HBLTILE_NO_MEMORY, s->form->nest->at,
                             "'%s' has too many entries, or pairs of them, for this machine's memory or for the limit "
                             "of 2^32 - 2",
                             s->form->nest->name);
}
