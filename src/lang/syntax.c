#include "lang/syntax.h"

#include "base/text.h"

#include <string.h>

symbol *syntax_symbol(syntax *s, const char *text, size_t length)
{
    void **slot = table_slot(&s->symbols_by_text, text, length);
    if (!*slot) {
        symbol *made = ARENA_NEW(s->arena, symbol, 1);
        *made = (symbol){.text = memcpy(ARENA_NEW(s->arena, char, length + 1), text, length), .id = s->symbol_count};
        *ARENA_PUSH(s->arena, s->symbols, s->symbol_count) = made;
        *slot = made;
    }
    return *slot;
}

symbol *syntax_find(const syntax *s, const char *text)
{
    return table_find(&s->symbols_by_text, text, strlen(text));
}

node *syntax_node(syntax *s, node_kind kind, const token *first)
{
    node *n = ARENA_NEW(s->arena, node, 1);
    *n = (node){.kind = kind, .at = first->at, .begin = first->begin, .end = first->end, .number = first->number};
    return n;
}

void syntax_add_child(syntax *s, node *parent, node *child)
{
    *ARENA_PUSH(s->arena, parent->children, parent->count) = child;
}

void syntax_note_element(const node *element)
{
    symbol *name = element->name;
    if (!name->first_element)
        name->first_element = element;
    for (int axis = 0; axis < element->count && axis < name->first_element->count; axis++) {
        const node *subscript = element->children[axis];
        if (subscript->kind != NODE_NAME || subscript->name != name->first_element->children[axis]->name)
            name->mixed_axes |= UINT32_C(1) << axis;
    }
}

const char *syntax_quote(arena *a, const char *begin, const char *end)
{
    enum { ENOUGH = 120 };
    text quoted = {.arena = a};
    lexer l = lexer_start(begin, (size_t)(end - begin), NULL);
    l.open_brackets = SYNTAX_MAX_NODES; /* a part of a statement has no newline that ends it */
    const char *previous_end = begin;
    for (token t = lexer_next(&l); t.kind != TOKEN_END && t.kind != TOKEN_ERROR; t = lexer_next(&l)) {
        if (quoted.length > ENOUGH) {
            text_add(&quoted, " ...");
            break;
        }
        text_add(&quoted, "%s%.*s", t.begin == previous_end ? "" : " ", (int)(t.end - t.begin), t.begin);
        previous_end = t.end;
    }
    if (l.next == end && previous_end < end && quoted.length <= ENOUGH)
        text_add(&quoted, " ");
    return text_string(&quoted);
}
