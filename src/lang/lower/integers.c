#include "lang/lower/integers.h"

#include "loopnest/operations.h"

#include <string.h>

enum { MAX_ROUNDS = 64 }; /* over the text; only a chain of statements that runs backwards in a block takes over 2 */

static const number_facts REAL = {.has_fractions = true, .has_reals = true};
static const number_facts INTEGER = {.has_integers = true, .has_inputs = true};

/* How the text uses a name. */
typedef struct {
    bool is_typed; /* by a declaration or the caller */
    bool is_met, is_input, is_unread, is_scalar;
    bool is_operand;        /* a scalar outside subscripts and conditions */
    bool is_index;          /* it is sized, summed by name, or the like */
    bool is_repeated;       /* in the subscripts of one statement, as an index mostly is */
    bool is_limit;          /* in a condition of a statement whose subscripts lack it */
    const clause *last_use; /* in a subscript */
} name_use;

typedef struct {
    scope *scope;
    name_use *uses; /* by symbol id */
    const clause *clause;
    bool has_sparse, has_huge, changed;
} inference;

static bool is_pure(number_facts facts)
{
    return !facts.has_fractions && !facts.has_reals;
}

static number_facts join(number_facts x, number_facts y)
{
    return (number_facts){x.has_fractions || y.has_fractions, x.has_reals || y.has_reals,
                          x.has_integers || y.has_integers, x.has_inputs || y.has_inputs};
}

/* 2.0 is a real, as it is in NumPy. */
static bool is_integer_literal(const node *n)
{
    const size_t length = (size_t)(n->end - n->begin);
    return n->kind == NODE_NUMBER && n->number.integral && !memchr(n->begin, '.', length) &&
           !memchr(n->begin, 'e', length) && !memchr(n->begin, 'E', length);
}

static bool rounds(const node *n)
{
    return n->operation == EXPR_FLOOR || n->operation == EXPR_ROUND || expr_has(n->operation, OP_COMPARISON);
}

/* In a subscript, `/` rounds down. */
static number_facts facts_of(const scope *s, const node *n, const number_facts *arguments, bool in_subscript)
{
    if (n->kind == NODE_NAME || n->kind == NODE_ELEMENT)
        return in_subscript && n->kind == NODE_NAME && !scope_array(s, n->name)->is_position
                   ? (number_facts){0}
                   : scope_array(s, n->name)->numbers;
    if (n->kind == NODE_PARAMETER)
        return arguments ? arguments[n->parameter] : REAL;
    if (n->kind == NODE_REDUCTION)
        return n->finds_place ? INTEGER : facts_of(s, n->children[n->count - 1], arguments, false);
    if (n->kind != NODE_OPERATION && n->kind != NODE_APPLICATION)
        return n->kind != NODE_NUMBER || is_integer_literal(n) ? (number_facts){0} : REAL;

    number_facts own[SYNTAX_MAX_PARAMETERS] = {{0}};
    for (int k = 0; k < n->count; k++)
        own[k] = facts_of(s, n->children[k], arguments, in_subscript);
    if (n->kind == NODE_APPLICATION)
        return facts_of(s, n->name->function->body, own, false);

    number_facts all = join(own[0], own[1]);
    if (rounds(n) || n->operation == EXPR_WHEN)
        all.has_fractions = n->operation == EXPR_WHEN && own[1].has_fractions;
    if (n->operation == EXPR_POWER)
        return is_integer_literal(n->children[1]) && operation_is_integer_power(n->children[1]->number.real) ? all
                                                                                                             : REAL;
    return expr_has(n->operation, OP_EXACT | OP_INTEGRAL) ||
                   ((in_subscript || n->is_remainder) && n->operation == EXPR_DIVIDE)
               ? all
               : join(all, REAL);
}

bool integers_is_whole(const scope *s, const node *n)
{
    return !facts_of(s, n, NULL, true).has_fractions;
}

bool integers_has_no_fractions(const scope *s, const node *n)
{
    return !facts_of(s, n, NULL, false).has_fractions;
}

static void learn(inference *f, const symbol *name, number_facts more)
{
    number_facts *known = &scope_array(f->scope, name)->numbers;
    const number_facts all = join(*known, more);
    if (f->uses[name->id].is_typed || memcmp(known, &all, sizeof all) == 0)
        return;
    *known = all;
    f->changed = true;
}

/* The survey of the text. */

typedef enum { IN_EXPRESSION, IN_SUBSCRIPT, IN_CONDITION } place;

static void note_read(inference *f, const symbol *name)
{
    name_use *use = &f->uses[name->id];
    use->is_input |= !use->is_met;
    use->is_met = true;
    use->is_unread = false;
}

static void survey_name(inference *f, const node *n, place where)
{
    name_use *use = &f->uses[n->name->id];
    if (where == IN_EXPRESSION) {
        use->is_operand = true;
        note_read(f, n->name);
    } else if (where == IN_CONDITION) {
        use->is_limit |= use->last_use != f->clause;
    } else {
        use->is_repeated |= use->last_use == f->clause;
        use->last_use = f->clause;
    }
}

static void survey(inference *f, const node *n, place where)
{
    if (n->kind == NODE_NAME)
        survey_name(f, n, where);
    if (n->kind == NODE_ELEMENT && n != f->clause->left)
        note_read(f, n->name);

    for (int k = 0; k < n->count; k++) {
        const node *child = n->children[k];
        const bool binds = n->kind == NODE_LEN || (n->kind == NODE_REDUCTION && k < n->count - 1);
        if (binds || (n->kind == NODE_VALUE && child->kind == NODE_NAME))
            f->uses[child->name->id].is_index = true;
        const bool subscripts = binds || n->kind == NODE_ELEMENT || n->kind == NODE_VALUE;
        survey(f, child, subscripts ? IN_SUBSCRIPT : n->kind == NODE_REDUCTION ? IN_EXPRESSION : where);
    }
}

static void survey_assignment(inference *f, const clause *c)
{
    name_use *left = &f->uses[c->left->name->id];
    if (c->left->kind == NODE_ELEMENT)
        survey(f, c->left, IN_EXPRESSION);
    survey(f, c->right, IN_EXPRESSION);
    for (int k = 0; k < c->condition_count; k++) {
        survey(f, c->conditions[k], IN_CONDITION);
        f->has_sparse |= c->conditions[k]->kind == NODE_ELEMENT;
    }
    left->is_met = left->is_unread = true;
    left->is_scalar |= c->left->kind == NODE_NAME && !c->copies_whole;
}

static void set_type(inference *f, const symbol *name, dtype type)
{
    f->uses[name->id].is_typed = true;
    scope_array(f->scope, name)->numbers = dtype_is_integer(type) ? INTEGER : REAL;
}

static void survey_declaration(inference *f, const clause *c)
{
    const bool pads_with_integer = !c->right || is_pure(facts_of(f->scope, c->right, NULL, false));
    f->uses[c->left->name->id].is_scalar |= !c->left->count;
    f->has_sparse |= c->sparse;
    if (c->typed)
        set_type(f, c->left->name, c->type);
    else if (c->sparse || c->symmetry_count || !pads_with_integer)
        learn(f, c->left->name, REAL);
}

/* Derivatives, solvers and fixpoints are about reals. */
static void survey_operands(inference *f, const clause *c)
{
    for (int k = 0; k < c->name_count + c->result_count; k++) {
        const symbol *name = (k < c->name_count ? c->names[k] : c->results[k - c->name_count])->name;
        learn(f, name, REAL);
        f->uses[name->id].is_met = true;
    }
}

static void survey_clause(inference *f, const clause *c)
{
    f->clause = c;
    if (c->kind == CLAUSE_ASSIGNMENT)
        survey_assignment(f, c);
    else if (c->kind == CLAUSE_ARRAY)
        survey_declaration(f, c);
    else if (c->kind == CLAUSE_DERIVATIVE || c->kind == CLAUSE_CALL || c->kind == CLAUSE_FIXPOINT)
        survey_operands(f, c);
    else if (c->kind == CLAUSE_ORTHONORMAL)
        learn(f, c->left->name, REAL);
    else if ((c->kind == CLAUSE_FOR || c->kind == CLAUSE_REVERSE) && c->left)
        f->uses[c->left->name->id].is_index = true;
    else if (c->kind == CLAUSE_REPEAT && c->right)
        survey(f, c->right, IN_EXPRESSION);
}

/* What the caller has said of a name, or has left open. */
static void start_facts(inference *f, const symbol *name)
{
    const shape_binding *given = scope_array(f->scope, name)->given;
    const size_binding *override = f->scope->indices[name->id].override;
    name_use *use = &f->uses[name->id];
    use->is_scalar |= given && given->rank == 0;
    f->has_sparse |= given && given->sparse;
    f->has_huge |= given && given->largest > 0x1p53;

    if (given && given->typed && !given->weak && !use->is_typed)
        set_type(f, name, given->type);
    else if (given && given->largest > 0)
        learn(f, name, (number_facts){.has_integers = dtype_is_integer(given->type), .has_inputs = true});
    else if (given || (override && !override->integral) || (use->is_input && !name->definitions && !override) ||
             (name->definitions && name->first_element && use->is_input))
        learn(f, name, REAL);
}

/* An input that reals may not hold must become one beside them all the same, so that it is refused, and not rounded. */
static void make_huge_inputs_real(inference *f, const node *n)
{
    const shape_binding *given =
        n->kind == NODE_NAME || n->kind == NODE_ELEMENT ? scope_array(f->scope, n->name)->given : NULL;
    if (given && given->largest > 0x1p53)
        learn(f, n->name, REAL);
    for (int k = 0; n->kind != NODE_ELEMENT && k < n->count; k++)
        make_huge_inputs_real(f, n->children[k]);
}

static void spread_forward(inference *f, const clause *c)
{
    if (c->kind != CLAUSE_ASSIGNMENT && c->kind != CLAUSE_CONST)
        return;
    const number_facts right = facts_of(f->scope, c->right, NULL, false);
    for (int k = 0; c->kind == CLAUSE_CONST && k < c->name_count; k++)
        learn(f, c->names[k]->name, right);
    if (c->kind == CLAUSE_CONST)
        return;

    learn(f, c->left->name, right);
    if (f->has_huge && !is_pure(join(right, scope_array(f->scope, c->left->name)->numbers)))
        make_huge_inputs_real(f, c->right);
}

/* Indices and arrays have separate name spaces, so a scalar takes a name from the indices only if that is plain. */
static bool find_position(inference *f, const symbol *name)
{
    const name_use *use = &f->uses[name->id];
    array_meaning *m = scope_array(f->scope, name);
    if (name->definitions || name->first_element || (!use->last_use && !use->is_limit))
        return true;

    const bool is_whole = !m->numbers.has_fractions && m->numbers.has_inputs;
    const bool has_no_other_use = m->given && use->is_scalar && !use->is_operand && !name->is_written;
    if (!use->is_index && (use->is_limit || has_no_other_use || (use->is_typed && is_whole))) {
        m->is_position = use->is_scalar || (use->is_limit && f->scope->indices[name->id].override);
    } else if (!use->is_index && use->is_scalar && is_whole) {
        m->is_position = true;
        if (use->is_repeated)
            return SCOPE_FAIL(f->scope, use->last_use->at,
                              "'%s' could be an index or the scalar of that name; write `array %s i64` first for the "
                              "scalar, and else give the index another name",
                              name->text, name->text);
    }

    index_meaning *index = &f->scope->indices[name->id];
    if (m->is_position && index->override) { /* at=20 makes it a number */
        index->kind = DEFINED_CONST;
        m->is_position = false;
    }
    return true;
}

/* From what needs integers, backwards. */

static void require_integer(inference *f, const symbol *name, bool is_subscript)
{
    array_meaning *m = scope_array(f->scope, name);
    const bool was_integer = m->is_integer, was_subscript = m->is_subscript;
    if (f->uses[name->id].is_typed)
        return;

    /* An input that is a subscript is one of integers, in whatever type it comes. */
    if (is_subscript && !name->is_written)
        m->numbers = INTEGER;
    m->is_integer |= !m->numbers.has_fractions;
    m->is_subscript |= is_subscript;
    f->changed |= m->is_integer != was_integer || m->is_subscript != was_subscript;
}

/* Of the operands that the expression passes on exactly. */
static void require_operands(inference *f, const node *n, bool is_subscript, bool names_are_indices)
{
    const bool is_scalar = n->kind == NODE_NAME && !n->name->definitions &&
                           (!names_are_indices || scope_array(f->scope, n->name)->is_position);
    if (n->kind == NODE_ELEMENT || is_scalar)
        require_integer(f, n->name, is_subscript);

    const bool passes_on = n->kind == NODE_OPERATION ? !rounds(n) && n->operation != EXPR_WHEN
                                                     : n->kind == NODE_REDUCTION && !n->finds_place;
    const bool is_exact = n->kind != NODE_ELEMENT && n->kind != NODE_LEN && n->kind != NODE_VALUE;
    for (int k = n->kind == NODE_REDUCTION ? n->count - 1 : 0; is_exact && k < n->count; k++) {
        const bool indices = names_are_indices && n->kind != NODE_REDUCTION;
        if (passes_on || is_pure(facts_of(f->scope, n->children[k], NULL, indices)))
            require_operands(f, n->children[k], is_subscript, indices);
    }
}

static void require_subscripts(inference *f, const node *n, bool in_condition)
{
    const array_meaning *m = n->kind == NODE_NAME || n->kind == NODE_ELEMENT ? scope_array(f->scope, n->name) : NULL;
    if (in_condition && m && (n->kind == NODE_NAME ? m->is_position : !m->numbers.has_fractions))
        require_integer(f, n->name, true);

    for (int k = 0; k < n->count; k++) {
        if (n->kind == NODE_ELEMENT)
            require_operands(f, n->children[k], true, true);
        require_subscripts(f, n->children[k], in_condition && n->kind == NODE_OPERATION);
    }
}

static void require_all_subscripts(inference *f, const clause *c)
{
    if (c->kind != CLAUSE_ASSIGNMENT)
        return;
    require_subscripts(f, c->left, false);
    require_subscripts(f, c->right, false);
    for (int k = 0; k < c->condition_count; k++)
        require_subscripts(f, c->conditions[k], c->conditions[k]->kind == NODE_OPERATION);
}

static void spread_backward(inference *f, const clause *c)
{
    const array_meaning *left = c->kind == CLAUSE_ASSIGNMENT ? scope_array(f->scope, c->left->name) : NULL;
    const bool holds_integers =
        left && (left->is_integer || (f->uses[c->left->name->id].is_typed && is_pure(left->numbers)));
    if (holds_integers && is_pure(facts_of(f->scope, c->right, NULL, false)))
        require_operands(f, c->right, left->is_subscript, false);
}

static void require_output(inference *f, const symbol *name)
{
    const number_facts facts = name ? scope_array(f->scope, name)->numbers : REAL;
    if (is_pure(facts) && facts.has_integers)
        require_integer(f, name, false);
}

static void require_outputs(inference *f)
{
    const syntax *tree = f->scope->syntax;
    bool are_listed = f->scope->given->only_wanted;
    for (const clause *c = tree->clauses; c < tree->clauses + tree->clause_count; c++)
        for (int k = 0; c->kind == CLAUSE_OUTPUT && k < c->name_count; k++) {
            require_output(f, c->names[k]->name);
            are_listed = true;
        }
    for (int k = 0; k < f->scope->given->wanted_count; k++)
        require_output(f, syntax_find(tree, f->scope->given->wanted[k]));
    for (int id = 0; id < tree->symbol_count; id++)
        if (f->has_huge || (!are_listed && f->uses[id].is_unread && !tree->symbols[id]->own_name))
            require_output(f, tree->symbols[id]);
}

/* Says whether the rule came to rest. */
static bool spread(inference *f, void (*rule)(inference *, const clause *), bool backwards)
{
    const syntax *tree = f->scope->syntax;
    f->changed = true;
    for (int round = 0; f->changed && round < MAX_ROUNDS; round++) {
        f->changed = false;
        for (int k = 0; k < tree->clause_count; k++)
            rule(f, &tree->clauses[backwards ? tree->clause_count - 1 - k : k]);
    }
    return !f->changed;
}

static void spread_facts(inference *f)
{
    const syntax *tree = f->scope->syntax;
    const bool settled = spread(f, spread_forward, false);
    for (int id = 0; !settled && id < tree->symbol_count; id++)
        if (tree->symbols[id]->is_written)
            learn(f, tree->symbols[id], REAL);
}

bool integers_infer(scope *s, bool for_outputs)
{
    const syntax *tree = s->syntax;
    inference f = {.scope = s, .uses = ARENA_NEW(s->arena, name_use, tree->symbol_count)};
    for (int k = 0; k < tree->clause_count; k++)
        survey_clause(&f, &tree->clauses[k]);
    for (int id = 0; id < tree->symbol_count; id++)
        start_facts(&f, tree->symbols[id]);
    spread_facts(&f);

    for (int id = 0; id < tree->symbol_count; id++)
        if (!find_position(&f, tree->symbols[id]))
            return false;
    for (int k = 0; k < tree->clause_count; k++)
        require_all_subscripts(&f, &tree->clauses[k]);
    if (for_outputs && !f.has_sparse && dtype_is_plain(s->given->default_type))
        require_outputs(&f);
    spread(&f, spread_backward, true);
    return true;
}
