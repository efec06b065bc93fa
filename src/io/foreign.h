/* Kinds of files that are not read. The message says what the file is, and how to get an array out of it. */
#ifndef IO_FOREIGN_H
#define IO_FOREIGN_H

#include "base/diag.h"

/* By the file's first bytes. Only text of no known kind passes. */
bool foreign_check_bytes(const char *bytes, size_t size, const char *path, hbltile_diag *diag);
/* By the name of a member of a zip archive. */
bool foreign_check_member(const char *member, const char *path, hbltile_diag *diag);

#endif
