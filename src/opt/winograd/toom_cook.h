/* Toom-Cook's algorithm for a sliding sum. The trilinear form  sum over i, r of  y[i] * w[r] * x[i + r],  with i below
 * `tile` and r below `taps`, equals the sum over only tile + taps - 1 points of (Y y) * (W w) * (X x). So each of the
 * three, as the result, is its own matrix, transposed, times the product of the other two transforms. */
#ifndef OPT_WINOGRAD_TOOM_COOK_H
#define OPT_WINOGRAD_TOOM_COOK_H

enum { TOOM_COOK_MAX_POINTS = 8 };

/* Which of y, w and x an array is. */
typedef enum { ROLE_LONG, ROLE_SHORT, ROLE_SLIDING, ROLE_COUNT } sliding_role;

typedef struct {
    int points, columns;
    double entries[TOOM_COOK_MAX_POINTS][TOOM_COOK_MAX_POINTS];
} toom_cook_matrix;

toom_cook_matrix toom_cook(sliding_role role, int tile, int taps);

#endif
