/* In a build without the C front end. */
#include "cfront/file.h"

bool c_file_read(arena *a, const c_input *input, const bindings *given, c_file_plan *plan, hbltile_diag *diag)
{
    (void)a, (void)input, (void)given, (void)plan;
    return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                     "this build cannot read C files; install libclang and isl, and build it again");
}

const c_file_plan *c_file_generalize(arena *a, const c_file_plan *tuned)
{
    (void)a;
    return tuned;
}

const program *c_file_adjoint(arena *a, const c_input *input, const bindings *given, const char *of, const char *by,
                              hbltile_diag *diag)
{
    (void)of, (void)by;
    c_file_read(a, input, given, NULL, diag);
    return NULL;
}
