/* Functions over whole arrays. A body is read again at each use, with the arguments' names in place of the parameters,
 * and names of that use's own in place of all others. So nothing after the parser knows of them. */
#ifndef LANG_ARRAY_FUNCTION_H
#define LANG_ARRAY_FUNCTION_H

#include "lang/parser.h"

/* Whether the next statement defines or uses one. */
bool array_function_comes(const parser *p);
/* Reads that statement, at this depth of blocks. */
bool array_function_read(parser *p, int depth);
/* Gives a name that has just been read the symbol that it stands for here. */
bool array_function_rename(const parser *p, node *name);
/* From here on the name is the current use's own, as a `size` or `const` in a body makes it. */
void array_function_shadow(const parser *p, node *name);

/* In grammar.c: reads up to a "}" or the end of the program. */
bool grammar_read_clauses(parser *p, int depth);
/* Likewise: room for one more. NULL past the limit. */
clause *grammar_add_clause(parser *p);
/* Likewise: notes the names of a `size` or `const` that has been read. */
bool grammar_define(parser *p, clause *c);

#endif
