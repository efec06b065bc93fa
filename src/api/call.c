#include "api/call.h"

#include "base/stack.h"
#include "base/stop.h"
#include "io/unfinished.h"
#include "report/json.h"

#include <locale.h>
#include <omp.h>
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

int hbltile_max_threads(void)
{
    return omp_get_max_threads();
}

void hbltile_set_max_threads(int count)
{
    if (count > 0)
        omp_set_num_threads(count);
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

typedef struct {
    api_job *job;
    void *context;
    hbltile_diag *diag; /* or NULL */
    hbltile_status status;
} request;

/* Apart from serve, because the locals of the function that calls setjmp do not survive the jump. */
static hbltile_status run_guarded(jmp_buf *place, const request *r, arena *scratch, hbltile_diag *diag)
{
    if (setjmp(*place))
        return api_no_memory(diag);
    return r->job(scratch, r->context, diag) ? HBLTILE_OK : diag->status;
}

static void serve(void *context)
{
    request *r = context;
    arena scratch = {0};
    hbltile_diag failure = {.status = HBLTILE_INVALID};
    jmp_buf place;
    jmp_buf *outer = arena_on_exhaustion(&place);
    /* A host's decimal comma must not reach generated C. glibc hands out this locale without allocating. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), hosts = uselocale(plain);

    r->status = run_guarded(&place, r, &scratch, &failure);

    uselocale(hosts);
    freelocale(plain);
    arena_on_exhaustion(outer);
    arena_free(&scratch);
    if (r->diag && r->status != HBLTILE_OK)
        *r->diag = failure;
}

hbltile_status api_call(api_job *job, void *context, hbltile_diag *diag)
{
    request r = {job, context, diag, HBLTILE_OK};
    return stack_call(serve, &r) ? r.status : api_no_memory(diag);
}

typedef struct {
    api_json_job *job;
    void *context;
    json_t *root;
    char *json;
} json_request;

static bool write_json(arena *scratch, void *context, hbltile_diag *diag)
{
    json_request *r = context;
    r->root = json_object();
    if (!r->root)
        arena_exhausted();
    if (!r->job(scratch, r->context, r->root, diag))
        return false;
    report_print(&r->json, r->root);
    return true;
}

hbltile_status api_call_for_json(char **json, api_json_job *job, void *context, hbltile_diag *diag)
{
    json_request r = {.job = job, .context = context};
    const hbltile_status status = api_call(write_json, &r, diag);
    json_decref(r.root);
    if (status != HBLTILE_OK)
        free(r.json);
    *json = status == HBLTILE_OK ? r.json : NULL;
    return status;
}
