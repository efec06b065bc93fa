/* All that is made of a C file: its statements as nests to bound, and the programs that can run in place of its loops.
 * docs/c-files.md has the rules. It is plain data, and lives in its arena. */
#ifndef CFRONT_FILE_H
#define CFRONT_FILE_H

#include "cfront/read/tree.h"
#include "hbl/program/accesses.h"
#include "lang/parse.h"
#include "tiler/kernel/open_sizes.h"

/* A statement as it is written, with all the loops around it. Scratch has an axis for each loop that reuses it. */
typedef struct {
    const nest *nest; /* without a body, unless the language can say it; then it has only the sure accesses */
    int region;
    const char *statement;
    bool is_tiled;
    loop_set ordered;    /* if it is, the loops that stay in order; else they all do */
    int64_t own_bytes;   /* at most those of the inputs that it reads first-hand, and of the results that it leaves */
    int64_t fresh_bytes; /* at least those that can enter fast memory again without a load, by being made anew */
} c_nest;

/* What a run of a region needs. */
typedef struct {
    const char *name;
    c_type_kind kind;
    int bytes; /* of an element */
    int64_t elements;
    bool is_result, has_value;
    double value;
} c_operand;

typedef struct {
    const char *function;
    position at;
    int last_line;
    access_program accesses;
    const access_program *all_passes; /* NULL, or those of a run that the data do not end early */
    bool may_be_skipped;              /* by a run of its function */
    int size_count, operand_count;
    size_binding *sizes;
    c_operand *operands;
    const char *original,
        *tuned;        /* function bodies on `void *const *hbl_operands`; the second is NULL if nothing changes */
    bool follows_data; /* its subscripts, limits or pointers are data, so seeded numbers would lead it astray */
    const char *echo;
    bool echo_is_whole;     /* it leaves out no statement */
    const program *program; /* of the echo; NULL if it is empty */
} c_region;

/* An array that a routine writes. The loops run `HBL_MOVE(offset);` for each of some elements. */
typedef struct {
    const char *loads, *stores; /* loops over those that the C reaches, and writes; NULL if the caller passes a copy */
    bool is_partial;            /* the C leaves some elements alone */
    bool is_conditional;        /* the data decide which */
} c_result;

/* `static int name(outputs…, inputs…)`, as `emit` has it. */
typedef struct {
    const char *name;
    const program *program;
    c_result *results; /* for each output */
    bool may_meet_nan; /* its last output is then not 0 if only the loops themselves can give the result */
} c_routine;

/* A statement that gets size-generic kernels. */
typedef struct {
    const nest *model;
    open_sizes open;
} c_family;

#define C_GENERIC_PARAMETERS "const long long *hbl_given, void *const *hbl_arrays"

/* `static int name(C_GENERIC_PARAMETERS)`. Its definition needs family k as NAME_familyK. */
typedef struct {
    const char *name, *definition;
    int family_count;
    c_family *families;
} c_generic_routine;

/* Text that goes around some bytes of the file, in this order. */
typedef struct {
    int begin, end;
    const char *tuned, *generic, *before, *after; /* the first two are `if`s that end in `else` */
    /* What it takes to write the second: the scop, the span of it, and the depth of the lines. */
    const c_function *function;
    const c_node **items;
    int item_count, first_item, end_item, depth;
    const char *condition; /* what the tests of both start with */
} c_edit;

typedef struct {
    c_tree tree;
    const char *source;
    size_t length;
    const char *prelude;                        /* what the edits need, besides the routines */
    const char *macro_prelude, *macro_postlude; /* the tests of the macros, before and after the file's own text */
    int nest_count, region_count, routine_count, edit_count, note_count;
    c_nest *nests;
    c_region *regions;
    c_routine *routines;
    c_edit *edits; /* in the order of the file */
    hbltile_diag *notes;
    bindings given;
    bool replaces_all; /* the input's */
    int generic_count;
    c_generic_routine *generics;
} c_file_plan;

bool c_file_read(arena *a, const c_input *input, const bindings *given, c_file_plan *plan, hbltile_diag *diag);
/* A copy whose edits also have code for other sizes, where that can be proved right. */
const c_file_plan *c_file_generalize(arena *a, const c_file_plan *tuned);

/* The program that gives the derivatives of the variables `of` by those of `by`, both lists with commas. */
const program *c_file_adjoint(arena *a, const c_input *input, const bindings *given, const char *of, const char *by,
                              hbltile_diag *diag);

#endif
