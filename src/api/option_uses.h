/* The one list of the options, with the uses in which each has an effect. */
#ifndef API_OPTION_USES_H
#define API_OPTION_USES_H

#include "base/diag.h"

/* The list's own copy of the name, or NULL if there is no such option. */
const char *option_named(const char *name);
/* Of options for code: refuses those that do not go with the device, or with the lack of one. */
bool options_check_device(const hbltile_options *options, hbltile_diag *diag);

#endif
