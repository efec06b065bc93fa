/* Programs that go through what can be done with sparse arrays. */
#ifndef EXEC_SPARSE_PROGRAMS_H
#define EXEC_SPARSE_PROGRAMS_H

/* Each has its statements, and NULL or those of its twin. */
extern const char *const sparse_examples[][2];
extern const int sparse_example_count;

/* The extents, and the sparse inputs that the statements name. The optimizer, sampling and storage go by the declared
 * count of entries, so tests try both few and many, whatever the data. It lives in the shell's arena. */
const char *sparse_declarations(const char *statements, int n, int r, int entries);

#endif
