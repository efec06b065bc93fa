#include "exec/sparse/twin.h"

#include "base/random.h"
#include "base/text.h"

#include <criterion/criterion.h>
#include <hbltile.h>
#include <math.h>
#include <string.h>

enum { MAX_ARRAYS = 32, MAX_AXES = 8, ROUNDS = 3 };

typedef struct {
    const twin_case *of;
    arena *arena;
    const char *source;
    hbltile_options *options;
    hbltile_program *program;
    hbltile_kernel *kernel;
    void *inputs[MAX_ARRAYS], *outputs[MAX_ARRAYS];
} side;

static void expect_success(const side *s, hbltile_status status, const hbltile_diag *diag)
{
    cr_assert_eq(status, HBLTILE_OK, "%s\n%s", diag->message, s->source);
}

static const char *twin_text(arena *a, const char *source)
{
    static const char condition[] = " where stored(";
    text dense = {.arena = a};
    while (*source)
        if (strncmp(source, " sparse(", strlen(" sparse(")) == 0) {
            source = strchr(source, ')') + 1;
        } else if (strncmp(source, condition, strlen(condition)) == 0) {
            source += strlen(condition);
            text_add(&dense, " * P%.*s", (int)strcspn(source, ")"), source);
            source = strchr(source, ')') + 1;
        } else {
            text_add(&dense, "%c", *source++);
        }
    return text_string(&dense);
}

static void *new_data(const side *s, const hbltile_array *of)
{
    hbltile_sparse *entries = NULL;
    hbltile_diag diag;
    if (!of->sparse)
        return ARENA_NEW(s->arena, char, of->bytes);
    expect_success(s, hbltile_sparse_new(&entries, of, &diag), &diag);
    return entries;
}

static side open_side(arena *a, const twin_case *c, const char *source, bool optimizes, bool compiles)
{
    side s = {.of = c, .arena = a, .source = source};
    hbltile_diag diag;
    cr_assert(!hbltile_options_new(&s.options, NULL) &&
              !hbltile_options_set(s.options, "no-optimize", optimizes ? "false" : "true", NULL) &&
              !hbltile_options_set(s.options, "compile", compiles ? "always" : "never", NULL) &&
              !hbltile_options_set(s.options, "dtype", c->narrow ? "f32" : "f64", NULL) &&
              !hbltile_options_set(s.options, "threads", arena_format(a, "%d", c->threads ? c->threads : 1), NULL));
    expect_success(&s, hbltile_program_parse(&s.program, source, strlen(source), s.options, &diag), &diag);
    expect_success(&s, hbltile_kernel_compile(&s.kernel, s.program, s.options, &diag), &diag);
    const char *notice = hbltile_kernel_notice(s.kernel);
    cr_assert(!notice || !strstr(notice, "plain loops"), "%s\n%s", notice, source);
    for (int k = 0; hbltile_program_input(s.program, k); k++)
        s.inputs[k] = new_data(&s, hbltile_program_input(s.program, k));
    for (int k = 0; hbltile_program_output(s.program, k); k++)
        s.outputs[k] = new_data(&s, hbltile_program_output(s.program, k));
    return s;
}

static void close_side(const side *s)
{
    for (int k = 0; hbltile_program_input(s->program, k); k++)
        hbltile_sparse_free(hbltile_program_input(s->program, k)->sparse ? s->inputs[k] : NULL);
    for (int k = 0; hbltile_program_output(s->program, k); k++)
        hbltile_sparse_free(hbltile_program_output(s->program, k)->sparse ? s->outputs[k] : NULL);
    hbltile_kernel_free(s->kernel);
    hbltile_program_free(s->program);
    hbltile_options_free(s->options);
}

static int64_t elements_of(const hbltile_array *of)
{
    int64_t elements = 1;
    for (int axis = 0; axis < of->rank; axis++)
        elements *= of->shape[axis];
    return elements;
}

static double draw(uint64_t seed, const char *name, int64_t at)
{
    for (; *name; name++)
        seed = random_bits(&seed) + (unsigned char)*name;
    random_skip(&seed, (uint64_t)at);
    return random_unit(&seed);
}

/* The arrays from X to Z, and S, are the sparse ones. The first elements are crowded, so that some rows are long. */
static bool is_stored(const twin_case *c, const char *name, int64_t at, int64_t elements, int round)
{
    const double density = at < elements / 8 ? 4 * c->density : c->density;
    return !strchr("SXYZ", *name) || draw(c->seed + 100 + (round == ROUNDS - 1), name, at) < density;
}

static void fill_input(const side *s, const hbltile_array *of, void *data, int round)
{
    const twin_case *c = s->of;
    const bool is_mask = *of->name == 'P';
    const int64_t elements = elements_of(of);
    int64_t count = 0, *coordinates[MAX_AXES] = {0};
    double *values = ARENA_NEW(s->arena, double, elements);
    for (int axis = 0; axis < of->rank; axis++)
        coordinates[axis] = ARENA_NEW(s->arena, int64_t, elements);
    for (int64_t at = 0; at < elements; at++) {
        const bool stored = is_stored(c, of->name + is_mask, at, elements, round);
        const double x = !stored ? 0 : is_mask ? 1 : 0.25 + draw(c->seed + (uint64_t)round, of->name, at);
        if (!of->sparse && c->narrow)
            ((float *)data)[at] = (float)x;
        else if (!of->sparse)
            ((double *)data)[at] = x;
        for (int64_t axis = 0, stride = elements; axis < of->rank; axis++)
            coordinates[axis][count] = at / (stride /= of->shape[axis]) % of->shape[axis];
        values[count] = x;
        count += stored;
    }
    cr_assert(!of->sparse || !hbltile_sparse_set(data, count, (const int64_t *const *)coordinates, values, NULL));
}

static void run_side(const side *s, int round)
{
    hbltile_diag diag;
    for (int k = 0; hbltile_program_input(s->program, k); k++)
        fill_input(s, hbltile_program_input(s->program, k), s->inputs[k], round);
    expect_success(s, hbltile_kernel_run(s->kernel, (const void *const *)s->inputs, s->outputs, &diag), &diag);
}

static const double *dense_output(const side *s, int k)
{
    const hbltile_array *of = hbltile_program_output(s->program, k);
    double *whole = ARENA_NEW(s->arena, double, elements_of(of));
    for (int64_t at = 0; !of->sparse && at < elements_of(of); at++)
        whole[at] = s->of->narrow ? ((const float *)s->outputs[k])[at] : ((const double *)s->outputs[k])[at];
    if (!of->sparse)
        return whole;
    const int64_t count = hbltile_sparse_count(s->outputs[k]);
    int64_t *coordinates[MAX_AXES], last = -1;
    double *values = ARENA_NEW(s->arena, double, count);
    for (int axis = 0; axis < of->rank; axis++)
        coordinates[axis] = ARENA_NEW(s->arena, int64_t, count);
    cr_assert(!hbltile_sparse_get(s->outputs[k], coordinates, values, NULL));
    for (int64_t e = 0; e < count; e++) {
        int64_t at = 0;
        for (int axis = 0; axis < of->rank; axis++)
            at = at * of->shape[axis] + coordinates[axis][e];
        if (at <= last)
            cr_assert_fail("the entries of %s are not in order\n%s", of->name, s->source);
        whole[last = at] = values[e];
    }
    return whole;
}

static void compare_outputs(const side *s, const side *twin, int round)
{
    for (int k = 0; hbltile_program_output(s->program, k); k++) {
        const hbltile_array *of = hbltile_program_output(s->program, k);
        const double *got = dense_output(s, k), *wanted = dense_output(twin, k);
        double scale = 1;
        for (int64_t at = 0; at < elements_of(of); at++)
            scale = isfinite(wanted[at]) ? fmax(scale, fabs(wanted[at])) : scale;
        for (int64_t at = 0; at < elements_of(of); at++)
            if (got[at] != wanted[at] && !(fabs(got[at] - wanted[at]) <= (s->of->narrow ? 1e-4 : 1e-11) * scale))
                cr_assert_fail("seed %d, round %d: element %d of %s is %g, not %g\n%s", (int)s->of->seed, round,
                               (int)at, of->name, got[at], wanted[at], s->source);
    }
}

void twin_compare(const twin_case *c)
{
    arena a = {0};
    const char *source = arena_format(&a, "%s\n%s", c->declarations, c->statements);
    const char *dense = twin_text(&a, arena_format(&a, "%s\n%s", c->declarations, c->twin ? c->twin : c->statements));
    const side twin = open_side(&a, c, dense, false, false);
    const side sides[] = {open_side(&a, c, source, false, false), open_side(&a, c, source, true, c->compiled)};
    hbltile_diag diag;
    for (int round = 0; round < ROUNDS; round++) {
        run_side(&twin, round);
        for (int k = 0; k < 2; k++) {
            run_side(&sides[k], round);
            compare_outputs(&sides[k], &twin, round);
        }
    }
    const side *fast = &sides[1];
    expect_success(
        fast,
        hbltile_check(NULL, fast->program, (const void *const *)fast->inputs, fast->outputs, fast->options, &diag),
        &diag);
    close_side(&twin);
    close_side(&sides[0]);
    close_side(fast);
    arena_free(&a);
}
