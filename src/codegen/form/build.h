/* Builders of the kernel form. Each asserts the types of its operands, and folds integer constants. A value belongs to
 * one function, and may be used there any number of times; it is computed again at each use, unless form_let names it.
 *
 *   form_value i = FOR(f, "i", 0, count, lanes);                     for (int64_t i = 0; i < count; i += 8) {
 *   form_value v = form_let(f, "v", form_load(vector, ADD(x, i)));       const f32x8 v = *(const f32x8 *)(x + i);
 *   form_add_product(total, v, v);                                       total += v * v;
 *   form_end(f);                                                     }
 *
 * The macros in capitals take a C integer wherever they take a value. */
#ifndef CODEGEN_FORM_BUILD_H
#define CODEGEN_FORM_BUILD_H

#include "codegen/form/form.h"

typedef struct {
    form_value value; /* or NULL */
    int64_t integer;
} form_operand;

static inline form_operand form_value_operand(form_value value)
{
    return (form_operand){value, 0};
}

static inline form_operand form_integer_operand(int64_t integer)
{
    return (form_operand){NULL, integer};
}

#define OPERAND(x) _Generic((x), form_value : form_value_operand, default : form_integer_operand)(x)

/* Lists leave out the values that are NULL. */
#define FORM_LIST(...)                                                                                                 \
    ((form_list){sizeof((form_value[]){__VA_ARGS__}) / sizeof(form_value), (form_value[]){__VA_ARGS__}})
#define PUSH(list, ...) form_extend((list), FORM_LIST(__VA_ARGS__))
void form_extend(form_list *list, form_list more);

/* Modules and functions. */

form_record *form_add_record(form_module *m, const char *name, int field_count);
form_function *form_add_function(form_module *m, const char *name, form_inlining inlining, form_type result);
form_value form_parameter(form_function *f, const char *name, form_type type);
#define CALL(f, callee, ...) form_call((f), (callee), FORM_LIST(__VA_ARGS__))
form_value form_call(form_function *f, const form_function *callee, form_list arguments);
/* Of the function at this address, which has the parameters of `like`. That need not be in the module. */
form_value form_call_through(form_value address, const form_function *like, form_list arguments);

/* Statements. */

form_value form_let(form_function *f, const char *name, form_value value);
form_value form_variable(form_function *f, const char *name, form_value first);
form_value form_uninitialized(form_function *f, const char *name, form_type type);
/* The target is a variable, an item or a field. */
#define SET(target, value) form_do(form_assignment(FORM_ASSIGN, (target), OPERAND(value)))
#define INCREASE(target, by) form_do(form_assignment(FORM_INCREASE, (target), OPERAND(by)))
form_value form_assignment(form_op op, form_value target, form_operand value);
void form_do(form_value effect);
void form_return(form_function *f, form_value result); /* NULL for none */
void form_return_if(form_value condition, form_value result);
void form_continue(form_function *f);
void form_continue_if(form_value condition);

/* Each of these lasts to its form_end. */
void form_if(form_value condition);
void form_else(form_function *f, form_value condition); /* NULL for none; it takes the place of the `if`'s end */
form_loop *form_while(form_loop_kind kind, form_value condition);
/* These give the counter. With a negative step it runs down, to just above the end. */
#define FOR(f, name, first, end, step) FOR_AS(LOOP_SERIAL, f, name, first, end, step)
#define FOR_AS(kind, f, name, first, end, step) form_for((f), (kind), (name), OPERAND(first), OPERAND(end), (step))
form_value form_for(form_function *f, form_loop_kind kind, const char *name, form_operand first, form_operand end,
                    int64_t step);
/* The loop that has just been opened. */
form_loop *form_last_loop(const form_function *f);
/* After each pass of the loop, a variable grows by so much, or gets a new value. */
#define ADVANCE(loop, variable, by) PUSH(&(loop)->advances, form_assignment(FORM_INCREASE, (variable), OPERAND(by)))
#define ADVANCE_TO(loop, variable, to) PUSH(&(loop)->advances, form_assignment(FORM_ASSIGN, (variable), OPERAND(to)))
void form_end(form_function *f);
void form_end_all(form_function *f, int count);

/* Integers, truths and pointers. The four operations and the comparisons also take numbers: a scalar beside a vector
 * stands in each lane, and a product may be fused with a sum. */

form_value form_index(form_function *f, int64_t integer);
form_value form_truth(form_function *f, bool holds);
form_value form_null(form_function *f, form_type pointer);
/* Whether the value is known to be this integer. */
bool form_is(form_value value, int64_t integer);
form_value form_binary(form_op op, form_operand left, form_operand right);

#define BINARY(op, x, y) form_binary((op), OPERAND(x), OPERAND(y))
#define ADD(x, y) BINARY(FORM_ADD, x, y)
#define SUB(x, y) BINARY(FORM_SUBTRACT, x, y)
#define MUL(x, y) BINARY(FORM_MULTIPLY, x, y)
#define DIV(x, y) BINARY(FORM_DIVIDE, x, y)
#define REM(x, y) BINARY(FORM_REMAINDER, x, y)
#define MIN_OF(x, y) BINARY(FORM_MIN, x, y)
#define MAX_OF(x, y) BINARY(FORM_MAX, x, y)
#define LT(x, y) BINARY(FORM_LESS, x, y)
#define LE(x, y) BINARY(FORM_LESS_EQUAL, x, y)
#define EQ(x, y) BINARY(FORM_EQUAL, x, y)
#define NE(x, y) BINARY(FORM_NOT_EQUAL, x, y)
#define GE(x, y) BINARY(FORM_GREATER_EQUAL, x, y)
#define GT(x, y) BINARY(FORM_GREATER, x, y)
#define AND(x, y) BINARY(FORM_AND, x, y) /* y is computed only if it matters */
#define OR(x, y) BINARY(FORM_OR, x, y)
form_value form_not(form_value truth);
/* The same truth, with a hint for the layout of branches. */
form_value form_expect(form_value truth, bool usually);
/* Only the chosen one is computed. */
#define CHOOSE(condition, yes, no) form_choose((condition), OPERAND(yes), OPERAND(no))
form_value form_choose(form_value condition, form_operand if_true, form_operand if_false);
/* Between integers and scalars, vectors with as many lanes, pointers, or a pointer and its unsigned address. */
form_value form_convert(form_type type, form_value value);

/* What a pointer has at an index, or a vector in a lane. */
#define AT(items, index) form_item((items), OPERAND(index))
form_value form_item(form_value items, form_operand index);
form_value form_field_of(form_value record, int field);
/* The first value of a record or an array. The items that are left out are 0. */
form_value form_aggregate(form_function *f, form_type type, form_list items);

/* Spans. */

#define SPAN(begin, end) form_span(OPERAND(begin), OPERAND(end))
form_value form_span(form_operand first, form_operand after);
form_value form_span_begin(form_value span);
form_value form_span_end(form_value span);
/* The steps of the span at which at + stride * step is not negative. The stride is not 0. */
form_value form_clip(form_value span, form_value at, form_value stride);
/* The span, or else an empty one. */
form_value form_only_if(form_value span, form_value condition);

/* Arithmetic, on scalars and vectors alike. */

/* In each lane, if the type is a vector. */
form_value form_constant(form_function *f, form_type type, double number);
/* An operation of the language, with the rounding that docs/language.md gives it: a product is not fused. `y` is NULL
 * if it has one operand. */
form_value form_operation(expr_kind kind, form_value x, form_value y);
/* One step of a reduction, into which a product may be fused. */
form_value form_reduce(reduction reduce, form_value x, form_value y);
/* x to a power for which arithmetic_unrolls_power holds. */
form_value form_unrolled_power(form_value x, double exponent);
void form_add_product(form_value accumulator, form_value x, form_value y);
/* A pair is two integers of 16 bits in a lane of i32. This adds the products of the lower and of the upper halves. */
void form_add_pair_products(form_value accumulator, form_value x, form_value y);
/* Whether any lane is a NaN. */
form_value form_has_nan(form_value vector);
/* An unsigned word with bit n set if lane n is not 0; and the place of the lowest set bit of a word that has one. */
form_value form_nonzero_lanes(form_value vector);
form_value form_lowest_bit(form_value word);
form_value form_is_minus_zero(form_value scalar);

/* A max or min of vectors that may drop a NaN, but then raises the thread's flag for an invalid operation. A NaN
 * in y is passed on. */
form_value form_extreme_ignoring_nan(expr_kind kind, form_value x, form_value y);
void form_extreme_into(expr_kind kind, form_value accumulator, form_value y);
form_value form_met_invalid(form_function *f);
void form_clear_invalid(form_function *f);
void form_raise_invalid_if(form_value condition);
/* A sum or difference of vectors that leaves the units which compare free. In place of one of the two, it takes the
 * address of a number for all lanes. */
form_value form_sum_beside_extreme(expr_kind kind, form_value x, form_value y);

/* Vectors. A mask is a span of lanes, or NULL for all of them. */

/* A scalar or an integer, converted, in each lane. A vector of the type stays as it is. */
form_value form_splat(form_type vector, form_value scalar);
/* 0, 1, 2, ... */
form_value form_lane_numbers(form_function *f, form_type vector);
form_value form_half(form_value vector, bool upper);
/* Lane n gets lane picks[n] of x and y laid end to end. */
form_value form_shuffle(form_value x, form_value y, const int *picks);
/* In each group of `width` lanes, which is a power of two, all get the one at this place in the group. */
form_value form_spread(form_value vector, int width, form_value within);
form_value form_select(form_value mask, form_value inside, form_value outside);
/* The other lanes get 0. */
form_value form_keep(form_value mask, form_value inside);
/* Of an array with as many vectors as each has lanes. */
void form_transpose(form_value square);

/* Memory. Loads and stores convert between the address's type and the value's, and need no alignment. A scalar counts
 * as a vector of one lane. */

form_value form_load(form_type vector, form_value address);
/* Lane n comes from address[n * stride]. Those outside the mask are not read, and get `fill`. */
form_value form_load_lanes(form_type vector, form_value address, form_value stride, form_value mask, double fill);
/* The same for pairs, whose upper halves lie `distance` further on. Lanes outside the mask get 0. */
form_value form_load_pairs(form_type vector, form_value address, form_value stride, int64_t distance, form_value mask);
/* `count` runs of `length` elements, a stride apart, become the lanes of the square's first `length` vectors. */
void form_load_square(form_value square, form_value address, form_value stride, form_value count, int length);
void form_store(form_value address, form_value vector);
/* A store that bypasses the caches, of a whole register to an address that is aligned to it. Other threads are sure to
 * see it only after form_end_streams. */
void form_stream(form_value address, form_value vector);
void form_end_streams(form_function *f);

/* Where results go: they replace what is there if `fresh` holds, and else are reduced into it. */
typedef struct {
    form_value address, stride, fresh;
    reduction reduce;
} form_destination;

void form_put(form_destination to, form_value mask, form_value vector);
/* The reverse of form_load_square. It changes the square. */
void form_put_square(form_destination to, form_value square, form_value count, int length);

void form_prefetch(prefetch_kind kind, form_value address);
/* Writes from `next`, but not past `end`, the unsigned addresses of the cache lines that hold the bytes from `first` to
 * first + reach, and gives the new `next`. It may overwrite up to three items after those. */
form_value form_list_lines(form_value next, form_value end, form_value first, form_value reach);
/* Adds 1 to a counter that threads share, and gives what it was. It may only be assigned. */
form_value form_take_number(form_value counter);
/* What was read before must be read again after this, and so holds no register. */
void form_forget_memory(form_function *f);
/* Likewise for what was derived from one pointer, or stored in one array. */
void form_forget(form_value variable);

/* On a device. A vector there is only loaded, stored and taken apart. */

/* The number of the thread in its block, and of the block. */
form_value form_thread(form_function *f);
form_value form_block(form_function *f);
/* Waits for the block's other threads, and for what they have stored. */
void form_barrier(form_function *f);
/* x * y + z, for reals with one rounding. */
form_value form_multiply_add(form_value x, form_value y, form_value z);
/* number / unit % base, of a number that is not negative. A base of 0 takes no remainder. */
form_value form_digit(form_value number, int64_t unit, int64_t base);
/* In the first of each `count` threads of a warp that lie so far apart, the reduction of their numbers. All the block's
 * threads must get here, each with a place of its own in shared memory. It may only be assigned. */
form_value form_warp_total(reduction reduce, form_value x, int count, int apart, form_value place);

/* Starts to copy so many elements to shared memory, or zeros unless it `reads`. */
void form_copy_ahead(form_value to, form_value from, int width, form_value reads);
/* The thread's copies since the last such end make one batch; and it waits until at most so many batches are left. */
void form_end_copies(form_function *f);
void form_await_copies(form_function *f, int pending);

#endif
