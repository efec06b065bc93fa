#include "lang/lower/weak_scalar.h"

#include "loopnest/draft.h"

#include <math.h>

static bool has_element(const node *n)
{
    bool found = n->kind == NODE_ELEMENT;
    for (int k = 0; !found && k < n->count; k++)
        found = has_element(n->children[k]);
    return found;
}

bool weak_scalar_is_possible(const scope *s, const symbol *name)
{
    for (const clause *c = s->syntax->clauses; c < s->syntax->clauses + s->syntax->clause_count; c++)
        if (c->kind == CLAUSE_ASSIGNMENT && c->left->name == name && has_element(c->right))
            return false;
    return true;
}

void weak_scalar_infer(scope *s, const resolved *statement)
{
    const symbol *name = statement->mentions[0].node->name;
    array_meaning *left = scope_array(s, name);
    bool weak = statement->mention_count > 1 && left->array->rank == 0 && left->origin == SHAPE_INFERRED &&
                !left->current && !left->is_integer;
    for (int k = 1; weak && k < statement->mention_count; k++)
        weak = scope_array(s, statement->mentions[k].node->name)->weak;

    if (weak && weak_scalar_is_possible(s, name)) {
        left->weak = true;
        left->array->type = DTYPE_F64;
    }
}

/* What a part of a body reads. A part with none of these is a constant. */
enum {
    READS_WEAK = 1 << 0,
    READS_PASS = 1 << 1, /* the index of a `for` */
    READS_LOOP = 1 << 2, /* the value of one of the nest's indices */
    READS_ARRAY = 1 << 3,
    READS_F64 = 1 << 4 /* such an array, or a conversion */
};

typedef struct {
    int reads;
    bool weak_term;     /* it is weak, or a sum with a weak term */
    bool stays_wide;    /* rounding its weak parts one by one would lose what cancels between them */
    double number;      /* of a constant */
    bool inexact;       /* of a constant: f32 would round a number in it */
    const expr *result; /* once it is rewritten */
} part;

typedef struct {
    scope *scope;
    nest *draft;
    table parts; /* by the address of the node, since nodes are shared */
} rounding;

static int what_is_read(const scope *s, const array *of)
{
    const symbol *name = of->rank == 0 ? syntax_find(s->syntax, of->name) : NULL;
    if (name && scope_array(s, name)->array == of && scope_array(s, name)->weak)
        return READS_WEAK;
    if (name && s->indices[name->id].fixed && s->indices[name->id].fixed->array == of)
        return READS_PASS;
    return READS_ARRAY | (of->type == DTYPE_F64 ? READS_F64 : 0);
}

static part *survey(rounding *r, const expr *e)
{
    static const part none;
    void **slot = table_slot(&r->parts, &e, sizeof e);
    if (*slot)
        return *slot;
    const int count = expr_operand_count(e->kind);
    const part *x = count > 0 ? survey(r, e->operand[0]) : &none, *y = count > 1 ? survey(r, e->operand[1]) : &none;
    part *p = *slot = ARENA_NEW(r->scope->arena, part, 1);

    p->reads = x->reads | y->reads | (e->kind == EXPR_INDEX ? READS_LOOP : 0);
    if (e->kind == EXPR_F64)
        p->reads |= READS_F64;
    if (e->kind == EXPR_IMAGINARY) /* it is no real constant, to be folded */
        p->reads = READS_ARRAY;
    if (e->kind == EXPR_READ)
        p->reads = what_is_read(r->scope, r->draft->references[e->reference].value->array);
    if (!p->reads) {
        p->number =
            count ? number_apply(e->kind, (number){.real = x->number}, (number){.real = y->number}).real : e->number;
        p->inexact = x->inexact || y->inexact || (float)p->number != p->number;
    }

    const bool is_weak = p->reads & READS_WEAK && !(p->reads & READS_ARRAY);
    const bool is_sum = e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT || e->kind == EXPR_NEGATE;
    p->weak_term = is_weak || (is_sum && (x->weak_term || y->weak_term));
    if (is_weak) /* as in t0 + value(i) * dt */
        p->stays_wide = p->reads & READS_LOOP;
    else /* as in x[i] + t - t0 */
        p->stays_wide = x->stays_wide || y->stays_wide || (is_sum && x->weak_term && y->weak_term);
    return p;
}

static const expr *add_rounding_statement(rounding *r, const expr *e)
{
    scope *s = r->scope;
    const char *name = scope_temporary_name(s, s->statement->left->name, "number");
    const reference left = {scope_new_value(s, draft_array_over(s->arena, r->draft, 0, name, DTYPE_F32)),
                            draft_lone_subscripts(s->arena, 0)};
    const nest bare = {
        .at = r->draft->at, .reference_count = r->draft->reference_count, .references = r->draft->references};
    nest *n = draft_finish(s->arena, &bare, left, e, 0, s->diag);
    if (!n)
        return NULL;
    scope_add_statement(s, (statement){.kind = STATEMENT_NEST, .nest = n});
    return draft_read(s->arena, r->draft, left.value, left.subscripts);
}

static const expr *rewrite(rounding *r, const expr *e)
{
    part *p = survey(r, e);
    const int count = expr_operand_count(e->kind);
    if (p->result)
        return p->result;
    if (p->reads & READS_WEAK && !(p->reads & READS_ARRAY))
        return p->result = add_rounding_statement(r, e);

    expr copy = *e;
    bool inexact = false;
    for (int k = 0; k < count; k++) {
        inexact |= survey(r, e->operand[k])->inexact;
        if (!(copy.operand[k] = rewrite(r, e->operand[k])))
            return NULL;
    }
    if (!p->reads && inexact && !isnan(p->number))
        return p->result = expr_number(r->scope->arena, p->number);
    const bool same = copy.operand[0] == e->operand[0] && copy.operand[1] == e->operand[1];
    return p->result = same ? e : ARENA_COPY(r->scope->arena, &copy, 1);
}

const expr *weak_scalars_round(scope *s, nest *draft, const array *target, const expr *body)
{
    if (target->type != DTYPE_F32)
        return body;
    rounding r = {s, draft, {.arena = s->arena}};
    const part *whole = survey(&r, body);
    const bool computes_in_f64 = whole->reads & READS_F64 || whole->stays_wide;
    return computes_in_f64 ? body : rewrite(&r, body);
}
