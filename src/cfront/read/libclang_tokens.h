/* The text of a unit's own files, as the preprocessor gets it. */
#ifndef CFRONT_READ_LIBCLANG_TOKENS_H
#define CFRONT_READ_LIBCLANG_TOKENS_H

#include "cfront/read/libclang.h"

typedef struct {
    const char *text;
    CXTokenKind kind;
    int offset;
    position at;
    bool follows_space, starts_line;
} c_token;

/* Comments are left out. */
typedef struct {
    int count;
    c_token *items;
} token_list;

typedef struct {
    CXFile file;
    token_list tokens; /* skipped ones too */
} user_file;

typedef struct {
    int count;
    user_file *items;
} file_list;

token_list libclang_tokens(const c_unit *u, CXSourceRange range);
/* The unit's file, and then its headers other than the system's. `top` is the unit's top-level cursors. */
file_list libclang_user_files(const c_unit *u, const cursor_list *top);
/* The name of the directive that starts at this token, else NULL. */
const char *libclang_directive(token_list tokens, int at);
/* Past the last token of its line. */
int libclang_line_end(token_list tokens, int at);

#endif
