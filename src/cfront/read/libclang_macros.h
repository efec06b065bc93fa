/* What only the preprocessor knows: the scop pragmas, and the macros. */
#ifndef CFRONT_READ_LIBCLANG_MACROS_H
#define CFRONT_READ_LIBCLANG_MACROS_H

#include "cfront/read/libclang_tokens.h"

/* Pairs the pragmas that are not skipped, among the tokens of the unit's own file. */
bool libclang_scops(const c_unit *u, token_list tokens, c_scop **scops, int *count, hbltile_diag *diag);
/* Fills in the tree's macros and globals, from the unit's top-level cursors. */
void libclang_names(const c_unit *u, const cursor_list *top, c_tree *tree);

/* Arguments that make libclang agree with the user's compiler. Start from zeros. */
typedef struct {
    int count;
    const char **arguments;
    bool is_asked, is_known;
    c_predefined compiler;
} c_disguise;

/* Adds those for the predefined macros that the files mention. Gives whether there are new ones. The others stay, since
 * the system's headers use them to choose what libclang can read. */
bool libclang_disguise(const c_unit *u, const cursor_list *top, file_list files, const c_input *input, c_disguise *d);

#endif
