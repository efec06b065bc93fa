#include "files/source.h"

#include "memory.h"
#include "view/terminal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reading stops here, past the longest program that the parser takes, so an endless stream gets the parser's refusal.
 */
enum { MAX_BYTES_READ = 16 << 20 };
/* Of a long line, this much is shown on each side of the caret. */
enum { CONTEXT_BYTES = 100 };

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

bool source_names_file(const char *argument, const char *ending)
{
    return ends_with(argument, ending) && (access(argument, F_OK) == 0 || !strchr(argument, '#'));
}

/* Every statement has "=", and every einsum string of use has "," or "->". */
static bool is_program_text(const char *argument)
{
    if (access(argument, F_OK) == 0 || source_names_file(argument, ".hbl"))
        return false;
    return !*argument || strpbrk(argument, "=,[;#\n") || strstr(argument, "->");
}

int source_read(source *s, FILE *stream)
{
    s->text = memory_new(MAX_BYTES_READ + 1, 1); /* only the pages that are read into take memory */
    s->length = fread(s->text, 1, MAX_BYTES_READ, stream);
    return ferror(stream) ? terminal_error(EXIT_FAILURE, "cannot read %s: %s", s->name, strerror(errno)) : 0;
}

int source_load(source *s, const char *argument)
{
    if (strcmp(argument, "-") == 0) {
        s->name = "<stdin>";
        return source_read(s, stdin);
    }
    if (is_program_text(argument)) {
        *s = (source){.name = "<program>", .text = memory_format("%s", argument), .length = strlen(argument)};
        return 0;
    }
    *s = (source){.name = argument, .is_file = true};
    FILE *stream = fopen(argument, "rbe");
    if (!stream)
        return terminal_error(EXIT_FAILURE, "cannot read %s: %s", argument, strerror(errno));
    const int status = source_read(s, stream);
    fclose(stream);
    return status;
}

static const char *character_start(const char *at, const char *least)
{
    while (at > least && (*at & 0xc0) == 0x80)
        at--;
    return at;
}

static void print_caret(const source *s, int number, int column)
{
    size_t end_offset;
    const char *line = s->text + hbltile_source_line(s->text, s->length, number, &end_offset);
    const char *end = s->text + end_offset;
    const char *caret = column < 1 ? line : column - 1 < end - line ? line + column - 1 : end;
    const char *from = caret - line > CONTEXT_BYTES ? character_start(caret - CONTEXT_BYTES, line) : line;
    const char *to = end - caret > CONTEXT_BYTES ? character_start(caret + CONTEXT_BYTES, caret) : end;
    const char *margin = from > line ? "  ..." : "  ";
    fputs(margin, stderr);
    terminal_write(stderr, from, (size_t)(to - from));
    fprintf(stderr, "%s\n%*s^\n", to < end ? "..." : "",
            (int)strlen(margin) + terminal_width(from, (size_t)(caret - from)), "");
}

static void print_at(const source *s, const hbltile_diag *diag, const char *kind)
{
    terminal_write(stderr, s->name, strlen(s->name));
    fprintf(stderr, ":%d:%d: %s: ", diag->line, diag->column, kind);
    terminal_lines(stderr, 0, diag->message);
    print_caret(s, diag->line, diag->column);
}

int source_blame(const source *s, const hbltile_diag *diag)
{
    if (diag->line < 1 || !s->text)
        return terminal_error(EXIT_FAILURE, "%s", diag->message);
    print_at(s, diag, "error");
    return EXIT_FAILURE;
}

void source_warn(const source *s, const hbltile_diag *diag)
{
    if (diag->line < 1)
        terminal_note(diag->message);
    else
        print_at(s, diag, s->is_file && ends_with(s->name, ".c") ? "note" : "warning");
}
