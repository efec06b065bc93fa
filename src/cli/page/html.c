#include "page/html.h"

#include "view/terminal.h"

#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

static void write_escaped(FILE *out, const char *text, size_t length)
{
    static const char special[] = "&<>\"'\n\r\t";
    static const char *const spellings[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;", "\n", "\r", "\t"};
    for (const char *end = text + length; text < end;) {
        const char *stop = text;
        while (stop < end && !strchr(special, *stop))
            stop++;
        terminal_write(out, text, (size_t)(stop - text));
        if (stop < end)
            fputs(spellings[strchr(special, *stop++) - special], out);
        text = stop;
    }
}

void html(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (const char *mark; (mark = strchr(format, '%'));) {
        fwrite(format, 1, (size_t)(mark - format), out);
        const char *kind = mark + 1 + strspn(mark + 1, ".*z0123456789");
        format = kind + 1;
        if (*kind == 's') {
            const size_t most = kind[-1] == '*' ? (size_t)va_arg(arguments, int) : 0;
            const char *text = va_arg(arguments, const char *);
            write_escaped(out, text, kind[-1] == '*' ? strnlen(text, most) : strlen(text));
        } else if (*kind == 'd') {
            fprintf(out, "%d", va_arg(arguments, int));
        } else if (*kind == 'u') {
            fprintf(out, "%zu", va_arg(arguments, size_t));
        } else if (*kind == '%') {
            fputc('%', out);
        } else {
            char conversion[8];
            snprintf(conversion, sizeof conversion, "%.*s", (int)(format - mark), mark);
            fprintf(out, conversion, va_arg(arguments, double));
        }
    }
    fputs(format, out);
    va_end(arguments);
}

void html_formula(FILE *out, const char *formula)
{
    for (const char *caret; (caret = strchr(formula, '^'));) {
        const bool bracketed = caret[1] == '(';
        const char *power = caret + 1 + bracketed;
        const size_t length = bracketed ? strcspn(power, ")") : strspn(power, "0123456789.");
        html(out, "%.*s<sup>%.*s</sup>", (int)(caret - formula), formula, (int)length, power);
        formula = power + length + (bracketed && power[length]);
    }
    html(out, "%s", formula);
}

void html_card(FILE *out, const char *caption, const char *value, const char *remark)
{
    html(out, "<div class='card'><span>%s</span><b>%s</b><span>", caption, value);
    html_formula(out, remark);
    html(out, "</span></div>\n");
}
