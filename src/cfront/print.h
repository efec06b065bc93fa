/* A scop's code as C again, with its macros expanded. */
#ifndef CFRONT_PRINT_H
#define CFRONT_PRINT_H

#include "base/text.h"
#include "cfront/loops/threads.h"

/* C that is printed in the place of an expression. */
typedef struct {
    const c_node *node;
    const char *text;
} c_stand_in;

typedef struct {
    const scop *scop;
    text *out;
    bool stands_alone; /* outside the function, where every variable goes by its `name` */
    shared_loops shared;
    const struct c_span *span; /* only where the sizes are symbols: the one that is being replaced */
    int stand_in_count;
    c_stand_in *stand_ins;
} c_printer;

const char *c_print_variable(const c_printer *p, const c_variable *v);
/* `for (…; …; …)` */
const char *c_print_header(const c_printer *p, const c_node *loop);
/* In parentheses, if it needs them. */
const char *c_print_operand(const c_printer *p, const c_node *n);
/* A form of the counters of the access, whose loops have the step 1 or -1. */
const char *c_print_offset(const c_printer *p, const c_access *x, const affine *offset);
/* The statements under the node for which `has` is set, in their loops and conditions. With NULL, only the loops. */
void c_print_statements(const c_printer *p, const c_node *n, const bool *has);
void c_print_whole(const c_printer *p, const c_node *n);
void c_print_pragma(const c_printer *p, const char *words);
/* The type in which a kernel takes the variable's elements, and the address of a copy of a scalar in that type. */
const char *c_print_kernel_type(const c_variable *v, dtype type);
const char *c_print_scalar_operand(const c_printer *p, const c_variable *v, dtype type);
/* A statement without loops, on one line. */
const char *c_print_brief(const scop *s, const c_node *statement);
/* "[1000][1200]": the extents from this axis on. */
const char *c_print_extents(const c_printer *p, const c_variable *v, int first_axis);
/* Whether the variable is in the items' code. */
bool c_items_mention(const scop *s, int first_item, int end_item, const c_variable *v);

#endif
