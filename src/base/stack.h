/* Parsers and passes recurse, and a host's thread may have a stack of a few kilobytes. */
#ifndef BASE_STACK_H
#define BASE_STACK_H

#include <stdbool.h>

/* Calls the function on this thread with a large stack: the thread's own if enough is left of it, else a new one.
 * False, without a call, if there is no memory for that. The function must not leave by a jump. */
bool stack_call(void (*function)(void *context), void *context);

#endif
