/* A program as tensors, each with a recipe that can be exchanged. A tensor is live while something holds it, and a live
 * tensor holds what its recipe needs. So shared work is paid for once, and the cost of any change is known at once. */
#ifndef OPT_ALGEBRA_GRAPH_H
#define OPT_ALGEBRA_GRAPH_H

#include "loopnest/program.h"
#include "loopnest/symmetry.h"
#include "loopnest/table.h"
#include "opt/algebra/term.h"

/* The program's body, or a block's. A tensor is computed at the innermost level that it depends on. */
typedef struct level {
    struct level *outer;
    int depth;
    double passes; /* in a run of the program */
    const repetition *repetition;
    tensor **carried; /* as each pass starts */
    block body;       /* as it is written out */
} level;

typedef struct {
    double cost; /* without that of its needs */
    int need_count;
    tensor **needs;
    const statement *statement; /* as the user wrote it. If NULL: */
    polynomial steps;           /* a product's one nest or call, or the terms of a sum, with one factor at most each */
    const nest *placing; /* if set, the one step is an array that goes where this nest writes, indexed by its loops */
    axis_set filled[2];  /* of a product's two factors, the axes along which absent entries have become dense zeros */
    int trial;           /* in which it was made */
} recipe;

typedef enum {
    TENSOR_ARRAY,    /* a value of the program, or a sum that the optimizer names */
    TENSOR_PRODUCT,  /* a step in a contraction order */
    TENSOR_FORMULA,  /* a part of a nest's body that is not a product of plain reads; computed where it is used */
    TENSOR_INVERSE,  /* has the axes of its matrix; it is solved with, or formed by a product of one factor */
    TENSOR_EIGH,     /* a call that the optimizer adds, which its two results need */
    TENSOR_STATEMENT /* a block, or a call that is left alone, which its results need */
} tensor_kind;

typedef enum { CANCELS_NOT, CANCELS_IN_SUM, CANCELS_IN_SQUARE } cancellation;

/* How a tensor rounds as it is written; see accuracy.h. */
typedef struct {
    int birth;                 /* the number of its statement */
    bool derived;              /* a derivative wrote it */
    bool rounded;              /* some term is a contraction or an outer product */
    bool generated;            /* some term is larger than the arrays that it is made of */
    bool has_identity;         /* it is computed from a diagonal term */
    bool has_mask;             /* a comparison or a difference of two elements may give it other exact zeros */
    bool is_constant;          /* it reads no array, so it is finite */
    bool is_scale;             /* a reciprocal or an exponential, which may be there to bring an array into range */
    bool solves;               /* it has the result of a solver as a factor, or is one */
    bool is_pinned;            /* its statement stays as it is, until another is written into it */
    bool is_huge;              /* it cannot be formed, so it is written into its users whatever that does to digits */
    bool sealed;               /* it is computed, and never written into a user */
    bool declared_orthonormal; /* by the user, and not by the factorization that made it */
    cancellation cancels;      /* how digits may be lost when the huge arrays in it are written out */
    bool is_checked;           /* for that loss, when the program runs */
    int sum_count;             /* of the indices that are summed in generating it */
    double largest_operand;    /* the elements of the largest array that it is generated from */
    tensor *inverts;           /* the matrix, if it is the result of `inverse` */

    int dependence_search, square_search, squared_in; /* the last search that reached it */
    const factor *reached_from;
} tensor_numerics;

struct tensor {
    tensor_kind kind;
    int id, rank;
    const loop *axes;
    double size;
    axis_set sparse_axes;
    bool may_be_infinite; /* see opt/storage/infinity.h */
    double density;       /* the share of its size that is expected to be stored */
    dtype type;
    level *level;
    const char *name;
    position at;
    const value *value; /* if it is one of the program's */
    bool is_output, is_in_formula;
    /* Sets of axes, or 0, over which it times itself is the identity, for each element of the batch. */
    axis_set orthonormal[2], orthonormal_batch;
    tensor_numerics numerics;
    permutation_list mirrors; /* its symmetries, without the identity */

    /* What it equals, in earlier tensors; NULL if that is no polynomial. A product's is in the factors of its terms. */
    const polynomial *definition, *written_definition;
    const recipe *recipe, *written;
    int holds;
    tensor *next_pending;
    int user_count;
    tensor **users; /* arrays whose definitions have had it as a factor; a long list may repeat some */

    union {
        struct {
            const nest *nest; /* its loops are the axes */
            bool divides;     /* the factor is 1 over the body */
            double operations, traffic;
            int padded_count;
            axis_set *padded; /* for each subscript that can fall on a padding of 0, the axes in it */
        } formula;
        struct {
            tensor *matrix;
            axis_set sides[2]; /* rows and columns; the other axes are a batch */
            bool may_form;     /* the user asked for an inverse, not for a solve */
            bool is_spectrum;  /* its entries are computed eigenvalues, so those lost in rounding stand for 0 */
        } inverse;
        struct {
            factor matrix; /* its indices count the rows, and then the columns */
            tensor *values, *vectors;
        } eigh;
        uint64_t product_hash;
        level *inner; /* of a block */
    };
};

/* What is known of the products with one hash. */
typedef struct {
    tensor *product; /* the latest to come alive */
    int wanted;      /* by so many terms that are yet to be planned */
} product_record;

typedef struct change change;

typedef struct {
    arena *arena; /* of everything here; nothing in it outlives the optimizer */
    const program *program;
    int64_t memory_bytes;
    bool fast_math, is_sparse;
    int statements, searches; /* so far: those lifted, and searches of ancestors */
    level top;
    level *current; /* that is being lifted */
    int tensor_count;
    int listed_count;
    tensor **listed; /* the program's values and statements, and the sums in them, in the order of their making */
    table products, product_factors, formulas, sums, inverses;
    struct order_cell *cells; /* the workspace of contraction orders */

    long double balance; /* the change of cost in this trial */
    long double fresh;   /* the cost of the live recipes that this trial made */
    int64_t reads;       /* by live recipes: a measure of the length of the program */
    int trial;
    change *changes;

    int64_t effort;     /* spent so far, in units of some ten nanoseconds; a count, so that results are repeatable */
    int exact_operands; /* products of more factors get a greedy order */
    int most_sharers;   /* a wanted product's cost is divided among at most so many terms */
} graph;

typedef struct {
    long double balance, fresh;
    int64_t reads;
    change *changes;
} checkpoint;

level *level_deeper(level *one, level *other);
level *level_of_polynomial(graph *g, const polynomial *p);

/* It needs nothing, and is not live. */
tensor *graph_tensor(graph *g, tensor_kind kind, int rank, const loop *axes, dtype type, level *at);
/* A tensor with the axes of a term. */
tensor *graph_tensor_like(graph *g, tensor_kind kind, const term *t, dtype type, level *at);
/* A recipe of these steps, which needs their factors. */
recipe *graph_recipe(graph *g, polynomial steps, double cost);

recipe *graph_recipe_needing(graph *g, tensor *need, double cost);

void graph_hold(graph *g, tensor *t);
void graph_release(graph *g, tensor *t);
void graph_hold_factors(graph *g, const polynomial *p);
void graph_release_factors(graph *g, const polynomial *p);

/* Changes that can be taken back. A NULL recipe needs and costs nothing. */
void graph_redefine(graph *g, tensor *t, const polynomial *definition, const recipe *r);
void graph_start_trial(graph *g);
checkpoint graph_checkpoint(const graph *g);
void graph_roll_back(graph *g, checkpoint to);
/* Of all that is live. Starts a trial. */
double graph_cost(graph *g);

/* The record of these factors' product. Without `create`, NULL if there is none. */
product_record *graph_product_record(graph *g, const term *t, factor_set factors, index_set open, bool create);

#endif
