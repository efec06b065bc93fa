/* Functions of the sizes as C, for code that runs at any size. In it symbol k is the variable `hbl_sizeK`. */
#ifndef CFRONT_GENERIC_EXPRESSIONS_H
#define CFRONT_GENERIC_EXPRESSIONS_H

#include "base/text.h"
#include "cfront/print.h"
#include "cfront/scop/symbols.h"

/* Each takes its last argument, and gives C that is right wherever `context` holds. */
const char *c_function_text(const scop *s, isl_set *context, isl_pw_aff *function);
const char *c_condition_text(const scop *s, isl_set *context, isl_set *holds);

/* An axis's stride in elements. `fixed` is 0 unless it is the same at every size. */
typedef struct {
    const char *text;
    int64_t fixed;
} c_stride;

c_stride c_stride_of(const scop *s, const c_variable *v, int axis);

/* A generic routine gets the sizes, then the strides of variable-length arrays, as `hbl_given`. These give its call
 * where the loops stand, from a list of addresses that each end in a comma, and its first lines. */
const char *c_generic_call_text(const c_printer *p, const char *name, const char *arrays);
void c_declare_symbols(const scop *s, text *out);

#endif
