#include "exec/sparse/filling.h"

#include "loopnest/support.h"
#include "loopnest/timeline.h"

#include <math.h>
#include <string.h>

static const double MAX_FILLED_ELEMENTS = 0x1p27;

typedef struct {
    const array *sparse;
    const nest *nest;
    double elements;
} filling;

static double elements_of(const array *of)
{
    return array_extent_of(of, array_all_axes(of));
}

static double largest_dense_given(const program *p)
{
    double largest = 0;
    for (int id = 0; id < p->value_count; id++)
        if (p->values[id]->array->keeps_storage && !p->values[id]->array->sparse_axes)
            largest = fmax(largest, elements_of(p->values[id]->array));
    for (int i = 0; i < p->input_count; i++)
        if (!p->inputs[i].value->array->sparse_axes)
            largest = fmax(largest, elements_of(p->inputs[i].value->array));
    return largest;
}

/* The nest may visit points where the read has no entry, or put its entries among the elements of a dense result. */
static double elements_filled(const nest *n, const support *domain, const reference *read)
{
    const reference *left = &n->references[0];
    const loop_set loops = reference_sparse_loops(read);
    if (support_misses(domain, read))
        return loops_extent(reference_loops(read), n);
    const bool spreads = loops && !left->value->array->sparse_axes && !(domain->loops & ~reference_loops(left));
    return spreads ? elements_of(left->value->array) : 0;
}

bool filling_check(arena *a, const program *p, const char **notice, hbltile_diag *diag)
{
    const timeline t = timeline_of(a, p);
    filling worst = {.elements = largest_dense_given(p)};
    for (const event *e = t.events; e != t.events + t.count; e++) {
        const nest *n = event_nest(e);
        if (!n || !nest_is_sparse(n))
            continue;
        const support *domain = support_of_nest(a, n).domain;
        for (const reference *read = n->references + 1; read < n->references + n->reference_count; read++)
            if (elements_filled(n, domain, read) > worst.elements)
                worst = (filling){read->value->array, n, elements_filled(n, domain, read)};
    }
    *notice = NULL;
    if (!worst.nest)
        return true;
    const array *result = worst.nest->references[0].value->array;
    if (worst.elements > MAX_FILLED_ELEMENTS && !worst.nest->base && elements_of(result) == worst.elements &&
        !result->sparse_axes && support_of_nest(a, worst.nest).domain && strcmp(result->name, worst.sparse->name) != 0)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, worst.nest->at,
                         "this would spread the sparse array '%.40s' over the dense '%.40s', of %.3g elements; declare "
                         "that with `array`, and with `sparse` unless it is meant to be dense",
                         worst.sparse->name, result->name, worst.elements);
    if (worst.elements > MAX_FILLED_ELEMENTS)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, worst.nest->at,
                         "this would make the sparse array '%.40s' dense, with %.3g elements; limit it with `where "
                         "stored(...)`, or copy '%.40s' to an array that is declared without `sparse`",
                         worst.sparse->name, worst.elements, worst.sparse->name);
    *notice = arena_format(a, "line %d makes the sparse array '%s' dense, with %.0f elements", worst.nest->at.line,
                           worst.sparse->name, worst.elements);
    return true;
}
