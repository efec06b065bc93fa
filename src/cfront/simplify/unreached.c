#include "cfront/simplify/unreached.h"

#include "cfront/simplify/walk.h"

#include <string.h>

bool c_has_mark(const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (c_has_mark(n->children[k]))
            return true;
    return n->kind == C_UNREACHED;
}

bool c_is_supported(arena *a, const c_node *n, hbltile_diag *diag)
{
    if (n->kind == C_UNREACHED)
        return C_UNSUPPORTED(diag, n, "%s", n->text);
    if (n->kind == C_OTHER || n->kind == C_CONTINUE)
        return C_UNSUPPORTED(diag, n, "%s is not supported", n->kind == C_OTHER ? n->text : "`continue`");
    return n->kind != C_CALL || c_pure_function(a, n) ||
           C_UNSUPPORTED(diag, n, "the effects of the call of '%s' are unknown; %s", n->text,
                         n->is_user_defined ? "it cannot be inlined"
                         : n->is_external   ? "no file in a compile_commands.json has it in a form that can be inlined"
                                            : "only <math.h>'s are supported");
}

/* The first part that is refused whatever the sizes, or NULL. */
static const c_node *refused_part(arena *a, const c_node *n)
{
    const bool is_fill = c_is(n, C_OTHER, C_LIST_TEXT) || c_is(n, C_CALL, "memset") || c_is(n, C_CALL, "memcpy");
    const c_node *found = !is_fill && (n->kind == C_OTHER || (n->kind == C_CALL && !c_pure_function(a, n))) ? n : NULL;
    for (int k = 0; !found && k < n->count; k++)
        found = refused_part(a, n->children[k]);
    return found;
}

static bool ends_program(const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (ends_program(n->children[k]))
            return true;
    return n->kind == C_CALL && (strstr(n->text, "assert") || strstr(n->text, "abort") || strstr(n->text, "exit") ||
                                 strstr(n->text, "error"));
}

static bool may_be_of_sizes(const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (!may_be_of_sizes(n->children[k]))
            return false;
    return (n->type.kind != C_TYPE_REAL || n->type.rank) && n->kind != C_SUBSCRIPT && n->kind != C_CALL;
}

/* A test of the indices that leads to anything but an error, as in `if (step % 100 == 0) report()`, is meant to hold.
 */
const c_node *c_branch_or_mark(const scop *s, const c_node *test, const c_node *branch)
{
    const c_node *part = refused_part(s->arena, branch);
    if (!part || !may_be_of_sizes(test) || (c_scop_sets_any(s, test) && !ends_program(branch)))
        return branch;
    hbltile_diag reason;
    c_is_supported(s->arena, part, &reason);
    return c_node_make(s->arena, part, C_UNREACHED, arena_format(s->arena, "%s", reason.message), NULL, NULL, NULL);
}
