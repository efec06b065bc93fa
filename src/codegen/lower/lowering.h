/* What the files that lower a leaf share. */
#ifndef CODEGEN_LOWER_LOWERING_H
#define CODEGEN_LOWER_LOWERING_H

#include "codegen/lower/common.h"
#include "codegen/lower/lower.h"
#include "tiler/kernel/kernel_plan.h"

/* One function of a kernel in the making. It has those of the values that it needs; the others are NULL. */
typedef struct {
    arena *arena;
    form_module *module;
    const kernel_plan *plan;
    const kernel_shape *shape;
    const char *name;
    form_type vector, scalar;      /* computed in */
    dtype target;                  /* of what the register tiles are stored to */
    form_type entry[BUNDLE_COUNT]; /* of each bundle's table */

    form_function *f;
    form_value box;                  /* its origins, its extents, and the call's strides */
    form_value *strides;             /* the call's */
    form_value tables[BUNDLE_COUNT]; /* each points to its current entry */
    form_value out;
    form_value *buffers;            /* by reference */
    form_value *panels;             /* by operand */
    form_value queue, cursor, pace; /* of lines to prefetch; the last two count in 2^-16 lines */
} lowering;

/* Starts another function of the same kernel, called NAME_SUFFIX, or just NAME. */
lowering lower_function(const lowering *kernel, const char *suffix, form_inlining inlining, form_type result);
form_value lower_index_parameter(const lowering *w, const char *name);
form_value lower_table_parameter(const lowering *w, bundle_kind kind);
/* The name of a variable that each bundle has, as in `row_tiles`. */
const char *lower_name(const lowering *w, bundle_kind kind, const char *what);
dtype lower_target_type(const kernel_plan *k);
form_value lower_identity(const lowering *w);
/* Lanes of an operand, or its pairs if the kernel has those; see form_load_lanes. */
form_value lower_load(const lowering *w, const kernel_operand *o, form_type type, form_value address, form_value stride,
                      form_value mask);

/* box.c: the numbers that may come with the call. */

bool lower_has_box(const lowering *w);
/* Each of these gives the function what it names, if the kernel has that. */
void lower_box_parameter(lowering *w);
void lower_copy_box(lowering *w, form_value numbers);
/* From the box, if the function has it, and else from the batch's entry. */
void lower_declare_strides(lowering *w);
/* A form's coefficient of a loop; its step along a bundle's innermost loop; and a term's constant plus so many such
 * steps, or NULL for none. */
form_value lower_coefficient(const lowering *w, int form, int l);
form_value lower_stride(const lowering *w, bundle_kind kind, int form);
form_value lower_constant(const lowering *w, form_term term, const int64_t steps[BUNDLE_COUNT]);
/* What the box's origin adds to a form. */
form_value lower_origin(const lowering *w, int form);
/* In the current box: the extent of the loop at this place in a bundle, the entries that it spans together with the
 * loops inside it, and the bundle's register tiles. */
form_value lower_extent(const lowering *w, bundle_kind kind, int place);
form_value lower_entries(const lowering *w, bundle_kind kind, int place);
form_value lower_tile_count(const lowering *w, bundle_kind kind);
/* The plan's, unless its blocks are open: a bundle's chunk and block, and kernel_panel_stride. */
form_value lower_chunk(const lowering *w, bundle_kind kind);
form_value lower_block_tiles(const lowering *w, bundle_kind kind);
form_value lower_panel_stride(const lowering *w, bundle_kind side);

/* table.c: for each entry of a cache block, its number of points and the forms' values at the first. */

/* The batch's table also has what the box's origin adds. */
bool table_has_form(const kernel_plan *k, bundle_kind kind, int form);
int64_t table_bytes(const kernel_plan *k, bundle_kind kind);
form_type table_entry_type(const lowering *w, bundle_kind kind);
form_value entry_count(form_value entry);
form_value entry_form(form_value entry, int form); /* 0 if the table lacks it */
form_value entry_strides(form_value entry);
/* Gives a table of the batch the call's strides, which tabulating leaves alone. */
void table_set_strides(const lowering *w, form_value table);
/* void NAME_tabulate_BUNDLE(table, first tile, tiles, box) */
const form_function *lower_tabulation(const lowering *kernel, bundle_kind kind);
/* A table of one entry, for at most `most` points of the register tile at `entries`, from `point` on. */
form_value lower_piece(const lowering *w, bundle_kind side, form_value entries, form_value point, form_value most);

/* pack.c: void NAME_packN(panel, buffer, batch, table, tiles, sum, runs) copies one block of operand N to panels. */
const form_function *lower_packing(const lowering *kernel, int operand);

/* tile.c: the functions for one size of register tile. */

typedef struct {
    /* (out, operands, tables, runs, fresh, queue, cursor, pace, arrays) computes it for one block of the sum. If it
     * has a result, it may store nothing and return false. The careful twin must then run, or else the masking tile. */
    const form_function *sum, *careful;
    const form_function *epilogue; /* (out, tables, arrays), or NULL */
} tile_functions;

tile_functions lower_tile(const lowering *kernel, int rows, tile_size columns);
/* For a kernel that multiplies padding: (out, operands in place, tables, runs, fresh, rows, columns). */
const form_function *lower_masking_tile(const lowering *kernel);
/* Appends those operands: a panel for each that is packed, and each other's buffer once. */
void lower_tile_operands(const lowering *w, form_list *arguments, bool in_place);

/* ahead.c: in a tile, the prefetches for so many steps. */
void lower_prefetches(const lowering *w, int steps);

#endif
