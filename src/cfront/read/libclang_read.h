/* A parsed file whose functions are being read. */
#ifndef CFRONT_READ_LIBCLANG_READ_H
#define CFRONT_READ_LIBCLANG_READ_H

#include "cfront/read/libclang_macros.h"
#include "loopnest/table.h"

typedef struct {
    arena *arena;
    const c_input *input;
    c_disguise disguise;
    c_unit unit;
    cursor_list top;
    file_list files;
    table *known_callees; /* by name, since each takes a parse of the file */
    struct c_project *project;
    hbltile_diag *diag;
} c_reader;

/* Fills in the unit, which is to be disposed of either way. */
bool libclang_parse(c_reader *r);
/* Whether it defines a function in the unit's own file. */
bool libclang_is_own_function(const c_unit *u, CXCursor cursor);
/* `context` is what goes before its expanded copy. */
bool libclang_convert_function(const c_reader *r, CXCursor function, const char *context, c_function *f);

#endif
