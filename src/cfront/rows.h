/* Arrays whose rows lie wherever their pointers say, as with `double **`. */
#ifndef CFRONT_ROWS_H
#define CFRONT_ROWS_H

/* The C of hbl_rows_apart, which tells whether nothing that is written overlaps anything else, and of hbl_gather and
 * hbl_scatter, which make a dense copy and write it back. Also hbl_widen, for several levels of pointers. It needs no
 * header. */
extern const char c_row_helpers[];

#endif
