/* A sum that is computed again may differ in its last bits. So the maxima and minima of an expansion are computed again
 * with it, which keeps exp(x - max x) at most 1, and a statement that looks for ties keeps the first copy. */
#include "opt/memory/expansions.h"

#include "loopnest/builder.h"
#include "loopnest/support.h"
#include "opt/memory/peak.h"

enum {
    MIN_BYTES = 16 << 20, /* a smaller array is quicker to keep, and its memory does not matter */
    MIN_GROWTH = 8,       /* of an expansion over its operands together */
    MAX_TERMS = 256,      /* in the sum for one of its elements */
    MAX_STEPS = 12        /* from that sum to the last value that counts as an expansion */
};

typedef enum { UNREACHED, REACHED, REACHED_LATE } reach;

typedef struct {
    int steps;         /* statements that it takes to make the value again; 0 unless it is an expansion */
    int late_from;     /* the place of its first late reader, or 0 */
    const value *copy; /* once it has been made again */
} expansion_facts;

typedef struct {
    builder *builder;
    def_use uses;
    expansion_facts *facts; /* by use */
    block written;
} rewriter;

static expansion_facts *facts_of(const rewriter *w, const value *v)
{
    return &w->facts[def_use_find(&w->uses, v)->number];
}

static nest *maker_of(const rewriter *w, const value *v)
{
    return def_use_nest(&w->uses, def_use_find(&w->uses, v)->maker);
}

static bool is_plain(const nest *n)
{
    const array *result = n->references[0].value->array;
    return !nest_is_sparse(n) && !result->padded && !result->symmetry;
}

/* The place is that of a nest, and all earlier ones have their steps. */
static int steps_to_make(const rewriter *w, int place)
{
    const nest *n = def_use_nest(&w->uses, place);
    const array *result = n->references[0].value->array;
    const double bytes = peak_array_bytes(result), terms = (double)nest_box_points(n) / (double)array_elements(result);
    if (bytes < MIN_BYTES || !is_plain(n) || terms > MAX_TERMS || (n->base && !facts_of(w, n->base)->steps))
        return 0;

    double kept = 0, given = 0;
    int steps = 1;
    const use_list *reads = &w->uses.reads[place];
    for (value_use *const *u = reads->uses; u < reads->uses + reads->count; u++) {
        const int own = w->facts[(*u)->number].steps;
        if (own && terms > 1 && nest_reads(n, (*u)->value))
            return 0;
        steps += own;
        *((*u)->maker < 0 ? &given : &kept) += own ? 0 : peak_array_bytes((*u)->value->array);
    }

    /* What is given is there in any case, so a map of an expansion may add a large bias. */
    kept += steps > 1 && terms <= 1 ? 0 : given;
    return MIN_GROWTH * kept <= bytes && steps <= MAX_STEPS ? steps : 0;
}

static bool reads_expansion(const rewriter *w, const nest *n)
{
    for (int r = 1; r < n->reference_count; r++)
        if (facts_of(w, n->references[r].value)->steps)
            return true;
    return false;
}

/* Whether the statement is a solver, a block, or a product of the user's that neither makes nor reads an expansion. */
static bool is_other_layer(const rewriter *w, int place)
{
    const nest *n = def_use_nest(&w->uses, place);
    if (!n)
        return true;
    bool reuses_all = !n->derived && !reads_expansion(w, n) && !facts_of(w, n->references[0].value)->steps;
    for (int r = 0; r < n->reference_count; r++)
        reuses_all &= (double)array_elements(n->references[r].value->array) * MIN_GROWTH <= (double)nest_box_points(n);
    return reuses_all;
}

/* The place of the first adjoint that reads the value, and depends on it through another layer too; or 0. */
static int first_late_reader(const rewriter *w, const value_use *u, reach *reached)
{
    for (int place = u->maker, next = 0; next < u->reader_count; place++) {
        reached[place] = place == u->maker ? REACHED : UNREACHED;
        const use_list *reads = &w->uses.reads[place];
        for (value_use *const *read = reads->uses; read < reads->uses + reads->count; read++)
            if ((*read)->maker >= u->maker && reached[(*read)->maker] > reached[place])
                reached[place] = reached[(*read)->maker];
        if (place > u->maker && reached[place] && is_other_layer(w, place))
            reached[place] = REACHED_LATE;

        const nest *n = def_use_nest(&w->uses, place);
        if (place == u->readers[next] && n && n->derived && reached[place] == REACHED_LATE)
            return place;
        next += place == u->readers[next];
    }
    return 0;
}

static bool is_extreme_of_expansion(const rewriter *w, const value *v)
{
    const nest *n = maker_of(w, v);
    return n && (n->reduce == REDUCE_MAX || n->reduce == REDUCE_MIN) && is_plain(n) && reads_expansion(w, n);
}

static const value *copy_of(rewriter *w, const value *v);

/* A copy of the nest that reads the expansions, and their extremes, as they are made again. */
static nest *on_copies(rewriter *w, const nest *n, int place)
{
    nest *copy = nest_copy(w->builder->arena, n);
    for (reference *r = copy->references + 1; r < copy->references + copy->reference_count; r++) {
        const expansion_facts *facts = facts_of(w, r->value);
        const bool is_late = place < 0 || (facts->late_from && facts->late_from <= place);
        if (facts->steps ? is_late : is_extreme_of_expansion(w, r->value))
            r->value = copy_of(w, r->value);
    }
    return copy;
}

static const value *copy_of(rewriter *w, const value *v)
{
    expansion_facts *facts = facts_of(w, v);
    if (facts->copy)
        return facts->copy;

    arena *a = w->builder->arena;
    const array *of = v->array;
    nest *n = on_copies(w, maker_of(w, v), -1);
    if (facts->steps) {
        n->base = n->base ? copy_of(w, n->base) : NULL;
    } else { /* an extreme goes on from its first value */
        n->base = v;
        n->accumulates = true;
    }
    facts->copy = n->base ? builder_new_version(w->builder, n->base)
                          : builder_new_temporary(w->builder, of, arena_format(a, "%s_again", of->name));
    n->references[0].value = facts->copy;
    n->name = facts->copy->array->name;
    block_append(a, &w->written, statement_of_nest(n));
    return facts->copy;
}

static bool reads_late(const rewriter *w, const nest *n, int place)
{
    for (int r = 1; n->derived && r < n->reference_count; r++) {
        const int late_from = facts_of(w, n->references[r].value)->late_from;
        if (late_from && late_from <= place)
            return !nest_has_operation(n, EXPR_EQUAL);
    }
    return false;
}

/* Says whether the block has changed. */
static bool rewrite_block(builder *b, const repetition *owner, block *body)
{
    arena scratch = {0};
    rewriter w = {.builder = b, .uses = def_use_of_block(&scratch, b->program, owner, *body)};
    w.facts = ARENA_NEW(&scratch, expansion_facts, w.uses.all.count);
    for (int place = 0; place < body->count; place++)
        if (def_use_nest(&w.uses, place))
            w.facts[w.uses.results[place].uses[0]->number].steps = steps_to_make(&w, place);

    reach *reached = ARENA_NEW(&scratch, reach, body->count);
    for (value_use *const *u = w.uses.all.uses; u != w.uses.all.uses + w.uses.all.count; u++)
        if (w.facts[(*u)->number].steps && !(*u)->escapes && !maker_of(&w, (*u)->value)->derived)
            w.facts[(*u)->number].late_from = first_late_reader(&w, *u, reached);

    bool changed = false;
    for (int place = 0; place < body->count; place++) {
        statement s = body->statements[place];
        if (s.kind == STATEMENT_NEST && reads_late(&w, s.nest, place)) {
            s.nest = on_copies(&w, s.nest, place);
            changed = true;
        } else if (peak_can_lower_inside(&s)) {
            s.repetition = ARENA_COPY(b->arena, s.repetition, 1);
            changed |= rewrite_block(b, s.repetition, &s.repetition->body);
        }
        block_append(b->arena, &w.written, s);
    }
    *body = w.written;
    arena_free(&scratch);
    return changed;
}

const program *expansions_recompute(arena *a, const program *p)
{
    bool has_large_array = false;
    for (int id = 0; id < p->value_count; id++)
        has_large_array |= peak_array_bytes(p->values[id]->array) >= MIN_BYTES;
    if (!has_large_array)
        return p;

    builder b = builder_start(a, p);
    block body = p->body;
    if (!rewrite_block(&b, NULL, &body))
        return p;
    b.program->body = body;
    b.program->body = program_live_body(a, b.program);
    return b.program;
}
