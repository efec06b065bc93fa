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
