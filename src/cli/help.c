#include "help.h"

#include "view/terminal.h"

#include <string.h>

enum { HELP_COLUMN = 23 };

const char help_about_program[] = "PROGRAM is a .hbl file, - for standard input, the program's text, or an einsum\n"
                                  "string such as 'ik,kj->ij'; also a .c file or, with the Python package, a .onnx\n"
                                  "model. k=256 or i,j=64 sets or overrides sizes and consts.\n";

void help_overview(FILE *stream)
{
    fputs("hbltile: communication lower bounds, tiles and tuned kernels for loop nests\n"
          "\n"
          "Examples:\n"
          "  hbltile tile 'C[i,j] = A[i,k] * B[k,j]' i,j,k=1024 --cache 32KiB\n"
          "  hbltile run 'ik,kj->ij' --in A=a.npy --in B=b.npy --out Out=c.npy\n"
          "  hbltile emit examples/resnet50-layer.hbl --dtype f32 -o layer.c\n"
          "  hbltile sweep examples/resnet50.hbl --cache 16KiB..4MiB > traffic.csv\n"
          "\n"
          "Usage: hbltile VERB PROGRAM [index=extent ...] [options]\n"
          "\n",
          stream);
    for (const verb *const *v = verbs; *v; v++)
        fprintf(stream, "  %-10s %s\n", (*v)->name, (*v)->summary);
    fprintf(stream, "\n%s\n'hbltile VERB --help' lists a verb's options; 'hbltile --version' the version.\n",
            help_about_program);
}

static void print_flag(const flag *f)
{
    const int first_line = (int)strcspn(f->help, "\n");
    const int used = printf("  %s %s", f->name, f->value ? f->value : "");
    printf("%*s%.*s\n", used < HELP_COLUMN ? HELP_COLUMN - used : 1, "", first_line, f->help);
    if (f->help[first_line])
        terminal_lines(stdout, HELP_COLUMN, f->help + first_line + 1);
}

void help_verb(const verb *v)
{
    printf("hbltile %s: %s\n\nExamples:\n", v->name, v->summary);
    terminal_lines(stdout, 2, v->examples);
    printf("\nUsage: hbltile %s %s[options]\n\n", v->name,
           v->takes_program ? "PROGRAM [index=extent ...] "
           : v->takes_file  ? "FILE "
                            : "");
    for (const flag *const *f = v->flags; *f; f++)
        print_flag(*f);
    if (v->takes_program)
        printf("\n%s", help_about_program);
}
