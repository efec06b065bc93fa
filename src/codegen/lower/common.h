/* What the lowerings of dense and of sparse statements share. */
#ifndef CODEGEN_LOWER_COMMON_H
#define CODEGEN_LOWER_COMMON_H

#include "codegen/form/build.h"
#include "tiler/kernel/kernel_shape.h"

#define FORMAT(w, ...) arena_format((w)->arena, __VA_ARGS__)

/* `body` has the module's arithmetic. */
form_module *lower_start_module(arena *a, int vector_bytes, const tape *body);

/* A kernel_function, with its parameters. */
typedef struct {
    form_function *f;
    form_value arrays, workspace, parts;
} kernel_entry;

kernel_entry lower_start_entry(form_module *m, const char *name, form_inlining inlining);

#define ARRAYS_TYPE form_pointer(form_pointer(FORM_TYPE(VOID)))
#define PARTS_TYPE form_read_only_pointer(FORM_TYPE(INT32))

/* The value of a linear form, where the loops have these values. */
form_value lower_affine(form_function *f, const affine *linear, const form_value *loops);
/* Whether a value lies within a condition's bounds. */
form_value lower_holds(form_value at, const condition *c);
/* Narrows a span of steps to those at which `at + stride * step` does. */
form_value lower_clip(form_value span, form_value at, int64_t stride, const condition *c);
/* An operation of the tape that has operands. `y` is NULL if it has one. */
form_value lower_operation(const tape *t, const operation *op, form_value x, form_value y);

#endif
