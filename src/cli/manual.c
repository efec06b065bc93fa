#include "manual.h"

#include "help.h"

#include <hbltile.h>

static const char closing_sections[] =
    ".SH ENVIRONMENT\n"
    ".TP\n.B CC\nThe compiler of kernels (default: cc).\n"
    ".TP\n.B HBLTILE_CACHE\nThe folder of compiled kernels (default: $XDG_CACHE_HOME/hbltile, else ~/.cache/hbltile).\n"
    ".TP\n.B HBLTILE_COMPILE\n\\fBalways\\fR compiles small nests too (default: \\fBauto\\fR).\n"
    ".TP\n.B HBLTILE_SCALAPACK\nThe shared library that factorizes matrices under \\fB\\-\\-mpi\\fR.\n"
    ".TP\n.B HBLTILE_PYTHON, HBLTILE_ONNX_TRANSLATOR\nWhat translates ONNX models. The Python package sets them.\n"
    ".TP\n.B HBLTILE_TARGET\nA narrower vector unit than this processor's: avx512, avx2, neon or baseline.\n"
    ".TP\n.B OMP_NUM_THREADS\nThe threads, unless \\fB\\-\\-threads\\fR is given.\n"
    ".SH EXIT STATUS\n"
    "0 for success, 1 for bad input or a failed run, 2 for bad usage.\n"
    ".SH SEE ALSO\n"
    "The manual, with the language, is installed in\n.IR share/doc/hbltile .\n";

/* Escapes what roff would take for a request, or set as typography that a shell does not read. */
static void print_roff(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at == '.' && (at == text || at[-1] == '\n'))
            fputs("\\&", stdout);
        const char *escape = *at == '\\'   ? "\\e"
                             : *at == '-'  ? "\\-"
                             : *at == '\'' ? "\\(aq"
                             : *at == '^'  ? "\\(ha"
                                           : NULL;
        if (escape)
            fputs(escape, stdout);
        else
            putchar(*at);
    }
}

static void print_section(const verb *v)
{
    printf(".SS %s\n", v->name);
    print_roff(v->summary);
    fputs("\n.PP\n.EX\n", stdout);
    print_roff(v->examples);
    fputs(".EE\n", stdout);
    for (const flag *const *f = v->flags; *f; f++) {
        fputs(".TP\n\\fB", stdout);
        print_roff((*f)->name);
        fputs("\\fR \\fI", stdout);
        print_roff((*f)->value ? (*f)->value : "");
        fputs("\\fR\n", stdout);
        print_roff((*f)->help);
        putchar('\n');
    }
}

void manual_print_page(void)
{
    printf(".\\\" -*- coding: utf-8 -*-\n.TH HBLTILE 1 \"\" \"hbltile %s\"\n.nh\n.ad l\n", hbltile_version());
    fputs(".SH NAME\nhbltile \\- communication lower bounds, tiles and tuned kernels for loop nests\n"
          ".SH SYNOPSIS\n\\fBhbltile\\fR \\fIVERB PROGRAM\\fR [\\fIindex\\fR=\\fIextent\\fR ...] [\\fIoptions\\fR]\n"
          ".br\n\\fBhbltile \\-\\-help\\fR | \\fB\\-\\-version\\fR | \\fB\\-\\-man\\-page\\fR | "
          "\\fB\\-\\-bash\\-completion\\fR\n"
          ".SH DESCRIPTION\n",
          stdout);
    print_roff(help_about_program);
    fputs(".SH VERBS\n", stdout);
    for (const verb *const *v = verbs; *v; v++)
        print_section(*v);
    fputs(closing_sections, stdout);
}

/* With no reply, as after an option that takes a value, bash completes file names. */
void manual_print_completion(void)
{
    fputs("# bash completion for hbltile\n"
          "_hbltile() {\n"
          "    local word=${COMP_WORDS[COMP_CWORD]} choices=\n"
          "    if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then\n"
          "        choices='",
          stdout);
    for (const verb *const *v = verbs; *v; v++)
        printf("%s ", (*v)->name);
    fputs("help --help --version'\n"
          "    elif [[ $word == -* ]]; then\n"
          "        case ${COMP_WORDS[1]} in\n",
          stdout);
    for (const verb *const *v = verbs; *v; v++) {
        printf("        %s) choices='", (*v)->name);
        for (const flag *const *f = (*v)->flags; *f; f++)
            printf("%s ", (*f)->name);
        fputs("--help' ;;\n", stdout);
    }
    fputs("        esac\n"
          "    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --dtype ]]; then\n"
          "        choices='f64 f32 c128 c64 f16 bf16 i32 i16 i8'\n"
          "    fi\n"
          "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n"
          "}\n"
          "complete -o default -F _hbltile hbltile\n",
          stdout);
}
