/* `report`: the analyses as one web page. */
#include "command.h"
#include "files/c_file.h"
#include "page/page.h"
#include "view/answer.h"
#include "view/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const flag file_flag = {.name = "-o", .value = "FILE", .help = "write it here (default: standard output)"};
static const flag title_flag = {.name = "--title", .value = "TEXT", .help = "of the page (default: the file's name)"};
static const flag sweep_flag = {.name = "--sweep",
                                .value = "SIZES",
                                .help = "capacities on the curves: 16KiB..4MiB, or a list\n"
                                        "(default: doubling, until the arrays fit)",
                                .for_library = true};
static const flag peak_flag = {.name = "--peak",
                               .value = "RATE",
                               .help = "flops a second, for a roofline of your own: 4e12\n"
                                       "(default: measure this machine)",
                               .for_library = true};
static const flag bandwidth_flag = {
    .name = "--bandwidth", .value = "RATE", .help = "its bytes a second from main memory: 25.6e9", .for_library = true};

static const char *title_of(const command *c)
{
    const char *given = command_value(c, &title_flag);
    return given ? given : c->source.is_file ? basename(c->source.name) : "Data movement";
}

static char *page_of(const command *c, const char *json)
{
    json_t *answer = json_loads(json, 0, NULL);
    if (!json_object_get(json_array_get(json_object_get(answer, "levels"), 0), "bandwidth"))
        terminal_note(answer_text(answer, "roofline"));
    char *html = page_make(answer, title_of(c), c->source.text);
    json_decref(answer);
    return html;
}

static int report(command *c)
{
    const char *path = command_value(c, &file_flag);
    const bool to_file = path && strcmp(path, "-") != 0, as_json = command_value(c, &json_flag);
    if (!path && !as_json && isatty(STDOUT_FILENO))
        return command_misused(c, "the report is a web page; name its file, as in -o report.html");
    if (path && !to_file && as_json)
        return command_misused(c, "the page and --json cannot both go to standard output");
    if (!command_value(c, &peak_flag) != !command_value(c, &bandwidth_flag))
        return command_misused(c, "a roofline of your own needs both --peak and --bandwidth");
    int status = command_load(c);
    if (!status && to_file)
        status = command_probe_output(c, path);
    if (status)
        return status;
    char *json;
    if (command_parse(c) || hbltile_report(&json, c->program, c->options, &c->diag))
        return source_blame(&c->source, &c->diag);
    char *html = to_file || !as_json ? page_of(c, json) : NULL;
    if (to_file)
        status = command_outcome(c, hbltile_save_text(path, html, &c->diag));
    else if (html)
        fputs(html, stdout);
    if (!status && as_json)
        puts(json);
    free(html);
    hbltile_free(json);
    return status;
}

const verb report_verb = {.name = "report",
                          .summary = "draw bounds, tiles and the roofline on one web page",
                          .examples =
                              "hbltile report examples/matmul.hbl -o report.html\n"
                              "hbltile report examples/resnet50.hbl --dtype i8 --cache 128KiB -o network.html\n"
                              "hbltile report examples/matmul.hbl --peak 4e12 --bandwidth 25.6e9 -o chip.html\n",
                          .flags = (const flag *const[]){&file_flag,
                                                         &title_flag,
                                                         &cache_flag,
                                                         &sweep_flag,
                                                         &dtype_flag,
                                                         &accumulator_flag,
                                                         &shapes_flag,
                                                         &optimized_flag,
                                                         &optimized_fast_math_flag,
                                                         &optimized_winograd_flag,
                                                         &optimized_memory_flag,
                                                         &threads_flag,
                                                         &peak_flag,
                                                         &bandwidth_flag,
                                                         &multiple_of_flag,
                                                         &double_buffer_flag,
                                                         &tile_flag,
                                                         &order_flag,
                                                         &device_flag,
                                                         &gpu_flag,
                                                         C_FILE_FLAGS,
                                                         &json_flag,
                                                         NULL},
                          .takes_program = true,
                          .run = report};
