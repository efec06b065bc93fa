/* The kernel form: what a schedule lowers to, and a printer reads. A module is a list of records and functions, a
 * function a list of structured statements, and a value a typed tree. It has no text but names. build.h makes it. */
#ifndef CODEGEN_FORM_FORM_H
#define CODEGEN_FORM_FORM_H

#include "codegen/form/type.h"
#include "loopnest/nest.h"

/* Each is described at its builder. */
typedef enum {
    FORM_INTEGER,
    FORM_CONSTANT,
    FORM_VARIABLE,
    FORM_ITEM,
    FORM_FIELD,
    FORM_AGGREGATE,
    FORM_CALL,
    FORM_CALL_THROUGH,
    FORM_CONVERT,
    FORM_CHOOSE,
    FORM_EXPECT,

    FORM_ADD,
    FORM_SUBTRACT,
    FORM_MULTIPLY,
    FORM_DIVIDE,
    FORM_REMAINDER,
    FORM_MIN,
    FORM_MAX,
    FORM_SHIFT_LEFT,
    FORM_SHIFT_RIGHT,
    FORM_BIT_AND,
    FORM_BIT_OR,
    FORM_LESS, /* from here to FORM_NOT, each gives a truth */
    FORM_LESS_EQUAL,
    FORM_EQUAL,
    FORM_NOT_EQUAL,
    FORM_GREATER_EQUAL,
    FORM_GREATER,
    FORM_AND,
    FORM_OR,
    FORM_NOT,

    FORM_MAKE_SPAN,
    FORM_SPAN_BEGIN,
    FORM_SPAN_END,
    FORM_CLIP,
    FORM_ONLY_IF,

    FORM_NEGATE,
    FORM_OPERATION,
    FORM_ROOT_BASE,
    FORM_EXTREME_IGNORING_NAN,
    FORM_SUM_BESIDE_EXTREME,
    FORM_HAS_NAN,
    FORM_NONZERO_LANES,
    FORM_LOWEST_BIT,
    FORM_IS_MINUS_ZERO,
    FORM_MET_INVALID,

    FORM_SPLAT,
    FORM_LANE_NUMBERS,
    FORM_HALF,
    FORM_SHUFFLE,
    FORM_SPREAD,
    FORM_SELECT,
    FORM_KEEP,
    FORM_LOAD,
    FORM_LOAD_STRIDED,
    FORM_LOAD_MASKED,
    FORM_PAIR,
    FORM_LOAD_PAIRS,
    FORM_LIST_LINES,
    FORM_TAKE_NUMBER,

    FORM_THREAD,
    FORM_BLOCK,
    FORM_MULTIPLY_ADD,
    FORM_WARP_TOTAL,

    /* These have effects, and no value. */
    FORM_ASSIGN,
    FORM_INCREASE,
    FORM_ADD_PRODUCT,
    FORM_ADD_PAIR_PRODUCTS,
    FORM_EXTREME_INTO,
    FORM_STORE,
    FORM_STREAM,
    FORM_END_STREAMS,
    FORM_PUT,
    FORM_PUT_ONE,
    FORM_TRANSPOSE,
    FORM_LOAD_SQUARE,
    FORM_PUT_SQUARE,
    FORM_PREFETCH,
    FORM_FORGET_MEMORY,
    FORM_FORGET,
    FORM_CLEAR_INVALID,
    FORM_RAISE_INVALID,
    FORM_BARRIER,
    FORM_COPY_AHEAD,
    FORM_END_COPIES,
    FORM_AWAIT_COPIES,
    FORM_OP_COUNT
} form_op;

typedef enum { PREFETCH_TO_READ, PREFETCH_TO_WRITE, PREFETCH_TO_SECOND_CACHE } prefetch_kind;

typedef struct form_function form_function;
typedef const struct form_node *form_value;

struct form_node {
    form_op op;
    int operand_count;
    form_type type;
    form_function *owner;
    union {
        int64_t integer;
        double number;
        int variable; /* its number in the owner */
        int field;
        expr_kind operation; /* of the language, or the one that reduces */
        prefetch_kind prefetch;
        const form_function *callee;
    };
    form_value operands[];
};

typedef struct {
    int count;
    form_value *items;
} form_list;

typedef enum {
    FORM_LET,     /* a variable that never changes, and whose value has no effects */
    FORM_DECLARE, /* any other; the value may be NULL */
    FORM_DO,
    FORM_CONTINUE,
    FORM_RETURN,
    FORM_LOOP, /* a loop or an `if` lasts to its FORM_END */
    FORM_IF,
    FORM_ELSE, /* with a value, it is another `if` */
    FORM_END
} form_statement_kind;

typedef enum {
    LOOP_SERIAL,
    LOOP_ROLLED,      /* serial, and not to be unrolled */
    LOOP_UNROLLED,    /* on a device */
    LOOP_INDEPENDENT, /* its passes may share vectors */
    LOOP_THREADS
} form_loop_kind;

typedef struct {
    form_loop_kind kind;
    form_value condition;
    form_list advances; /* the assignments after each pass */
    form_value threads;
} form_loop;

typedef struct {
    form_statement_kind kind;
    form_value variable, value; /* of a loop, its counter and first value, if it has them */
    form_loop *loop;
} form_statement;

typedef enum { FUNCTION_ORDINARY, FUNCTION_INLINED, FUNCTION_NOT_INLINED, FUNCTION_KERNEL } form_inlining;

struct form_function {
    arena *arena;
    const char *name;
    form_inlining inlining;
    int threads, residents; /* of a device's kernel: in a block, and the blocks that are to share a core */
    form_type result;
    form_list parameters;
    int variable_count;
    const char **variable_names; /* hints: a printer tells equal ones apart */
    int statement_count;
    form_statement *statements;
};

/* Start from (form_module){.arena = a, .vector_bytes = b}. */
typedef struct {
    arena *arena;
    int vector_bytes;  /* of the widest registers that it is meant for */
    bool calls_series; /* it has too many to write each out in place */
    bool is_for_device;
    bool has_narrow_indices; /* on a device: 32 bits hold them all */
    int record_count, function_count;
    form_record **records;
    form_function **functions; /* each after those that it calls */
} form_module;

#endif
