/* From C source to loaded code, through a cache on disk that processes share. */
#ifndef EXEC_COMPILER_KERNEL_CACHE_H
#define EXEC_COMPILER_KERNEL_CACHE_H

#include "codegen/lower/lower.h"

typedef struct {
    const char *source; /* defines a static kernel_function; no two in a list are equal */
    kernel_function *function;
    void *library;
    bool is_users; /* it is compiled as users build their loops: at -O3, and with errno */
} cached_kernel;

/* Loads each kernel's function of this name, compiling in parallel those that the cache lacks. `*notice` is set if the
 * cache had to be passed over. On failure nothing stays loaded. */
bool kernel_cache_load(arena *a, const machine *m, int count, cached_kernel *kernels, const char *name,
                       const char **notice, hbltile_diag *diag);
void kernel_cache_unload(int count, cached_kernel *kernels);
/* That notice, for the reason that the cache could not be used. */
const char *kernel_cache_notice(arena *a, const hbltile_diag *trouble);

/* The same folder keeps the code of devices, by its source and by the `identity` of its compiler. */
typedef struct {
    char *bytes; /* NULL if there is none */
    size_t size;
} cached_binary;

cached_binary kernel_cache_find(arena *a, const char *folder, const char *identity, const char *source);
bool kernel_cache_keep(arena *a, const char *folder, const char *identity, const char *source, cached_binary binary,
                       hbltile_diag *diag);

#endif
