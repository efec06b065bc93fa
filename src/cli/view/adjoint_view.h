/* What `show` says of derivatives through blocks, as comments of the language. */
#ifndef CLI_ADJOINT_VIEW_H
#define CLI_ADJOINT_VIEW_H

#include <jansson.h>

void adjoint_view_print(const json_t *answer);

#endif
