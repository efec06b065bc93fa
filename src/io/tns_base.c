#include "io/tns_base.h"

#include "io/text/line.h"

bool tns_bases_add(tns_bases *run, const char *path, tns_base base, hbltile_diag *diag)
{
    if (base.from_zero && base.grounds != TNS_DEFINED)
        run->from_zero = path;
    else if (base.grounds == TNS_ASSUMED)
        run->assumed = path;

    return !run->from_zero || !run->assumed ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                     "the coordinates of %s start at 0, but those of %s could start at 0 or at 1. If they start at 0, "
                     "add --index-base 0; else make '" TNS_BASE_COMMENT " 1' that file's first line",
                     run->from_zero, run->assumed);
}
