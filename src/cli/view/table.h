/* Text in aligned columns. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include <jansson.h>
#include <stdio.h>

/* A zeroed table is empty. */
typedef struct {
    json_t *rows; /* lists of strings, which need not be UTF-8 */
} table;

/* Sets of columns: bit n stands for column n, and the last bit for all later ones too. */
#define TABLE_ALL_LEFT 0U
#define TABLE_COLUMN(n) (1U << (n))
#define TABLE_COLUMNS_FROM(n) (~0U << (n))

void table_row(table *t);
/* Starts the row's next cell, or adds to its last. */
void table_cell(table *t, const char *format, ...) __attribute__((format(printf, 2, 3)));
void table_append(table *t, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Prints the table, and leaves it empty. */
void table_print(table *t, FILE *stream, int indent, unsigned right_aligned);

#endif
