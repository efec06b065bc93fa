#include "exec/device/operands.h"

#include "exec/buffer.h"
#include "exec/mirror.h"

#include <stdlib.h>
#include <string.h>

typedef enum { IN_PLACE, MISALIGNED, ON_HOST } operand_place;

typedef struct operand {
    const array *array;
    int64_t bytes; /* 0 for an input that no step reads */
    bool is_constant, is_sent;
    operand_place place; /* in this run */
    void *room;          /* on the device, from the first time that it was not in place */
} operand;

device_operands device_operands_make(device_queue *q, const program_plan *plan, const bool *is_constant)
{
    const program *p = plan->program;
    const device_operands o = {q,
                               p,
                               ARENA_NEW(q->arena, operand, p->input_count + p->output_count),
                               ARENA_NEW(q->arena, const void *, p->input_count),
                               ARENA_NEW(q->arena, void *, p->output_count),
                               false};
    for (int i = 0; i < p->input_count; i++)
        o.all[i] = (operand){p->inputs[i].value->array, .is_constant = is_constant && is_constant[i]};
    for (int k = 0; k < p->output_count; k++)
        o.all[p->input_count + k] = (operand){p->outputs[k]->array, .bytes = buffer_bytes(p->outputs[k]->array)};

    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        for (const int *b = step->buffers; b < step->buffers + step->buffer_count; b++)
            if (plan->buffers[*b].kind == BUFFER_INPUT)
                o.all[plan->buffers[*b].place].bytes = buffer_bytes(plan->buffers[*b].array);
    return o;
}

/* Finds where the data lie, and gives the operand room if kernels cannot take them there. */
static bool place(device_queue *q, operand *own, const void *data, hbltile_diag *diag)
{
    const device *d = q->device;
    const int number = d->driver->locate ? d->driver->locate(d, data) : ON_THE_HOST;
    if (number != ON_THE_HOST && number != d->number)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "'%s' is on the device %s:%d, but the program runs on %s:%d",
                         own->array->name, device_kind_name(d->kind), number, device_kind_name(d->kind), d->number);

    const int alignment = own->bytes < BUFFER_ALIGNMENT ? dtype_bytes(own->array->type) : GPU_VECTOR_BYTES;
    own->place = number == ON_THE_HOST ? ON_HOST : (uintptr_t)data % (uintptr_t)alignment ? MISALIGNED : IN_PLACE;
    if (own->place != IN_PLACE && !own->room)
        own->room = device_allocate(q, own->bytes, arena_format(q->arena, "'%s'", own->array->name));
    return device_queue_check(q, diag);
}

/* Says whether the copy may still be reading the caller's memory, as it is if that is pinned. A scalar goes from a copy
 * of ours, so that a run on arrays of the device waits for nothing. */
static bool send(device_queue *q, const operand *own, const void *data)
{
    unsigned char small[BUFFER_ALIGNMENT];
    const bool is_small = own->place == ON_HOST && own->bytes <= (int64_t)sizeof small;
    if (is_small)
        memcpy(small, data, (size_t)own->bytes);
    device_copy(q, own->place == ON_HOST ? COPY_TO_DEVICE : COPY_ON_DEVICE, own->room, is_small ? small : data,
                own->bytes);
    return own->place == ON_HOST && !is_small;
}

bool device_operands_send(device_operands *o, const void *const *inputs, void *const *outputs, hbltile_diag *diag)
{
    const program *p = o->program;
    o->returns_to_host = false;
    for (int k = 0; k < p->output_count; k++) {
        operand *own = &o->all[p->input_count + k];
        own->place = IN_PLACE;
        if (outputs[k] && own->bytes && !place(o->queue, own, outputs[k], diag))
            return false;
        o->outputs[k] = !own->bytes ? NULL : own->place == IN_PLACE ? outputs[k] : own->room;
        o->returns_to_host |= own->place == ON_HOST;
    }

    bool waits = o->returns_to_host;
    for (int i = 0; i < p->input_count; i++) {
        operand *own = &o->all[i];
        if (own->is_sent)
            continue;
        o->inputs[i] = NULL;
        if (!inputs[i] || !own->bytes)
            continue;
        if (!place(o->queue, own, inputs[i], diag))
            return false;
        o->inputs[i] = own->place == IN_PLACE ? inputs[i] : own->room;
        if (own->place != IN_PLACE)
            waits |= send(o->queue, own, inputs[i]);
    }
    if (waits)
        device_finish(o->queue);
    if (!device_queue_check(o->queue, diag))
        return false;

    for (int i = 0; i < p->input_count; i++)
        o->all[i].is_sent = o->all[i].is_constant;
    return true;
}

void device_operands_fetch(const device_operands *o, void *const *outputs)
{
    for (int k = 0; k < o->program->output_count; k++) {
        const operand *own = &o->all[o->program->input_count + k];
        if (own->place != IN_PLACE)
            device_copy(o->queue, own->place == ON_HOST ? COPY_TO_HOST : COPY_ON_DEVICE, outputs[k], own->room,
                        own->bytes);
    }
}

int64_t device_operands_constant_bytes(const device_operands *o)
{
    int64_t bytes = 0;
    for (const operand *own = o->all; own < o->all + o->program->input_count; own++)
        bytes += own->is_constant && own->room ? own->bytes : 0;
    return bytes;
}

bool device_operands_test_symmetry(const device_operands *o, int input, const void *data, int threads,
                                   hbltile_diag *diag)
{
    const array *of = o->all[input].array;
    if (!of->symmetry || !device_is_address(o->queue->device, data))
        return mirror_test_input(of, data, threads, diag);

    void *copy = buffer_alloc(buffer_bytes(of));
    if (!copy)
        return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE, "not enough memory to test the symmetry of '%s'", of->name);
    device_copy(o->queue, COPY_TO_HOST, copy, data, buffer_bytes(of));
    const bool holds = device_queue_check(o->queue, diag) && mirror_test_input(of, copy, threads, diag);
    free(copy);
    return holds;
}
