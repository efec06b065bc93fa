/* NumPy's einsum notation, such as "ik,kj->ij" or "...i,i". */
#ifndef LANG_EINSUM_STRING_H
#define LANG_EINSUM_STRING_H

#include "lang/lexer.h"

/* The subscripts of one operand, or of the result. */
typedef struct {
    token first, after; /* its first token, and the one that ends it */
    int count;
    token *letters;
    int ellipsis; /* the number of letters before it; -1 if there is none */
    position ellipsis_at;
} einsum_term;

typedef struct {
    int operand_count;
    einsum_term *operands;
    bool has_result; /* after "->" */
    einsum_term result;
    int letter_count;
    token *letters; /* of all the operands, sorted */
} einsum_string;

/* Also checks that the result's letters are distinct, and in some operand. The source outlives the string.
 * With `any_script`, every character beyond ASCII is a letter too. */
bool einsum_string_read(arena *a, lexer source, bool any_script, einsum_string *string);

/* Compares two tokens by their code points, for qsort. */
int einsum_letter_order(const void *one, const void *other);

#endif
