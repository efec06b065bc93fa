/* A program that was read from a C file. With "of" and "wrt" it is an ordinary one instead: its adjoint. */
#ifndef API_C_PROGRAM_H
#define API_C_PROGRAM_H

#include "api/options.h"
#include "api/program.h"

/* Sets the form `written`, and unless that is an adjoint `c`; `written` is then empty, but for its warnings. */
bool c_program_read(hbltile_program *p, const char *source, size_t length, const hbltile_options *o,
                    const bindings *given, hbltile_diag *diag);

#endif
