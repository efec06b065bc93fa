/* The segment argument limits how often a statement's elements must enter fast memory. One enters by a load, or by a
 * write that does not read it: a fresh write. So the loads are at least the entries less the fresh writes that come no
 * later than a use. The first entry of each element is counted apart: it is a load only for an input. */
#include "cfront/bound_nests.h"

#include "base/integer.h"
#include "cfront/print.h"
#include "lang/print.h"
#include "loopnest/counting/region.h"

enum { MAX_FRESH_WRITES = 8 };

typedef struct {
    const scop *scop;
    const c_aliases *aliases;
    const item_order *orders;
    isl_set **ends; /* of each access: the elements whose first values it reads, or whose last ones it leaves */
    storage_table table;
} bounding;

#define FOR_EACH_ACCESS(x, s, st)                                                                                      \
    for (const c_access *x = (s)->accesses + (st)->first_access; /* NOLINT(bugprone-macro-parentheses): declared */    \
         (x) < (s)->accesses + (st)->first_access + (st)->access_count; (x)++)

static const storage *storage_of(bounding *b, const c_access *x)
{
    return c_storage_of(&b->table, &b->orders[b->scop->statements[x->statement].item], x);
}

/* From the runs of an access to the elements of its storage. */
static isl_map *map_in_storage(bounding *b, const c_access *x)
{
    const int depth = b->scop->statements[x->statement].depth;
    isl_map *map = isl_map_copy(x->map);
    FOR_EACH_LOOP (l, storage_of(b, x)->expanded) {
        const affine counter = affine_of_loop(l);
        map = isl_map_flat_range_product(map, isl_map_from_aff(affine_to_isl(b->scop->isl, depth, &counter)));
    }
    return map;
}

static bool is_fresh(const scop *s, const c_access *write)
{
    FOR_EACH_ACCESS (x, s, &s->statements[write->statement])
        if (x < write && x->is_certain && c_meeting_of(x, write) != C_NEVER_MEET &&
            (c_meeting_of(x, write) == C_SAME_IN_A_PASS || isl_map_is_subset(write->map, x->map) == isl_bool_true))
            return false;
    return write->writes;
}

static isl_set *joined(isl_set *all, isl_set *more)
{
    return all ? isl_set_union(all, more) : more;
}

/* Whether a later access of its statement surely reaches the same element, and so follows whatever this one does. */
static bool is_repeated(bounding *b, const c_access *x)
{
    FOR_EACH_ACCESS (later, b->scop, &b->scop->statements[x->statement])
        if (later > x && later->is_certain && c_meeting_of(x, later) == C_SAME_IN_A_PASS &&
            storage_of(b, x) == storage_of(b, later))
            return true;
    return false;
}

/* The runs of the write that some use of the same element, by the statement, does not precede. NULL for none. */
static isl_set *runs_before_use(bounding *b, const c_access *write, const c_statement *st)
{
    const scop *s = b->scop;
    isl_set *runs = NULL;
    FOR_EACH_ACCESS (x, s, st) {
        if (c_meeting_of(x, write) == C_NEVER_MEET || storage_of(b, x) != storage_of(b, write) || is_repeated(b, x))
            continue;
        isl_map *meets = isl_map_apply_range(map_in_storage(b, write), isl_map_reverse(map_in_storage(b, x)));
        meets = isl_map_intersect(meets, isl_map_lex_le_map(c_time_of(s, write), c_time_of(s, x)));
        runs = joined(runs, isl_map_domain(meets));
    }
    return runs;
}

/* Takes `inputs`, the elements that the statement reads first-hand, which may be NULL. */
static int64_t fresh_entries(bounding *b, const c_statement *st, const storage *of, isl_set *inputs)
{
    const scop *s = b->scop;
    int64_t writes = 0;
    isl_set *made = NULL;
    int fresh = 0;
    for (const c_access *write = s->accesses; write < s->accesses + s->access_count && writes < INT64_MAX; write++) {
        if (!write->writes || write->variable != of->variable || storage_of(b, write) != of || !is_fresh(s, write))
            continue;
        isl_set *runs = runs_before_use(b, write, st);
        if (!runs)
            continue;
        /* One run of an indirect write may stand for many. And so many fresh writes leave nothing of the bound. */
        if (write->is_indirect || ++fresh > MAX_FRESH_WRITES)
            writes = INT64_MAX;
        made = joined(made, isl_set_apply(isl_set_copy(runs), map_in_storage(b, write)));
        writes = saturating_add(writes, set_count(s->arena, runs).high);
    }
    if (made && inputs)
        made = isl_set_subtract(made, isl_set_copy(inputs));
    isl_set_free(inputs);
    const int64_t first_entries = made ? set_count(s->arena, made).low : 0;
    return writes < INT64_MAX ? writes - first_entries : writes;
}

/* Takes the set, which may be NULL. A scalar is taken to live in a register. */
static int64_t bytes_of(const scop *s, const c_variable *v, isl_set *elements)
{
    return elements ? saturating_mul(set_count(s->arena, elements).low, v->rank ? v->symbol->type.bytes : 0) : 0;
}

/* The elements of a variable whose first values are read, or whose last values are results. Only those count that the
 * statement reaches from its domain. */
static isl_set *ends_of(const bounding *b, const c_variable *v, const c_statement *st, bool last)
{
    isl_set *elements = NULL;
    for (int k = st->first_access; k < st->first_access + st->access_count; k++) {
        const c_access *x = &b->scop->accesses[k];
        if (x->variable != v || !x->is_certain || x->writes != last || (last && !v->is_live) ||
            c_is_free(b->aliases, v))
            continue;
        isl_set *own = isl_set_copy(b->ends[k]);
        own = isl_set_intersect(own, isl_set_apply(isl_set_copy(st->domain), isl_map_copy(x->map)));
        elements = joined(elements, own);
    }
    return elements;
}

static int64_t compulsory_bytes(const bounding *b, const c_statement *st, bool last)
{
    const scop *s = b->scop;
    int64_t bytes = 0;
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        bytes = saturating_add(bytes, bytes_of(s, v, ends_of(b, v, st, last)));
    return bytes;
}

static int64_t fresh_bytes(bounding *b, const c_statement *st)
{
    const scop *s = b->scop;
    const c_access *first = s->accesses + st->first_access;
    int64_t bytes = 0;
    FOR_EACH_ACCESS (x, s, st) {
        const storage *of = storage_of(b, x);
        const c_access *earliest = first;
        while (storage_of(b, earliest) != of)
            earliest++;
        if (earliest != x)
            continue;
        isl_set *inputs = of->scratch ? NULL : ends_of(b, x->variable, st, false);
        bytes =
            saturating_add(bytes, saturating_mul(fresh_entries(b, st, of, inputs), x->variable->symbol->type.bytes));
    }
    return bytes;
}

static bool is_sure(const bounding *b, const c_access *x)
{
    const scop *s = b->scop;
    if (c_is_free(b->aliases, x->variable))
        return false;
    FOR_EACH_ACCESS (other, s, &s->statements[x->statement])
        if (other->is_certain && other->variable == x->variable && c_node_equal(other->node, x->node))
            return x->subscripts;
    return false;
}

/* A write that is not sure leaves a scalar as the left side. */
static void add_sure_references(bounding *b, const c_statement *st, const frame *f)
{
    const scop *s = b->scop;
    nest *n = f->nest;
    n->body = NULL;
    n->accumulates = false;
    n->reference_count = 1;
    n->references = ARENA_NEW(s->arena, reference, NEST_MAX_REFERENCES);
    n->name = "statement";
    FOR_EACH_ACCESS (x, s, st) {
        n->name = x->writes && !n->references[0].value ? x->variable->name : n->name;
        if (!is_sure(b, x) || n->reference_count == NEST_MAX_REFERENCES)
            continue;
        const bool is_left = x->writes && !n->references[0].value;
        n->references[is_left ? 0 : n->reference_count++] = c_reference(s->arena, storage_of(b, x), f, x->subscripts);
    }
    if (!n->references[0].value) {
        storage *stand_in = ARENA_NEW(s->arena, storage, 1);
        *stand_in =
            (storage){.array = {.name = c_fresh_name(s, "result"), .type = DTYPE_I8}, .value.array = &stand_in->array};
        n->references[0].value = &stand_in->value;
    }
}

static bool uses_loop(bounding *b, const c_statement *st, int l)
{
    bool uses = c_node_mentions(st->node, st->loops[l]->iterator->symbol);
    FOR_EACH_ACCESS (x, b->scop, st) {
        uses = uses || !x->subscripts || (storage_of(b, x)->expanded & LOOP_BIT(l));
        for (int axis = 0; !uses && axis < x->variable->rank; axis++)
            uses = x->subscripts[axis].coefficient[l];
    }
    return uses;
}

/* Takes the piece. A loop over hand-made tiles only orders the points, and would hide how many share an element. */
static isl_basic_set *without_tile_loops(bounding *b, const c_statement *st, isl_basic_set *piece,
                                         frame_request *request)
{
    for (int d = 0; d < st->depth; d++) {
        isl_set *points = isl_set_from_basic_set(isl_basic_set_copy(piece));
        if (!uses_loop(b, st, d) && set_is_determined(points, d)) {
            isl_basic_set_list *rest = set_convex_pieces(set_fixed_at_zero(isl_set_copy(points), d));
            if (isl_basic_set_list_size(rest) == 1) {
                isl_basic_set_free(piece);
                piece = isl_basic_set_list_get_at(rest, 0);
                request->drops_single = true;
            }
            isl_basic_set_list_free(rest);
        }
        isl_set_free(points);
    }
    return piece;
}

static bool add_piece(bounding *b, const c_statement *st, isl_basic_set *piece, c_nest entry, c_file_plan *plan)
{
    const scop *s = b->scop;
    frame_request request = {0};
    for (int d = 0; d < st->depth; d++) {
        request.names[d] = st->loops[d]->name;
        request.reversed |= st->loops[d]->step == -1 ? entry.ordered & LOOP_BIT(d) : 0;
    }
    c_statement part = *st;
    part.domain = isl_set_from_basic_set(isl_basic_set_copy(piece));
    const int64_t inputs = compulsory_bytes(b, &part, false), results = compulsory_bytes(b, &part, true);
    entry.own_bytes = saturating_add(inputs, results);
    access_program *whole = &plan->regions[entry.region].accesses;
    if (st->value && !scop_access(s, st, st->value, false)) { /* a region's bound leaves copies out */
        whole->least_input_bytes = max64(whole->least_input_bytes, inputs);
        whole->least_output_bytes = max64(whole->least_output_bytes, results);
    }
    isl_set_free(part.domain);
    frame f;
    if (!frame_of(s->arena, entry.ordered ? piece : without_tile_loops(b, st, piece, &request), &request, &f))
        return false;
    bool all_sure = true;
    FOR_EACH_ACCESS (x, s, st)
        all_sure = all_sure && is_sure(b, x);
    if (!all_sure || c_nest_fill(&b->table, &b->orders[st->item], st, &f, 0))
        add_sure_references(b, st, &f);
    f.nest->at = st->node->at;
    entry.nest = f.nest;
    entry.statement = f.nest->body ? print_nest(s->arena, f.nest) : c_print_brief(s, st->node);
    *ARENA_PUSH(s->arena, plan->nests, plan->nest_count) = entry;
    return true;
}

/* Each convex piece of its domain is judged as a statement of its own. */
static bool add_statement(bounding *b, const c_statement *st, c_nest entry, c_file_plan *plan, hbltile_diag *diag)
{
    isl_basic_set_list *pieces = set_convex_pieces(isl_set_copy(st->domain));
    const int count = isl_basic_set_list_size(pieces);
    bool added = true;
    entry.fresh_bytes = fresh_bytes(b, st);
    for (int k = 0; k < count && added; k++)
        added = add_piece(b, st, isl_basic_set_list_get_at(pieces, k), entry, plan);
    isl_basic_set_list_free(pieces);
    return added || C_UNSUPPORTED(diag, st->node, "the limits of this statement's loops are too large");
}

/* Each item's flow tells its own ends. Those of the scop lack what an earlier item may write, or for a write a later
 * one. */
static void find_ends(const bounding *b, bool last)
{
    const scop *s = b->scop;
    isl_set **written = ARENA_NEW(s->arena, isl_set *, s->function->symbol_count);
    for (int step = 0; step < s->item_count; step++) {
        const item_order *o = &b->orders[last ? s->item_count - 1 - step : step];
        for (int k = o->item->first; k < o->item->end; k++)
            FOR_EACH_ACCESS (x, s, &s->statements[k]) {
                const ptrdiff_t place = x - s->accesses;
                isl_set *others = written[x->variable->symbol->number];
                if (x->writes != last)
                    continue;
                b->ends[place] = isl_set_copy(last ? o->flow[place].left : o->flow[place].fed);
                if (others)
                    b->ends[place] = isl_set_subtract(b->ends[place], isl_set_copy(others));
            }

        for (int k = o->item->first; step + 1 < s->item_count && k < o->item->end; k++)
            FOR_EACH_ACCESS (x, s, &s->statements[k]) {
                isl_set **all = &written[x->variable->symbol->number];
                if (x->writes)
                    *all = isl_set_coalesce(joined(*all, isl_map_range(isl_map_copy(x->map))));
            }
    }
    for (int k = 0; k < s->function->symbol_count; k++)
        isl_set_free(written[k]);
}

bool c_add_bound_nests(const scop *s, const c_aliases *aliases, const item_order *orders, const c_layout *layout,
                       c_file_plan *plan, hbltile_diag *diag)
{
    bounding b = {s, aliases, orders, ARENA_NEW(s->arena, isl_set *, s->access_count), {.scop = s}};
    find_ends(&b, false);
    find_ends(&b, true);
    bool added = true;
    for (int k = 0; k < s->statement_count && added; k++) {
        const c_nest entry = {.region = plan->region_count - 1,
                              .is_tiled = layout->is_tiled[k],
                              .ordered = layout->is_tiled[k] ? layout->ordered[k] : ~(loop_set)0};
        added = !s->statements[k].depth || add_statement(&b, &s->statements[k], entry, plan, diag);
    }
    for (int k = 0; k < s->access_count; k++)
        isl_set_free(b.ends[k]);
    return added;
}
