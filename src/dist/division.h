/* How a box is shared among ranks: the axes of an array (its layout), or the loops of a nest (its grid). A rank's
 * number is written in mixed radix with prime bases, and each digit cuts one axis. So two divisions that use a digit
 * for matching axes keep data where it is, whatever else they do. */
#ifndef DIST_DIVISION_H
#define DIST_DIVISION_H

#include "dist/span.h"
#include "loopnest/nest.h"

enum { DIVISION_MAX_CUTS = 30, CUT_IDLE = -1 };
enum { SMALL_ARRAY_BYTES = 1 << 16 }; /* no larger array is copied to every rank for good */

typedef struct {
    int along;         /* in a grid it may be CUT_IDLE: only the ranks whose digit is 0 then work */
    int parts, stride; /* the digit is rank / stride % parts */
} cut;

/* Unless every rank has the whole, each element belongs to exactly one. */
typedef struct {
    int ranks;       /* those from here on have nothing; 0 if every rank has the whole */
    uint32_t cyclic; /* the axes that are dealt out place by place, not in blocks */
    int cut_count;
    cut cuts[DIVISION_MAX_CUTS]; /* each cuts what those before it left */
} division;

/* The digits for so many ranks, the most significant first, all idle. */
division division_start(int ranks);
int64_t division_parts(const division *d, int along);
bool division_includes(const division *d, int rank);
span division_span(const division *d, int along, int64_t length, int rank);
bool division_equal(const division *d, const division *e);

/* A rank without a part gets an empty box, and false. */
bool layout_box(const division *layout, const array *of, int rank, span *box);

/* Elements that follow each other both in the whole array and in one rank's box. */
typedef struct {
    int rank;
    int64_t first, end, in_box;
} stretch;

/* The stretch that has this element, in a layout of blocks. If every rank has it, the rank is the asker. */
stretch layout_locate(const division *layout, const array *of, int64_t element, int asker);
/* The rank that has the element at these subscripts, or 0 if all do. `in_box` gets its place in that rank's box. */
int layout_owner(const division *layout, const array *of, const int64_t *at, int64_t *in_box);
/* Blocks of the first axis alone, so that the ranks' boxes follow each other in the whole. */
division layout_slabs(const array *of, int ranks);
/* Gives each idle digit the outermost axis that it divides evenly enough, sparing those listed if it can. */
void layout_complete(division *layout, const array *of, uint32_t spared);
/* Blocks of the leading axes. A scalar is on every rank. */
division layout_plain(const array *of, int ranks);
/* The same, but a sparse array's places are dealt out in turn, since its entries tend to cluster. The parts of
 * a complex number stay together. */
division layout_balanced(const array *of, int ranks);
/* Whether the array is small, or no rank has much more than its share. */
bool layout_suits(const division *layout, const array *of, int ranks);

#endif
