/* The row's loop k becomes B*b + k in the statements that make or read the row, and their arrays get an axis for b:
 *
 *   m[q] max= S[q,k]                     top[q,b] max= S[q,b,k]
 *                                        m[q] max= top[q,b]
 *                                        shift[q,b] = max(top[q,b], the least finite number)
 *                             becomes    scale[q,b] = exp(top[q,b] - m[q])
 *   E[q,k] = exp(S[q,k] - m[q])          E[q,b,k] = exp(S[q,b,k] - shift[q,b])
 *   z[q] = E[q,k]                        part[q,b] = E[q,b,k]
 *                                        z[q] = part[q,b] * scale[q,b]
 *
 * So a block that is all -inf has terms of 0, and a row that is all -inf still gives NaN. */
#include "opt/fusion/block_maxima.h"

#include "ad/substitute.h"
#include "base/integer.h"
#include "loopnest/builder.h"
#include "loopnest/counting/count.h"
#include "loopnest/counting/shadow.h"
#include "loopnest/draft.h"
#include "loopnest/parts.h"
#include "loopnest/support.h"
#include "opt/algebra/bounded.h"

#include <float.h>

enum {
    MAX_MEMBERS = 16,
    VECTOR_STEP = 16,
    MAX_OPERATIONS = 256, /* of a body written out in full */
    MIN_SHRINKAGE = 4     /* from the rows to the partial sums of their blocks */
};

/* A statement that makes or reads the rows. */
typedef struct {
    const nest *nest;
    int loop, axis;     /* along the row; the axis is the result's, or -1 if the nest reduces the row */
    const affine *row;  /* NULL, or the subscripts of the m whose exp(x - m) is a factor of the body */
    const value *split; /* its result with an axis for the blocks, once that is written */
} row_member;

typedef struct {
    int count;
    row_member members[MAX_MEMBERS]; /* the maximum first */
    int64_t length, block;
    const value *shift, *scale;
} row_chain;

typedef struct {
    arena *arena;
    timeline timeline;
    def_use uses;
    row_chain **chain_of; /* by the id of a member's result */
} rewriter;

static const value *result_of(const row_member *m)
{
    return m->nest->references[0].value;
}

static row_member *member_making(row_chain *c, const value *v)
{
    for (row_member *m = c->members; m < c->members + c->count; m++)
        if (result_of(m) == v)
            return m;
    return NULL;
}

/* The only axis that has the loop, if it is alone there; -1 if none has it; else -2. */
static int axis_of_loop(const reference *r, int l)
{
    int found = -1;
    for (int axis = 0; axis < r->value->array->rank; axis++)
        if (r->subscripts[axis].coefficient[l])
            found = found == -1 && affine_lone_loop(&r->subscripts[axis]) == l ? axis : -2;
    return found;
}

static bool add_member(const rewriter *w, row_chain *c, const nest *n, int l)
{
    const row_member *known = n ? member_making(c, n->references[0].value) : NULL;
    if (known || !n || l < 0)
        return known && known->loop == l;

    const array *result = n->references[0].value->array;
    if (c->count == MAX_MEMBERS || w->chain_of[n->references[0].value->id] || n->loops[l].extent != c->length ||
        nest_is_sparse(n) || n->loop_count == NEST_MAX_LOOPS || result->rank == ARRAY_MAX_RANK || result->padded ||
        result->symmetry || result->type != nest_compute_type(n) || !reference_covers_array(n->references, n) ||
        (n->base && !n->accumulates) || !expr_is_small(n->body, MAX_OPERATIONS))
        return false;
    c->members[c->count++] = (row_member){n, l, .axis = axis_of_loop(n->references, l)};
    return true;
}

static bool add_maker(const rewriter *w, row_chain *c, const value *v, int axis)
{
    const nest *n = def_use_find(&w->uses, v)->nest;
    return n && add_member(w, c, n, affine_lone_loop(&n->references[0].subscripts[axis]));
}

static bool add_readers(const rewriter *w, row_chain *c, const row_member *m)
{
    const value_use *u = def_use_find(&w->uses, result_of(m));
    for (int k = 0; k < u->reader_count; k++) {
        const event *reader = &w->timeline.events[u->readers[k]];
        const nest *n = reader->kind == EVENT_STATEMENT ? event_nest(reader) : NULL;
        if (!n || reader->block != w->timeline.events[u->maker].block)
            return false;
        for (int r = 0; r < n->reference_count; r++)
            if ((r ? n->references[r].value : n->base) == u->value &&
                !add_member(w, c, n, affine_lone_loop(&n->references[r].subscripts[m->axis])))
                return false;
    }
    return !u->escapes;
}

/* Adds the makers of all that is as large as the rows, and the readers of what those make. */
static bool close_chain(const rewriter *w, row_chain *c)
{
    for (const row_member *m = c->members; m < c->members + c->count; m++) {
        const nest *n = m->nest;
        for (const reference *r = n->references + 1; r < n->references + n->reference_count; r++) {
            const int axis = axis_of_loop(r, m->loop);
            const bool is_large = array_elements(r->value->array) >= nest_box_points(c->members->nest);
            if (axis >= 0 && is_large && def_use_find(&w->uses, r->value)->nest && !add_maker(w, c, r->value, axis))
                return false;
        }
        if (m->axis >= 0 && ((n->base && !add_maker(w, c, n->base, m->axis)) || !add_readers(w, c, m)))
            return false;
    }
    return true;
}

/* Sets the member's row if the part has exp(x - m) as a factor. False if it depends on m in any other way. */
static bool find_row(const rewriter *w, row_chain *c, row_member *m, const expr *e, bool is_factor)
{
    const nest *n = m->nest;
    const affine *row = NULL;
    const expr *x = e->operand[0];
    if (e->kind == EXPR_READ) {
        const reference *read = &n->references[e->reference];
        const row_member *maker = member_making(c, read->value);
        if (!maker || maker->axis < 0 || !maker->row)
            return !maker || maker->axis >= 0;
        affine images[NEST_MAX_LOOPS] = {0};
        substitute_images(maker->nest, read->subscripts, images);
        row = substitute_forms(w->arena, maker->row, result_of(c->members)->array->rank, images);
    } else if (e->kind == EXPR_EXP && x->kind == EXPR_SUBTRACT && x->operand[1]->kind == EXPR_READ &&
               n->references[x->operand[1]->reference].value == result_of(c->members)) {
        if (!bounded_by_one(&w->uses, n, e))
            return false;
        row = n->references[x->operand[1]->reference].subscripts;
    }
    if (row) {
        const bool is_only = is_factor && !m->row;
        m->row = row;
        return is_only;
    }

    bool fits = true;
    for (int side = 0; fits && side < expr_operand_count(e->kind); side++) {
        const bool scales = e->kind == EXPR_MULTIPLY || e->kind == EXPR_NEGATE || (e->kind == EXPR_DIVIDE && !side);
        fits = find_row(w, c, m, e->operand[side], is_factor && scales);
    }
    return fits;
}

/* A draft with the member's loop cut to a block, and a last loop over the blocks. */
static nest *draft_in_blocks(arena *a, const row_chain *c, const row_member *m, affine *images)
{
    nest *draft = draft_of_nest(a, m->nest);
    const int blocks = draft->loop_count++;
    draft->loops[blocks] = (loop){arena_format(a, "%s_block", draft->loops[m->loop].name), c->length / c->block};
    draft->loops[m->loop].extent = c->block;
    for (int l = 0; l < blocks; l++)
        images[l] = affine_of_loop(l);
    images[m->loop].coefficient[blocks] = c->block;

    draft->constraints = NULL;
    draft->constraint_count = 0;
    for (int k = 0; k < m->nest->constraint_count; k++)
        *ARENA_PUSH(a, draft->constraints, draft->constraint_count) =
            *substitute_forms(a, &m->nest->constraints[k], 1, images);
    return draft;
}

/* Such a draft, limited to the blocks that have points for an element of the result; NULL if that is not affine. */
static nest *draft_over_blocks(arena *a, const row_chain *c, const row_member *m)
{
    affine images[NEST_MAX_LOOPS];
    nest *draft = draft_in_blocks(a, c, m, images);
    const loop_set kept = reference_loops(m->nest->references) | LOOP_BIT(m->nest->loop_count);
    bool exact;
    const region domain = region_of(a, draft, NULL, 0), shadow = shadow_of(a, &domain, kept, &exact);
    draft->constraints = shadow.constraints;
    draft->constraint_count = shadow.constraint_count;
    return exact ? draft : NULL;
}

static bool can_rewrite(const rewriter *w, row_chain *c, row_member *m)
{
    const nest *n = m->nest;
    const row_member *base = n->base ? member_making(c, n->base) : NULL;
    if (!find_row(w, c, m, n->body, true) || (base && (base->row || m->row || m->axis < 0)))
        return false;
    if (!m->row)
        return m->axis >= 0 || (m == c->members && draft_over_blocks(w->arena, c, m));

    const reference row = {result_of(c->members), (affine *)m->row};
    if (n->reduce != REDUCE_SUM || reference_loops(&row) & (~reference_loops(n->references) | LOOP_BIT(m->loop)))
        return false;
    const double partial_sums = (double)array_elements(result_of(m)->array) * (double)c->length / (double)c->block;
    return m->axis >= 0 || (MIN_SHRINKAGE * partial_sums <= (double)nest_box_points(c->members->nest) &&
                            draft_over_blocks(w->arena, c, m));
}

/* The divisor of the length that is nearest to the wanted size, and fills whole vectors if one does; or 0. */
static int64_t choose_block(int64_t length, int64_t wanted)
{
    int64_t best = 0, least = INT64_MAX;
    for (int64_t block = wanted / 2; block <= 2 * wanted; block++) {
        const int64_t misfit = abs64(block - wanted) + (block % VECTOR_STEP ? wanted : 0);
        if (length % block == 0 && block < length && misfit < least) {
            least = misfit;
            best = block;
        }
    }
    return best;
}

/* Conditions, as of a sliding window, may leave little of a row. */
static double mean_row_bytes(const nest *maximum)
{
    const array *result = maximum->references[0].value->array;
    return (double)count_iterations(maximum).low / (double)array_elements(result) * dtype_bytes(result->type);
}

static bool start_chain(rewriter *w, int time, block_maxima_sizes sizes)
{
    const nest *n = event_nest(&w->timeline.events[time]);
    const loop_set reduced = n && n->reduce == REDUCE_MAX ? all_loops(n) & ~reference_loops(n->references) : 0;
    if (!n || __builtin_popcount(reduced) != 1 || n->body->kind != EXPR_READ || !nest_box_points(n))
        return false;

    const int l = __builtin_ctz(reduced);
    const reference *rows = &n->references[n->body->reference];
    row_chain c = {.length = n->loops[l].extent, .block = choose_block(n->loops[l].extent, sizes.block)};
    if (!c.block || !reference_covers_array(rows, n) || mean_row_bytes(n) < (double)sizes.min_row_bytes ||
        !add_member(w, &c, n, l) || !close_chain(w, &c) || !member_making(&c, rows->value))
        return false;

    bool has_sum = false;
    for (int place = 0; place < w->timeline.count; place++) {
        const nest *own = event_nest(&w->timeline.events[place]);
        row_member *m = own ? member_making(&c, own->references[0].value) : NULL;
        if (m && !can_rewrite(w, &c, m))
            return false;
        has_sum |= m && m->row && m->axis < 0;
    }

    row_chain *kept = ARENA_COPY(w->arena, &c, 1);
    for (const row_member *m = c.members; has_sum && m < c.members + c.count; m++)
        w->chain_of[result_of(m)->id] = kept;
    return has_sum;
}

/* The subscripts with the blocks' loop before this axis. */
static affine *with_block_axis(arena *a, const affine *subscripts, int rank, int axis, int blocks)
{
    affine *longer = ARENA_NEW(a, affine, rank + 1);
    for (int k = 0; k < rank; k++)
        longer[k + (k >= axis)] = subscripts[k];
    longer[axis] = affine_of_loop(blocks);
    return longer;
}

/* The member's left side with the blocks' loop before this axis, on a new array. */
static reference new_left_side(builder *b, const row_member *m, const nest *draft, int axis, const char *role)
{
    const array *whole = result_of(m)->array;
    affine *subscripts =
        with_block_axis(b->arena, m->nest->references->subscripts, whole->rank, axis, m->nest->loop_count);
    int64_t *shape = ARENA_NEW(b->arena, int64_t, whole->rank + 1);
    for (int k = 0; k <= whole->rank; k++)
        shape[k] = draft->loops[affine_lone_loop(&subscripts[k])].extent;
    const array model = {.rank = whole->rank + 1, .shape = shape, .type = whole->type};
    return (reference){builder_new_temporary(b, &model, arena_format(b->arena, "%s_%s", whole->name, role)),
                       subscripts};
}

static nest *finished(builder *b, const nest *draft, reference left, const expr *body, loop_set loops)
{
    nest *n = draft_finish(b->arena, draft, left, body, loops, NULL);
    n->name = left.value->array->name;
    return n;
}

/* The member over blocks. If it reduces the row, then only within each block. */
static nest *in_blocks(builder *b, row_chain *c, row_member *m, reference *left)
{
    const nest *n = m->nest;
    affine images[NEST_MAX_LOOPS];
    nest *draft = draft_in_blocks(b->arena, c, m, images);
    const expr *body = substitute(b->arena, draft, n, n->body, images);
    for (reference *r = draft->references + n->reference_count; r < draft->references + draft->reference_count; r++) {
        const row_member *maker = member_making(c, r->value);
        if (!maker)
            continue;
        const int rank = r->value->array->rank, axis = maker->axis < 0 ? rank : maker->axis;
        r->subscripts = with_block_axis(b->arena, r->subscripts, rank, axis, n->loop_count);
        r->value = maker->axis < 0 ? c->shift : maker->split;
        if (maker->axis >= 0)
            r->subscripts[axis + 1] = affine_of_loop(m->loop);
    }

    /* A partial sum has its blocks after the axes that it shares with the maximum. */
    const int rank = result_of(m)->array->rank, row_rank = result_of(c->members)->array->rank;
    *left = new_left_side(b, m, draft, m->axis >= 0 ? m->axis : (int)min64(rank, row_rank), "blocks");
    const value *base = m->axis >= 0 && n->base ? member_making(c, n->base)->split : NULL;
    m->split = left->value = base ? builder_new_version(b, base) : left->value;

    nest *made = finished(b, draft, *left, body, all_loops(draft));
    made->reduce = n->reduce;
    made->base = base;
    made->accumulates = base || n->reduce != REDUCE_SUM;
    return made;
}

static void add_shift_and_scale(builder *b, row_chain *c, nest *draft, reference tops)
{
    arena *a = b->arena;
    const row_member *m = c->members;
    const array *of = result_of(m)->array;
    const expr *top = draft_read(a, draft, tops.value, tops.subscripts);
    const expr *whole = draft_read(a, draft, result_of(m), m->nest->references->subscripts);
    const expr *least = expr_number(a, of->type == DTYPE_F32 ? -FLT_MAX : -DBL_MAX);

    const reference shift = new_left_side(b, m, draft, of->rank, "shift");
    builder_add(b, statement_of_nest(finished(b, draft, shift, expr_binary(a, EXPR_MAX, top, least), 0)));
    const reference scale = new_left_side(b, m, draft, of->rank, "scale");
    const expr *ratio = expr_unary(a, EXPR_EXP, expr_binary(a, EXPR_SUBTRACT, top, whole));
    builder_add(b, statement_of_nest(finished(b, draft, scale, ratio, 0)));
    c->shift = shift.value;
    c->scale = scale.value;
}

static nest *rewrite_nest(builder *b, nest *n, void *context)
{
    row_chain *c = ((const rewriter *)context)->chain_of[n->references[0].value->id];
    if (!c)
        return n;

    arena *a = b->arena;
    row_member *m = member_making(c, n->references[0].value);
    reference parts;
    builder_add(b, statement_of_nest(in_blocks(b, c, m, &parts)));
    if (m->axis >= 0)
        return NULL;

    nest *draft = draft_over_blocks(a, c, m);
    const expr *term = draft_read(a, draft, parts.value, parts.subscripts);
    if (m->row) {
        const int rank = c->scale->array->rank - 1;
        const expr *scale = draft_read(a, draft, c->scale, with_block_axis(a, m->row, rank, rank, n->loop_count));
        term = expr_binary(a, EXPR_MULTIPLY, term, scale);
    }
    nest *total = draft_finish(a, draft, n->references[0], term, 0, NULL);
    total->reduce = n->reduce;
    total->accumulates = n->accumulates;
    total->base = n->base;
    builder_add(b, statement_of_nest(total));
    if (m == c->members)
        add_shift_and_scale(b, c, draft, parts);
    return NULL;
}

const program *block_maxima_apply(arena *a, const program *p, block_maxima_sizes sizes)
{
    rewriter w = {.arena = a, .timeline = timeline_of(a, p), .chain_of = ARENA_NEW(a, row_chain *, p->value_count)};
    w.uses = def_use_of_program(a, p, &w.timeline);
    bool found = false;
    for (int time = 0; time < w.timeline.count; time++)
        found |= w.timeline.events[time].kind == EVENT_STATEMENT && start_chain(&w, time, sizes);
    if (!found)
        return p;

    builder b = builder_start(a, p);
    builder_add_rewritten(&b, p->body, rewrite_nest, &w);
    return b.program;
}
