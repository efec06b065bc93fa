#include "support/evaluate.h"

#include "lang/parse.h"
#include "support/passes.h"

#include <criterion/criterion.h>
#include <string.h>

program *support_parse(arena *a, const char *source, dtype type)
{
    hbltile_diag diag;
    program *p = loopnest_parse(a, source, strlen(source), &(bindings){.default_type = type}, &diag);
    cr_assert(p, "%d:%d: %s, in: %s", diag.line, diag.column, diag.message, source);
    support_verified(p, source);
    return p;
}
