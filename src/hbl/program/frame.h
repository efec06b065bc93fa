/* isl's sets as the domains of nests, whose loops all count up from 0. */
#ifndef HBL_PROGRAM_FRAME_H
#define HBL_PROGRAM_FRAME_H

#include "loopnest/counting/count.h"

#include <isl/aff.h>
#include <isl/map.h>
#include <isl/set.h>
#include <isl/val.h>

/* A parameter of isl's whose id points to this stands for a size. In a form of a set's dimensions, it has the place
 * FRAME_FIRST_SYMBOL + number. Ranges and counts are those at its given value. */
typedef struct {
    int number;
    int64_t given;
} set_symbol;

enum { FRAME_FIRST_SYMBOL = 16 };

/* What is settled about a set's dimensions before it gets its frame. */
typedef struct {
    const char *names[NEST_MAX_LOOPS]; /* NULL for any */
    loop_set given;                    /* these have their ranges */
    interval ranges[NEST_MAX_LOOPS];
    loop_set reversed; /* these count down from their range's end */
    bool drops_single; /* a dimension that is not given and has one value gets no loop */
    /* The symbols that the set may have. If there are any, they are the nest's first loops, less their given values;
     * the other extents are only those at the given values; and the constraints alone say what the domain is. */
    int symbol_count;
    const set_symbol *symbols;
} frame_request;

/* Dimension d is offset[d] + sign[d] * (the nest's loop number loop[d]); the sign is 0 if it has no loop. */
typedef struct {
    nest *nest; /* its loops and constraints */
    int dimensions;
    int loop[NEST_MAX_LOOPS], sign[NEST_MAX_LOOPS];
    int64_t offset[NEST_MAX_LOOPS];
} frame;

isl_aff *affine_to_isl(isl_ctx *isl, int dimensions, const affine *form);
/* Over the set, which has points and is left alone. False if it has no limit within NEST_MAX_MAGNITUDE. */
bool set_range(isl_set *set, const affine *form, interval *range);
/* Takes the space. NULL if this parameter of it is no symbol. */
const set_symbol *set_symbol_in(isl_space *space, int parameter);
/* Takes the set, and gives its points where the symbols have their given values. */
isl_set *set_at_given_values(isl_set *set);
/* Takes the value. */
bool whole_number_of(isl_val *value, int64_t *number);

/* Takes the set. The pieces have points, and share none. */
isl_basic_set_list *set_convex_pieces(isl_set *set);
/* Whether the other dimensions leave this one a single value. */
bool set_is_determined(isl_set *set, int d);
/* Takes the set, and gives its points with 0 in this dimension. */
isl_set *set_fixed_at_zero(isl_set *set, int d);
/* Takes the piece. Each quotient that it needs becomes one more dimension. False if it is past a limit. */
bool frame_of(arena *a, isl_basic_set *piece, const frame_request *request, frame *f);
affine frame_form(const frame *f, const affine *in_dimensions);

/* Takes the set. */
tally set_count(arena *a, isl_set *set);
/* About how many points it has. Leaves the set alone. */
double set_size(arena *a, isl_set *set);

#endif
