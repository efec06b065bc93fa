/* Runs programs on seeded numbers with the plain-loop reference, and compares arrays. All memory is the arena's. */
#ifndef SUPPORT_EVALUATE_H
#define SUPPORT_EVALUATE_H

#include "exec/buffer.h"
#include "loopnest/program.h"

/* Fails the test if the text is refused. Derivatives are not expanded. */
program *support_parse(arena *a, const char *source, dtype type);

/* Numbers in [-1, 1), or integers of any size and often the least. They depend only on the seed and the array's name.
 */
void *support_random_array(arena *a, const array *of, uint64_t seed);
/* One such buffer for each of the program's inputs. */
void **support_random_inputs(arena *a, const program *p, uint64_t seed);
/* One buffer for each output, full of NaN. */
void **support_blank_outputs(arena *a, const program *p);
/* The outputs of a program of nests only. */
void **support_evaluate(arena *a, const program *p, void *const *inputs);

/* The place of the input or output of this name; fails the test if there is none. */
int support_input(const program *p, const char *name);
int support_output(const program *p, const char *name);

/* The rounding error to allow in the program's outputs, from its types and the lengths of its sums. */
double support_tolerance(const program *p);
/* The first element that differs by more than tolerance * max(1, the largest finite wanted magnitude), or -1.
 * NaN matches only NaN, and an infinity only itself. */
int64_t support_first_difference(const array *of, const void *got, const void *wanted, double tolerance);
/* Fails the test, naming `what`, unless all outputs agree within support_tolerance. */
void support_assert_outputs(const program *p, void *const *got, void *const *wanted, const char *what);

#endif
