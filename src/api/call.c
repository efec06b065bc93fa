#include "api/call.h"

#include "base/stop.h"
#include "io/unfinished.h"

#include <locale.h>
#include <stdlib.h>

const char *hbltile_version(void)
{
    return PROJECT_VERSION;
}

void hbltile_free(void *memory)
{
    free(memory);
}

void hbltile_stop_on(const volatile int *flag)
{
    stop_watch(flag);
}

int hbltile_abandon(void)
{
    return unfinished_abandon();
}

hbltile_status api_no_memory(hbltile_diag *diag)
{
    diag_set(diag, HBLTILE_NO_MEMORY, NOWHERE, "out of memory");
    return HBLTILE_NO_MEMORY;
}

/* Apart from api_call, because the locals of the function that calls setjmp do not survive the jump. */
static hbltile_status run_guarded(jmp_buf *place, api_job *job, arena *scratch, void *context, hbltile_diag *diag)
{
    if (setjmp(*place))
        return api_no_memory(diag);
    return job(scratch, context, diag) ? HBLTILE_OK : diag->status;
}

hbltile_status api_call(api_job *job, void *context, hbltile_diag *diag)
{
    arena scratch = {0};
    hbltile_diag failure = {.status = HBLTILE_INVALID};
    jmp_buf place;
    jmp_buf *outer = arena_on_exhaustion(&place);
    /* A host's decimal comma must not reach generated C. glibc hands out this locale without allocating. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), hosts = uselocale(plain);
    hbltile_status status = run_guarded(&place, job, &scratch, context, &failure);
    uselocale(hosts);
    freelocale(plain);
    arena_on_exhaustion(outer);
    arena_free(&scratch);
    if (diag && status != HBLTILE_OK)
        *diag = failure;
    return status;
}
