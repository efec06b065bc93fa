#include "cfront/read/inline.h"

#include "cfront/read/jumps.h"
#include "loopnest/table.h"

#include <string.h>

enum { MAX_CALL_DEPTH = 8, MAX_CALLEES = 64, MAX_NODES_OF_CALL = 4000 };

typedef struct {
    const char *name;
    const c_function *function;
} callee;

typedef struct {
    arena *arena;
    c_function *caller;
    c_callee_reader *read;
    void *context;
    int callee_count, nodes, most_nodes;
    callee callees[MAX_CALLEES];
    bool is_in_loop; /* the statement at hand */
    table addressed; /* for each of the caller's symbols that was asked about, whether its address is taken */
} inliner;

/* One call. Outside all callees `values` is NULL, and names stand for themselves. */
typedef struct {
    inliner *inliner;
    const c_node *site;
    const c_node **values; /* of the callee's symbols */
    int depth, value_count;
} expansion;

static bool calls(const c_node *n, const char *name)
{
    for (int k = 0; k < n->count; k++)
        if (calls(n->children[k], name))
            return true;
    return c_is(n, C_CALL, name);
}

/* Outside loops, a function of another file has its own turn when that file is tuned. */
static bool may_inline(const inliner *in, const c_node *n)
{
    return n->kind == C_CALL && (n->is_user_defined || (n->is_external && in->is_in_loop));
}

/* NULL too if it calls itself, since a call would always be left. */
static const c_function *callee_named(inliner *in, const char *name)
{
    for (const callee *known = in->callees; known < in->callees + in->callee_count; known++)
        if (strcmp(known->name, name) == 0)
            return known->function;
    if (in->callee_count == MAX_CALLEES)
        return NULL;
    const c_function *f = in->read(in->context, name);
    f = f && calls(f->body, name) ? NULL : f;
    in->callees[in->callee_count++] = (callee){name, f};
    return f;
}

/* NULL if that name means something else in the caller, or nothing yet. */
static const c_node *global_of(expansion e, const c_symbol *global)
{
    c_function *f = e.inliner->caller;
    const c_symbol *found = NULL;
    for (int k = 0; k < f->symbol_count; k++) {
        if (strcmp(f->symbols[k]->spelling, global->spelling) != 0)
            continue;
        found = f->symbols[k];
        if (found->is_automatic || found->declaration)
            return NULL;
    }
    if (global->is_automatic || global->declaration || global->declared_at >= f->begin)
        return NULL;
    return c_node_name(e.inliner->arena, e.site, found ? found : c_function_add_symbol(e.inliner->arena, f, global));
}

static const c_node *meaning_of(expansion e, const c_symbol *symbol);

static const c_node *member_of(expansion e, const c_symbol *member)
{
    arena *a = e.inliner->arena;
    c_function *f = e.inliner->caller;
    const c_node *owner = meaning_of(e, member->owner->symbol);
    owner = owner && c_is(owner, C_UNARY, "&") ? owner->children[0] : owner;
    if (!owner || owner->kind != C_NAME || !*member->field->name)
        return NULL;
    const c_symbol *known = c_function_member(f, owner->symbol, member->field->name);
    const c_symbol like = c_member_like(a, owner, member->field, &member->type);
    return c_node_name(a, e.site, known ? known : c_function_add_symbol(a, f, &like));
}

/* What a symbol of the callee is to the caller, or NULL. */
static const c_node *meaning_of(expansion e, const c_symbol *symbol)
{
    if (symbol->owner)
        return member_of(e, symbol);
    return symbol->is_automatic ? e.values[symbol->number] : global_of(e, symbol);
}

static c_node *at_site(expansion e, c_node *n)
{
    n->at = e.site->at;
    n->begin = e.site->begin;
    n->end = e.site->end;
    return n;
}

static const c_node *value_of_call(expansion e, const c_node *call);

/* A value may be used any number of times, or never. */
static bool has_effect(const inliner *in, const c_node *n)
{
    const bool may_be_volatile = n->type.kind == C_TYPE_OTHER && !n->type.rank && !n->type.bytes;
    return n->kind == C_OTHER || c_node_assigns(n) || may_be_volatile ||
           (n->kind == C_CALL && !may_inline(in, n) && !c_pure_function(in->arena, n));
}

/* NULL if it has an effect, or needs more than the callee's arguments. */
static c_node *value_of(expansion e, const c_node *n)
{
    if (!n || has_effect(e.inliner, n) || ++e.inliner->nodes > e.inliner->most_nodes)
        return NULL;
    c_node *copy = c_node_copy(e.inliner->arena, n);
    for (int k = 0; k < n->count; k++)
        if (!(copy->children[k] = value_of(e, n->children[k])))
            return NULL;
    const expansion outside = {e.inliner, e.site, NULL, e.depth, 0};
    if (n->kind == C_NAME && e.values)
        copy = value_of(outside, meaning_of(e, n->symbol));
    else if (may_inline(e.inliner, n))
        copy = value_of(outside, value_of_call(e, copy));
    if (!copy)
        return NULL;
    copy->enumerator = e.values && n->kind == C_NUMBER ? NULL : copy->enumerator; /* the caller may not see it */
    copy->is_unsigned |= n->is_unsigned;
    return at_site(e, copy);
}

static bool bind(expansion e, const c_symbol *symbol, const c_node *value)
{
    const c_type *type = &symbol->type;
    if (!value || !symbol->is_automatic || !type->bytes || type->rank > 1 || type->rank != value->type.rank)
        return false;
    const bool is_number = !type->rank && type->kind != C_TYPE_OTHER;
    if (!is_number && strcmp(type->element, value->type.element) != 0)
        return false;
    e.values[symbol->number] = !is_number ? value : c_node_converted(e.inliner->arena, value, type);
    return true;
}

/* What the first `return` to be reached gives, as the type of `call`. */
static const c_node *returned_by(expansion e, const c_node *call, const c_node *const *statements, int count)
{
    const c_node *n = count ? statements[0] : NULL;
    if (!n)
        return NULL;
    if (n->kind == C_BLOCK)
        return returned_by(e, call, n->children, n->count);
    if (n->kind == C_DECLARATIONS) {
        for (int k = 0; k < n->count; k++) {
            const c_node *own = n->children[k];
            if (own->kind != C_VARIABLE || !own->count || !bind(e, own->symbol, value_of(e, own->children[0])))
                return NULL;
        }
        return returned_by(e, call, statements + 1, count - 1);
    }
    if (c_node_assigned(n))
        return bind(e, c_node_assigned(n), value_of(e, c_node_stored(e.inliner->arena, n)))
                   ? returned_by(e, call, statements + 1, count - 1)
                   : NULL;
    if (n->kind == C_IF) {
        expansion branch = e;
        branch.values = ARENA_COPY(e.inliner->arena, e.values, e.value_count);
        const c_node *test = value_of(e, n->children[0]), *then = returned_by(branch, call, n->children + 1, 1);
        const c_node *otherwise =
            n->count > 2 ? returned_by(e, call, n->children + 2, 1) : returned_by(e, call, statements + 1, count - 1);
        return test && then && otherwise ? c_node_make(e.inliner->arena, call, C_CONDITIONAL, "", test, then, otherwise)
                                         : NULL;
    }
    const c_node *value = c_is(n, C_OTHER, C_RETURN_TEXT) && n->count ? value_of(e, n->children[0]) : NULL;
    return value ? c_node_converted(e.inliner->arena, value, &call->type) : NULL;
}

/* Only a block keeps track of its function, whose directives may matter. */
static bool has_pragma(const c_function *f)
{
    const char *found = strstr(f->source + f->begin, "ragma");
    return found && found < f->source + f->body->end;
}

static const c_node *value_of_call(expansion e, const c_node *call)
{
    const bool gives_number = call->type.kind != C_TYPE_OTHER && !call->type.rank;
    const c_function *f = gives_number && e.depth < MAX_CALL_DEPTH ? callee_named(e.inliner, call->text) : NULL;
    if (!f || f->parameter_count != call->count || has_pragma(f))
        return NULL;
    const expansion inside = {e.inliner, e.site, ARENA_NEW(e.inliner->arena, const c_node *, f->symbol_count),
                              e.depth + 1, f->symbol_count};
    for (int k = 0; k < call->count; k++)
        if (!bind(inside, f->symbols[k], call->children[k]))
            return NULL;
    return returned_by(inside, call, &f->body, 1);
}

static bool takes_address(const c_node *n, const c_symbol *symbol)
{
    for (int k = 0; k < n->count; k++)
        if (takes_address(n->children[k], symbol))
            return true;
    return c_is(n, C_UNARY, "&") && n->children[0]->symbol == symbol;
}

/* Whether it may change the variable, or a member of the structure that the variable is. */
static bool may_change(const c_function *f, const c_symbol *symbol)
{
    for (int k = 0; !symbol->type.rank && k < f->symbol_count; k++) {
        const c_symbol *member = f->symbols[k];
        const bool is_array = member->type.rank && !member->type.is_pointer;
        if (member->owner && member->owner->symbol == symbol && (is_array || may_change(f, member)))
            return true;
    }
    return c_node_sets(f->body, symbol) || takes_address(f->body, symbol);
}

static bool is_addressed(inliner *in, const c_symbol *symbol)
{
    void **known = table_slot(&in->addressed, &symbol->number, sizeof symbol->number);
    if (!*known)
        *known = ARENA_COPY(in->arena, &(bool){takes_address(in->caller->body, symbol)}, 1);
    return *(bool *)*known;
}

/* Whether the argument can stand for the parameter wherever the callee names that. */
static bool stays_the_same(inliner *in, const c_function *f, const c_symbol *parameter, const c_node *argument)
{
    if (may_change(f, parameter) || parameter->type.rank != argument->type.rank ||
        strcmp(parameter->type.element, argument->type.element) != 0)
        return false;
    if (c_is(argument, C_UNARY, "&"))
        return argument->children[0]->kind == C_NAME && !argument->children[0]->symbol->owner;
    if (argument->kind != C_NAME)
        return argument->kind == C_NUMBER;
    const c_symbol *given = argument->symbol;
    return (given->type.rank && !given->type.is_pointer && !given->owner) ||
           (given->is_automatic && !is_addressed(in, given));
}

static c_node *copy_of(expansion e, const c_node *n, const c_node *result, bool is_in_loop);

static c_node *declaration_of(expansion e, const c_symbol *like, const c_node *value)
{
    arena *a = e.inliner->arena;
    c_symbol *own = c_function_add_symbol(a, e.inliner->caller, like);
    c_node *n = at_site(e, c_node_make(a, e.site, C_VARIABLE, "", value, NULL, NULL));
    n->type = own->type;
    n->symbol = own;
    own->declaration = n;
    for (int axis = 0; axis < own->type.rank; axis++)
        if (own->extents[axis] && !(own->extents[axis] = copy_of(e, own->extents[axis], NULL, false)))
            return NULL;
    return n;
}

/* `return x` as `{ result = x; continue; }` */
static c_node *copy_of_return(expansion e, const c_node *n, const c_node *result)
{
    arena *a = e.inliner->arena;
    c_node *block = c_node_block(a, e.site);
    const c_node *value = n->count ? copy_of(e, n->children[0], NULL, false) : NULL;
    if (n->count && !value)
        return NULL;
    if (value)
        c_node_append(a, block, result ? c_node_assignment(a, result, value) : value);
    c_node_append(a, block, c_node_make(a, e.site, C_CONTINUE, "", NULL, NULL, NULL));
    return block;
}

/* A part of the callee as one of the caller, or NULL. */
static c_node *copy_of(expansion e, const c_node *n, const c_node *result, bool is_in_loop)
{
    arena *a = e.inliner->arena;
    if (c_is(n, C_OTHER, C_RETURN_TEXT) && !is_in_loop)
        return copy_of_return(e, n, result);
    if ((n->kind == C_OTHER && n->count && !c_is(n, C_OTHER, C_LIST_TEXT)) || c_is(n, C_OTHER, C_RETURN_TEXT) ||
        ++e.inliner->nodes > C_MAX_NODES)
        return NULL;
    if (n->kind == C_NAME) {
        const c_node *meaning = meaning_of(e, n->symbol);
        return meaning ? c_node_replaced(a, n, n, meaning) : NULL;
    }

    c_node *copy = at_site(e, c_node_copy(a, n));
    copy->enumerator = NULL; /* the caller may not see it */
    for (int k = 0; k < n->count; k++)
        if (!(copy->children[k] = copy_of(e, n->children[k], result, is_in_loop || n->is_loop)))
            return NULL;
    if (n->kind == C_VARIABLE) {
        copy = n->symbol->is_automatic ? declaration_of(e, n->symbol, n->count ? copy->children[0] : NULL) : NULL;
        e.values[n->symbol->number] = copy ? c_node_name(a, copy, copy->symbol) : NULL;
    }
    if (copy && c_is(n, C_UNARY, "*") && c_is(copy->children[0], C_UNARY, "&"))
        return c_node_copy(a, copy->children[0]->children[0]);
    return copy;
}

/* Whether the parameter has rows of the same length as the argument's. */
static bool has_same_rows(expansion e, const c_symbol *parameter, const c_node *argument)
{
    const c_type *type = &parameter->type;
    bool has = type->rank == argument->type.rank && type->has_row_pointers == argument->type.has_row_pointers;
    for (int axis = 1; has && !type->has_row_pointers && axis < type->rank; axis++) {
        has = type->extents[axis] == argument->type.extents[axis];
        if (!has || type->extents[axis])
            continue;
        const c_node *own = parameter->extents[axis] ? copy_of(e, parameter->extents[axis], NULL, false) : NULL;
        const c_node *given = argument->kind == C_NAME ? argument->symbol->extents[axis] : NULL;
        has = own && given && c_node_equal(own, given) && given->kind == C_NAME && given->symbol->is_automatic &&
              !c_node_sets(e.inliner->caller->body, given->symbol);
    }
    return has;
}

/* A block that does what the call does, and leaves its value in `result` if that is not NULL. */
static c_node *block_of_call(inliner *in, const c_node *call, const c_node *result)
{
    arena *a = in->arena;
    const c_function *f = callee_named(in, call->text);
    if (!f || f->parameter_count != call->count || f->has_goto || in->nodes > C_MAX_NODES)
        return NULL;

    const expansion e = {in, call, ARENA_NEW(a, const c_node *, f->symbol_count), 0, f->symbol_count};
    c_node *block = c_node_block(a, call);
    block->callee = f;
    for (int k = 0; k < call->count; k++) {
        const c_symbol *parameter = f->symbols[k];
        if (!has_same_rows(e, parameter, call->children[k]))
            return NULL;
        if (stays_the_same(in, f, parameter, call->children[k])) {
            e.values[k] = call->children[k];
            continue;
        }
        const c_node *own = declaration_of(e, parameter, call->children[k]);
        if (!own)
            return NULL;
        c_node_append(a, block, own);
        e.values[k] = c_node_name(a, own, own->symbol);
    }

    const c_node *body = copy_of(e, f->body, result, false);
    if (!body || !(body = c_without_continue(a, body)))
        return NULL;
    in->caller->has_inlined_loops |= c_node_has_loop(body);
    c_node_append(a, block, body);
    return block;
}

static void inline_values(inliner *in, const c_node *n)
{
    if (may_inline(in, n) && in->nodes < C_MAX_NODES) {
        in->most_nodes = in->nodes + MAX_NODES_OF_CALL;
        const c_node *value = value_of((expansion){in, n, NULL, 0, 0}, n);
        if (value) {
            *(c_node *)n = *value;
            return;
        }
    }
    for (int k = 0; k < n->count; k++)
        inline_values(in, n->children[k]);
}

/* Whether the operands after the first are computed only after it, or not at all. */
static bool is_sequenced(const c_node *n)
{
    return n->kind == C_IF || n->kind == C_CONDITIONAL || n->kind == C_DECLARATIONS || c_is(n, C_BINARY, "&&") ||
           c_is(n, C_BINARY, "||") || c_is(n, C_BINARY, ",");
}

/* Moves the calls that a statement makes first of all into `before`, and leaves their results. */
static void hoist_calls(inliner *in, const c_node *n, bool is_used, c_node *before)
{
    arena *a = in->arena;
    for (int k = 0; n->kind != C_OTHER && n->kind != C_BLOCK && k < (is_sequenced(n) && n->count ? 1 : n->count); k++)
        hoist_calls(in, n->children[k], true, before);
    const bool gives_value = !n->type.rank && (n->type.kind != C_TYPE_OTHER || (n->type.record && in->is_in_loop));
    if (!may_inline(in, n) || (is_used && !gives_value))
        return;

    const c_symbol like = {arena_format(a, "%s_result", n->text), .type = n->type, .is_automatic = true};
    const c_node *declared = gives_value ? declaration_of((expansion){.inliner = in, .site = n}, &like, NULL) : NULL;
    const c_node *result = declared ? c_node_name(a, n, declared->symbol) : NULL;
    const c_node *block = block_of_call(in, n, result);
    if (!block)
        return;
    if (declared)
        c_node_append(a, before, declared);
    c_node_append(a, before, block);
    c_node left = is_used ? *result : *c_node_block(a, n);
    left.is_unsigned |= n->is_unsigned;
    *(c_node *)n = left;
}

static bool is_asked_for(const c_function *f, const c_node *n)
{
    for (int k = 0; k < f->scop_count; k++)
        if (n->begin < f->scops[k].end && f->scops[k].begin < n->end)
            return true;
    return !f->scop_count;
}

static void inline_in(inliner *in, const c_node *n, int depth, bool is_in_loop)
{
    if (!depth && !is_asked_for(in->caller, n))
        return;
    const int first_statement = n->kind == C_FOR                           ? 3
                                : n->kind == C_IF                          ? 1
                                : n->kind == C_BLOCK || n->kind == C_OTHER ? 0
                                                                           : n->count;
    for (int k = first_statement; k < n->count; k++)
        inline_in(in, n->children[k], depth, is_in_loop || n->is_loop);
    if (n->kind == C_BLOCK || n->kind == C_OTHER || (!is_in_loop && !depth && !n->is_loop && n->kind == C_IF))
        return;

    in->is_in_loop = is_in_loop || n->is_loop;
    for (int k = 0; (n->kind == C_FOR || n->kind == C_IF) && k < first_statement; k++)
        inline_values(in, n->children[k]);
    if (n->kind != C_FOR && n->kind != C_IF)
        inline_values(in, n);
    if (c_node_has_loop(n) || depth == MAX_CALL_DEPTH)
        return;

    c_node *before = c_node_block(in->arena, n), *statement = c_node_copy(in->arena, n);
    hoist_calls(in, statement, false, before);
    if (!before->count)
        return;

    /* A declaration stays one, since what follows needs its names. */
    c_node *whole = at_site((expansion){.site = n}, c_node_block(in->arena, n));
    whole->kind = n->kind == C_DECLARATIONS ? C_DECLARATIONS : C_BLOCK;
    whole->is_inlined = true;
    c_node_append(in->arena, whole, before);
    c_node_append(in->arena, whole, statement);
    *(c_node *)n = *whole;
    inline_in(in, before, depth + 1, is_in_loop);
}

void c_inline_calls(arena *a, c_function *f, c_callee_reader *read, void *context)
{
    inline_in(&(inliner){.arena = a, .caller = f, .read = read, .context = context, .addressed.arena = a}, f->body, 0,
              f->path != NULL);
}
