/* Translated statements as a C function that runs size-generic kernels. */
#ifndef CFRONT_GENERIC_ROUTINE_H
#define CFRONT_GENERIC_ROUTINE_H

#include "cfront/file.h"
#include "cfront/translate/translate.h"

/* An array or a scalar that the routine gets. */
typedef struct {
    const c_variable *variable;
    dtype type;
    bool is_read, is_written; /* the former only if its value from before the call matters */
} c_argument;

typedef struct {
    c_generic_routine routine;
    int argument_count;
    c_argument *arguments;
    const char *pays; /* C for whether the sizes may give it enough work to gain; it is quick */
} c_generic_call;

/* Narrows `*valid` to the sizes at which the routine is right. False if one of the steps has no such kernel. The
 * routine returns 1, having touched nothing, if it does not pay or gets no memory. */
bool c_generic_call_of(const storage_table *table, const c_step *root, const char *name, bool always_pays,
                       isl_set **valid, c_generic_call *made);
/* Whether there is one, for a scop with symbols. */
bool c_has_generic_routine(const storage_table *table, const c_step *root);

#endif
