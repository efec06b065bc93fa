#include "page/page.h"

#include "memory.h"
#include "page/parts.h"

#include <hbltile.h>
#include <string.h>

const json_t *page_level(const page *p, const json_t *schedule, size_t l)
{
    return answer_level(schedule, json_array_get(p->levels, l));
}

size_t page_card_of(const page *p, size_t n)
{
    const json_t *first = json_object_get(json_array_get(p->nests, n), "equal_to");
    return first ? (size_t)json_integer_value(first) : n;
}

size_t page_card_size(const page *p, size_t n)
{
    size_t size = 0;
    for (size_t other = n; other < json_array_size(p->nests); other++)
        size += page_card_of(p, other) == n;
    return size;
}

const char *page_level_name(const page *p, size_t l)
{
    return answer_text(json_array_get(p->levels, l), "name");
}

/* The largest level that some nest outgrows, since tiles matter there; else the largest. */
static size_t first_shown_level(const page *p)
{
    for (size_t l = json_array_size(p->levels); l-- > 0;)
        for (size_t n = 0; n < json_array_size(p->nests); n++) {
            const json_t *level = page_level(p, json_array_get(p->nests, n), l);
            if (level && strcmp(answer_string(level, "regime"), "compulsory") != 0)
                return l;
        }
    return json_array_size(p->levels) - 1;
}

static void write_level_chooser(const page *p)
{
    const size_t shown = first_shown_level(p);
    html(p->out, "<nav><div role='radiogroup' aria-label='Fast memory'><span>Fast memory</span>\n");
    for (size_t l = 0; l < json_array_size(p->levels); l++)
        html(p->out, "<label><input type='radio' name='level' id='level-%zu'%s>%s</label>\n", l,
             l == shown ? " checked" : "", page_level_name(p, l));
    if (answer_exceeds_one_nest(p->answer))
        html(p->out, "<a href='#summary'>Summary</a>");
    html(p->out, "</div></nav>\n");
}

static void write_footer(const page *p, const char *program)
{
    html(
        p->out,
        "<footer><h2>What the figures mean</h2>\n"
        "<p>A fast memory starts empty, and an iteration needs all its elements in it at once. Traffic is loads plus "
        "stores. The <b>lower bound</b> is proved for every order of the iterations and every replacement policy. "
        "The <b>traffic</b> is what some replacement policy needs on the loops shown: it may overcount, and never "
        "undercounts. Each level is judged alone, as an ideal memory. Sizes are rounded down.</p>\n"
        "<p>The roofline is a model, not a timing: a nest takes the longer of its flops at the peak and its traffic at "
        "the bandwidth. A multiply-add counts as two flops. %s</p>\n",
        answer_text(p->answer, "roofline"));
    if (*answer_text(p->answer, "machine"))
        html(p->out, "<p>On %s%s, a level’s memory M includes the levels inside it:</p><pre>%s</pre>\n",
             *answer_text(p->answer, "gpu") ? "the " : "this machine", answer_text(p->answer, "gpu"),
             answer_text(p->answer, "machine"));
    html(p->out,
         "<details><summary>The program</summary><pre>\n%s</pre></details>\n<p>Written by hbltile %s.</p></footer>\n",
         program + hbltile_source_line(program, strlen(program), 1, NULL), hbltile_version());
}

void page_head(const page *p, const char *title)
{
    html(p->out,
         "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
         "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
         "<meta name='viewport' content='width=device-width, initial-scale=1'>\n<title>%s · hbltile</title>\n",
         title);
    page_style(p);
    html(p->out, "</head><body>");
}

char *page_make(const json_t *answer, const char *title, const char *program)
{
    memory_text made;
    const page p = {memory_text_open(&made), answer, json_object_get(answer, "nests"),
                    json_object_get(answer, "levels")};
    const size_t count = json_array_size(p.nests);
    page_head(&p, title);
    html(p.out,
         "<header><h1>%s</h1>\n"
         "<p>The bytes that %s must move, and those that a tiled schedule does.</p></header>\n",
         title, answer_exceeds_one_nest(answer) ? "this program" : "this loop nest");
    if (count)
        write_level_chooser(&p);
    html(p.out, "<main>\n");
    if (count == 0)
        html(p.out, "<section><p>The program has no loop nest to analyse.</p></section>\n");
    if (answer_exceeds_one_nest(answer))
        page_summary(&p);
    for (size_t n = 0; n < count; n++)
        if (page_card_of(&p, n) == n)
            page_nest(&p, n);
    html(p.out, "</main>\n");
    write_footer(&p, program);
    html(p.out, "</body></html>\n");
    return memory_text_close(&made);
}
