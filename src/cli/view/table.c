#include "view/table.h"

#include "memory.h"
#include "view/terminal.h"

#include <stdbool.h>
#include <stdlib.h>

enum { GAP = 2, LAST_BIT = 31 };

static json_t *last_of(const json_t *list)
{
    return json_array_get(list, json_array_size(list) - 1);
}

void table_row(table *t)
{
    if (!t->rows)
        t->rows = json_array();
    json_array_append_new(t->rows, json_array());
}

static void append(table *t, char *more)
{
    json_t *cell = last_of(last_of(t->rows));
    char *whole = memory_format("%s%s", json_string_value(cell), more);
    json_string_set_nocheck(cell, whole);
    free(whole);
    free(more);
}

void table_cell(table *t, const char *format, ...)
{
    json_array_append_new(last_of(t->rows), json_string(""));
    va_list arguments;
    va_start(arguments, format);
    append(t, memory_vformat(format, arguments));
    va_end(arguments);
}

void table_append(table *t, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(t, memory_vformat(format, arguments));
    va_end(arguments);
}

static int cell_width(const json_t *cell)
{
    return terminal_width(json_string_value(cell), json_string_length(cell));
}

static int *column_widths(const table *t)
{
    size_t r, column, columns = 0;
    json_t *row, *cell;
    json_array_foreach (t->rows, r, row)
        if (json_array_size(row) > columns)
            columns = json_array_size(row);
    int *widths = memory_new(columns, sizeof *widths);
    json_array_foreach (t->rows, r, row)
        json_array_foreach (row, column, cell)
            if (cell_width(cell) > widths[column])
                widths[column] = cell_width(cell);
    return widths;
}

void table_print(table *t, FILE *stream, int indent, unsigned right_aligned)
{
    int *widths = column_widths(t);
    size_t r, column;
    json_t *row, *cell;
    json_array_foreach (t->rows, r, row) {
        int owed = indent; /* spaces, written only when text follows */
        json_array_foreach (row, column, cell) {
            const int spare = widths[column] - cell_width(cell);
            const bool right = right_aligned & TABLE_COLUMN(column < LAST_BIT ? column : LAST_BIT);
            owed += right ? spare : 0;
            if (json_string_length(cell)) {
                fprintf(stream, "%*s", owed, "");
                terminal_write(stream, json_string_value(cell), json_string_length(cell));
                owed = 0;
            }
            owed += GAP + (right ? 0 : spare);
        }
        fputc('\n', stream);
    }
    free(widths);
    json_decref(t->rows);
    t->rows = NULL;
}
