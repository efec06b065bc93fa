#include "base/diag.h"

#include <stdarg.h>
#include <stdio.h>

void diag_set(hbltile_diag *diag, hbltile_status status, position at, const char *format, ...)
{
    if (!diag)
        return;
    diag->status = status;
    diag->line = at.line;
    diag->column = at.column;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(diag->message, sizeof diag->message, format, arguments);
    va_end(arguments);
}
