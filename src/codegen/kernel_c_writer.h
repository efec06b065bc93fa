/* What the files that write a kernel share. In the C that they write, `batch`, `row`, `column` and `sum` point to the
 * current entries of the four bundles' tables, and `x3` is the buffer of reference 3. */
#ifndef CODEGEN_KERNEL_C_WRITER_H
#define CODEGEN_KERNEL_C_WRITER_H

#include "codegen/kernel_c.h"
#include "tiler/kernel/kernel_plan.h"

#include <inttypes.h>

typedef struct {
    arena *arena;
    const kernel_plan *plan;
    const kernel_shape *shape;
    const char *name;
    text *helpers, *out;
    const char *scalar;                       /* the C type computed in */
    const char *vector;                       /* its vector type, and the prefix of that type's helpers */
    dtype target;                             /* of what the register tiles are stored to */
    const char *box_parameter, *box_argument; /* with a comma before; empty if the kernel has no outer loops */
} kernel_writer;

#define FORMAT(w, ...) arena_format((w)->arena, __VA_ARGS__)

extern const char *const bundle_names[BUNDLE_COUNT];

/* Writes the helpers that every kernel needs. The names that the writer makes start with this one. */
kernel_writer kernel_c_start(arena *a, c_file *file, const kernel_plan *k, const char *name);
/* Writes an `hbl_leaf` function and all that it calls. It runs one box, whose `numbers` are its origins, then its
 * extents, none of them 0, and last a size-generic kernel's strides. With `overwrites`, the box has the first terms of
 * its elements, and with `completes` the last. `moved` is the depth of the outermost loop that has stepped since the
 * thread's last call, or -1 at its first. */
void kernel_c_leaf(const kernel_writer *w, const char *linkage, const char *function);
/* Whether some of its workspace must be left alone until the next call. */
bool kernel_c_keeps_panels(const kernel_plan *k);

const char *kernel_c_type(dtype type);
const char *kernel_c_number(const kernel_writer *w, double number);
/* Narrows a span of steps to those at which `at + stride * step` meets a condition. */
const char *kernel_c_clip(const kernel_writer *w, const char *span, const char *at, int64_t stride, const condition *c);
const char *kernel_c_holds(const kernel_writer *w, const char *at, const condition *c);
/* The macro that x86 compilers define when they may use vectors as wide as the plan's. */
const char *kernel_c_unit_macro(const kernel_writer *w);

/* The C for numbers that may depend on the call's strides, in a function that has declared those: a form's coefficient
 * of a loop; its step along a bundle's innermost loop; and a term's constant plus so many such steps, or NULL for none.
 */
const char *kernel_c_coefficient(const kernel_writer *w, int form, int l);
const char *kernel_c_stride(const kernel_writer *w, bundle_kind kind, int form);
const char *kernel_c_constant(const kernel_writer *w, form_term term, const int64_t steps[BUNDLE_COUNT]);
/* They are in the "box", and in each entry of the "batch". */
void kernel_c_declare_strides(const kernel_writer *w, const char *holder);

/* Each of these writes a helper if the file lacks it, and gives its name. */
void kernel_c_vector_type(const kernel_writer *w);
/* vector load(const stored *p, int64_t stride, hbl_span lanes, scalar fill): the other lanes are not read. */
const char *kernel_c_load(const kernel_writer *w, dtype stored);
/* The kernel's vector with the values of a vector of floats, which has this name. */
const char *kernel_c_widened(const kernel_writer *w, const char *floats);
/* The function that adds or subtracts, in float, two vectors of doubles that hold floats. */
const char *kernel_c_float_sum(const kernel_writer *w, expr_kind kind);
/* void put(target *p, int64_t stride, hbl_span lanes, vector v, int fresh): stores if fresh, else reduces into p. */
const char *kernel_c_put(const kernel_writer *w);
/* void transpose(vector square[lanes]) */
const char *kernel_c_transpose(const kernel_writer *w);
/* void load(vector square[lanes], const scalar *p, int64_t stride, int64_t count, int64_t length): `count` runs of
 * `length` elements become lanes of the first `length` vectors. The `put` is the reverse, and ends in `int fresh`. */
const char *kernel_c_load_square(const kernel_writer *w);
const char *kernel_c_put_square(const kernel_writer *w);
/* int has_nan(vector v) */
const char *kernel_c_has_nan(const kernel_writer *w);
/* A function of one or two vectors. */
const char *kernel_c_function(const kernel_writer *w, expr_kind kind);
/* A max or min that may drop a NaN; `NAME_into(&x, y)` updates x. See kernel_c_extreme.c. */
const char *kernel_c_extreme_ignoring_nan(const kernel_writer *w, expr_kind kind);
/* A sum or difference for the steps of such a kernel, if its vectors have 64 bytes. It takes x and y, or x and the
 * address of one number for all lanes of y. */
typedef enum { X_PLUS_Y, X_MINUS_Y, Y_MINUS_X } sum_form;
const char *kernel_c_sum_beside_extreme(const kernel_writer *w, sum_form form, bool by_address);
/* Changes the two bases at which a square root and pow disagree: -0 to 0, and -inf to inf. */
const char *kernel_c_root_base(const kernel_writer *w);
/* Writes a helper unless the file has it. In the source `$v` is the vector type, `$t` its elements' type, `$w` their
 * number, `$s` the type `stored`, and `$f` the helper's name, which is returned. */
const char *kernel_c_helper(const kernel_writer *w, const char *suffix, dtype stored, const char *source);
/* The C for reducing two scalars. */
const char *kernel_c_reduce_scalars(const kernel_writer *w, const char *left, const char *right);

/* A kernel with outer loops gives its leaf a `box`. The batch's table then holds what its origin adds to each form. */
bool kernel_c_has_box(const kernel_writer *w);
bool kernel_c_tabulates(const kernel_plan *k, bundle_kind kind, int form);
void kernel_c_box_type(const kernel_writer *w);
/* The terms that the origin adds to a form, each with a plus before it. */
const char *kernel_c_origin(const kernel_writer *w, int form);
/* In the current box: the extent of the loop at this place in a bundle, the entries that it spans together with the
 * loops inside it, and the bundle's register tiles. */
const char *kernel_c_extent(const kernel_writer *w, bundle_kind kind, int place);
const char *kernel_c_entries(const kernel_writer *w, bundle_kind kind, int place);
const char *kernel_c_tile_count(const kernel_writer *w, bundle_kind kind);
/* The depth of the innermost outer loop that moves an operand, or -1. */
int kernel_c_last_move(const kernel_plan *k, int operand);

/* Writes NAME_SUFFIX, which computes a register tile of so many points for one block of the sum. In a kernel that
 * ignores NaN it may store nothing and return 0, and NAME_SUFFIX_careful must then be called. */
void kernel_c_tile(const kernel_writer *w, const char *suffix, int rows, tile_size columns);
/* In a kernel that multiplies padding, a tile does likewise if it meets a NaN. This writes NAME_masking for that case,
 * which takes the operands in place, and last the tile's points along the rows and the columns. */
void kernel_c_masking_tile(const kernel_writer *w);
/* The part of a tile function's parameters, or of a call's arguments, that names the operands' buffers and panels;
 * `in_place`, only their buffers. A call's panels start at the current piece. */
const char *kernel_c_tile_operands(const kernel_writer *w, bool declare, bool in_place);
/* Writes NAME_packN, which copies one block of operand N to its panels. */
void kernel_c_pack(const kernel_writer *w, int operand);

/* Writes a function for each size of register tile; and in the innermost loop, the calls that run the current tile. */
void kernel_c_tiles(const kernel_writer *w);
void kernel_c_call_tile(const kernel_writer *w);
/* Declares `own_row` or `own_column`: the entry of at most `most` points, from `point` of the tile at `entries` on. */
void kernel_c_declare_piece(const kernel_writer *w, bundle_kind side, const char *entries, const char *point,
                            const char *most);

/* For a kernel with limits: the functions that the rest need, and the start of a thread's part. */
void kernel_c_domain_functions(const kernel_writer *w);
void kernel_c_domain_part(const kernel_writer *w);
/* Before a block loop, declaring its bounds, and at its start. */
void kernel_c_narrow_blocks(const kernel_writer *w, bundle_kind kind);
void kernel_c_enter_block(const kernel_writer *w, bundle_kind kind);
void kernel_c_pack_live_tiles(const kernel_writer *w, int operand);
/* Opens a loop over register tiles. */
void kernel_c_open_live_tiles(const kernel_writer *w, bundle_kind side, bool is_outer);

/* Writes NAME_listN for each operand that is fetched ahead. */
void kernel_c_listings(const kernel_writer *w);
/* In the innermost block loop: fills `queue`, and declares `cursor`, `pace` (both in 2^-16 lines) and `tile_steps`. */
void kernel_c_fill_queue(const kernel_writer *w);
/* In a tile: the prefetches for so many steps. */
void kernel_c_prefetch(const kernel_writer *w, int steps);

#endif
