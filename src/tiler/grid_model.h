/* A quick estimate of what one rank of a grid touches and must hold. */
#ifndef TILER_GRID_MODEL_H
#define TILER_GRID_MODEL_H

#include "tiler/grid.h"

/* References to one array that differ only in their offsets. */
typedef struct {
    const reference *first;
    int64_t spread[ARRAY_MAX_RANK]; /* of the offsets, along each axis */
    double density;                 /* the share of its box's elements that the domain reaches */
} grid_access;

typedef struct {
    const array *array;
    double bytes;   /* of the elements that the nest reaches */
    loop_set owned; /* no two values of one of these loops reach the same element */
    int access_count;
    grid_access *accesses;
} grid_operand;

typedef struct {
    const nest *nest;
    int64_t ranks;
    loop_set cyclic; /* the loops that are better dealt out, since a constraint would unbalance their blocks */
    int operand_count;
    grid_operand *operands;
    double share_bytes; /* 1/P of all operands */
} grid_model;

grid_model grid_model_of(arena *a, const nest *n, int64_t ranks);
/* The sides of the largest part. */
void grid_model_tile(const grid_model *m, const int64_t *parts, int64_t *tile);
double grid_model_touched(const grid_model *m, const int64_t *tile);
/* The memory in which a rank can run the tile and fetch no element twice. */
double grid_model_one_pass_memory(const grid_model *m, const int64_t *tile);

#endif
