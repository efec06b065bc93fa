#include "decompose/tucker/dense_projections.h"

#include "base/pages.h"
#include "base/text.h"
#include "decompose/dense_tree.h"
#include "lang/parse.h"

#include <stdlib.h>
#include <string.h>

/* Multiplies the source by the factors of its modes that the target lacks. A range has the modes that are still whole.
 */
typedef struct {
    mode_range source, target;
    int parent; /* the step that makes the source; -1 for the tensor */
    executor *executor;
    const program *program;
    double *result;
} projection_step;

struct dense_projections {
    int step_count;
    projection_step *steps;
    double **factors; /* without padding */
};

typedef uint32_t mode_set;

static mode_set set_of(mode_range modes)
{
    return ((mode_set)1 << modes.end) - ((mode_set)1 << modes.first);
}

static bool is_leaf(const projection_step *step)
{
    return step->target.end == step->target.first + 1;
}

static int64_t elements_of(const cp *d, mode_set whole)
{
    int64_t elements = 1;
    for (int mode = 0; mode < d->order; mode++)
        elements = saturating_mul(elements, whole >> mode & 1 ? d->factors[mode].count : cp_rank_of(d, mode));
    return elements;
}

static int add_step(cp *d, dense_projections *p, int parent, mode_range source, mode_range target)
{
    *ARENA_PUSH(&d->arena, p->steps, p->step_count) = (projection_step){source, target, .parent = parent};
    return p->step_count - 1;
}

static void add_halves(cp *d, dense_projections *p, int parent, mode_range modes)
{
    if (modes.end - modes.first == 1)
        return;
    const int cut = (modes.first + modes.end) / 2;
    const mode_range halves[] = {{modes.first, cut}, {cut, modes.end}};
    for (int half = 0; half < 2; half++)
        add_halves(d, p, add_step(d, p, parent, modes, halves[half]), halves[half]);
}

/* Such as "T1[i0,a1,i2]": a whole mode has the index i, and one that has been multiplied a. The axes are in the order
 * of the tensor's memory, unless `first` is a mode; that then leads the others. */
static const char *access(cp *d, const char *name, mode_set whole, int first)
{
    text t = {.arena = &d->scratch};
    text_add(&t, "%s[", name);
    if (first >= 0)
        text_add(&t, "i%d", first);
    for (int place = 0; place < d->order; place++) {
        const int mode = first < 0 ? dense_tree_mode_at(d, place) : place;
        if (mode != first)
            text_add(&t, "%s%c%d", place || first >= 0 ? "," : "", whole >> mode & 1 ? 'i' : 'a', mode);
    }
    text_add(&t, "]");
    return text_string(&t);
}

static int mode_that_shrinks_most(const cp *d, mode_set modes)
{
    int best = __builtin_ctz(modes);
    for (int mode = best; mode < d->order; mode++)
        if (modes >> mode & 1 &&
            d->factors[mode].count * cp_rank_of(d, best) > d->factors[best].count * cp_rank_of(d, mode))
            best = mode;
    return best;
}

/* One factor at a time, so that a float32 tensor is read as it is:
 *     T0[a0,i1,i2] = X[i0,i1,i2] * U0[i0,a0]; Y[i2,a0,a1] = T0[a0,i1,i2] * U1[i1,a1] */
static const char *source_of(cp *d, const projection_step *step)
{
    text t = {.arena = &d->arena};
    mode_set whole = set_of(step->source);
    const mode_set kept = set_of(step->target);
    for (int mode = 0; mode < d->order; mode++) {
        if (whole >> mode & 1)
            text_add(&t, "size i%d = %lld; ", mode, (long long)d->factors[mode].count);
        if (!(kept >> mode & 1))
            text_add(&t, "size a%d = %d; ", mode, cp_rank_of(d, mode));
    }

    const char *read = access(d, "X", whole, -1);
    const char *result = access(d, "Y", kept, is_leaf(step) ? step->target.first : -1);
    if (step->parent < 0)
        text_add(&t, "array %s %s; ", read, dtype_name(d->dense->type));
    while (whole != kept) {
        const int mode = mode_that_shrinks_most(d, whole & ~kept);
        whole &= ~((mode_set)1 << mode);
        const char *made = whole == kept ? result : access(d, arena_format(&d->scratch, "T%d", mode), whole, -1);
        text_add(&t, "%s = %s * U%d[i%d,a%d]; ", made, read, mode, mode, mode);
        read = made;
    }
    text_add(&t, "output Y");
    return text_string(&t);
}

static bool compile_step(cp *d, projection_step *step, hbltile_diag *diag)
{
    const char *source = source_of(d, step);
    arena_free(&d->scratch);
    const int64_t points = saturating_mul(elements_of(d, set_of(step->source)), d->settings.rank);
    step->program = loopnest_parse(&d->arena, source, strlen(source), NULL, diag);
    step->executor = step->program ? dense_tree_compile(d, step->program, points, diag) : NULL;
    return step->executor;
}

dense_projections *dense_projections_new(arena *a)
{
    return ARENA_NEW(a, dense_projections, 1);
}

bool dense_projections_make(cp *d, dense_projections *p, double *matrix, hbltile_diag *diag)
{
    const mode_range all = {0, d->order};
    p->factors = ARENA_NEW(&d->arena, double *, d->order);
    for (int mode = 0; mode < d->order; mode++)
        p->factors[mode] = PAGES_NEW(&d->arena, double, d->factors[mode].count *cp_rank_of(d, mode));
    if (elements_of(d, set_of(all))) /* else the matrix stays 0 on this rank */
        add_halves(d, p, -1, all);

    for (projection_step *step = p->steps; step != p->steps + p->step_count; step++) {
        if (!compile_step(d, step, diag))
            return false;
        step->result = is_leaf(step) ? matrix : PAGES_NEW(&d->arena, double, elements_of(d, set_of(step->target)));
    }
    return true;
}

static const void *input_named(const cp *d, const dense_projections *p, const projection_step *step, const char *name)
{
    if (*name == 'X')
        return step->parent < 0 ? d->dense->data : p->steps[step->parent].result;

    const int mode = (int)strtol(name + 1, NULL, 10), rank = cp_rank_of(d, mode);
    for (int64_t at = 0; at < d->factors[mode].count; at++)
        memcpy(p->factors[mode] + at * rank, d->factors[mode].rows + at * d->width, (size_t)rank * sizeof(double));
    return p->factors[mode];
}

bool dense_projections_run(const cp *d, const dense_projections *p, int mode, hbltile_diag *diag)
{
    for (const projection_step *step = p->steps; step != p->steps + p->step_count; step++) {
        if (step->target.first != mode)
            continue;
        const void *inputs[ARRAY_MAX_RANK];
        for (int i = 0; i < step->program->input_count; i++)
            inputs[i] = input_named(d, p, step, step->program->inputs[i].value->array->name);
        void *result = step->result;
        if (!executor_run(step->executor, inputs, &result, diag))
            return false;
    }
    return true;
}

void dense_projections_free(dense_projections *p)
{
    for (int s = 0; p && s < p->step_count; s++)
        executor_free(p->steps[s].executor);
}
