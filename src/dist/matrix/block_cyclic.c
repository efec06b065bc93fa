/* A rank's box of an array is a set of the matrix's rows times a set of its columns, and so is what it has in common
 * with a rank of the lattice. Both ends list those sets alike, so only the numbers travel. */
#include "dist/matrix/block_cyclic.h"

#include "base/integer.h"
#include "exec/buffer.h"

#include <math.h>
#include <string.h>

enum { LARGEST_BLOCK = 64, DENSE_DESCRIPTOR = 1 };

/* On a tie it has fewer rows than columns, since LU searches for its pivots down a column. */
rank_lattice lattice_for(comm *c, int64_t rows, int64_t columns)
{
    int down = 1;
    double least = INFINITY;
    for (int tried = 1; tried <= c->size; tried++) {
        const int across = c->size / tried;
        const double edges = (double)rows / tried + (double)columns / across;
        if (tried * across == c->size && edges < least) {
            least = edges;
            down = tried;
        }
    }

    const int across = c->size / down;
    const int64_t block = min64(min64(rows / down, columns / across), LARGEST_BLOCK);
    return (rank_lattice){c, {down, across}, {c->rank / across, c->rank % across}, (int)max64(block, 1)};
}

int lattice_share(const rank_lattice *l, int side, int length)
{
    const int64_t round = (int64_t)l->block * l->ranks[side];
    const int64_t rest = length % round - (int64_t)l->place[side] * l->block;
    return (int)(length / round * l->block + min64(max64(rest, 0), l->block));
}

int lattice_place(const rank_lattice *l, int side, int own)
{
    return (own / l->block * l->ranks[side] + l->place[side]) * l->block + own % l->block;
}

int64_t cyclic_matrix_room(const rank_lattice *l, int rows, int columns)
{
    return max64(lattice_share(l, DOWN, rows), 1) * max64(lattice_share(l, ACROSS, columns), 1);
}

cyclic_matrix cyclic_matrix_at(const rank_lattice *l, int rows, int columns, double *data)
{
    const int context = l->comm->transport->blacs_grid(l->comm->group, l->ranks[DOWN]);
    const int own_rows = lattice_share(l, DOWN, rows);
    return (cyclic_matrix){
        l,
        {rows, columns},
        {own_rows, lattice_share(l, ACROSS, columns)},
        {DENSE_DESCRIPTOR, context, rows, columns, l->block, l->block, 0, 0, (int)max64(own_rows, 1)},
        data};
}

matrix_form matrix_form_transposed(matrix_form f)
{
    matrix_form t = f;
    for (int side = DOWN; side <= ACROSS; side++) {
        t.axis_count[side] = f.axis_count[!side];
        memcpy(t.axes[side], f.axes[!side], sizeof t.axes[side]);
    }
    return t;
}

int matrix_form_list(const matrix_form *f, int side, int rank, int *places, int64_t *offsets)
{
    span box[ARRAY_MAX_RANK];
    if (!layout_box(f->layout, f->array, rank, box))
        return 0;

    int count = 1;
    places[0] = 0;
    offsets[0] = 0;
    for (const int *axis = f->axes[side]; axis < f->axes[side] + f->axis_count[side]; axis++) {
        const span s = box[*axis];
        const int64_t stride = box_volume(f->array->rank - *axis - 1, box + *axis + 1);
        count *= (int)s.count;
        for (int k = count - 1; k >= 0; k--) {
            places[k] = (int)(places[k / s.count] * f->array->shape[*axis] + s.first + k % s.count * s.step);
            offsets[k] = offsets[k / s.count] + k % s.count * stride;
        }
    }
    return count;
}

/* What one rank's box and one rank's share of the matrix have in common. */
typedef struct {
    int count[2];
    int *own[2];         /* each row's and column's place in the share */
    int64_t *offsets[2]; /* and in the box */
} overlap;

typedef struct {
    const cyclic_matrix *matrix;
    const matrix_form *form;
    overlap overlap;
    int64_t *box_starts, *share_starts; /* of what each rank has in common with this one's box, and with its share */
    double *of_box, *of_share;
    arena arena;
} crossing;

/* If every rank has the whole array, each fills its own share from that. */
static int64_t find_overlap(crossing *x, int box_rank, int share_rank, bool loads)
{
    const rank_lattice *l = x->matrix->lattice;
    const int place[2] = {share_rank / l->ranks[ACROSS], share_rank % l->ranks[ACROSS]};
    const bool skips = loads && !x->form->layout->ranks && box_rank != share_rank;
    overlap *o = &x->overlap;
    for (int side = DOWN; side <= ACROSS; side++) {
        const int listed = skips ? 0 : matrix_form_list(x->form, side, box_rank, o->own[side], o->offsets[side]);
        o->count[side] = 0;
        for (int k = 0; k < listed; k++) {
            int at = o->own[side][k];
            if (side == ACROSS && x->form->reverses_columns)
                at = x->matrix->length[side] - 1 - at;
            if (at / l->block % l->ranks[side] != place[side])
                continue;
            o->own[side][o->count[side]] = at / l->block / l->ranks[side] * l->block + at % l->block;
            o->offsets[side][o->count[side]++] = o->offsets[side][k];
        }
    }
    return (int64_t)o->count[DOWN] * o->count[ACROSS];
}

static void crossing_start(crossing *x, const cyclic_matrix *m, const matrix_form *f, bool loads)
{
    const comm *c = m->lattice->comm;
    *x = (crossing){.matrix = m, .form = f};
    for (int side = DOWN; side <= ACROSS; side++) {
        x->overlap.own[side] = ARENA_NEW(&x->arena, int, m->length[side]);
        x->overlap.offsets[side] = ARENA_NEW(&x->arena, int64_t, m->length[side]);
    }

    x->box_starts = ARENA_NEW(&x->arena, int64_t, c->size + 1);
    x->share_starts = ARENA_NEW(&x->arena, int64_t, c->size + 1);
    for (int peer = 0; peer < c->size; peer++) {
        x->box_starts[peer + 1] = x->box_starts[peer] + find_overlap(x, c->rank, peer, loads);
        x->share_starts[peer + 1] = x->share_starts[peer] + find_overlap(x, peer, c->rank, loads);
    }
    x->of_box = ARENA_NEW(&x->arena, double, x->box_starts[c->size]);
    x->of_share = ARENA_NEW(&x->arena, double, x->share_starts[c->size]);
}

/* The numbers travel by columns. */
static void copy_box(crossing *x, void *box, bool loads)
{
    const comm *c = x->matrix->lattice->comm;
    const overlap *o = &x->overlap;
    const dtype type = x->form->array->type;
    double *packed = x->of_box;
    for (int peer = 0; peer < c->size; peer++) {
        find_overlap(x, c->rank, peer, loads);
        for (int first = 0; first < o->count[DOWN]; first += LARGEST_BLOCK) /* so that the rows stay in the cache */
            for (int j = 0; j < o->count[ACROSS]; j++)
                for (int i = first; i < min64(first + LARGEST_BLOCK, o->count[DOWN]); i++) {
                    double *number = packed + (int64_t)j * o->count[DOWN] + i;
                    if (loads)
                        *number = buffer_get(type, box, o->offsets[DOWN][i] + o->offsets[ACROSS][j]);
                    else
                        buffer_set(type, box, o->offsets[DOWN][i] + o->offsets[ACROSS][j], *number);
                }
        packed += (int64_t)o->count[DOWN] * o->count[ACROSS];
    }
}

static void copy_share(crossing *x, bool loads, double weight)
{
    const comm *c = x->matrix->lattice->comm;
    const overlap *o = &x->overlap;
    double *packed = x->of_share;
    for (int peer = 0; peer < c->size; peer++) {
        find_overlap(x, peer, c->rank, loads);
        for (int j = 0; j < o->count[ACROSS]; j++)
            for (int i = 0; i < o->count[DOWN]; i++, packed++) {
                double *element = cyclic_at(x->matrix, o->own[DOWN][i], o->own[ACROSS][j]);
                if (loads)
                    *element += weight * *packed;
                else
                    *packed = *element;
            }
    }
}

void cyclic_matrix_add(const cyclic_matrix *m, const matrix_form *f, const void *box, double weight)
{
    crossing x;
    crossing_start(&x, m, f, true);
    copy_box(&x, (void *)box, true); /* it is only read */
    comm_all_to_all(m->lattice->comm, x.of_box, x.box_starts, x.of_share, x.share_starts, sizeof(double));
    copy_share(&x, true, weight);
    arena_free(&x.arena);
}

void cyclic_matrix_store(const cyclic_matrix *m, const matrix_form *f, void *box)
{
    crossing x;
    crossing_start(&x, m, f, false);
    copy_share(&x, false, 1);
    comm_all_to_all(m->lattice->comm, x.of_share, x.share_starts, x.of_box, x.box_starts, sizeof(double));
    copy_box(&x, box, false);
    arena_free(&x.arena);
}
