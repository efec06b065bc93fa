#include "cfront/read/jumps.h"

enum { MAX_BRANCHES = 64 };

/* The statements that remain of a block, and then those of the blocks around it. */
typedef struct sequel {
    const c_node *const *statements;
    int count;
    const struct sequel *next;
} sequel;

static bool may_jump(const c_node *n)
{
    for (int k = 0; (n->kind == C_BLOCK || n->kind == C_IF) && k < n->count; k++)
        if (may_jump(n->children[k]))
            return true;
    return n->kind == C_CONTINUE;
}

static void add_until_jump(arena *a, c_node *block, sequel rest, int *branches)
{
    while (*branches <= MAX_BRANCHES && (rest.count || rest.next)) {
        if (!rest.count) {
            rest = *rest.next;
            continue;
        }
        const c_node *n = *rest.statements++;
        rest.count--;
        if (!may_jump(n)) {
            c_node_append(a, block, n);
            continue;
        }

        if (n->kind == C_BLOCK)
            add_until_jump(a, block, (sequel){n->children, n->count, &rest}, branches);
        if (n->kind != C_IF)
            return;
        ++*branches;
        c_node *then = c_node_block(a, n), *otherwise = c_node_block(a, n);
        add_until_jump(a, then, (sequel){n->children + 1, 1, &rest}, branches);
        add_until_jump(a, otherwise, (sequel){n->children + 2, n->count - 2, &rest}, branches);
        const c_node *test = n->children[0];
        c_node_append(a, block,
                      then->count ? c_node_make(a, n, C_IF, "", test, then, otherwise->count ? otherwise : NULL)
                                  : c_node_make(a, n, C_IF, "", c_node_test(a, "!", test, NULL), otherwise, NULL));
        return;
    }
}

const c_node *c_without_continue(arena *a, const c_node *body)
{
    if (!may_jump(body))
        return body;
    c_node *block = c_node_block(a, body);
    int branches = 0;
    add_until_jump(a, block, (sequel){&body, 1, NULL}, &branches);
    return branches <= MAX_BRANCHES ? block : NULL;
}

static bool has_jump(const c_node *n, c_node_kind kind)
{
    for (int k = 0; (n->kind == C_BLOCK || n->kind == C_IF) && k < n->count; k++)
        if (has_jump(n->children[k], kind))
            return true;
    return n->kind == kind;
}

bool c_may_break(const c_node *n)
{
    return has_jump(n, C_BREAK);
}

/* Whether it only computes, jumps with `break` or returns. */
static bool is_plain(const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (!is_plain(n->children[k]))
            return false;
    return !n->is_loop && n->kind != C_CONTINUE && (n->kind != C_OTHER || !n->count || c_is(n, C_OTHER, C_RETURN_TEXT));
}

static bool has_call(const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (has_call(n->children[k]))
            return true;
    return n->kind == C_CALL || n->kind == C_OTHER || (n->kind == C_NAME && !n->type.bytes);
}

static const c_node *with_continue_for_break(arena *a, const c_node *n)
{
    c_node *copy = c_node_copy(a, n);
    copy->kind = n->kind == C_BREAK ? C_CONTINUE : n->kind;
    for (int k = 0; k < n->count; k++)
        copy->children[k] = with_continue_for_break(a, n->children[k]);
    return copy;
}

static const c_node *without_labels(const c_node *n)
{
    return c_is(n, C_OTHER, C_CASE_TEXT) ? without_labels(n->children[n->count - 1]) : n;
}

/* What runs after a jump to the body's statement `first`, or NULL. */
static const c_node *case_from(arena *a, const c_node *body, int first)
{
    c_node *block = c_node_block(a, body->children[first]);
    for (int k = first; k < body->count; k++) {
        const c_node *n = without_labels(body->children[k]);
        c_node_append(a, block, with_continue_for_break(a, n));
        if (n->kind == C_BREAK || c_is(n, C_OTHER, C_RETURN_TEXT))
            break;
    }
    return c_without_continue(a, block);
}

/* Whether the selector has one of the statement's labels. NULL if one is `default`. */
static const c_node *test_of_labels(arena *a, const c_node *selector, const c_node *n)
{
    const c_node *test = NULL;
    for (; c_is(n, C_OTHER, C_CASE_TEXT); n = n->children[1]) {
        if (n->count == 1)
            return NULL;
        const c_node *own = c_node_test(a, "==", c_node_replaced(a, selector, NULL, NULL), n->children[0]);
        test = test ? c_node_test(a, "||", test, own) : own;
    }
    return test;
}

static bool is_plain_switch(const c_node *n)
{
    const c_node *body = n->children[n->count - 1];
    bool is = n->count == 2 && body->kind == C_BLOCK && body->count <= 4 * MAX_BRANCHES &&
              !c_node_has_assignment(n->children[0]) && !has_call(n->children[0]);
    for (int k = 0; is && k < body->count; k++) {
        const c_node *own = body->children[k];
        for (; is && c_is(own, C_OTHER, C_CASE_TEXT); own = own->children[own->count - 1])
            is = own->count <= 2; /* not a range */
        is = is && own->kind != C_DECLARATIONS && is_plain(own);
    }
    return is;
}

void c_switch_to_ifs(arena *a, c_node *n)
{
    if (!is_plain_switch(n))
        return;
    const c_node *body = n->children[1], *chain = c_node_block(a, n);
    for (int is_default = 1; is_default >= 0; is_default--)
        for (int k = body->count - 1; k >= 0; k--) {
            const c_node *test = test_of_labels(a, n->children[0], body->children[k]);
            if (!c_is(body->children[k], C_OTHER, C_CASE_TEXT) || (test == NULL) != is_default)
                continue;
            const c_node *own = case_from(a, body, k);
            if (!own)
                return;
            chain = test ? c_node_make(a, n, C_IF, "", test, own, chain) : own;
        }
    n->kind = C_BLOCK;
    n->text = "";
    n->count = 1;
    n->children[0] = chain;
}
