/* The program without derivatives that is being built, with what is known about each of its values. */
#ifndef AD_EXPANSION_H
#define AD_EXPANSION_H

#include "ad/rules/chain_rule.h"
#include "loopnest/builder.h"
#include "loopnest/call.h"
#include "loopnest/tape.h"

/* Over all nests made for derivatives. Their number can grow exponentially with the order. */
enum { EXPANSION_MAX_REFERENCES = 1 << 19 };

typedef struct {
    int count;
    const value **values;
} value_list;

/* What a statement's results are computed from, and those. A nest's sources are its base or NULL, then its reads. */
typedef struct {
    value_list sources, results;
} statement_ends;

typedef struct {
    int maker; /* the place of its statement among the `made`, or -1 */
    int reader_count;
    int *readers; /* in order, those that have it as their base included */
    /* Some derivative is taken by it, or treats it as given. No other value may then be computed from it as a shortcut,
     * since a later derivative would see a dependence that the program does not have, or miss one that it has. */
    bool is_variable;
    bool is_varied;       /* it may depend on a value that some derivative is taken by */
    repetition *recorded; /* of a record: its block */
    value_list recorded_sources;
    const struct lasting_read *lasts_in; /* of a window in the copy of a pass; see reuse.h */
    bool is_tape;
    bool is_factorized_again; /* by a derivative, which needs the vectors that the user's call drops */
    bool is_sensitivity;      /* of a carried value's `inside` or a call's result: it is a tangent or an adjoint */
    range_facts range;
    int detached;         /* the number of the first `detach` that named it so far, from 1; -1 for integers; or 0 */
    int late_from;        /* if that is in a block that began after it was made: the block's first passage, from 1 */
    bool is_swept;        /* some sweep has kept a derivative for it */
    bool from_derivative; /* it was computed from one */
    bool is_update;       /* and a derivative was by the same array, which no `through` names */
    const value *fixed_point; /* NULL, or a result of the innermost `fixpoint` that makes it */
    tape tape;                /* of its nest, once it is needed */
    const struct ties *ties;  /* of its nest, if that is not a sum, once they are needed */
    int ties_era;
    int product_order; /* of the derivative that made it, if it is the product of a product's nonzero factors */
} value_facts;

/* One sweep's ends, with the number of `detach` statements before it. */
typedef struct {
    const derivative *derivative;
    const value *of, *by;
    int detaches;
} passage;

typedef struct {
    arena *arena;
    hbltile_diag *diag;
    builder builder;
    program *program; /* the builder's */
    int fact_count;
    value_facts **facts; /* by value id */
    position at;         /* of the derivative being expanded */
    int reference_count;
    block *open;           /* where new statements go */
    repetition *innermost; /* the block of which that is the body, or NULL */
    struct opening *openings;
    block made;           /* the statements of all blocks, in order; a block comes after its body */
    statement_ends *ends; /* of each of those */
    table holders;        /* for the address of an array of sensitivities, the array that they are of */
    int pass_count;
    int pruning_count;
    struct pruning_draft *prunings;
    int offered_end_count;
    struct offered_end *offered_ends;
    table kept;            /* what the sweeps have built, for later ones to share */
    int era;               /* counts the times that it was forgotten */
    bool is_sweep_partial; /* it was built for the readers so far, so later derivatives must not share it */
    bool is_higher_order;  /* some derivative, in this try or an earlier one, has passed through another */
    bool has_reals;        /* else its integers stand for them, in the analysis of a quantised program */
    bool has_exponential;  /* in some nest so far */
    bool flattens_norm;    /* see chain_rule */
    int64_t steps;
    int detaches;
    int passage_count;
    passage *passages;
} expansion;

/* With the inputs, outputs and values of the given program, and no statements. */
expansion expansion_start(arena *a, const program *p, hbltile_diag *diag);
void expansion_add(expansion *x, nest *n);
void expansion_add_call(expansion *x, call *c);
/* A nest, a call, or a finished block of which the expansion has not seen the body. */
void expansion_add_statement(expansion *x, statement s);
/* New statements go to the block's body until it is closed, and added. Its carried values must be complete by then. */
void expansion_open(expansion *x, repetition *r);
void expansion_close(expansion *x);
/* The record of a block that has been added, and carries something. */
const value *expansion_record(expansion *x, repetition *r);
/* The values from before the block that its passes read, each once. A record brings the sources of its block. */
value_list expansion_pass_sources(const expansion *x, const repetition *r);
/* Those, and its initial values. */
value_list expansion_block_sources(const expansion *x, const repetition *r);
void value_list_add(arena *a, value_list *list, const value *v);
/* After a block, whose values cannot be seen outside it, and after a `detach` that changes what was built. */
void expansion_forget(expansion *x);
/* Counts one more statement passed through. Fails past the limit. */
bool expansion_step(expansion *x);
/* The `range` of the nest's base, then those of its reads, and last one that says nothing. */
const range_facts *expansion_ranges(const expansion *x, const nest *n);
const tape *expansion_tape(expansion *x, const nest *n);

/* As in loopnest/builder.h. */
const array *expansion_new_array(expansion *x, const array *model, const char *stem);
const value *expansion_new_value(expansion *x, const array *of);
/* draft_finish, for a nest that belongs to the current derivative. */
nest *expansion_finish(expansion *x, const nest *draft, reference left, const expr *body, loop_set loops);
/* Adds such a nest. Given a base, it accumulates onto that. Returns NULL if it is past a limit. */
nest *expansion_emit(expansion *x, const nest *draft, reference left, const expr *body, loop_set loops,
                     const value *base);
/* Adds a nest that copies a value into another array of its shape. Returns NULL if it is past a limit. */
const value *expansion_copy(expansion *x, const value *from, const array *to);

/* Once a block's statements are made, from place `first` on: what overflows in one pass has done so in the next. */
void expansion_carry_overflows(expansion *x, const repetition *r, int first);

#endif
