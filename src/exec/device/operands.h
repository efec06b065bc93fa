/* A run's inputs and outputs on the device. The caller's may lie there already, or on the host. */
#ifndef EXEC_DEVICE_OPERANDS_H
#define EXEC_DEVICE_OPERANDS_H

#include "exec/device/queue.h"
#include "exec/plan/program_plan.h"

typedef struct {
    device_queue *queue;
    const program *program;
    struct operand *all; /* the inputs, and then the outputs */
    /* What the steps are to use, once device_operands_send has run. */
    const void **inputs;
    void **outputs;
    bool returns_to_host; /* some output does */
} device_operands;

/* `is_constant` is NULL, or says of each input whether it is the same in all runs. */
device_operands device_operands_make(device_queue *q, const program_plan *plan, const bool *is_constant);
bool device_operands_send(device_operands *o, const void *const *inputs, void *const *outputs, hbltile_diag *diag);
void device_operands_fetch(const device_operands *o, void *const *outputs);
/* Of the copies that constants have on the device. */
int64_t device_operands_constant_bytes(const device_operands *o);
/* As mirror_test_input, wherever the input lies. */
bool device_operands_test_symmetry(const device_operands *o, int input, const void *data, int threads,
                                   hbltile_diag *diag);

#endif
