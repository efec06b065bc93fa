/* Whole programs as text in the language. */
#ifndef LANG_PRINT_PROGRAM_H
#define LANG_PRINT_PROGRAM_H

#include "loopnest/program.h"

/* Text that, with no sizes given, reads back as a program with the same inputs, outputs and results. It has copies of
 * its own where two values of one array are needed at once. */
const char *print_program(arena *a, const program *p);

#endif
