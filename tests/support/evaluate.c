#include "support/evaluate.h"

#include "base/random.h"
#include "exec/reference/plain_order.h"
#include "exec/reference/reference.h"
#include "loopnest/timeline.h"

#include <criterion/criterion.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

void *support_random_array(arena *a, const array *of, uint64_t seed)
{
    for (const char *c = of->name; *c; c++)
        seed = random_bits(&seed) + (unsigned char)*c;
    void *data = arena_alloc(a, (size_t)buffer_bytes(of), 1);
    for (int64_t at = 0, elements = array_elements(of); at < elements; at++)
        if (!dtype_is_integer(of->type))
            buffer_set(of->type, data, at, 2 * random_unit(&seed) - 1);
        else
            dtype_set_integer(of->type, data, at,
                              random_unit(&seed) < 0.25 ? dtype_least(of->type) : (int64_t)random_bits(&seed));
    return data;
}

void **support_random_inputs(arena *a, const program *p, uint64_t seed)
{
    void **inputs = ARENA_NEW(a, void *, p->input_count);
    for (int i = 0; i < p->input_count; i++)
        inputs[i] = support_random_array(a, p->inputs[i].value->array, seed);
    return inputs;
}

void **support_blank_outputs(arena *a, const program *p)
{
    void **outputs = ARENA_NEW(a, void *, p->output_count);
    for (int o = 0; o < p->output_count; o++) {
        outputs[o] = arena_alloc(a, (size_t)buffer_bytes(p->outputs[o]->array), 1);
        buffer_fill(p->outputs[o]->array, outputs[o], NAN, 1);
    }
    return outputs;
}

void **support_evaluate(arena *a, const program *p, void *const *inputs)
{
    void **outputs = support_blank_outputs(a, p);
    hbltile_diag diag;
    cr_assert(reference_run_program(p, (const void *const *)inputs, outputs, 1, &diag), "%s", diag.message);
    return outputs;
}

int support_input(const program *p, const char *name)
{
    int i = 0;
    while (i < p->input_count && strcmp(p->inputs[i].value->array->name, name) != 0)
        i++;
    cr_assert(i < p->input_count, "no input is named %s", name);
    return i;
}

int support_output(const program *p, const char *name)
{
    int o = 0;
    while (o < p->output_count && strcmp(p->outputs[o]->array->name, name) != 0)
        o++;
    cr_assert(o < p->output_count, "no output is named %s", name);
    return o;
}

/* A sum of n terms of either sign errs by about sqrt(n) roundings of its size; the errors of statements add up. */
double support_tolerance(const program *p)
{
    const double roundings_per_term = 16;
    double epsilon = DBL_EPSILON, roundings = 0;
    for (int v = 0; v < p->value_count; v++)
        if (p->values[v]->array->type == DTYPE_F32)
            epsilon = FLT_EPSILON;
    arena a = {0};
    const timeline t = timeline_of(&a, p);
    for (const event *e = t.events; e < t.events + t.count; e++) {
        const nest *n = event_nest(e);
        loop_set separating = n ? plain_separating_loops(n) : 0;
        double terms = 1;
        for (int l = 0; n && l < n->loop_count; l++)
            terms *= separating & LOOP_BIT(l) ? 1 : (double)n->loops[l].extent;
        roundings += roundings_per_term * (1 + sqrt(terms)) * (double)e->repeats;
    }
    arena_free(&a);
    return epsilon * roundings;
}

int64_t support_first_difference(const array *of, const void *got, const void *wanted, double tolerance)
{
    tolerance = dtype_is_integer(of->type) ? 0 : tolerance;
    int64_t elements = array_elements(of);
    double scale = 1;
    for (int64_t at = 0; at < elements; at++)
        if (isfinite(buffer_get(of->type, wanted, at)))
            scale = fmax(scale, fabs(buffer_get(of->type, wanted, at)));
    for (int64_t at = 0; at < elements; at++) {
        double x = buffer_get(of->type, got, at), y = buffer_get(of->type, wanted, at);
        if (!(x == y || (isnan(x) && isnan(y)) || fabs(x - y) <= tolerance * scale))
            return at;
    }
    return -1;
}

void support_assert_outputs(const program *p, void *const *got, void *const *wanted, const char *what)
{
    for (int o = 0; o < p->output_count; o++) {
        const array *of = p->outputs[o]->array;
        int64_t at = support_first_difference(of, got[o], wanted[o], support_tolerance(p));
        if (at >= 0)
            cr_assert_fail("element %" PRId64 " of %s is %.17g, not %.17g, in: %s", at, of->name,
                           buffer_get(of->type, got[o], at), buffer_get(of->type, wanted[o], at), what);
    }
}
