/* Numbers as users type them in options. `option` is the name that messages use, such as "--cache". */
#ifndef API_QUANTITY_H
#define API_QUANTITY_H

#include "lang/parse.h"
#include "report/settings.h"

/* "32KiB", "4096words", "32K,1M", "16KiB..4MiB". */
bool quantity_capacities(arena *a, const char *option, const char *text, capacity_list *list, hbltile_diag *diag);
/* "2/3,1,0.5", each from 0 to 1. */
bool quantity_weights(arena *a, const char *option, const char *text, weight_list *list, hbltile_diag *diag);
/* One capacity, not in words. 0 gives one byte, which holds as little, since a limit of 0 stands for none. */
bool quantity_bytes(const char *option, const char *text, int64_t *bytes, hbltile_diag *diag);
/* "a100", "h100,cores=114,l2=40MiB" or "shared=32KiB". */
bool quantity_gpu(arena *a, const char *option, const char *text, const gpu **described, hbltile_diag *diag);
bool quantity_integer(const char *option, const char *text, int least, int most, int *number, hbltile_diag *diag);
/* "256", "1e6" or "-0.5". Leaves the binding's name as it is. */
bool quantity_size(const char *text, size_binding *size, hbltile_diag *diag);

#endif
