/* The pragmas in a function's text. A scop is read as if one thread ran it, and these tell where that is not its
 * meaning. */
#ifndef CFRONT_DIRECTIVES_H
#define CFRONT_DIRECTIVES_H

#include "cfront/file.h"
#include "cfront/scop/scop.h"

typedef struct {
    bool has_pragma, has_openmp, is_balanced;
    bool has_team; /* an OpenMP directive other than `parallel for` and `simd`, so threads may run the code around it */
    bool starts_team, shares_work; /* `parallel`; one that has a team do each piece of what follows only once */
    bool takes_turns;              /* `critical` or `atomic` */
    bool has_foreign;              /* one of OpenACC, or one of OpenMP whose meaning one thread alone does not keep */
} c_directives;

/* The next byte that is not in a comment or a literal. */
int c_next_byte(const char *source, int at, int limit);
c_directives c_directives_in(const char *source, int begin, int end);
/* Whether the last thing in these bytes, directives apart, is a macro. It may stand for a pragma. */
bool c_ends_in_macro(const char *source, int begin, int end);
/* Whether threads may share a loop that lies between `n` and `inner`. */
bool c_is_in_shared_loop(const char *source, const c_node *n, const c_node *inner);
/* NULL, or why it matters which thread runs the edit's loops. */
const char *c_thread_obstacle(const scop *s, const c_edit *edit);

#endif
