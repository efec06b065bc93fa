/* What the stepper does on a device in place of the processor. Failures stay in the queue. */
#ifndef EXEC_DEVICE_STEPS_H
#define EXEC_DEVICE_STEPS_H

#include "exec/device/queue.h"
#include "exec/device/routine.h"

struct hbl_rounds;

/* Room for an element of any type. */
typedef union {
    double f64;
    float f32;
    int64_t i64;
} device_scalar;

typedef struct device_steps {
    device_queue queue;
    gpu description; /* that the plan is for */
    const program_plan *plan;
    plan_routines routines;
    void ***kernels; /* by step and launch */
    void *fill, *workspace;
    device_scalar *indices; /* by buffer: the values of the running blocks' indices */
} device_steps;

/* Compiles and loads the plan's kernels, for steps that have their queue and description. Adds to the notice. */
bool device_steps_load(device_steps *s, const program_plan *plan, const char **notice, hbltile_diag *diag);

void device_fill(device_steps *s, const array *of, void *address, double number);
/* Of a scalar; 0 on failure. */
double device_read(device_steps *s, const array *of, const void *address);
void device_set_index(device_steps *s, int buffer, void *address, int64_t index);

/* In these, `arrays` has the addresses of the step's buffers. */
/* Runs its routine. False if a position is outside its axis. */
bool device_run_routine(device_steps *s, const plan_step *step, void *const *arrays);
/* Adds the changes of all a fixpoint's arrays to its round. `addresses` are by buffer. */
void device_compare(device_steps *s, const plan_step *loop, void *const *addresses, struct hbl_rounds *rounds);
/* Points a window's indices at their values on the host. */
void device_point_at_indices(device_steps *s, const plan_step *step, void **arrays);

/* Gives `copies` of the buffers from the place `first` on, in one block for `free`. Those before `first_read` are left
 * as they come. NULL on failure. */
void *device_download(device_steps *s, const plan_step *step, void *const *arrays, int first, int first_read,
                      void **copies);
/* Sends the first so many copies back. */
void device_upload(device_steps *s, const plan_step *step, void *const *arrays, int count, void *const *copies);

#endif
