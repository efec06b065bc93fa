#include "lang/lower/complex_types.h"

#include "loopnest/call.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"
#include "loopnest/picking.h"
#include "loopnest/timeline.h"

typedef struct {
    scope *scope;
    table declared; /* the addresses of the arrays that declare a type */
    bool changed;
} typing;

static bool is_complex(const value *v)
{
    return v && dtype_is_complex(v->array->type);
}

static void set_complex(typing *t, const array *of)
{
    const dtype parts = of->type == DTYPE_F32 || of->type == DTYPE_F64 ? of->type : t->scope->given->default_type;
    ((array *)of)->type = dtype_complex(parts);
    t->changed = t->scope->program->is_complex = true;
}

static bool require_complex(typing *t, const value *v, position at)
{
    if (is_complex(v))
        return true;
    if (table_find(&t->declared, &v->array, sizeof v->array))
        return SCOPE_FAIL(t->scope, at,
                          "'%s' is declared %s, but its value here is complex; declare it %s, or take real(...)",
                          v->array->name, dtype_name(v->array->type), dtype_name(dtype_complex(v->array->type)));
    set_complex(t, v->array);
    return true;
}

static bool refuse_operation(const typing *t, const nest *n, const char *spelling, bool orders)
{
    return SCOPE_FAIL(t->scope, n->at, "'%s' is for real numbers%s; take real(...), imag(...) or abs(...) first",
                      spelling, orders ? ", since complex ones have no order" : "");
}

static bool type_nest(typing *t, const nest *n)
{
    const tape body = tape_of_nest(t->scope->arena, n);
    bool *complex_ones = ARENA_NEW(t->scope->arena, bool, body.count);
    for (int k = 0; k < body.count; k++) {
        const operation *op = &body.operations[k];
        bool any =
            op->kind == EXPR_IMAGINARY || (op->kind == EXPR_READ && is_complex(n->references[op->reference].value));
        for (int side = op->kind == EXPR_WHEN; side < expr_operand_count(op->kind); side++)
            any |= complex_ones[op->operand[side]];
        t->scope->program->is_complex |= expr_has(op->kind, OP_COMPLEX);

        switch (op->kind) {
        case EXPR_ABS:
        case EXPR_REAL:
        case EXPR_IMAG:
        case EXPR_EQUAL:
        case EXPR_NOT_EQUAL:
            break;
        default:
            complex_ones[k] = any;
            if (any && op->kind != EXPR_READ && !expr_takes_complex(op->kind))
                return refuse_operation(t, n, expr_spelling(op->kind), !expr_has(op->kind, OP_SERIES));
        }
    }

    const value *result = n->references[0].value;
    if ((n->reduce == REDUCE_MAX || n->reduce == REDUCE_MIN) && (complex_ones[body.body] || is_complex(result)))
        return refuse_operation(t, n, expr_spelling(reduction_operation(n->reduce)), true);
    return !complex_ones[body.body] || require_complex(t, result, n->at);
}

static bool type_call(typing *t, const call *c)
{
    const bool moves = call_moves_window(c) || call_picks(c),
               writes = c->kind == CALL_WRITE_WINDOW || c->kind == CALL_SCATTER;
    const int arrays = moves ? 1 + writes : c->argument_count;
    bool any = moves && is_complex(c->results[0].value);
    for (int k = 0; k < arrays; k++)
        any |= is_complex(c->arguments[k].value);
    if (any && c->is_complex)
        return SCOPE_FAIL(t->scope, c->at, "complex_%s takes the real form of a matrix; for a complex one, use %s",
                          call_function_name(c->kind), call_function_name(c->kind));

    for (int k = 0; any && moves && k < arrays; k++)
        if (!require_complex(t, c->arguments[k].value, c->at))
            return false;
    for (int k = 0; any && k < c->result_count; k++) {
        const bool is_values = (c->kind == CALL_EIGH && k == 0) || (c->kind == CALL_SVD && k == 1);
        if (!is_values && !require_complex(t, c->results[k].value, c->at))
            return false;
    }
    return true;
}

static bool type_derivative(typing *t, const derivative *d)
{
    const value *first = d->kind == DERIVATIVE_JVP || d->kind == DERIVATIVE_JACOBIAN ? d->of : d->by;
    const value *second = d->kind == DERIVATIVE_JACOBIAN ? d->by : d->second_by;
    const bool needs_loss = d->kind == DERIVATIVE_VJP ? !d->seed : first != d->of;
    if (needs_loss && is_complex(d->of))
        return SCOPE_FAIL(t->scope, d->at,
                          "this derivative needs a real loss, but '%s' is complex; take that of real(%s) or abs(%s)^2",
                          d->of->array->name, d->of->array->name, d->of->array->name);
    if (is_complex(first) && is_complex(second))
        return SCOPE_FAIL(t->scope, d->at,
                          "'%s' and '%s' are both complex, so each pair of their elements has four real derivatives; "
                          "use jvp, vjp or hvp, or make one of them from two real arrays",
                          first->array->name, second->array->name);
    return !(is_complex(first) || is_complex(second)) || require_complex(t, d->result, d->at);
}

static bool type_statement(typing *t, const event *e)
{
    if (event_nest(e))
        return type_nest(t, event_nest(e));
    if (e->statement.kind == STATEMENT_CALL)
        return type_call(t, e->statement.call);
    return e->statement.kind != STATEMENT_DERIVATIVE || type_derivative(t, e->statement.derivative);
}

/* What is wrong only if some array has stayed real, or has not. */
static bool check_statement(const typing *t, const statement *s)
{
    const derivative *d = s->kind == STATEMENT_DERIVATIVE ? s->derivative : NULL;
    const value *like_seed = d ? (d->kind == DERIVATIVE_VJP ? d->of : d->by) : NULL;
    if (d && is_complex(d->seed) && !is_complex(like_seed))
        return SCOPE_FAIL(t->scope, d->at, "'%s' is complex, but it stands for a change of '%s', which is real",
                          d->seed->array->name, like_seed->array->name);

    const convergence *goal = s->kind == STATEMENT_REPETITION ? s->repetition->fixpoint : NULL;
    return !goal || !is_complex(goal->given) ||
           SCOPE_FAIL(t->scope, s->repetition->at, "the tolerance '%s' is complex", goal->given->array->name);
}

static bool check_arrays(scope *s)
{
    const program *p = s->program;
    for (int id = 0; id < p->value_count; id++) {
        const array *of = p->values[id]->array;
        if (is_complex(p->values[id]) && of->pad != 0)
            return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, NOWHERE, "'%s' is complex, so its pad can only be 0",
                             of->name);
        if (is_complex(p->values[id]) && of->rank > ARRAY_MAX_RANK - 2)
            return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, NOWHERE, "'%s' is complex, so it has at most %d axes",
                             of->name, ARRAY_MAX_RANK - 2);
    }
    for (int k = 0; k < p->orthonormal_count; k++)
        if (is_complex(p->orthonormal[k].value))
            return DIAG_FAIL(s->diag, HBLTILE_UNSUPPORTED, NOWHERE,
                             "`orthonormal` is for real arrays, but '%s' is complex; leave it out",
                             p->orthonormal[k].value->array->name);
    return true;
}

/* An optional input starts with one number in both parts, which cannot be the 1 of a product. So it is required if the
 * caller has it, and else a first statement makes it. */
static void start_products(scope *s)
{
    program *p = s->program;
    block body = {0};
    int kept = 0;
    for (int i = 0; i < p->input_count; i++) {
        program_input input = p->inputs[i];
        const bool is_product = input.initial != 0 && is_complex(input.value);
        if (!is_product || scope_array(s, syntax_find(s->syntax, input.value->array->name))->given) {
            p->inputs[kept++] = is_product ? (program_input){.value = input.value} : input;
            continue;
        }
        const nest *draft = draft_over_array(s->arena, input.value);
        nest *ones = draft_finish(s->arena, draft, draft->references[0], expr_number(s->arena, 1), 0, NULL);
        *ARENA_PUSH(s->arena, body.statements, body.count) = (statement){.kind = STATEMENT_NEST, .nest = ones};
    }
    p->input_count = kept;
    for (int k = 0; k < p->body.count; k++)
        *ARENA_PUSH(s->arena, body.statements, body.count) = p->body.statements[k];
    p->body = body;
}

static void take_stated_types(typing *t, bool by_default)
{
    scope *s = t->scope;
    for (const clause *c = s->syntax->clauses; c < s->syntax->clauses + s->syntax->clause_count; c++) {
        const array *of = c->kind == CLAUSE_ARRAY && c->typed ? scope_array(s, c->left->name)->array : NULL;
        if (of)
            *table_slot(&t->declared, &of, sizeof of) = t;
        if (of && dtype_is_complex(c->type))
            set_complex(t, of);
    }

    for (const array_meaning *m = s->arrays; m < s->arrays + s->syntax->symbol_count; m++) {
        if (!m->is_input || table_find(&t->declared, &m->array, sizeof m->array))
            continue;
        if (m->given && m->given->typed ? dtype_is_complex(m->given->type)
                                        : by_default && !dtype_is_integer(m->array->type))
            set_complex(t, m->array);
    }
}

static bool has_complex_operation(const node *n)
{
    bool found = n && n->kind == NODE_OPERATION && expr_has(n->operation, OP_COMPLEX);
    for (int k = 0; n && !found && k < n->count; k++)
        found = has_complex_operation(n->children[k]);
    return found;
}

bool complex_types_settle(scope *s, bool by_default)
{
    typing t = {s, .declared.arena = s->arena};
    take_stated_types(&t, by_default);
    for (const clause *c = s->syntax->clauses; c < s->syntax->clauses + s->syntax->clause_count; c++)
        t.changed |= has_complex_operation(c->kind == CLAUSE_FUNCTION ? c->left->name->function->body : c->right);
    if (!t.changed)
        return true;

    const timeline line = timeline_of(s->arena, s->program);
    while (t.changed) {
        t.changed = false;
        for (const event *e = line.events; e < line.events + line.count; e++)
            if (!type_statement(&t, e))
                return false;
    }
    for (const event *e = line.events; e < line.events + line.count; e++)
        if (!check_statement(&t, &e->statement))
            return false;
    start_products(s);
    return check_arrays(s);
}
