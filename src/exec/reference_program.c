/* Whole nests and programs on the reference. Every value has memory of its own, and nothing is shared with the
 * executor's plan, so that this can check it. */
#include "exec/reference.h"

#include "exec/buffer.h"
#include "exec/plain_order.h"

#include <assert.h>
#include <stdlib.h>

static bool run_nest(arena *a, const nest *n, void *const *arrays, const void *base, int threads)
{
    const array *result = n->references[0].value->array;
    if (!n->base) {
        buffer_fill(result, arrays[0], reduction_identity(n->reduce), threads);
    } else {
        assert(n->base->array->type == result->type);
        if (base != arrays[0])
            buffer_copy(result, arrays[0], base, threads);
        if (!n->accumulates)
            reference_clear(reference_prepare(a, plain_clearing_nest(a, n), threads), arrays[0]);
    }
    const reference_kernel *k = reference_prepare(a, n, threads);
    void *workspace = buffer_alloc(reference_workspace_bytes(n));
    if (!workspace)
        return false;
    reference_combine(k, arrays, workspace);
    free(workspace);
    return true;
}

static bool run_nest_guarded(arena *a, const nest *n, void *const *arrays, const void *base, int threads)
{
    jmp_buf place;
    jmp_buf *outer = arena_on_exhaustion(&place);
    volatile bool done = false;
    if (setjmp(place) == 0)
        done = run_nest(a, n, arrays, base, threads);
    arena_on_exhaustion(outer);
    return done;
}

bool reference_run_nest(const nest *n, void *const *arrays, const void *base, int threads)
{
    arena a = {0};
    bool done = run_nest_guarded(&a, n, arrays, base, threads > 1 ? threads : 1);
    arena_free(&a);
    return done;
}

typedef struct {
    void *data;
    bool owned;
    int last_use; /* a statement, or their count for an output */
} slot;

static void find_last_uses(const program *p, slot *slots)
{
    for (int s = 0; s < p->body.count; s++) {
        assert(p->body.statements[s].kind == STATEMENT_NEST);
        const nest *n = p->body.statements[s].nest;
        for (int r = 0; r < n->reference_count; r++)
            slots[n->references[r].value->id].last_use = s;
        if (n->base)
            slots[n->base->id].last_use = s;
    }
    for (int o = 0; o < p->output_count; o++)
        slots[p->outputs[o]->id].last_use = p->body.count;
}

static bool allocate(slot *slots, const value *v)
{
    slots[v->id].data = buffer_alloc(buffer_bytes(v->array));
    slots[v->id].owned = true;
    return slots[v->id].data != NULL;
}

static void release_after(slot *held, int statement)
{
    if (held->owned && held->last_use == statement) {
        free(held->data);
        held->owned = false;
    }
}

static bool run_statements(const program *p, slot *slots, const void *const *inputs, int threads)
{
    for (int i = 0; i < p->input_count; i++) {
        const value *v = p->inputs[i].value;
        slots[v->id].data = (void *)inputs[i]; /* it is only read */
        if (inputs[i])
            continue;
        if (!allocate(slots, v))
            return false;
        buffer_fill(v->array, slots[v->id].data, p->inputs[i].initial, threads);
    }
    for (int s = 0; s < p->body.count; s++) {
        const nest *n = p->body.statements[s].nest;
        if (!allocate(slots, n->references[0].value))
            return false;
        void *arrays[NEST_MAX_REFERENCES] = {0};
        for (int r = 0; r < n->reference_count; r++)
            arrays[r] = slots[n->references[r].value->id].data;
        if (!reference_run_nest(n, arrays, n->base ? slots[n->base->id].data : NULL, threads))
            return false;
        for (int r = 0; r < n->reference_count; r++)
            release_after(&slots[n->references[r].value->id], s);
        if (n->base)
            release_after(&slots[n->base->id], s);
    }
    return true;
}

bool reference_run_program(const program *p, const void *const *inputs, void *const *outputs, int threads,
                           hbltile_diag *diag)
{
    threads = threads > 1 ? threads : 1;
    slot *slots = calloc((size_t)p->value_count + 1, sizeof *slots);
    bool done = slots != NULL;
    if (done) {
        find_last_uses(p, slots);
        done = run_statements(p, slots, inputs, threads);
        for (int o = 0; done && o < p->output_count; o++)
            buffer_copy(p->outputs[o]->array, outputs[o], slots[p->outputs[o]->id].data, threads);
        for (int v = 0; v < p->value_count; v++)
            release_after(&slots[v], slots[v].last_use);
        free(slots);
    }
    return done || DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE, "not enough memory to run the program in plain loops");
}
