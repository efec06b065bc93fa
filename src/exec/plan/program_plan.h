/* How a program without derivatives runs: steps over buffers. The executor follows the plan, and `emit` writes it as C.
 * Making one compiles nothing and allocates no array. */
#ifndef EXEC_PLAN_PROGRAM_PLAN_H
#define EXEC_PLAN_PROGRAM_PLAN_H

#include "codegen/c/print.h"
#include "codegen/device/lower.h"
#include "codegen/lower/lower.h"
#include "exec/plan/rotation.h"
#include "loopnest/program.h"
#include "machine/threads.h"

enum { PLAN_MAX_THREADS = THREADS_MAX };
enum { PLAN_MAX_DEPTH = 2 * PROGRAM_MAX_DEPTH }; /* of blocks, with their replays */

typedef enum {
    COMPILE_AUTO, /* all but the nests too small to be worth it, unless HBLTILE_COMPILE is "always" */
    COMPILE_ALWAYS,
    COMPILE_NEVER
} compile_policy;

bool plan_compiles_always(compile_policy policy);

/* Zeroed options are the defaults. */
typedef struct {
    int threads; /* 0: as machine/threads.h decides */
    compile_policy compile;
    /* NULL, or for each event of the timeline NULL or a schedule to follow down to its leaf. Its loops are along single
     * indices. A statement that is fused into another follows that one's. */
    const schedule *const *schedules;
    bool trusts_symmetry;   /* inputs are not tested for theirs */
    bool update_in_place;   /* an array that is an input and an output has one buffer, the output's */
    kernel_chooser *choose; /* NULL for kernel_choose */
    /* Of each reversed block. Without a number, as many as keep the temporaries within `memory_bytes`, or without
     * that as many as pay, within a share of the machine's memory. */
    int snapshots;
    int64_t memory_bytes;
    bool runs_once;          /* on its temporaries, so the run pays for the first use of each page */
    bool may_skip_compiler;  /* for the executor: it runs once, and not to test its kernels */
    const struct team *team; /* NULL, or the other ranks, if the program is this one's share; see team.h */
} plan_options;

/* A view has no memory of its own: its step points it into another buffer. */
typedef enum { BUFFER_INPUT, BUFFER_OUTPUT, BUFFER_TEMPORARY, BUFFER_VIEW } buffer_kind;

typedef struct {
    buffer_kind kind;
    const array *array;
    int place;      /* among the program's inputs or outputs */
    int64_t offset; /* of a temporary, in bytes, in the block that temporaries share */
} plan_buffer;

typedef enum {
    STEP_FILL,      /* buffers[0] gets `number` everywhere */
    STEP_COPY,      /* buffers[0] gets buffers[1], or `number` if that is an optional input and absent */
    STEP_CLEAR,     /* the elements of buffers[0] that the nest's left side names get the identity */
    STEP_REFERENCE, /* these three run the nest's points; buffers[r] is that of its reference r */
    STEP_BUILT_IN,
    STEP_TUNED,
    /* Runs a group's schedule on its buffers. The steps from the next to before `end` are its leaves. They only carry
     * their kernels and nests, and have no buffers. */
    STEP_GROUP,
    /* Likewise, in a loop, for several passes at once. The loop's steps before it run first for each of those, which
     * notes the addresses of its buffers. The steps after its leaves then run for each, on the noted addresses. */
    STEP_TIME_TILE,
    STEP_LEAF,
    STEP_SPARSE, /* a nest with sparse arrays, whose buffers[0] holds its base if it has one */
    STEP_CALL,   /* these four have the buffers of the call's results, then those of its arguments */
    STEP_WINDOW,
    STEP_VIEW,
    STEP_REPACK,
    STEP_PICK,     /* a gather or a scatter, likewise */
    STEP_EXCHANGE, /* as STEP_CALL */
    /* Runs the steps from the next to before `end`, once for each pass of its block, and then its rotations. It has two
     * buffers for each carried value: the one that a pass starts from, which has the contents after the last, and the
     * one that the next is made in. Those of a state point into the store. Then come other buffers that it holds, its
     * store if it has one, and last the index of a `for`, or the given tolerance of a `fixpoint`. */
    STEP_LOOP,
    STEP_UNTIL /* leaves the innermost loop unless buffers[0] holds 0 */
} step_kind;

/* A view that lies further on in its room for each pass of a time tile. */
typedef struct {
    int buffer, room;
    int64_t bytes;
} pass_copies;

typedef struct {
    step_kind kind;
    int buffer_count, *buffers;
    double number;
    int statement;    /* its time in the timeline; -1 for the copies of inputs and outputs */
    int64_t repeats;  /* the most times that it runs */
    const nest *nest; /* of a tuned step, its kernel's own */
    schedule order;   /* of a reference or built-in step */
    const kernel_plan *kernel;
    const struct built_in_plan *built_in;
    const struct run_limit *limit; /* NULL, or the kernel runs for each chunk of a loop; see loopnest/run_limit.h */
    const schedule *group;
    const struct sparse_form *sparse;
    int vector_bytes; /* of a sparse step; 0 if it is not compiled */
    const call *call;
    const repetition *block;
    int end;
    int rotation_count;
    rotation *rotations;
    int tile_offset; /* of a loop: how many steps further on its time tile is, or 0 */
    const schedule *time_tile;
    int pass_copy_count;
    pass_copies *pass_copies;
} plan_step;

/* The snapshots of one reversed block, in a temporary: slots of the state, and then the schedule's stack. */
typedef struct {
    const repetition *block; /* the forward one */
    int buffer;
    int64_t snapshots, slot_bytes, *offsets; /* in a slot, of each value of the state */
    int64_t most_snapshots;                  /* that it has a use for */
    int64_t stack_offset, words;
} plan_store;

typedef struct {
    const program *program; /* with its replays; see replay.h */
    int threads;
    const struct team *team;
    int64_t machine_bytes; /* which no sparse array may outgrow */
    int buffer_count;
    plan_buffer *buffers;
    int step_count;
    plan_step *steps; /* statements outside blocks that no output needs have none */
    int64_t temporary_bytes;
    int store_count;
    plan_store *stores;
} program_plan;

/* Refuses arrays that are too large to address or of a type that their statement cannot take, and schedules that cannot
 * be followed. */
bool program_plan_make(arena *a, const program *p, const machine *m, const plan_options *options, program_plan *plan,
                       hbltile_diag *diag);
/* Only that refusal of arrays and nests. */
bool program_plan_check(arena *a, const program *p, hbltile_diag *diag);
/* Ranks also refuse all types but f32 and f64, and so subscripts that are known only at run time. */
bool program_plan_check_for_ranks(arena *a, const program *p, hbltile_diag *diag);

int plan_default_threads(const machine *m);

/* The next step that is not inside this one. */
int plan_step_after(const program_plan *plan, int step);
/* Whether a loop has a state that it updates in place, which is then copied to each new snapshot. */
bool plan_loop_updates_state(const plan_step *loop);
/* Whether the step runs the points of step->nest; if so, plan_step_schedule gives their order. */
bool plan_step_computes(const plan_step *step);
schedule plan_step_schedule(arena *a, const plan_step *step);
/* How a group, or a step that computes, uses this many threads, and the workspace that it then needs. */
thread_grid plan_step_grid(const plan_step *step, int threads);
int64_t plan_step_workspace_bytes(const plan_step *step, thread_grid grid);
/* The most that any step allocates for itself, or needs as workspace, on the plan's threads. */
int64_t program_plan_workspace_bytes(const program_plan *plan);
/* Of a built-in kernel's time, by a kernel for known sizes: with AVX2, a twentieth on large products and a third on
 * streams. */
#define PLAN_SHARE_GAINED 0.2
/* After how many runs, each of which loses so many cycles, these kernels would have repaid their compilation. */
double plan_runs_to_repay(int kernels, double cycles_gained);
/* The same for the steps that are not compiled, from counts alone. It is infinite if there are none. */
double program_plan_runs_to_repay(const program_plan *plan);
/* In one run, by the steps that are not compiled. */
double program_plan_cycles_lost(const program_plan *plan);
/* Adds the kernel_function of a step that is compiled. */
void plan_step_write(c_file *file, const plan_step *step, const char *name);
/* Adds the kernels of a tuned step or a group that was planned for a GPU. The code's arrays are places among the step's
 * buffers. It lives in the file's arena, without its module. */
device_code plan_step_write_device(c_file *file, const plan_step *step, const char *name);

#define PLAN_KERNEL_NAME "hbl_kernel"

/* That kernel as a file of its own, under this name. */
const char *plan_step_source(arena *a, const plan_step *step);

/* The distinct kernels of the plain and tuned steps. */
typedef struct {
    int count;
    const char **sources; /* each a file of its own, whose function is named PLAN_KERNEL_NAME */
    int *first_step;      /* that uses each */
    int *of_step;         /* each step's kernel, or -1 */
} plan_kernels;

plan_kernels program_plan_kernels(arena *a, const program_plan *plan);

/* The input that holds an earlier value of this output's array, or -1. */
int program_updated_input(const program *p, int output);

#endif
