/* How one nest runs on a real machine: as a few kernels, in none of which two output points meet in one element. */
#ifndef TILER_KERNEL_NEST_PLAN_H
#define TILER_KERNEL_NEST_PLAN_H

#include "machine/machine.h"
#include "tiler/kernel/open_sizes.h"
#include "tiler/schedule.h"

typedef struct kernel_plan kernel_plan;

/* What the result's buffer must hold before the kernels run. */
typedef enum {
    START_ANYTHING, /* they overwrite all of it */
    START_BASE,     /* the nest's base, or without one its identity */
    START_CLEARED   /* the base, with the identity in the elements that the left side names */
} output_start;

typedef struct {
    output_start start;
    int kernel_count;
    kernel_plan **kernels; /* to run in this order */
} nest_plan;

enum { GRID_AXES = 4 };

/* Into how many parts a kernel cuts each of its groups of loops. A part is one thread's work. */
typedef struct {
    int parts[GRID_AXES];
} thread_grid;

/* Fills in the choices of a plan that has its shape, machine, threads and lanes. */
typedef void kernel_chooser(kernel_plan *k);
/* The first plan: the dual LP's tiles in the order of the densities, with no search. */
void kernel_choose_first(kernel_plan *k);
/* That plan, refined by a search under the time model. */
void kernel_choose(kernel_plan *k);
/* The plan that weights in panels call for, which both of those then give. False if the kernel has no such weights. */
bool kernel_choose_for_panels(kernel_plan *k);

/* The nest has at least one point, and its arrays are f32 or f64. False if its points or its offsets are too large to
 * count, or if it has an epilogue but its kernels do not each complete their own elements. */
bool nest_plan_make(arena *a, const nest *n, const machine *m, int threads, kernel_chooser *choose, nest_plan *plan);
/* Likewise, with the loops that `order` has outside its leaf. Those are along single indices. */
bool nest_plan_follow(arena *a, const nest *n, const schedule *order, const machine *m, int threads,
                      kernel_chooser *choose, nest_plan *plan);

/* A size-generic kernel, planned for one thread. It writes only the elements that its box names. */
kernel_plan *kernel_plan_generic(arena *a, const nest *model, const open_sizes *sizes, const machine *m,
                                 kernel_chooser *choose);

/* The kernel's own nest: the planned one, or a piece of it, in new variables and with the same list of references,
 * less those that only its epilogue reads. */
const nest *kernel_plan_nest(arena *a, const kernel_plan *k);
/* The order in which the kernel runs that nest's points, on the threads that it was planned for. */
schedule kernel_plan_schedule(arena *a, const kernel_plan *k);
/* The schedule that the generator takes for a kernel which is in no group: the loops outside its leaf, and the leaf. */
schedule kernel_plan_root(const kernel_plan *k);
/* How a schedule whose leaves have kernels uses this many threads. */
thread_grid schedule_grid(const schedule *root, int threads);
/* The best grid for this many threads, which need not be the planned number. */
thread_grid kernel_plan_grid(const kernel_plan *k, int threads);
/* The plan in steps of the nest's own loops, for those who only describe it. */
const kernel_plan *kernel_plan_unpaired(arena *a, const kernel_plan *paired);

#endif
