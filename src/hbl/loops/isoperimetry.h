/* How many words must cross the ends of a segment that completes so many points of a stencil.
 *
 * A point's value, or a partial sum of it, is one word. Say that z values and the partial sums of c points enter a
 * segment. Its other points then have all their predecessors among its own points and those z, so z + c is at least the
 * boundary of a set of that many points. The same holds backwards in time for the words that leave. */
#ifndef HBL_LOOPS_ISOPERIMETRY_H
#define HBL_LOOPS_ISOPERIMETRY_H

typedef enum {
    /* Sweeps of `dimension` axes, each of which reads the last one at these offsets at least. */
    SHAPE_STAR, /* a point and its two neighbours along each axis */
    SHAPE_BOX,
    /* No sweeps: the points read others at the sums of any of `dimension` independent offsets, or at just those. */
    SHAPE_CUBE,
    SHAPE_SIMPLEX
} shape_kind;

typedef struct {
    shape_kind kind;
    int dimension;
    double volume; /* of a box: the product over its axes of the largest offset less the least */
} stencil_shape;

/* The points of the set of this radius whose boundary is the least for its size. Its neighbourhood is the next one. */
double shape_size(const stencil_shape *s, double radius);

/* Any segment that completes so many points, and has none on the grid's edge, has at least `words` that enter or leave.
 */
double shape_segment_points(const stencil_shape *s, double words);

#endif
