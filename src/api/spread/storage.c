#include "api/spread/storage.h"

#include "api/spread/plans.h"
#include "base/text.h"
#include "exec/buffer.h"
#include "exec/sparse/data.h"
#include "lang/parse.h"
#include "loopnest/support.h"
#include "loopnest/symmetry.h"

#include <math.h>
#include <string.h>

bool storage_check_type(const array *of, hbltile_diag *diag)
{
    return of->type == DTYPE_F32 || of->type == DTYPE_F64 ||
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "a spread array is of f32 or f64, not of %s",
                     dtype_name(of->type));
}

const char *storage_indices(arena *a, int rank)
{
    text t = {.arena = a};
    for (int axis = 0; axis < rank; axis++)
        text_add(&t, "%ci%d%s", axis ? ',' : '[', axis, axis == rank - 1 ? "]" : "");
    return text_string(&t);
}

static const char *symmetry_text(arena *a, const array *of)
{
    return of->symmetry ? symmetry_print(a, of->symmetry) : "";
}

const char *storage_declaration(arena *a, const char *name, const array *of)
{
    return arena_format(a, "array %s%s%s\n", name, spread_shape_text(a, of->rank, of->shape), symmetry_text(a, of));
}

static bool read_symmetry(spread_job *job, array *of, const char *storage)
{
    arena *a = job->arena;
    const char *indices = storage_indices(a, of->rank);
    const char *source = arena_format(a, "array a%s %s\nresult%s = a%s", spread_shape_text(a, of->rank, of->shape),
                                      storage, indices, indices);
    const bool plain = !storage[strspn(storage, "antisymmetric(), 0123456789")];
    const program *p = plain ? loopnest_parse(a, source, strlen(source), &(bindings){0}, job->diag) : NULL;
    job->diag->line = job->diag->column = 0;
    if (plain && !p)
        return false;
    of->symmetry = p ? p->inputs[0].value->array->symmetry : NULL;
    return of->symmetry ||
           DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE,
                     "'%.100s' is no storage: an array is sparse, or has symmetries, but not both", storage);
}

bool storage_read(spread_job *job, array *of, const char *type, const char *storage)
{
    if (type && !dtype_from_name(!of->rank && strcmp(type, "number") == 0 ? "f64" : type, &of->type))
        return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "'%.60s' is not a type of this array", type);
    if (!storage_check_type(of, job->diag))
        return false;
    if (!storage)
        return true;

    const bool sparse = strcmp(storage, "sparse") == 0;
    of->sparse_axes = sparse ? array_all_axes(of) : 0;
    of->symmetry = NULL;
    if (sparse)
        return of->rank || DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "a scalar cannot be sparse");
    return !*storage || read_symmetry(job, of, storage);
}

/* Packs a whole array by the symmetry of `wanted`, or unpacks one if that has none. */
static const hbltile_spread *repack(spread_job *job, const hbltile_spread *source, const array *wanted)
{
    arena *a = job->arena;
    const char *indices = storage_indices(a, wanted->rank);
    const hbltile_spread_program p = {
        .source = arena_format(a, "%s%sresult%s = a%s",
                               storage_declaration(a, "a", wanted->symmetry ? wanted : &source->whole),
                               storage_declaration(a, "result", wanted), indices, indices),
        .tests_symmetry = wanted->symmetry != NULL};
    return plans_run_formula(job, p, 1, &source);
}

const hbltile_spread *storage_unpacked(spread_job *job, const hbltile_spread *source)
{
    array whole = source->whole;
    whole.symmetry = NULL;
    return source->whole.symmetry ? repack(job, source, &whole) : source;
}

static bool check_range(spread_job *job, dtype type, const double *numbers, int64_t count)
{
    for (int64_t k = 0; type == DTYPE_F32 && k < count; k++)
        if (isinf((float)numbers[k]) && isfinite(numbers[k]))
            return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "%g is too large for f32", numbers[k]);
    return true;
}

static bool copy_part(spread_job *job, const hbltile_spread *to, const hbltile_spread *from)
{
    const array *own = part_array(job->arena, &from->part);
    const dtype type = to->whole.type;
    if (type == own->type && to->whole.sparse_axes == own->sparse_axes) {
        buffer_copy(own, to->part.data, from->part.data, to->part.post->threads);
        return true;
    }
    if (to->whole.sparse_axes || own->sparse_axes) {
        arena scratch = {0};
        const coo entries = part_entries(&scratch, &from->part);
        part_store_entries(&to->part, &entries);
        const bool fits = check_range(job, type, entries.values, entries.count);
        arena_free(&scratch);
        return fits;
    }

    const int64_t count = array_elements(own);
    for (int64_t k = 0; k < count; k++)
        buffer_set(type, to->part.data, k, buffer_get(own->type, from->part.data, k));
    return check_range(job, type, from->part.data, count);
}

/* Each rank converts its own part. */
static hbltile_spread *recast(spread_job *job, const hbltile_spread *source, dtype type, uint32_t sparse_axes)
{
    array whole = source->whole;
    whole.type = type;
    whole.sparse_axes = sparse_axes;
    hbltile_spread *s = spread_new(job, &whole, &source->layout);
    if (!s || !comm_agree(job->comm, copy_part(job, s, source), job->diag))
        return NULL;
    spread_count_entries(s);
    return s;
}

hbltile_spread *storage_copy(spread_job *job, const hbltile_spread *source)
{
    return recast(job, source, source->whole.type, source->whole.sparse_axes);
}

const hbltile_spread *storage_convert(spread_job *job, const hbltile_spread *source, const array *wanted)
{
    const hbltile_spread *s = source;
    if (strcmp(symmetry_text(job->arena, &s->whole), symmetry_text(job->arena, wanted)) != 0)
        s = storage_unpacked(job, s);
    if (s && (s->whole.type != wanted->type || s->whole.sparse_axes != wanted->sparse_axes))
        s = recast(job, s, wanted->type, wanted->sparse_axes);
    return s && wanted->symmetry && !s->whole.symmetry ? repack(job, s, wanted) : s;
}

hbltile_spread *storage_settle_output(spread_job *job, hbltile_spread *output)
{
    hbltile_spread *s = output;
    if (s->whole.sparse_axes && s->whole.sparse_axes != array_all_axes(&s->whole))
        s = recast(job, s, s->whole.type, array_all_axes(&s->whole));
    if (s && s->whole.rank && s->layout.ranks != job->comm->size) {
        const hbltile_spread *everywhere = s;
        s = spread_new(job, &everywhere->whole, NULL);
        if (s)
            part_move(&everywhere->part, &s->layout, s->part.data);
    }
    if (s)
        spread_count_entries(s);
    return s;
}
