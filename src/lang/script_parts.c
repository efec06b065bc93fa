#include "lang/script_parts.h"

#include "base/integer.h"
#include "lang/print.h"
#include "lang/syntax.h"
#include "loopnest/draft.h"

#include <math.h>

/* What a statement may take besides its body: the left side of a part, or the indices of a sum. */
enum { SPARE_NODES = 4 * NEST_MAX_LOOPS, SPARE_NESTING = 8 };

/* An expression, and at most what the parser counts in its text. */
typedef struct {
    const expr *expr;
    loop_set loops;
    int references, nodes, nesting;
} part;

typedef struct {
    script *script;
    nest *draft;
    dtype type;
    int most_nodes;
    table parts; /* by the address of the body's node */
} splitter;

static int nodes_of_forms(const affine *forms, int count)
{
    int nodes = 2;
    for (const affine *f = forms; f < forms + count; f++) {
        nodes += f->constant || !affine_loops(f) ? 2 : 0;
        for (int l = 0; l < NEST_MAX_LOOPS; l++)
            nodes += !f->coefficient[l] ? 0 : abs64(f->coefficient[l]) == 1 ? 2 : 4;
    }
    return nodes;
}

static part leaf(const splitter *p, const expr *e)
{
    if (e->kind == EXPR_NUMBER)
        return (part){.expr = e, .nodes = 3};
    if (e->kind == EXPR_INDEX)
        return (part){.expr = e, .loops = affine_loops(e->index), .nodes = nodes_of_forms(e->index, 1)};
    const reference *r = &p->draft->references[e->reference];
    return (part){e, reference_loops(r), 1, nodes_of_forms(r->subscripts, r->value->array->rank), 0};
}

/* The parser reads a + b - c, and a * b / c, without going deeper. */
static bool continues(expr_kind kind, expr_kind left)
{
    if (kind == EXPR_ADD || kind == EXPR_SUBTRACT)
        return left >= EXPR_ADD && left <= EXPR_DIVIDE;
    return (kind == EXPR_MULTIPLY || kind == EXPR_DIVIDE) && (left == EXPR_MULTIPLY || left == EXPR_DIVIDE);
}

static part join(const splitter *p, const expr *e, part *const *operands)
{
    expr *copy = ARENA_COPY(p->script->arena, e, 1);
    part whole = {.expr = copy, .nodes = 1};
    for (int k = 0; k < 2 && operands[k]; k++) {
        const part *operand = operands[k];
        const int nesting = operand->nesting + (k == 0 && continues(e->kind, operand->expr->kind) ? 0 : 2);
        copy->operand[k] = operand->expr;
        whole.loops |= operand->loops;
        whole.references += operand->references;
        whole.nodes += operand->nodes;
        whole.nesting = nesting > whole.nesting ? nesting : whole.nesting;
    }
    return whole;
}

/* The largest share that it takes of a limit. */
static double fullness(const splitter *p, const part *of)
{
    return fmax(fmax((double)of->references / (NEST_MAX_REFERENCES - 1), (double)of->nodes / p->most_nodes),
                (double)of->nesting / (SYNTAX_MAX_NESTING - SPARE_NESTING));
}

static void write_part(splitter *p, part *written)
{
    script *s = p->script;
    const char *name = arena_format(s->arena, "%s_part", p->draft->references[0].value->array->name);
    holder *h = script_new_holder(s, draft_array_over(s->arena, p->draft, written->loops, name, p->type));
    const expr *read = draft_read(s->arena, p->draft, &h->view, draft_lone_subscripts(s->arena, written->loops));
    script_declare(s, h, true);
    text_line(&s->text, "%s = %s", print_expr(s->arena, read, p->draft), print_expr(s->arena, written->expr, p->draft));
    *written = leaf(p, read);
}

static part *split(splitter *p, const expr *e)
{
    void **slot = table_slot(&p->parts, &e, sizeof e);
    if (*slot)
        return *slot;
    const int count = expr_operand_count(e->kind);
    part *operands[2] = {0};
    for (int k = 0; k < count; k++)
        operands[k] = split(p, e->operand[k]);
    part whole = count ? join(p, e, operands) : leaf(p, e);
    const int fuller = operands[0] && operands[1] && fullness(p, operands[1]) > fullness(p, operands[0]);
    for (int k = 0; k < 2 && fullness(p, &whole) > 1; k++)
        if (operands[k ^ fuller]) {
            write_part(p, operands[k ^ fuller]);
            whole = join(p, e, operands);
        }
    return *slot = ARENA_COPY(p->script->arena, &whole, 1);
}

const nest *script_write_parts(script *s, const nest *n)
{
    const reference *left = &n->references[0];
    const int most_nodes = SYNTAX_MAX_NODES - SPARE_NODES - nodes_of_forms(left->subscripts, left->value->array->rank);
    splitter p = {
        s, draft_of_nest(s->arena, n), nest_compute_type(n), most_nodes > 0 ? most_nodes : 1, {.arena = s->arena}};
    p.draft->body = split(&p, n->body)->expr;
    return p.draft;
}
