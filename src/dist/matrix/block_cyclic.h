/* Matrices in ScaLAPACK's layout: square blocks, dealt out over a grid of ranks along both sides. Each rank keeps its
 * elements as one column-major matrix of doubles. */
#ifndef DIST_MATRIX_BLOCK_CYCLIC_H
#define DIST_MATRIX_BLOCK_CYCLIC_H

#include "dist/comm.h"
#include "dist/division.h"

enum { DOWN, ACROSS }; /* the sides of a matrix, which number its rows and its columns */
enum { DESCRIPTOR_FIELDS = 9 };

typedef struct {
    comm *comm;
    int ranks[2], place[2]; /* along each side: how many there are, and which this one is */
    int block;
} rank_lattice;

typedef struct {
    const rank_lattice *lattice;
    int length[2], own[2];
    int descriptor[DESCRIPTOR_FIELDS];
    double *data;
} cyclic_matrix;

/* In about the proportions of a matrix of these sides. Not collective. */
rank_lattice lattice_for(comm *c, int64_t rows, int64_t columns);
/* How many of so many places along a side this rank has. */
int lattice_share(const rank_lattice *l, int side, int length);
/* The place in the whole of one of those. */
int lattice_place(const rank_lattice *l, int side, int own);

/* Collective, the first time for each shape of lattice. */
cyclic_matrix cyclic_matrix_at(const rank_lattice *l, int rows, int columns, double *data);
/* The doubles that this rank needs for it; at least 1. */
int64_t cyclic_matrix_room(const rank_lattice *l, int rows, int columns);

static inline double *cyclic_at(const cyclic_matrix *m, int own_row, int own_column)
{
    return m->data + (int64_t)own_column * m->own[DOWN] + own_row;
}

/* A spread array that stands for a matrix, or for its leading rows and columns. Its other axes have one place. */
typedef struct {
    const array *array;
    const division *layout;
    int axis_count[2];
    int axes[2][ARRAY_MAX_RANK]; /* that make up each side, the outermost first */
    bool reverses_columns;
} matrix_form;

matrix_form matrix_form_transposed(matrix_form f);
/* The places along a side that a rank's box has, and their offsets in it. Gives their number. Both lists have room for
 * the whole side. */
int matrix_form_list(const matrix_form *f, int side, int rank, int *places, int64_t *offsets);

/* Between the ranks' boxes and the matrix, which gets the sum of what it held and the boxes' elements times `weight`.
 * Both are collective. */
void cyclic_matrix_add(const cyclic_matrix *m, const matrix_form *f, const void *box, double weight);
void cyclic_matrix_store(const cyclic_matrix *m, const matrix_form *f, void *box);

#endif
