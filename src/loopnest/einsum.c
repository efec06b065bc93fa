/* An einsum string, 'ik,kj->ij', as the statement Out[i,j] = A[i,k] * B[k,j]. */
#include "loopnest/syntax.h"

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

static bool add_letters(syntax *s, node *element, const token *word, hbltile_diag *diag)
{
    for (const char *letter = word->begin; letter < word->end; letter++) {
        node *index = syntax_node(s, NODE_NAME, word);
        index->at.column += (int)(letter - word->begin);
        index->begin = letter;
        index->end = letter + 1;
        if (strchr("0123456789_", *letter))
            return DIAG_FAIL(diag, HBLTILE_INVALID, index->at, "an index in an einsum string is a letter, not '%c'",
                             *letter);
        if (element->count == ARRAY_MAX_RANK)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, index->at, "'%s' has more axes than the limit of %d",
                             element->name->text, ARRAY_MAX_RANK);
        index->name = syntax_symbol(s, letter, 1);
        index->name->in_subscript = true;
        syntax_add_child(s, element, index);
    }
    return true;
}

/* Reads letters, and leaves the token after them in `t`. */
static node *read_element(syntax *s, lexer *source, token *t, const char *name)
{
    do
        *t = lexer_next(source);
    while (t->kind == TOKEN_SEPARATOR);
    node *element = syntax_node(s, NODE_ELEMENT, t);
    element->name = syntax_symbol(s, name, strlen(name));
    for (; t->kind == TOKEN_NAME; *t = lexer_next(source))
        if (!add_letters(s, element, t, source->diag))
            return NULL;
    if (token_is(t, "...")) {
        diag_set(source->diag, HBLTILE_UNSUPPORTED, t->at, "an ellipsis is not supported; give each axis a letter");
        return NULL;
    }
    syntax_note_element(element);
    return t->kind == TOKEN_ERROR ? NULL : element;
}

static node *read_operands(syntax *s, lexer *source)
{
    node *product = NULL;
    token t;
    for (int count = 0; count < MAX_OPERANDS; count++) {
        node *operand = read_element(s, source, &t, (const char[]){(char)('A' + count), 0});
        if (!operand)
            return NULL;
        if (product) {
            node *longer = syntax_node(s, NODE_OPERATION, &t);
            longer->operation = EXPR_MULTIPLY;
            syntax_add_child(s, longer, product);
            syntax_add_child(s, longer, operand);
            operand = longer;
        }
        product = operand;
        if (token_is(&t, "->"))
            return product;
        if (!token_is(&t, ",")) {
            diag_set(source->diag, HBLTILE_INVALID, t.at, "expected ',' or '->' in the einsum string");
            return NULL;
        }
    }
    diag_set(source->diag, HBLTILE_UNSUPPORTED, t.at, "the einsum string has more operands than the limit of %d",
             MAX_OPERANDS);
    return NULL;
}

static bool mentions(const node *n, const symbol *index)
{
    for (int k = 0; k < n->count; k++)
        if (mentions(n->children[k], index))
            return true;
    return n->kind == NODE_NAME && n->name == index;
}

static bool check_result(const node *result, const node *operands, hbltile_diag *diag)
{
    for (int axis = 0; axis < result->count; axis++) {
        const node *index = result->children[axis];
        if (!mentions(operands, index->name))
            return DIAG_FAIL(diag, HBLTILE_INVALID, index->at, "the result's index '%s' is in no operand",
                             index->name->text);
        for (int earlier = 0; earlier < axis; earlier++)
            if (result->children[earlier]->name == index->name)
                return DIAG_FAIL(diag, HBLTILE_INVALID, index->at, "the result has the index '%s' twice",
                                 index->name->text);
    }
    return true;
}

bool einsum_read(syntax *s, lexer source)
{
    token t;
    node *operands = read_operands(s, &source);
    node *result = operands ? read_element(s, &source, &t, "Out") : NULL;
    if (!result)
        return false;
    while (t.kind == TOKEN_SEPARATOR)
        t = lexer_next(&source);
    if (t.kind != TOKEN_END)
        return DIAG_FAIL(source.diag, HBLTILE_INVALID, t.at,
                         "an einsum string ends with the letters of its one result");
    *ARENA_PUSH(s->arena, s->clauses, s->clause_count) =
        (clause){.kind = CLAUSE_ASSIGNMENT, .at = {result->at.line, 1}, .left = result, .right = operands};
    return check_result(result, operands, source.diag);
}
