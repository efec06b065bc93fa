/* A program on the ranks: mapped, compiled, and with room for this rank's parts of its inputs and outputs. The
 * functions that give a bool are collective, and the ranks agree on it. */
#ifndef DIST_RUNNER_H
#define DIST_RUNNER_H

#include "dist/array/part.h"
#include "dist/local_program.h"
#include "exec/executor.h"
#include "io/array_file.h"
#include "opt/storage/pack.h"

typedef struct {
    team team;
    comm *comm;
    arena arena;
    machine machine;
    mapping mapping;
    const post *post;
    const local_program *local;
    executor *executor;
    int64_t held_bytes; /* of arrays and message buffers, at most, on the fullest rank */
    int64_t limit_bytes;
    int64_t fingerprint; /* of the mapping */
    bool too_large;
    const char *notice;  /* NULL, or what the user should be told */
    tns_base index_base; /* that the user asks for; set it before the files are read */
    tns_bases bases;     /* of the .tns files that have been read */
    array_file file;     /* the one that is being read */
    bool owns_parts;
    void **inputs, **outputs; /* boxes of the layouts, numbered as the program's */
} ranks_runner;

typedef struct {
    plan_options plan; /* with 0 threads, the ranks on a node share its cores; with no memory_bytes, its memory */
    const char *grid;
    int64_t chunk_bytes;                                                       /* 0 for post_chunk_bytes */
    placement (*choose)(arena *a, const placing *s, const placement *earlier); /* NULL for placing_search */
    /* NULL, or as in a mapping_request. The caller then has the parts of the inputs and the outputs, and puts them in
     * the runner's lists for each run. */
    const division *const *input_homes;
    packed_operands packed;
    const post *post; /* NULL, or one whose buffers it may share, if they have the right size */
} runner_options;

/* Start from a zeroed runner, which must not move. It needs runner_free whatever happens. */
bool runner_prepare(ranks_runner *r, comm *c, const program *p, const machine *m, const runner_options *options,
                    hbltile_diag *diag);
/* The communicator's counts of bytes are then those of this run. `seconds` is the slowest rank's time. */
bool runner_run(ranks_runner *r, double *seconds, hbltile_diag *diag);
/* Frees the temporaries, after the last run. */
void runner_finish(ranks_runner *r);
void runner_free(ranks_runner *r);

/* Of each rank, if the user names no number. Not collective. */
int runner_default_threads(const comm *c, const machine *m);

const division *runner_layout(const ranks_runner *r, const value *v);
array_part runner_part(const ranks_runner *r, const value *v, void *data);
/* Fills `target` with this rank's box of the value in another layout. Collective. */
void runner_move(ranks_runner *r, const value *v, const void *source, const division *layout, void *target);

#endif
