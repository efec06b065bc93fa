/* The flags that a project's build gives a file. */
#ifndef CFRONT_READ_COMPILE_COMMANDS_H
#define CFRONT_READ_COMPILE_COMMANDS_H

#include "cfront/read/tree.h"

/* Adds to the input's arguments those for the preprocessor from the nearest compile_commands.json that lists the file:
 * in its folder or one above, or in a `build` of those. The input's own take precedence. */
void c_add_compile_commands(arena *a, c_input *input);

/* The C files that the same list has, each once, with their texts and with flags as above. None if they are too large
 * together. Gives their number. */
int c_project_files(arena *a, const c_input *input, c_input **files);

#endif
