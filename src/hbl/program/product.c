#include "hbl/program/product.h"

#include "base/integer.h"
#include "base/text.h"
#include "hbl/parallel.h"
#include "hbl/program/touches.h"

#include <inttypes.h>
#include <isl/mat.h>
#include <math.h>
#include <string.h>

enum {
    WORK_PER_STATEMENT = 2000000, /* isl's operations; some tenths of a second */
    MAX_MERGE_TRIES = 16,         /* the later statements that one is compared with */
    MAX_COEFFICIENT = 1 << 20
};

typedef struct {
    ledger *ledger;
    const word_classes *classes;
    arena *arena; /* of the results */
    product_list found;
    const char **signatures; /* for each, all the numbers that its argument depends on */
} finder;

/* Subscripts that are equal just where two points differ by a vector of the kernel. */
static bool add_reference(arena *a, nest *n, isl_basic_set *kernel, const array *of)
{
    isl_mat *rows = isl_basic_set_equalities_matrix(kernel, isl_dim_set, isl_dim_cst, isl_dim_param, isl_dim_div);
    const int count = isl_mat_rows(rows);
    bool fits = count >= 0 && isl_basic_set_dim(kernel, isl_dim_div) == 0;

    /* References to one array have one rank, so the subscripts are filled up with zeros. */
    reference made = {ARENA_COPY(a, (&(value){.array = of}), 1), ARENA_NEW(a, affine, of->rank)};
    for (int axis = 0; fits && axis < count; axis++)
        for (int l = 0; fits && l < n->loop_count; l++) {
            int64_t *coefficient = &made.subscripts[axis].coefficient[l];
            fits = whole_number_of(isl_mat_get_element_val(rows, axis, l), coefficient) &&
                   abs64(*coefficient) <= MAX_COEFFICIENT;
        }
    isl_mat_free(rows);
    n->references[n->reference_count++] = made;
    return fits;
}

static operand operand_of(arena *a, const nest *n, const char *name, int bytes, long double classes)
{
    const array of = {.name = arena_format(a, "%s", name), .rank = n->loop_count};
    const tally count = {
        .low = (int64_t)fminl(classes, 0x1p62L), .high = (int64_t)fminl(classes, 0x1p62L), true, classes};
    return (operand){.array = ARENA_COPY(a, &of, 1), .bytes = bytes, .footprint = count, .serves = 1};
}

/* All the roles that are this operand, as one map. */
static isl_union_map *roots_of_operand(const touches *t, int first, int *bytes)
{
    isl_union_map *roots = isl_union_map_copy(t->roles[first].roots);
    *bytes = t->roles[first].bytes;
    for (const role *r = t->roles + first + 1; r != t->roles + t->role_count; r++)
        if (r->operand == first) {
            roots = isl_union_map_union(roots, isl_union_map_copy(r->roots));
            *bytes = (int)min64(*bytes, r->bytes);
        }
    return roots;
}

static void add_operand(finder *f, const touches *t, int first, product *p)
{
    arena *scratch = f->classes->flow->arena;
    factor_set *factors = &p->analysis.factors;
    int bytes;
    isl_union_map *roots = roots_of_operand(t, first, &bytes);
    const flow_pieces pieces = flow_pieces_of(scratch, roots);
    long double classes = 0;
    for (const flow_piece *piece = pieces.items; piece != pieces.items + pieces.count; piece++)
        classes += set_count_at_most(scratch, isl_map_range(piece->map));

    const int j = factors->operand_count++;
    factors->operands[j] = operand_of(f->arena, factors->nest, t->roles[first].name, bytes, classes);
    p->claims[j] = ledger_claim_roots(f->ledger, roots);
    claims_add(f->arena, &p->all_claims, p->claims[j]);
    if (j < 3)
        p->maker[j] = pieces.count == 1 ? pieces.items[0].node->number : -1;
    isl_union_map_free(roots);
}

static void add_sums(finder *f, const touches *t, product *p)
{
    factor_set *factors = &p->analysis.factors;
    text names = {.arena = f->arena};
    int64_t bytes = INT32_MAX;
    for (int k = 0; k < t->node_count; k++) {
        const flow_node *n = t->nodes[k];
        bytes = min64(bytes, f->classes->of[f->classes->of[n->number].family].sum_bytes);
        p->claims[0] = t->passes_reads ? ledger_claim_whole(f->ledger, n) : ledger_claim_sums(f->ledger, n);
        claims_add(f->arena, &p->all_claims, p->claims[0]);
        text_add(&names, "%s%s", k ? " and " : "", n->said->name);
    }
    p->name = text_string(&names);

    const char *name = arena_format(f->arena, "sums of %s", t->nodes[0]->said->array);
    factors->operands[factors->operand_count++] = operand_of(f->arena, factors->nest, name, (int)bytes, t->sums);
    factors->operands[0].serves = t->is_mirrored ? 2 : 1;
}

static bool describe_nest(finder *f, const touches *t, product *p)
{
    arena *a = f->arena;
    nest *n = ARENA_NEW(a, nest, 1);
    factor_set *factors = &p->analysis.factors;
    *factors = (factor_set){.nest = n,
                            .points = set_count(f->classes->flow->arena, isl_set_copy(t->points)),
                            .operands = ARENA_NEW(a, operand, PRODUCT_MAX_OPERANDS)};
    n->loop_count = flow_loops_of(a, t->nodes[0], t->points, n->loops);
    if (!factors->points.low || !n->loop_count)
        return false;

    n->references = ARENA_NEW(a, reference, PRODUCT_MAX_OPERANDS);
    add_sums(f, t, p);
    bool fits = add_reference(a, n, t->sum_kernel, factors->operands[0].array);
    int places[TOUCHES_MAX_ROLES];
    for (int k = 0; k < t->role_count; k++) {
        places[k] = factors->operand_count;
        if (t->roles[k].operand == k)
            add_operand(f, t, k, p);
        fits = fits && add_reference(a, n, t->roles[k].kernel, factors->operands[places[t->roles[k].operand]].array);
    }

    p->analysis.arena = a;
    p->analysis.nest = n;
    p->analysis.counts_exact = true;
    for (const operand *o = factors->operands; o != factors->operands + factors->operand_count; o++) {
        p->analysis.footprint_bytes += o->bytes * o->footprint.at_least;
        p->analysis.unit = (int)gcd64(p->analysis.unit, o->bytes);
        fits = fits && o->footprint.at_least < 0x1p62L;
    }
    return fits;
}

static const char *signature_of(arena *a, const factor_set *f)
{
    const nest *n = f->nest;
    text out = {.arena = a};
    text_add(&out, "%La", f->points.at_least);
    for (int l = 0; l < n->loop_count; l++)
        text_add(&out, " %" PRId64, n->loops[l].extent);
    for (const operand *o = f->operands; o != f->operands + f->operand_count; o++) {
        text_add(&out, "; %d %g %La", o->bytes, o->serves, o->footprint.at_least);
        for (const reference *r = n->references; r != n->references + n->reference_count; r++)
            for (int k = 0; r->value->array == o->array && k < n->loop_count * n->loop_count; k++)
                text_add(&out, " %" PRId64, r->subscripts[k / n->loop_count].coefficient[k % n->loop_count]);
    }
    return text_string(&out);
}

/* The layers of a network are often alike, and then share their proofs. */
static void find_inequalities(finder *f, product *p, const char *signature)
{
    factor_set *factors = &p->analysis.factors;
    for (int k = 0; k < f->found.count && !p->twin; k++)
        p->twin = strcmp(f->signatures[k], signature) == 0 ? f->found.items[k] : NULL;

    if (p->twin) {
        const factor_set own = *factors;
        *factors = p->twin->analysis.factors;
        factors->nest = own.nest;
        factors->operands = ARENA_COPY(f->arena, factors->operands, own.operand_count);
        for (int j = 0; j < own.operand_count; j++)
            factors->operands[j].array = own.operands[j].array;
    } else {
        factors_complete(f->arena, factors);
    }

    if (p->is_contraction && p->twin && p->twin->is_contraction) {
        p->spread = p->twin->spread;
        memcpy(p->uses, p->twin->uses, sizeof p->uses);
    } else if (p->is_contraction) {
        p->spread = factors_least_constant(f->arena, factors, (const int[]){1, 1, 1});
        for (int j = 0; j < 3; j++)
            p->uses[j] =
                factors_least_constant(f->arena, factors, (const int[]){2 * (j == 0), 2 * (j == 1), 2 * (j == 2)});
    }
}

static const char *rule_of(const touches *t)
{
    if (t->is_mirrored)
        return "Exchanging two loops exchanges the reads, so each iteration is counted with its mirror image.\n";
    if (t->node_count > 1)
        return "The statements read alike and their domains do not overlap, so they are one nest.\n";
    return t->passes_reads ? "The updates of one element count as one sum.\n" : NULL;
}

static void add_product(finder *f, const touches *t)
{
    const dataflow *flow = f->classes->flow;
    product *p = ARENA_NEW(f->arena, product, 1);
    if (isl_basic_set_is_bounded(t->sum_kernel) != isl_bool_false || !describe_nest(f, t, p) || flow_failed(flow))
        return;

    p->rule = rule_of(t);
    p->node = t->nodes[0]->number;
    p->is_contraction = !p->rule && t->role_count == 2 && p->analysis.factors.operand_count == 3;
    const char *signature = signature_of(flow->arena, &p->analysis.factors);
    find_inequalities(f, p, signature);
    *ARENA_PUSH(flow->arena, f->signatures, (int){f->found.count}) = signature;
    *ARENA_PUSH(f->arena, f->found.items, f->found.count) = p;
}

static void add_with_mirror(finder *f, const touches *t)
{
    touches mirrored;
    add_product(f, t);
    if (touches_mirrored(t, &mirrored))
        add_product(f, &mirrored);
    touches_release(&mirrored);
}

/* Each statement joins at most one merged nest. */
static void add_merged(finder *f, touches *all, int count, int first)
{
    touches merged = {0};
    for (int k = first + 1; k < count && k <= first + MAX_MERGE_TRIES; k++) {
        touches larger;
        if (!all[k].points || !touches_merged(f->classes, merged.points ? &merged : &all[first], &all[k], &larger))
            continue;
        touches_release(&merged);
        touches_release(&all[k]);
        merged = larger;
    }
    if (merged.points)
        add_with_mirror(f, &merged);
    touches_release(&merged);
}

product_list products_find(ledger *l)
{
    dataflow *flow = l->classes->flow;
    finder f = {.ledger = l, .classes = l->classes, .arena = l->arena};
    touches *all = NULL;
    int count = 0;
    for (const flow_node *n = flow->nodes; n != flow->nodes + flow->count && flow_has_work_left(flow); n++) {
        touches own, through;
        flow_allow_work(flow, WORK_PER_STATEMENT);
        if (touches_of_statement(f.classes, n, &own)) {
            add_with_mirror(&f, &own);
            if (touches_through_reads(f.classes, &own, &through))
                add_with_mirror(&f, &through);
            touches_release(&through);
        }
        if (flow_failed(flow))
            touches_release(&own);
        else if (own.points)
            *ARENA_PUSH(flow->arena, all, count) = own;
    }

    for (int k = 0; k < count; k++) {
        flow_allow_work(flow, WORK_PER_STATEMENT);
        if (all[k].points && flow_has_work_left(flow))
            add_merged(&f, all, count, k);
        touches_release(&all[k]);
    }
    return f.found;
}

static const char *proof_of(const product *p, const hbl_bound *bound)
{
    text out = {.arena = p->analysis.arena};
    text_add(&out, "%s", p->rule ? p->rule : "");
    explain_segments(&out, &p->analysis, bound);
    text_line(&out, "All but the first stay of each class is a reload, and the classes have %s bytes.",
              explain_number(out.arena, p->analysis.footprint_bytes));
    return text_string(&out);
}

void products_argue(const product_list *all, argument_list *list)
{
    for (int k = 0; k < all->count; k++) {
        product *p = all->items[k];
        const int64_t usable = list->capacity_bytes - (list->capacity_bytes % p->analysis.unit);
        bool cut_short = false;
        if (p->twin)
            p->segments = p->twin->segments;
        else if (p->analysis.footprint_bytes > (long double)usable && usable > 0)
            p->segments = segments_search(list->arena, &p->analysis.factors, (double)usable, &cut_short);
        else
            p->segments = (segment_argument){0};
        list->cut_short |= cut_short;
        if (p->segments.gain <= 0)
            continue;

        const hbl_bound bound = {.capacity_bytes = list->capacity_bytes,
                                 .formula_in_bytes = list->unit == 1,
                                 .argument = &(struct hbl_argument){p->segments}};
        argument made = {.bytes = p->segments.gain, .claims = p->all_claims, .name = p->name};
        made.formula = describe_leading_term(&p->analysis, &bound, &made.formula_bytes);
        made.proof = list->explains ? proof_of(p, &bound) : NULL;
        arguments_add(list, made);
    }
}

void products_argue_on_ranks(const product_list *all, int64_t ranks, int64_t memory_bytes, argument_list *list)
{
    for (int k = 0; k < all->count; k++) {
        product *p = all->items[k];
        const hbl_parallel_bound bound = hbl_bound_on_ranks(&p->analysis, ranks, memory_bytes);
        list->cut_short |= bound.weakened;
        arguments_add(list, (argument){.bytes = bound.real_bytes, .claims = p->all_claims, .name = p->name});
    }
}
