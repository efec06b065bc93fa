/* The affine loop nest, of which bounds, tiles, kernels and derivatives are all functions. */
#ifndef LOOPNEST_NEST_H
#define LOOPNEST_NEST_H

#include "base/arena.h"
#include "base/diag.h"
#include "base/dtype.h"

#include <stdint.h>

enum { NEST_MAX_LOOPS = 32, NEST_MAX_REFERENCES = 256, ARRAY_MAX_RANK = 32 };

/* No extent, coefficient or value of a subscript exceeds this in magnitude, so sums of a few cannot overflow. */
#define NEST_MAX_MAGNITUDE (INT64_C(1) << 56)

typedef uint32_t loop_set; /* bit l stands for loop l */
#define LOOP_BIT(l) ((loop_set)1 << (l))

typedef struct {
    int64_t coefficient[NEST_MAX_LOOPS]; /* 0 past the nest's loops */
    int64_t constant;
} affine;

typedef struct {
    int64_t low, high; /* both included */
} interval;

/* Dense and row-major, unless it has sparse axes or strides. */
typedef struct {
    const char *name;
    int rank;
    const int64_t *shape;
    const int64_t *strides; /* NULL but in a schedule's leaves: the elements between neighbours along each axis */
    dtype type;
    bool has_pairs; /* it stands for a complex array, whose parts are its last axis; see opt/complex/split.h */
    bool is_index;  /* of a `for`: a real that is always whole */
    bool padded;    /* a read outside gives `pad` and a write outside is dropped; else no point leaves the shape */
    double pad;
    const struct symmetry *symmetry; /* as declared, or NULL; it does not change the layout. See symmetry.h. */
    /* Bit k stands for axis k. A sparse array lists entries, each with its coordinates on these axes and a dense block
     * over the others. All else is 0. See support.h, and opt/storage/storage.h for which values are sparse. */
    uint32_t sparse_axes;
    double entries;     /* how many are expected; only costs depend on it */
    bool counted;       /* `entries` was given, and not guessed */
    bool keeps_storage; /* a declaration or the caller said whether it is sparse */
    bool fixed_pattern; /* a `stored` condition depends on which entries it has */
    /* Of a constant that opt/layout/panels.h has laid out. */
    bool in_panels;
    bool meets_zeros; /* much of what it is multiplied by is expected to be 0 */
    bool is_finite;   /* its elements have been computed, and found to be */
} array;

/* One version of an array's contents. A value is an input, or the result of exactly one statement. */
typedef struct {
    const array *array;
    int id;         /* its place in the program's values */
    bool symmetric; /* it has its array's symmetry, which a sum that is only partly added up does not */
} value;

typedef struct {
    const value *value;
    affine *subscripts; /* one for each axis */
} reference;

typedef enum {
    EXPR_NUMBER,
    EXPR_READ,
    EXPR_INDEX, /* an affine function of the loops, as a number */
    /* One operand. */
    EXPR_NEGATE,
    EXPR_ABS,
    EXPR_SQRT,
    EXPR_EXP,
    EXPR_LOG,
    EXPR_TANH,
    EXPR_SIN,
    EXPR_COS,
    EXPR_F32, /* its operand, rounded to f32 */
    EXPR_F64, /* its operand; the nest that has one computes in f64 */
    /* Two operands. Max and min pass NaN on; comparisons give 0 or 1. */
    EXPR_ADD,
    EXPR_SUBTRACT,
    EXPR_MULTIPLY,
    EXPR_DIVIDE,
    EXPR_POWER,
    EXPR_MAX,
    EXPR_MIN,
    EXPR_WHEN, /* the second operand where the first is not 0; elsewhere 0, even if the second is NaN */
    EXPR_LESS,
    EXPR_LESS_EQUAL,
    EXPR_EQUAL,
    EXPR_NOT_EQUAL,
    EXPR_GREATER_EQUAL,
    EXPR_GREATER,
    /* More functions, of one operand but for the last. */
    EXPR_EXPM1,
    EXPR_LOG1P,
    EXPR_SIGMOID,
    EXPR_SOFTPLUS,
    EXPR_ERF,
    EXPR_SINH,
    EXPR_COSH,
    EXPR_TAN,
    EXPR_ATAN,
    EXPR_FLOOR,
    EXPR_ROUND, /* halves go to the even neighbour */
    EXPR_ATAN2,
    /* Of one operand, and only until opt/complex/split.h has run. The last is a literal: its number times i. */
    EXPR_CONJ,
    EXPR_REAL,
    EXPR_IMAG,
    EXPR_IMAGINARY
} expr_kind;

/* Immutable, so nodes may be shared. */
typedef struct expr {
    expr_kind kind;
    double number;
    int reference; /* of a read: its place in the nest's references, from 1 */
    const affine *index;
    const struct expr *operand[2];
} expr;

typedef enum { REDUCE_SUM, REDUCE_MAX, REDUCE_MIN, REDUCE_PRODUCT } reduction;

typedef struct {
    const char *name;
    int64_t extent; /* it runs from 0 to extent - 1; there are no points if an extent is 0 */
} loop;

/* The result, references[0].value, starts as a copy of `base`, or without one as the reduction's identity everywhere.
 * Unless the nest accumulates, the elements that references[0] names (over its own loops) are then set to the identity.
 * Last, each point of the domain combines `body` into its element, in any order. No nest reads its own result. */
typedef struct {
    const char *name; /* the label, else the written array's name */
    position at;
    int loop_count;
    loop loops[NEST_MAX_LOOPS]; /* in order of first appearance */
    int constraint_count;
    affine *constraints; /* the domain is the points of the box at which each of these is at least 0 */
    /* Only in programs that are read for analysis, and never run: the domain lacks the points where one of these is 0.
     */
    int exclusion_count;
    affine *exclusions;
    int stored_count;
    const int *stored; /* places among the references: the domain has only points at which each names a stored entry */
    int reference_count;
    reference *references; /* as written, repeats included, the left side first */
    const expr *body;
    reduction reduce;
    bool accumulates; /* `+=`, `max=`, `min=`, `*=` */
    const value *base;
    bool derived;  /* a derivative wrote it, so the user did not choose how it rounds */
    bool lays_out; /* a copy that is made for its layout, which fusion must not undo */
    /* Only in the nests that fusion hands to the kernel planner. Once an element's reduction is complete, this
     * expression replaces it. It reads the element through a reference to the result. */
    const expr *epilogue;
} nest;

/* The number of elements, or INT64_MAX if it is that or more. */
int64_t array_elements(const array *a);
/* That which its user knows: complex, if it has pairs. */
dtype array_given_type(const array *a);
double reduction_identity(reduction reduce);
/* The operation that combines two values. */
expr_kind reduction_operation(reduction reduce);

affine affine_of_loop(int l);
loop_set affine_loops(const affine *f);
/* The loop, if the form is one alone; else -1. */
int affine_lone_loop(const affine *f);
bool affine_equal(const affine *f, const affine *g);
void affine_add_multiple(affine *sum, int64_t factor, const affine *f);
/* The least and greatest value over the nest's box, which is not empty. */
interval affine_range(const affine *f, const nest *n);

loop_set reference_loops(const reference *r);
bool reference_equal(const reference *r, const reference *s);
/* The element's position. The array must fit in memory, so that this cannot overflow. */
affine reference_offset(const reference *r);

int expr_operand_count(expr_kind kind);
const expr *expr_number(arena *a, double number);
const expr *expr_read(arena *a, int reference);
const expr *expr_index(arena *a, const affine *index);
const expr *expr_unary(arena *a, expr_kind kind, const expr *operand);
const expr *expr_binary(arena *a, expr_kind kind, const expr *left, const expr *right);

/* The points of the box, or INT64_MAX if they are that many or more. */
int64_t nest_box_points(const nest *n);
/* Whether the expression gives integers if what it reads holds integers. An infinity counts as the end of their range.
 * Each division is then under a floor, so a nest that computes in i64 rounds its divisions down. */
bool expr_keeps_integers(const expr *e);
/* The type that the nest computes in. It is i64 if all its arrays hold integers and its body keeps them so. Else it is
 * f32 if it has an array of reals, but none of f64, no EXPR_F64 and no index that f32 rounds. */
dtype nest_compute_type(const nest *n);
/* A copy whose references, subscripts, constraints and exclusions may be changed. */
nest *nest_copy(arena *a, const nest *n);

#endif
