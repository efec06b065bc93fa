#include "exec/device/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

void driver_find(void *library, const char *name, void *place, const char **missing)
{
    void *function = dlsym(library, name);
    memcpy(place, (const void *)&function, sizeof function);
    if (!function)
        *missing = name;
}

bool driver_refuse_number(const device *d, int count, hbltile_diag *diag)
{
    if (!count)
        return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "%s finds no device on this machine", d->driver->name);
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "there is no device %s:%d; %s finds %d, numbered from 0",
                     device_kind_name(d->kind), d->number, d->driver->name, count);
}

bool driver_fail(const device *d, int code, const char *action, hbltile_diag *diag)
{
    if (d->driver->lacks_memory(code))
        return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE, "the device %s:%d has too little free memory to %s",
                         device_kind_name(d->kind), d->number, action);
    const char *name = d->driver->error_name(code);
    return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "%s failed to %s: error %d%s%s", d->driver->name, action, code,
                     name ? ", " : "", name ? name : "");
}

bool driver_refuse_source(const device *d, int code, const char *log, hbltile_diag *diag)
{
    return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "%s cannot compile a kernel for %s (error %d): %.700s",
                     d->driver->name, d->description.name, code, log ? log : "");
}
