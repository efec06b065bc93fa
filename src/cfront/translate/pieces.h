/* How a scop's items are best run: which statements become programs, and which stay in C. */
#ifndef CFRONT_TRANSLATE_PIECES_H
#define CFRONT_TRANSLATE_PIECES_H

#include "cfront/generic/routine.h"
#include "cfront/loops/threads.h"
#include "cfront/loops/tiles.h"
#include "cfront/loops/transposed.h"
#include "cfront/translate/echo.h"

/* Statements that run together, in an order that keeps every dependence on the other pieces. */
typedef struct c_piece {
    int first_item, end_item;
    bool *has;  /* for each of the scop's statements */
    int level;  /* the loops around it that other pieces share */
    echo *echo; /* if it is a program */
    echoed program;
    c_step steps;         /* in the place of that, where the sizes are symbols */
    c_generic_call *call; /* made of those */
    const c_loop *loop;   /* if it is a loop that stays in C around these */
    int count;
    struct c_piece *parts;
    const char *suits;   /* NULL, or C for whether the sizes suit its tiles or its shared loops */
    c_tiles *tiles;      /* if it is neither: its statements in new loops, or else NULL */
    shared_loops shared; /* of the old loops */
    c_transposes copies; /* on which they run */
} c_piece;

/* Consecutive items that each have a program or a shared loop among their pieces. */
typedef struct c_span {
    int first_item, end_item;
    c_piece whole; /* only its parts count */
} c_span;

typedef struct {
    int span_count, note_count;
    c_span *spans;
    hbltile_diag *notes; /* on the loops that stay as they are */
    bool *is_tiled;      /* for each statement */
    loop_set *ordered;   /* for each that is, the loops that stay in order */
} c_layout;

bool c_pieces_of(const scop *s, const item_order *orders, bool replaces_all, c_layout *layout, hbltile_diag *diag);
/* Whether its loops keep their order, and all that they gain is threads. */
bool c_only_shares(const c_span *span);
/* The pieces of some items of a scop with symbols. */
c_span c_generic_span(const scop *s, const item_order *orders, bool replaces_all, int first_item, int end_item);

/* All of the scop that the language can say, however slowly it would run. `missing` gets the first thing that it
 * cannot, or else the status HBLTILE_OK. */
echo *c_echo_whole(const scop *s, const item_order *orders, hbltile_diag *missing);

#endif
