/* What the verbs do for a C file. */
#ifndef CLI_C_FILE_H
#define CLI_C_FILE_H

#include "command.h"

extern const flag include_flag, define_flag, function_flag, of_flag, wrt_flag;
#define C_FILE_FLAGS &function_flag, &include_flag, &define_flag, &of_flag, &wrt_flag

/* Tells the library that the program is C, if it is; else refuses those options. */
int c_file_announce(command *c);
/* Whether the program is the loops of a C file, and not their adjoint. */
bool c_file_is_subject(const command *c);
/* The whole of `run`. */
int c_file_run(command *c);
/* "moves at least 4 KiB", for one of a region's levels. */
void c_file_print_bound(const json_t *level);
/* The bounds of the regions, if the answer has any. */
void c_file_print_bounds(const json_t *answer);

#endif
