/* A leaf's own function in the making: the loops over cache blocks and register tiles. */
#ifndef CODEGEN_LOWER_LEAF_H
#define CODEGEN_LOWER_LEAF_H

#include "codegen/lower/lowering.h"

/* Where the loops over one bundle have got to, in register tiles. */
typedef struct {
    form_value begin, end;   /* of those that this call runs */
    form_value block, tiles; /* the first of the cache block, and how many that has */
    form_value tile;         /* within the block */
    form_value spare;        /* the next block's table, in a kernel that looks ahead */
} bundle_loop;

typedef struct {
    lowering w;
    const form_function *tabulate[BUNDLE_COUNT];
    const form_function **pack, **list; /* by operand, for those that are packed, and fetched ahead */
    const struct tile_variants *variants;
    struct domain *domain; /* NULL without limits */

    form_value overwrites, completes, moved, arrays, workspace, parts, part; /* see leaf_function */
    bundle_loop loops[BUNDLE_COUNT];
    form_value fresh;      /* whether the block has the first terms of its elements */
    form_value tile_steps; /* that a register tile prefetches for */
} leaf;

/* leaf.c */

/* A leaf_function, called NAME_SUFFIX or just NAME, after all that it calls. */
const form_function *leaf_lower(form_module *m, const kernel_plan *k, const char *name, const char *suffix,
                                form_inlining inlining);
/* A function with those parameters that is in no module. */
const form_function *leaf_signature(arena *a);
/* Whether some of its workspace must be left alone until the next call. */
bool leaf_keeps_panels(const kernel_plan *k);
void leaf_tabulate(const leaf *l, bundle_kind kind, form_value table, form_value first, form_value tiles);
/* Packs so many of the block's register tiles, from one on. */
void leaf_pack(const leaf *l, int operand, form_value first, form_value tiles);

/* variants.c: a function for each size of register tile; and in the innermost loop, the calls for the current tile. */

const struct tile_variants *variants_lower(const lowering *kernel);
void variants_call(const leaf *l);

/* ahead.c */

/* next NAME_listN(next, end, buffer, each bundle's table and tiles) lists the lines of one block of operand N. */
const form_function *ahead_listing(const lowering *kernel, int operand);
/* In the innermost block loop: finds the lines to prefetch, and sets the cursor and its pace. */
void ahead_start_block(leaf *l);

/* domain.c: for a kernel with limits. */

struct domain *domain_lower(const lowering *kernel);
/* At the leaf's start, finds this call's part of each bundle. */
void domain_start(leaf *l);
/* Before a block loop, sets its bounds; and at the start of its body. */
void domain_narrow_blocks(leaf *l, bundle_kind kind);
void domain_enter_block(leaf *l, bundle_kind kind);
void domain_pack(const leaf *l, int operand);
/* Opens the loop over a block's register tiles. */
void domain_open_tiles(leaf *l, bundle_kind side, bool is_outer);

#endif
