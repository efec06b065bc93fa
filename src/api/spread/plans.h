/* Programs on spread arrays. A plan is a program that is mapped and compiled for inputs of one set of types, shapes and
 * layouts; a communicator keeps those that were used last. */
#ifndef API_SPREAD_PLANS_H
#define API_SPREAD_PLANS_H

#include "api/spread/session.h"

enum { PLANS_KEPT = 256 };

struct hbltile_spread_program {
    const char *source;
    size_t length;
    const hbltile_options *options;
    int64_t number;      /* that tells its plans from others'; 0 if the source and the options below do */
    bool tests_symmetry; /* its symmetric inputs come whole */
};

/* Gives the outputs, in a list that ends in NULL; NULL on failure. It calls spread_begin. */
hbltile_spread **plans_run(spread_job *job, const hbltile_spread_program *p, int count, const char *const *names,
                           const hbltile_spread *const *inputs);
/* The one output of a program that the library wrote, whose inputs are called a, b, c and so on. */
hbltile_spread *plans_run_formula(spread_job *job, hbltile_spread_program p, int count,
                                  const hbltile_spread *const *inputs);
const char *plans_operand_name(arena *a, int number);
/* Keeps at most so many, and fewer if they hold much memory. */
void plans_trim(hbltile_comm *session, int most);

#endif
