/* Lists of entries as spreadsheets and data frames save them. The first row that starts with a number is the first
 * entry, and shows the separator. The row above it may name the columns, and whatever is above that is a title. */
#include "io/text/formats.h"

#include <ctype.h>
#include <string.h>

/* The first of these to part a number from the rest of a row is the separator. A comma may be a decimal mark too. */
static const char separators[] = ";\t|, ";

enum { GROUP_DIGITS = 3 };

static bool is_padding(char c, char separator)
{
    return (c == ' ' || c == '\t') && (c != separator || separator == ' ');
}

tns_span table_row(const tns_file *file, tns_span line)
{
    while (line.at > file->text.bytes && (line.at[-1] == ' ' || line.at[-1] == '\t'))
        line.at--;
    return line;
}

bool table_next_cell(char separator, tns_span *line, tns_span *cell)
{
    if (!line->at)
        return false;
    const char *at = line->at;
    while (at < line->end && is_padding(*at, separator))
        at++;

    const char *end = at;
    for (bool quoted = false; end < line->end && (quoted || *end != separator); end++)
        quoted ^= *end == '"';
    line->at = end < line->end ? end + 1 : NULL;

    while (end > at && is_padding(end[-1], separator))
        end--;
    if (end - at >= 2 && *at == '"' && end[-1] == '"')
        at++, end--;
    while (at < end && *at == ' ')
        at++;
    while (end > at && end[-1] == ' ')
        end--;
    *cell = (tns_span){at, end};
    return true;
}

/* In any of the ways in which a table may write one. */
static bool looks_like_number(tns_span cell)
{
    bool digits = false;
    for (const char *c = cell.at; c < cell.end; c++) {
        if (!*c || !strchr(digits ? "0123456789+-.,eE" : "0123456789+-.,", *c))
            return false;
        digits |= isdigit((unsigned char)*c) != 0;
    }
    return digits;
}

typedef struct {
    int filled, numbers; /* how many cells are */
    bool starts_with_number;
} survey;

static survey survey_row(char separator, tns_span row)
{
    survey s = {0};
    for (tns_span cell; s.filled < INT32_MAX && table_next_cell(separator, &row, &cell);) {
        const bool number = looks_like_number(cell);
        s.starts_with_number |= number && !s.filled;
        s.filled += cell.at < cell.end;
        s.numbers += number;
    }
    return s;
}

/* 0 unless the row is a number and more. */
static char separator_of(tns_span row)
{
    for (const char *separator = separators; *separator; separator++) {
        const survey s = survey_row(*separator, row);
        if (s.starts_with_number && s.filled > 1 && (*separator != ' ' || s.numbers == s.filled))
            return *separator;
    }
    return 0;
}

bool table_is_start(tns_span line)
{
    const char *comment = memchr(line.at, '#', (size_t)(line.end - line.at));
    if (comment == line.at)
        return false;
    line.end = comment ? comment : line.end;
    const char separator = separator_of(line);
    if (separator == '\t' && memchr(line.at, ',', (size_t)(line.end - line.at)))
        return true;
    tns_span word;
    tns_next_field(&line, &word);
    return (separator && separator != ' ' && separator != '\t') || !looks_like_number(word);
}

/* A mark that has one to three digits before it and three after it could part thousands. Any other tells what the
 * decimal mark is, as do two marks in one number. 0 if the cell does not tell. */
static char decimal_mark_of(tns_span cell)
{
    const char *first = NULL, *last = NULL, *digits = cell.at + (cell.at < cell.end && strchr("+-", *cell.at));
    for (const char *c = cell.at; c < cell.end; c++)
        if (*c == '.' || *c == ',') {
            first = first ? first : c;
            last = c;
        }
    if (!last || !looks_like_number(cell))
        return 0;
    if (first != last && *first == *last)
        return *last == '.' ? ',' : '.';

    bool groups = first == last && *digits != '0' && last > digits && last - digits <= GROUP_DIGITS &&
                  cell.end - last == GROUP_DIGITS + 1;
    for (const char *c = last + 1; groups && c < cell.end; c++)
        groups = isdigit((unsigned char)*c);
    return (char)(groups ? 0 : *last);
}

static bool has_byte(tns_span text, char byte)
{
    return memchr(text.at, byte, (size_t)(text.end - text.at));
}

/* Semicolons separate where the comma is the decimal mark, so there a point proves nothing. */
static void find_decimal_mark(tns_file *file, tns_span text)
{
    const bool doubts_points = file->separator == ';' && has_byte(text, '.');
    if (!doubts_points && !(has_byte(text, ',') && (file->separator != ',' || has_byte(text, '"'))))
        return;
    for (tns_span line, cell; tns_next_line(&text, &line);)
        while (table_next_cell(file->separator, &line, &cell))
            if (decimal_mark_of(cell)) {
                file->marks = decimal_mark_of(cell) == '.' ? MARKS_DECIMAL_POINT : MARKS_DECIMAL_COMMA;
                return;
            }
    file->marks = doubts_points ? MARKS_UNKNOWN : MARKS_PLAIN;
}

static bool is_one_of(tns_span cell, const char *const *words)
{
    while (*words && !tns_is_word(cell, *words))
        words++;
    return *words;
}

static void move_field(tns_file *file, int from, int to)
{
    for (int column = 0; column < file->column_count; column++) {
        int16_t *field = &file->field_of[column];
        if (*field == from)
            *field = (int16_t)to;
        else if (*field > from && *field <= to)
            --*field;
    }
}

/* Columns after that of the values are notes. One with numbers could be meant as a mode too. */
static bool drop_notes(tns_file *file, int value, tns_span entry, hbltile_diag *diag)
{
    tns_span cell;
    for (int k = 0; k < file->column_count && table_next_cell(file->separator, &entry, &cell); k++)
        if (k > value && file->field_of[k] >= 0 && looks_like_number(cell))
            return tns_refuse_field(
                file, cell, "the number",
                "follows the column of values; remove its column, or if it is a coordinate, move it before them", diag);
    for (int k = value + 1; k < file->column_count; k++)
        file->field_of[k] = COLUMN_IGNORED;
    file->order = file->field_of[value];
    return true;
}

/* R's write.table quotes the numbers of the rows, and leaves their column out of the row of names. */
static bool lacks_first_name(char separator, tns_span names, tns_span entry)
{
    tns_span rest = entry, cell;
    table_next_cell(separator, &rest, &cell);
    return *entry.at == '"' && rest.at && !has_byte(rest, '"') && names.end - names.at > 1 && *names.at == '"' &&
           names.at[1] != '"' && survey_row(separator, names).filled == survey_row(separator, rest).filled;
}

/* The value comes last and a matrix's rows first, unless the names say otherwise. */
static bool follow_names(tns_file *file, tns_span names, tns_span entry, hbltile_diag *diag)
{
    static const char *const values[] = {"value", "values", "val", "vals", "data", "count", "weight", "rating", NULL};
    static const char *const rows[] = {"row", "rows", NULL}, *const columns[] = {"col", "cols", "column", "columns",
                                                                                 NULL};
    int value = -1, row = -1, column = -1;
    tns_span name;
    for (int k = lacks_first_name(file->separator, names, entry);
         k < file->column_count && table_next_cell(file->separator, &names, &name); k++) {
        value = is_one_of(name, values) ? k : value;
        row = is_one_of(name, rows) ? k : row;
        column = is_one_of(name, columns) ? k : column;
    }
    if (value >= 0 && file->field_of[value] > 0 && !drop_notes(file, value, entry, diag))
        return false;
    if (value >= 0)
        move_field(file, file->field_of[value], file->order);
    if (file->order == 2 && row >= 0 && column >= 0 && file->field_of[column] == 0 && file->field_of[row] == 1)
        move_field(file, 0, 1);
    return true;
}

/* Those that are filled in the row of names, or without one in the first entry. pandas and R number the rows in a first
 * column, which has no name. */
static bool choose_columns(tns_file *file, tns_span model, tns_span entry, hbltile_diag *diag)
{
    int fields = 0;
    const char *start = model.at;
    const int skipped = lacks_first_name(file->separator, model, entry);
    if (skipped)
        file->field_of[0] = COLUMN_IGNORED;
    tns_span cell, first;
    table_next_cell(file->separator, &entry, &first);
    for (int column = skipped; table_next_cell(file->separator, &model, &cell); column++) {
        const bool unnamed = cell.at == cell.end || tns_is_word(cell, "Unnamed: 0");
        if (column > COO_MAX_ORDER && !unnamed)
            return tns_refuse(file, start, diag, "a list of entries has at most %d columns", COO_MAX_ORDER + 1);
        if (column > COO_MAX_ORDER)
            continue;
        file->field_of[column] = (int16_t)(unnamed ? COLUMN_EMPTY : fields++);
        if (unnamed && column == 0 && first.at < first.end)
            file->field_of[column] = COLUMN_IGNORED;
        if (!unnamed)
            file->column_count = column + 1;
    }
    return tns_set_order(file, start, fields - 1, diag);
}

/* So pandas names the columns of a frame that has no names. */
static bool counts_from_zero(char separator, tns_span row)
{
    int count = 0;
    char number[16];
    for (tns_span cell; table_next_cell(separator, &row, &cell); count += cell.at < cell.end) {
        snprintf(number, sizeof number, "%d", count);
        if (cell.at < cell.end && !tns_is_word(cell, number))
            return false;
    }
    return true;
}

static bool refuse_without_entries(const tns_file *file, tns_span first, hbltile_diag *diag)
{
    tns_span word;
    tns_next_field(&first, &word);
    return tns_refuse_field(file, word, "expected an entry or a header, but",
                            "is not a number, and no later line is an entry: its coordinates, as whole numbers and not "
                            "as labels, and then its value",
                            diag);
}

bool table_read_header(tns_file *file, tns_span text, hbltile_diag *diag)
{
    tns_span rest = text, line = {0}, first = {0};
    file->separator = 0;
    while (!file->separator && tns_next_line(&rest, &line)) {
        first = first.at ? first : line;
        file->separator = separator_of(line);
    }
    if (!file->separator)
        return refuse_without_entries(file, first, diag);

    /* A row with a number in the place of names is an entry, which will be refused; it must not pass for a title. */
    tns_span names = {0}, entry = table_row(file, line);
    const char *body = entry.at;
    for (tns_span above = {text.at, entry.at}; tns_next_line(&above, &line);) {
        const survey s = survey_row(file->separator, line);
        if (s.numbers && (file->separator == ' ' || s.filled >= survey_row(file->separator, entry).filled - 1) &&
            (s.starts_with_number || s.numbers > 1 || s.filled > 2)) {
            body = table_row(file, line).at;
            break;
        }
        if (s.filled > 1)
            names = table_row(file, line);
    }
    if (!names.at && counts_from_zero(file->separator, entry))
        return tns_refuse(file, entry.at, diag,
                          "this line could be an entry, or the numbers of the columns; start with a line of names");

    if (!choose_columns(file, names.at ? names : entry, entry, diag))
        return false;
    if (names.at && !follow_names(file, names, entry, diag))
        return false;
    file->body = body - file->text.bytes;
    find_decimal_mark(file, (tns_span){body, text.end});
    return true;
}
