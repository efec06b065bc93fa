/* Paths as users give them. */
#ifndef CLI_PATH_H
#define CLI_PATH_H

#include <stdbool.h>

/* The path itself, or for "-" that of the standard stream. */
const char *path_to_read(const char *path);
const char *path_to_write(const char *path);

/* Whether writing to one would spoil what was written to the other. They need not exist. Devices such as /dev/null
 * take any number of writers. */
bool path_same_file(const char *one, const char *other);

#endif
