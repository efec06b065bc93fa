#include "cfront/simplify/structures.h"

#include "cfront/simplify/walk.h"

enum { MAX_MEMBERS = 64 };

/* Whether the value of the whole structure may be taken under the node, or its address. */
static bool is_used_whole(const c_node *n, const c_symbol *symbol, bool is_statement)
{
    const bool is_set = is_statement && c_is(n, C_BINARY, "=") && n->children[0]->symbol == symbol;
    for (int k = is_set; k < n->count; k++)
        if (is_used_whole(n->children[k], symbol, n->kind == C_BLOCK || (n->kind == C_IF && k)))
            return true;
    return n->kind == C_NAME && n->symbol == symbol;
}

/* Whether the function reads the structure only through the members that it names, so that no others need a value. */
static bool is_used_by_members(const scop *s, const c_node *n)
{
    if (n->kind != C_NAME || n->type.rank || is_used_whole(s->function->body, n->symbol, true))
        return false;
    return n->symbol->owner ? n->symbol->field->offset >= 0 && is_used_by_members(s, n->symbol->owner)
                            : n->symbol->is_automatic;
}

/* NULL if there is no room for another variable. */
static const c_node *member_of(scop *s, const c_node *whole, const struct c_member *member)
{
    arena *a = s->arena;
    const bool is_pointed = c_is(whole, C_UNARY, "*") && whole->children[0]->kind == C_NAME;
    if (whole->kind != C_NAME && !is_pointed) {
        c_node *made = c_node_make(a, whole, C_MEMBER, member->field.name, whole, NULL, NULL);
        made->field = &member->field;
        made->type = member->type;
        made->is_unsigned = made->type.is_unsigned && !made->type.rank && made->type.bytes >= c_int_type.bytes;
        return made;
    }

    const c_node *owner = is_pointed ? whole->children[0] : whole;
    const c_symbol *known = c_function_member(s->function, owner->symbol, member->field.name);
    const c_symbol like = c_member_like(a, owner, &member->field, &member->type);
    const c_variable *v = known ? &s->variables[known->number] : scop_add_variable(s, &like);
    return v ? c_node_name(a, whole, v->symbol) : NULL;
}

static bool is_list(const c_node *n)
{
    return c_is(n, C_OTHER, C_LIST_TEXT);
}

static bool is_all_zeros(const c_node *n)
{
    bool is = is_list(n) || (n->kind == C_NUMBER && n->real == 0);
    for (int k = 0; is && k < n->count; k++)
        is = is_all_zeros(n->children[k]);
    return is;
}

/* Without braces, the values of a list would go to the members of a member. */
static bool has_own_values(const c_node *list, const c_record *record)
{
    bool has = list->count <= record->count;
    for (int k = 0; has && k < list->count; k++) {
        const c_type *type = &record->members[k].type;
        has = type->is_pointer || (!type->rank && (type->kind != C_TYPE_OTHER || list->children[k]->type.record));
    }
    return has;
}

/* `from` is NULL for zeros. */
static bool add_copies(scop *s, c_node *block, const c_node *to, const c_node *from)
{
    arena *a = s->arena;
    const c_record *record = to->type.record;
    from = from && is_all_zeros(from) ? NULL : from;
    if (!record) {
        const bool is_number = to->type.kind != C_TYPE_OTHER && !to->type.rank;
        from = from ? from : c_node_long_number(a, to, 0);
        c_node_append(a, block, c_node_assignment(a, to, is_number ? c_node_converted(a, from, &to->type) : from));
        return (is_number || to->type.is_pointer) && block->count <= MAX_MEMBERS;
    }
    if (from && (is_list(from) ? !has_own_values(from, record) : !c_array_of(from) && from->kind != C_MEMBER))
        return false;

    const bool is_partial = is_used_by_members(s, to);
    for (int k = 0; k < record->count; k++) {
        const struct c_member *member = &record->members[k];
        if (is_partial && !c_function_member(s->function, to->symbol, member->field.name))
            continue;
        const bool is_copied = from && !is_list(from);
        const c_node *target = member_of(s, to, member);
        const c_node *value = is_copied                 ? member_of(s, from, member)
                              : from && k < from->count ? from->children[k]
                                                        : NULL;
        if (!target || (is_copied && !value) || !add_copies(s, block, target, value))
            return false;
    }
    return true;
}

/* The array or the pointer through which the name reaches memory; NULL for a plain variable. */
static const c_node *holder_of(const c_node *name)
{
    return name->type.rank ? name : name->symbol->owner ? holder_of(name->symbol->owner) : NULL;
}

/* Whether the node may name the root's memory. A pointer that the loops set may lead into any array, and the test
 * before the loops, which keeps the others apart, does not see it. */
static bool may_name(const scop *s, const c_node *n, const c_node *root)
{
    for (int k = 0; k < n->count; k++)
        if (may_name(s, n->children[k], root))
            return true;
    if (n->kind != C_NAME)
        return false;
    const c_node *own = holder_of(n), *other = holder_of(root);
    return c_mention_count(n, root->symbol) ||
           (own && other && (c_scop_sets_any(s, own) || (c_scop_sets_any(s, other) && own->type.kind == C_TYPE_OTHER)));
}

/* Whether a value or a subscript under the node may read the root. The place that the node names may lie in it. */
static bool reads(const scop *s, const c_node *n, const c_node *root, bool is_place)
{
    if (!is_place || is_list(n))
        return may_name(s, n, root);
    for (int k = 0; k < n->count; k++)
        if (reads(s, n->children[k], root, n->children[k]->type.rank || n->kind == C_MEMBER))
            return true;
    /* As in `link = *link.next`. */
    return n->kind == C_NAME && n->symbol->owner && c_mention_count(n->symbol->owner, root->symbol);
}

static bool has_effect(arena *a, const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (has_effect(a, n->children[k]))
            return true;
    return c_node_assigns(n) || (n->kind == C_CALL && !c_pure_function(a, n));
}

/* The members are set in turn, so none may decide where the others lie, or what they get. */
const c_node *c_copy_by_members(scop *s, const c_node *n)
{
    arena *a = s->arena;
    const bool declares = n->kind == C_VARIABLE && n->count && n->symbol->is_automatic;
    if (!declares && !c_is(n, C_BINARY, "="))
        return n;
    const c_node *to = declares ? c_node_name(a, n, n->symbol) : n->children[0], *from = n->children[n->count - 1];
    const c_node *root = to;
    while (root->kind == C_MEMBER)
        root = root->children[0];
    root = to->type.record ? c_array_of(root) : NULL;
    while (root && is_list(from) && root->symbol->owner)
        root = root->symbol->owner;
    if (!root || has_effect(a, to) || has_effect(a, from) || (to->kind != C_NAME && reads(s, to, root, true)) ||
        reads(s, from, root, true))
        return n;

    c_node *block = c_node_block(a, n);
    return add_copies(s, block, to, from) ? block : n;
}
