/* An einsum string, 'ik,kj->ij', as the statement Out[i,j] = A[i,k] * B[k,j]. */
#include "lang/syntax.h"

#include "base/text.h"
#include "lang/einsum_string.h"

#include <string.h>

enum { MAX_OPERANDS = 26 };

bool einsum_recognise(lexer source)
{
    source.diag = NULL;
    for (token t = lexer_next(&source);; t = lexer_next(&source)) {
        if (token_is(&t, "->"))
            return true;
        if (t.kind != TOKEN_NAME && t.kind != TOKEN_SEPARATOR && !token_is(&t, ",") && !token_is(&t, "..."))
            return false;
    }
}

static node *element_of(syntax *s, const einsum_term *term, const char *name, hbltile_diag *diag)
{
    if (term->ellipsis >= 0) {
        diag_set(diag, HBLTILE_UNSUPPORTED, term->ellipsis_at, "an ellipsis is not supported; give each axis a letter");
        return NULL;
    }
    if (term->count > ARRAY_MAX_RANK) {
        diag_set(diag, HBLTILE_UNSUPPORTED, term->letters[ARRAY_MAX_RANK].at, "'%s' has more axes than the limit of %d",
                 name, ARRAY_MAX_RANK);
        return NULL;
    }

    node *element = syntax_node(s, NODE_ELEMENT, &term->first);
    element->name = syntax_symbol(s, name, strlen(name));
    for (int axis = 0; axis < term->count; axis++) {
        node *index = syntax_node(s, NODE_NAME, &term->letters[axis]);
        index->name = syntax_symbol(s, index->begin, 1);
        index->name->in_subscript = true;
        syntax_add_child(s, element, index);
    }
    syntax_note_element(element);
    return element;
}

static node *product_of(syntax *s, const einsum_string *string, hbltile_diag *diag)
{
    if (string->operand_count > MAX_OPERANDS) {
        diag_set(diag, HBLTILE_UNSUPPORTED, string->operands[MAX_OPERANDS - 1].after.at,
                 "the einsum string has more operands than the limit of %d", MAX_OPERANDS);
        return NULL;
    }

    node *product = NULL;
    for (int k = 0; k < string->operand_count; k++) {
        node *operand = element_of(s, &string->operands[k], (const char[]){(char)('A' + k), 0}, diag);
        if (!operand)
            return NULL;
        if (product) {
            node *longer = syntax_node(s, NODE_OPERATION, &string->operands[k].after);
            longer->operation = EXPR_MULTIPLY;
            syntax_add_child(s, longer, product);
            syntax_add_child(s, longer, operand);
            operand = longer;
        }
        product = operand;
    }
    return product;
}

bool einsum_read(syntax *s, lexer source)
{
    einsum_string string;
    if (!einsum_string_read(s->arena, source, false, &string))
        return false;
    node *operands = product_of(s, &string, source.diag);
    node *result = operands ? element_of(s, &string.result, "Out", source.diag) : NULL;
    if (!result)
        return false;

    *ARENA_PUSH(s->arena, s->clauses, s->clause_count) =
        (clause){.kind = CLAUSE_ASSIGNMENT, .at = {result->at.line, 1}, .left = result, .right = operands};
    return true;
}

/* An element, or a product of them. */
static void write_factors(text *out, const node *n)
{
    if (n->kind == NODE_OPERATION) {
        write_factors(out, n->children[0]);
        text_add(out, " * ");
        write_factors(out, n->children[1]);
        return;
    }
    text_add(out, "%s", n->name->text);
    for (int axis = 0; axis < n->count; axis++)
        text_add(out, "%c%s", axis ? ',' : '[', n->children[axis]->name->text);
    text_add(out, "%s", n->count ? "]" : "");
}

const char *einsum_as_statement(arena *a, lexer source)
{
    syntax s = {.arena = a, .symbols_by_text.arena = a};
    if (!einsum_read(&s, source))
        return NULL;

    text out = {.arena = a};
    write_factors(&out, s.clauses->left);
    text_add(&out, " = ");
    write_factors(&out, s.clauses->right);
    return text_string(&out);
}
