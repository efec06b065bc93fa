#include "cfront/simplify/exits.h"

#include "cfront/read/jumps.h"
#include "cfront/simplify/views.h"
#include "cfront/simplify/walk.h"

typedef struct {
    scop *scop;
    const c_node *loop; /* the outermost */
    bool has_stopped;
} pruner;

static const c_node *last_statement(const c_node *n)
{
    const c_node *last = NULL;
    for (int k = n->count - 1; n->kind == C_BLOCK && !last && k >= 0; k--)
        last = last_statement(n->children[k]);
    return n->kind == C_BLOCK ? last : n;
}

static bool calls_library(const c_node *n, const char *name)
{
    return n && c_is(n, C_CALL, name) && !n->is_user_defined;
}

bool c_may_leave_function(const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (c_may_leave_function(n->children[k]))
            return true;
    return c_is(n, C_OTHER, C_RETURN_TEXT) || c_is(n, C_OTHER, C_GOTO_TEXT) || calls_library(n, "exit");
}

static bool jumps_before(const c_node *n, const c_node *last)
{
    for (int k = 0; n != last && k < n->count; k++)
        if (jumps_before(n->children[k], last))
            return true;
    return n != last && (n->kind == C_CONTINUE || n->kind == C_BREAK || c_is(n, C_OTHER, C_RETURN_TEXT) ||
                         c_is(n, C_OTHER, C_GOTO_TEXT));
}

/* The statement with which the branch surely ends, or NULL. */
static const c_node *ending_of(const c_node *branch)
{
    const c_node *last = last_statement(branch);
    return last && !jumps_before(branch, last) ? last : NULL;
}

static bool fails(const c_node *branch)
{
    return calls_library(ending_of(branch), "__assert_fail") || calls_library(ending_of(branch), "abort");
}

static bool leaves(const c_node *branch, bool is_in_inner_loop)
{
    const c_node *last = ending_of(branch);
    return last && (c_is(last, C_OTHER, C_RETURN_TEXT) || calls_library(last, "exit") ||
                    (last->kind == C_BREAK && !is_in_inner_loop));
}

static bool reads_memory(const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (reads_memory(n->children[k]))
            return true;
    return n->kind == C_SUBSCRIPT || c_is(n, C_UNARY, "*") || n->type.kind == C_TYPE_REAL;
}

static bool names_any_set(const pruner *w, const c_node *n, bool with_indices)
{
    for (int k = 0; k < n->count; k++)
        if (names_any_set(w, n->children[k], with_indices))
            return true;
    return n->symbol && c_scop_sets_any(w->scop, n) && (with_indices || !c_is_index_in(w->loop, n->symbol));
}

/* Whether the statement is an `if` with a way out that the indices and sizes do not decide. Gives that branch, or 0. */
static int exit_of(const pruner *w, const c_node *n, bool is_in_inner_loop)
{
    for (int k = 1; n->kind == C_IF && k < n->count; k++)
        if (leaves(n->children[k], is_in_inner_loop) &&
            (reads_memory(n->children[0]) || names_any_set(w, n->children[0], false)))
            return k;
    return 0;
}

/* `for (…; i < n && x[i] > 0; …) rest` as `for (…; i < n; …) { if (!(x[i] > 0)) break; rest }` */
static const c_node *with_tests_as_breaks(const pruner *w, const c_node *n)
{
    arena *a = w->scop->arena;
    const c_node *test = n->children[1];
    if (n->is_postfix || !c_is(test, C_BINARY, "&&") || !reads_memory(test->children[1]) ||
        !names_any_set(w, test->children[1], true))
        return n;
    c_node *made = c_node_copy(a, n), *body = c_node_block(a, n);
    c_node_append(a, body,
                  c_node_make(a, body, C_IF, "", c_node_test(a, "!", test->children[1], NULL),
                              c_node_make(a, body, C_BREAK, "", NULL, NULL, NULL), NULL));
    c_node_append(a, body, n->children[3]);
    made->children[1] = test->children[0];
    made->children[3] = body;
    return with_tests_as_breaks(w, made);
}

static bool has_statements(const c_node *n)
{
    return n->kind == C_BLOCK || n->kind == C_DECLARATIONS || n->kind == C_IF || n->kind == C_FOR;
}

static int first_statement(const c_node *n)
{
    return n->kind == C_FOR ? 3 : n->kind == C_IF;
}

static const c_node *with_failures_marked(arena *a, const c_node *n)
{
    c_node *copy = c_node_copy(a, n);
    for (int k = first_statement(n); has_statements(n) && k < n->count; k++)
        copy->children[k] = n->kind == C_IF && fails(n->children[k])
                                ? c_node_make(a, n, C_UNREACHED, C_FAILURE_TEXT, NULL, NULL, NULL)
                                : with_failures_marked(a, n->children[k]);
    return copy;
}

/* The test of each way out stays, as a statement that only reads. */
static const c_node *all_passes(pruner *w, const c_node *n, int depth)
{
    arena *a = w->scop->arena;
    const int exit = exit_of(w, n, depth > 1);
    if (exit) {
        c_node *block = c_node_block(a, n);
        c_node_append(a, block, n->children[0]);
        if (n->count > 2)
            c_node_append(a, block, all_passes(w, n->children[3 - exit], depth));
        w->scop->may_end_early = true;
        return block;
    }
    c_node *copy = c_node_copy(a, n);
    for (int k = first_statement(n); has_statements(n) && k < n->count; k++)
        copy->children[k] = all_passes(w, n->children[k], depth + n->is_loop);
    return copy;
}

static bool has_exit(const pruner *w, const c_node *n, int depth)
{
    for (int k = first_statement(n); has_statements(n) && k < n->count; k++)
        if (has_exit(w, n->children[k], depth + n->is_loop))
            return true;
    return exit_of(w, n, depth > 1);
}

/* It ends with the first test on which a way out depends. */
static const c_node *first_pass(pruner *w, const c_node *n, int depth)
{
    arena *a = w->scop->arena;
    if (!has_exit(w, n, depth))
        return n;
    c_node *block = c_node_block(a, n);
    if (n->kind == C_IF) {
        c_node_append(a, block, n->children[0]);
    } else if (n->kind == C_FOR) {
        const c_node *body = c_without_continue(a, n->children[3]);
        body = body ? first_pass(w, body, depth + 1) : c_node_block(a, n);
        c_node_append(a, block, n->children[0]);
        c_node_append(a, block, n->is_postfix ? body : c_node_make(a, block, C_IF, "", n->children[1], body, NULL));
    } else {
        for (int k = 0; k < n->count && !w->has_stopped; k++)
            c_node_append(a, block, first_pass(w, n->children[k], depth));
    }
    w->has_stopped = true;
    return block;
}

const c_node *c_for_bound(scop *s, const c_node *loop)
{
    pruner w = {s, loop, false};
    const c_node *n = with_failures_marked(s->arena, with_tests_as_breaks(&w, loop));
    return c_tables_as_numbers(s, s->reading == C_FIRST_PASS ? first_pass(&w, n, 0) : all_passes(&w, n, 0));
}
