#include "cfront/simplify/views.h"

#include "base/text.h"
#include "cfront/scop/index.h"
#include "cfront/simplify/walk.h"

#include <inttypes.h>
#include <string.h>

/* The variable that is spelled so, which is added if it is new; NULL if there is no room. */
static c_variable *part_of(scop *s, const c_symbol *like)
{
    for (c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (v->symbol->owner && v->symbol->owner->symbol == like->owner->symbol &&
            strcmp(v->symbol->name, c_identifier_of(s->arena, like->name)) == 0 &&
            strcmp(v->symbol->spelling, like->spelling) == 0)
            return v;
    return scop_add_variable(s, like);
}

static const c_node *array_part(scop *s, const c_node *at, const c_symbol *like)
{
    c_variable *v = part_of(s, like);
    if (v && !v->name) {
        v->role = C_DATA;
        v->name = c_fresh_name(s, v->symbol->name);
    }
    return v ? c_node_name(s->arena, at, v->symbol) : NULL;
}

static void replace_in_items(scop *s, const c_node *old, const c_node *by)
{
    for (c_item *item = s->items; item < s->items + s->item_count; item++)
        item->node = c_node_replaced(s->arena, item->node, old, by);
}

/* Whether it is an array, or a row of one with numbers for subscripts. */
static bool is_fixed_row(const c_node *n)
{
    return n->kind == C_NAME || (n->kind == C_SUBSCRIPT && !n->type.is_pointer && n->children[1]->kind == C_NUMBER &&
                                 is_fixed_row(n->children[0]));
}

static const char *spelling_of_row(arena *a, const c_node *n)
{
    return n->kind == C_NAME
               ? n->symbol->spelling
               : arena_format(a, "%s[%" PRId64 "]", spelling_of_row(a, n->children[0]), n->children[1]->integer);
}

/* Whether it is `cells[1]`, `cells[0][level]` or `*n`, and stays the same. */
static bool is_steady_element(const scop *s, const c_node *n)
{
    const bool is_pointed = c_is(n, C_UNARY, "*");
    if ((n->kind != C_SUBSCRIPT && !is_pointed) || n->type.kind != C_TYPE_INTEGER || n->type.rank ||
        !is_fixed_row(n->children[0]) || c_scop_sets_any(s, n))
        return false;
    const c_node *place = n->children[n->count - 1];
    return is_pointed || place->kind == C_NUMBER ||
           (place->kind == C_NAME && place->symbol->is_automatic && !c_node_sets(s->function->body, place->symbol) &&
            place->symbol->number < s->function->parameter_count);
}

static void name_element(scop *s, const c_node *n)
{
    const c_symbol *array = c_array_of(n)->symbol;
    const char *row = spelling_of_row(s->arena, n->children[0]);
    const c_node *place = n->count > 1 ? n->children[1] : NULL;
    c_symbol like = {.type = n->type, .owner = c_array_of(n), .element = n};
    like.spelling = !place                  ? arena_format(s->arena, "(*%s)", row)
                    : place->kind == C_NAME ? arena_format(s->arena, "%s[%s]", row, place->symbol->spelling)
                                            : arena_format(s->arena, "%s[%" PRId64 "]", row, place->integer);
    like.name = like.spelling;
    like.has_hint = place && place->kind == C_NUMBER && place->integer >= 0 &&
                    place->integer < array->element_hint_count && array->element_hints[place->integer];
    like.hint = like.has_hint ? (double)array->element_hints[place->integer] : 0;
    const c_variable *v = part_of(s, &like);
    if (v)
        replace_in_items(s, n, c_node_name(s->arena, n, v->symbol));
}

static bool is_named(const scop *s, const c_node *n)
{
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (v->symbol->element && c_node_equal(v->symbol->element, n))
            return true;
    return false;
}

static void name_elements_in(scop *s, const c_node *n, bool is_limit, bool is_subscript)
{
    const bool may_be_size = is_limit || (is_subscript && n->kind == C_UNARY);
    if (may_be_size && n->count && is_named(s, n))
        return;
    bool is_size = may_be_size && is_steady_element(s, n);
    for (int k = 0; is_size && k < s->item_count; k++)
        is_size = !c_stores_to(s->items[k].written, c_array_of(n)->symbol);
    if (is_size)
        name_element(s, n);
    for (int k = 0; !is_size && k < n->count; k++)
        name_elements_in(s, n->children[k], is_limit || (n->kind == C_FOR && k < 3),
                         is_subscript || (n->kind == C_SUBSCRIPT && k));
}

void scop_name_elements(scop *s)
{
    for (int k = 0; k < s->item_count; k++)
        name_elements_in(s, s->items[k].node, false, false);
}

/* The type of some structures, with a last axis of `length` numbers in their place. */
static c_type as_rows(const c_type *of, const c_type *number, int64_t length)
{
    c_type type = *number;
    type.rank = of->rank + 1;
    type.is_pointer = of->is_pointer;
    type.is_restrict = false;
    memcpy(type.extents, of->extents, sizeof type.extents);
    type.extents[of->rank] = length;
    return type;
}

/* The expression of a structure or its address, on the view. NULL if it is cast to another type on the way. */
static const c_node *on_view(arena *a, const c_node *n, const c_node *view)
{
    if (n->kind == C_NAME)
        return view;
    if (n->kind == C_CAST)
        return c_cast_keeps_array(n) ? on_view(a, n->children[0], view) : NULL;
    c_node *copy = c_node_copy(a, n);
    const int own = n->kind == C_BINARY && !n->children[0]->type.rank;
    copy->type = as_rows(&n->type, &view->type, view->type.extents[view->type.rank - 1]);
    return (copy->children[own] = on_view(a, n->children[own], view)) ? copy : NULL;
}

static const c_node *view_of(scop *s, const c_node *array, const c_node *member, const char *path, int64_t offset)
{
    arena *a = s->arena;
    const c_type *of = &array->type;
    c_symbol like = {.type = as_rows(of, &member->type, of->bytes / member->type.bytes), .owner = array};
    text extents = {.arena = a}, test = extents;
    const char *first = array->symbol->spelling;
    int64_t bytes = member->type.bytes;
    for (int axis = 1; axis < like.type.rank; axis++) {
        text_add(&extents, "[%" PRId64 "]", like.type.extents[axis]);
        bytes *= like.type.extents[axis];
    }
    for (int axis = 1; bytes && axis < like.type.rank; bytes /= like.type.extents[axis++]) {
        first = arena_format(a, "%s[0]", first);
        text_add(&test, "sizeof %s == %" PRId64 " && ", first, bytes);
    }
    if (!bytes)
        return NULL;

    text_add(&test, "__builtin_offsetof(__typeof__(%s), %s) == %" PRId64, first, path, offset);
    text_add(&test, " && sizeof %s.%s == %" PRId64, first, path,
             member->type.bytes * (member->type.rank ? member->type.extents[0] : 1));
    text_add(&test, " && __builtin_types_compatible_p(__typeof__(%s.%s%s), %s)", first, path,
             member->type.rank ? "[0]" : "", member->type.element);
    like.layout_test = text_string(&test);
    like.spelling = arena_format(a, "((%s (*)%s)(void *)(__UINTPTR_TYPE__)%s)", member->type.element,
                                 text_string(&extents), array->symbol->spelling);
    like.name = arena_format(a, "%s_%s", array->symbol->name, path);
    return array_part(s, member, &like);
}

/* For a bound: `layers[i].output` as a row of `layers_output`, which has row pointers. */
static const c_node *member_as_row(scop *s, const c_node *member, const c_node *whole, const char *path)
{
    const c_node *array = c_array_of(whole);
    if (!array || !array->type.rank || array->type.rank >= C_MAX_RANK - 1 || scop_variable(s, array)->is_inner)
        return NULL;
    c_symbol like = {.type = as_rows(&array->type, &member->type, 0), .owner = array};
    like.type.is_pointer = like.type.has_row_pointers = true;
    like.spelling = like.name = arena_format(s->arena, "%s_%s", array->symbol->name, path);
    const c_node *view = array_part(s, member, &like), *row = view ? on_view(s->arena, whole, view) : NULL;
    c_node *made = row ? c_node_copy(s->arena, row) : NULL;
    if (made)
        made->type = member->type;
    return made;
}

const c_node *c_member_as_element(scop *s, const c_node *member, hbltile_diag *diag)
{
    arena *a = s->arena;
    const c_node *whole = member;
    const char *path = NULL;
    int64_t offset = 0;
    bool is_in_union = false;
    for (; whole->kind == C_MEMBER; whole = whole->children[0]) {
        is_in_union |= whole->field->offset < 0 || !*whole->field->name;
        offset += whole->field->offset;
        path = path ? arena_format(a, "%s.%s", whole->field->name, path) : whole->field->name;
    }

    const c_node *array = c_array_of(whole), *root = whole;
    while (!array && root->count && root->kind != C_CALL)
        root = root->children[0];
    if (root->kind == C_OTHER) /* in a trial pass, which only follows the shorthands */
        return member;

    const bool is_row = s->reading != C_TO_RUN && member->type.is_pointer && member->type.rank == 1;
    const c_node *pointed = is_row && !is_in_union ? member_as_row(s, member, whole, path) : NULL;
    if (pointed)
        return pointed;

    const int bytes = member->type.bytes;
    const bool is_plain = !is_in_union && !member->type.is_pointer && member->type.rank <= 1 && array &&
                          array->type.rank && array->type.rank < C_MAX_RANK - 1 && !array->type.has_row_pointers &&
                          array->type.kind == C_TYPE_OTHER && array->type.bytes && array->type.bytes % bytes == 0 &&
                          offset % bytes == 0 && !scop_variable(s, array)->is_inner &&
                          (!member->type.rank || member->type.extents[0]);
    const c_node *view = is_plain ? view_of(s, array, member, path, offset) : NULL;
    const c_node *row = view ? on_view(a, whole, view) : NULL;
    if (!row)
        return C_REFUSE(diag, member, "the member '%s' is not a number or a vector in a plain array of structures",
                        path);
    const c_node *place = c_node_long_number(a, member, offset / bytes);
    return member->type.rank ? c_node_make(a, member, C_BINARY, "+", row, place, NULL)
                             : c_node_make(a, member, C_SUBSCRIPT, "", row, place, NULL);
}

/* NULL unless the node is one of the pointers in a table of them. */
static const c_node *pointer_as_number(scop *s, const c_node *n)
{
    const c_node *table = n->kind == C_SUBSCRIPT && n->type.is_pointer ? n->children[0] : NULL;
    if (!table || table->kind != C_NAME || c_scop_sets_any(s, table))
        return NULL;
    if (table->symbol->declaration && !scop_variable(s, table)->is_needed) /* it may be no result */
        return NULL;
    c_symbol like = {table->symbol->spelling, .type = c_long_type, .owner = table};
    like.name = arena_format(s->arena, "%s_table", table->symbol->name);
    like.type.rank = 1;
    like.type.is_pointer = true;
    const c_variable *v = part_of(s, &like);
    c_node *made = c_node_copy(s->arena, n);
    made->type = c_long_type;
    made->children[0] = v ? c_node_name(s->arena, n, v->symbol) : NULL;
    return v ? made : NULL;
}

static bool is_plain_address(const c_node *n)
{
    for (int k = 0; k < n->count; k++)
        if (!is_plain_address(n->children[k]))
            return false;
    return n->kind != C_CALL && n->kind != C_OTHER && !c_node_assigns(n);
}

static const c_node *with_numbers_for_pointers(scop *s, const c_node *n, c_node *tables)
{
    const c_node *target = c_is(n, C_BINARY, "=") ? pointer_as_number(s, n->children[0]) : NULL;
    const c_node *copied = target ? pointer_as_number(s, n->children[1]) : NULL;
    if (copied || (target && is_plain_address(n->children[1]))) {
        c_node_append(s->arena, tables, n->children[0]->children[0]);
        return c_node_assignment(s->arena, target, copied ? copied : c_node_long_number(s->arena, n, 0));
    }
    c_node *copy = c_node_copy(s->arena, n);
    for (int k = n->kind == C_FOR ? 3 : n->kind == C_IF;
         (n->kind == C_BLOCK || n->kind == C_FOR || n->kind == C_IF) && k < n->count; k++)
        copy->children[k] = with_numbers_for_pointers(s, n->children[k], tables);
    return copy;
}

const c_node *c_tables_as_numbers(scop *s, const c_node *code)
{
    c_node *tables = c_node_block(s->arena, code);
    const c_node *made = with_numbers_for_pointers(s, code, tables);
    for (int k = 0; k < tables->count; k++)
        if (c_node_mentions(made, tables->children[k]->symbol))
            return code;
    return made;
}

/* The levels that are used, as bits; or -1 if the array is reached in another way. */
static int levels_in(const scop *s, const c_node *n, const c_symbol *array)
{
    if (n->kind == C_SUBSCRIPT && n->children[0]->symbol == array) {
        int64_t level;
        return c_index_constant(s, n->children[1], &level) && level >= 0 && level < C_MAX_TIME_LEVELS ? 1 << level : -1;
    }
    int levels = n->symbol == array ? -1 : 0;
    for (int k = 0; k < n->count; k++)
        levels |= levels_in(s, n->children[k], array);
    return levels;
}

static void put_levels(scop *s, const c_node *n, const c_symbol *array)
{
    int64_t level;
    if (n->kind != C_SUBSCRIPT || n->children[0]->symbol != array || !c_index_constant(s, n->children[1], &level)) {
        for (int k = 0; k < n->count; k++)
            put_levels(s, n->children[k], array);
        return;
    }
    c_symbol like = {arena_format(s->arena, "%s[%d]", array->spelling, (int)level),
                     .type = c_type_of_element(&array->type), .owner = n->children[0]};
    like.name = like.spelling;
    memcpy(like.extents, array->extents + 1, sizeof like.extents - sizeof(const c_node *));
    *(c_node *)n = *array_part(s, n, &like);
}

void c_split_time_levels(scop *s)
{
    for (int v = 0, count = s->function->symbol_count;
         v < count && s->function->symbol_count + C_MAX_TIME_LEVELS <= s->most_symbols; v++) {
        const c_symbol *array = s->variables[v].symbol;
        int levels =
            s->variables[v].role != C_DATA || array->type.rank < 2 || s->variables[v].is_inner || array->layout_test
                ? -1
                : 0;
        for (int k = 0; levels >= 0 && k < s->item_count; k++)
            levels |= levels_in(s, s->items[k].node, array);
        for (int k = 0; k < s->reliance_count; k++)
            levels |= s->reliances[k].data->symbol == array ? -1 : 0;
        for (int k = 0; levels > 0 && (levels & (levels - 1)) && k < s->item_count; k++)
            put_levels(s, s->items[k].node, array);
    }
}

/* `b->x` is a variable of its own, which would not see what a view of `b` keeps to itself. */
static bool has_named_member(const scop *s, const c_symbol *array)
{
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (v->symbol->field && v->symbol->owner && v->symbol->owner->symbol == array)
            return true;
    return false;
}

void c_find_dead_views(scop *s)
{
    for (c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++) {
        const c_node *whole = v->symbol->owner;
        if (whole && v->symbol->type.rank && !v->symbol->field && !whole->symbol->owner &&
            !has_named_member(s, whole->symbol))
            v->is_live = scop_variable(s, whole)->is_live;
    }
}
