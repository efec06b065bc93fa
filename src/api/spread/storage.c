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
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "a spread array is of f32, f64, c64 or c128, not of %s",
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
    return arena_format(a, "array %s%s%s\n", name, spread_shape_text(a, spread_axes(of), of->shape),
                        symmetry_text(a, of));
}

static bool read_symmetry(spread_job *job, array *of, const char *storage)
{
    arena *a = job->arena;
    const char *indices = storage_indices(a, spread_axes(of));
    const char *source = arena_format(a, "array a%s %s\nresult%s = a%s",
                                      spread_shape_text(a, spread_axes(of), of->shape), storage, indices, indices);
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

bool storage_is_number(const char *type)
{
    return strcmp(type, "number") == 0 || strcmp(type, "complex number") == 0;
}

bool storage_read(spread_job *job, array *of, const char *type, const char *storage)
{
    dtype given = array_given_type(of);
    if (type && !spread_axes(of) && storage_is_number(type))
        given = strcmp(type, "number") == 0 ? DTYPE_F64 : DTYPE_C128;
    else if (type && !dtype_from_name(type, &given))
        return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "'%.60s' is not a type of this array", type);
    if (!spread_set_type(job, of, given) || !storage_check_type(of, job->diag))
        return false;
    if (!storage)
        return true;

    const bool sparse = strcmp(storage, "sparse") == 0;
    of->sparse_axes = sparse ? spread_all_axes(of) : 0;
    of->symmetry = NULL;
    if (sparse)
        return spread_axes(of) || DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "a scalar cannot be sparse");
    return !*storage || read_symmetry(job, of, storage);
}

/* Packs a whole array by the symmetry of `wanted`, or unpacks one if that has none. */
static const hbltile_spread *repack(spread_job *job, const hbltile_spread *source, const array *wanted)
{
    arena *a = job->arena;
    const char *indices = storage_indices(a, spread_axes(wanted));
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

/* The source is real and has no symmetry. */
static const hbltile_spread *make_complex(spread_job *job, const hbltile_spread *source)
{
    arena *a = job->arena;
    const array *of = &source->whole;
    const char *indices = storage_indices(a, of->rank);
    const hbltile_spread_program p = {
        .source = arena_format(a, "array result%s %s %s\nresult%s = a%s", spread_shape_text(a, of->rank, of->shape),
                               dtype_name(dtype_complex(of->type)), source->storage, indices, indices)};
    return plans_run_formula(job, p, 1, &source);
}

const hbltile_spread *storage_convert(spread_job *job, const hbltile_spread *source, const array *wanted)
{
    if (source->whole.has_pairs && !wanted->has_pairs) {
        diag_set(job->diag, HBLTILE_INVALID, NOWHERE, "a complex array cannot become a real one; take its real part");
        return NULL;
    }

    const hbltile_spread *s = source;
    const bool becomes_complex = wanted->has_pairs && !s->whole.has_pairs;
    if (becomes_complex || strcmp(symmetry_text(job->arena, &s->whole), symmetry_text(job->arena, wanted)) != 0)
        s = storage_unpacked(job, s);
    if (s && becomes_complex)
        s = make_complex(job, s);
    if (s && (s->whole.type != wanted->type || s->whole.sparse_axes != wanted->sparse_axes))
        s = recast(job, s, wanted->type, wanted->sparse_axes);
    return s && wanted->symmetry && !s->whole.symmetry ? repack(job, s, wanted) : s;
}

static bool has_proper_layout(const hbltile_spread *s)
{
    return s->layout.ranks == (spread_axes(&s->whole) ? s->session->size : 0) &&
           (!s->whole.has_pairs || division_parts(&s->layout, s->stored.rank - 1) == 1);
}

hbltile_spread *storage_settle_output(spread_job *job, hbltile_spread *output)
{
    hbltile_spread *s = output;
    if (s->whole.rank && !has_proper_layout(s)) {
        s = spread_new(job, &output->whole, NULL);
        if (s)
            part_move(&output->part, &s->layout, s->part.data);
    }
    if (s && s->whole.sparse_axes && s->whole.sparse_axes != spread_all_axes(&s->whole))
        s = recast(job, s, s->whole.type, spread_all_axes(&s->whole));
    if (s)
        spread_count_entries(s);
    return s;
}
