/* The flags that a project's build gives a file. */
#ifndef CFRONT_READ_COMPILE_COMMANDS_H
#define CFRONT_READ_COMPILE_COMMANDS_H

#include "cfront/read/tree.h"

/* Adds to the input's arguments those for the preprocessor from the nearest compile_commands.json that lists the file:
 * in its folder or one above, or in a `build` of those. The input's own take precedence. */
void c_add_compile_commands(arena *a, c_input *input);

#endif
