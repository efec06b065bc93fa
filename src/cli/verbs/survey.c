/* `survey`: every loop of a C file, with its bound and its gain, or the reason that it is left. */
#include "command.h"
#include "files/c_file.h"
#include "view/answer.h"

#include <stdio.h>

static const flag no_run_flag = {.name = "--no-run", .help = "compile and time nothing, and so give no gains"};

/* NULL if it fails. */
static json_t *answer_of(command *c, analysis *analyse)
{
    char *json;
    if (analyse(&json, c->program, c->options, &c->diag))
        return NULL;
    json_t *answer = json_loads(json, 0, NULL);
    hbltile_free(json);
    return answer;
}

static json_t *entry_of(const json_t *bounds, const json_t *times, size_t r)
{
    json_t *entry = json_copy(json_array_get(json_object_get(bounds, "regions"), r)), *nest;
    const json_t *timed = json_array_get(json_object_get(times, "regions"), r);
    const double seconds = json_number_value(json_object_get(timed, "seconds"));
    if (json_is_true(json_object_get(entry, "replaced")) && seconds > 0)
        json_object_set_new(entry, "gain", json_real(answer_number(timed, "original_seconds") / seconds));

    int statements = 0, tiled = 0;
    size_t k;
    json_array_foreach (json_object_get(bounds, "nests"), k, nest) {
        const bool is_own = json_integer_value(json_object_get(nest, "region")) == (json_int_t)r;
        statements += is_own;
        tiled += is_own && json_is_true(json_object_get(nest, "tiled"));
    }
    json_object_set_new(entry, "statements", json_integer(statements));
    json_object_set_new(entry, "tiled", json_integer(tiled));
    return entry;
}

static void print_entry(const char *path, const json_t *entry)
{
    printf("%s:%.0f: ", path, answer_number(entry, "line"));
    if (json_object_get(entry, "note")) {
        puts(answer_string(entry, "note"));
        return;
    }
    const json_t *levels = json_object_get(entry, "levels"),
                 *last = json_array_get(levels, json_array_size(levels) - 1);
    printf("%s, to line %.0f: ", answer_string(entry, "function"), answer_number(entry, "last_line"));
    if (last) {
        c_file_print_bound(last);
        printf(" with M = %s; ", answer_bytes(json_object_get(last, "capacity_bytes")).text);
    }
    if (json_object_get(entry, "gain"))
        printf("tuned, %.3g times as fast\n", answer_number(entry, "gain"));
    else
        puts(json_is_true(json_object_get(entry, "replaced")) ? "tuned" : "left as written");
}

/* The regions and the notes, in the order of the file. */
static json_t *entries_of(const command *c, const json_t *bounds, const json_t *times)
{
    json_t *entries = json_array();
    const json_t *regions = json_object_get(bounds, "regions");
    size_t r = 0;
    for (int k = 0; r < json_array_size(regions) || hbltile_program_warning(c->program, k);) {
        const hbltile_diag *note = hbltile_program_warning(c->program, k);
        if (r < json_array_size(regions) &&
            (!note || answer_number(json_array_get(regions, r), "line") <= note->line)) {
            json_array_append_new(entries, entry_of(bounds, times, r++));
        } else {
            json_array_append_new(entries, json_pack("{si ss}", "line", note->line, "note", note->message));
            k++;
        }
    }
    return entries;
}

static int survey(command *c)
{
    if (!c_file_is_subject(c))
        return command_misused(c, "it takes a .c file");
    const int status = command_load(c);
    if (status)
        return status;
    json_t *bounds = NULL;
    if (hbltile_options_set(c->options, "function", "*", &c->diag) ||
        hbltile_program_parse(&c->program, c->source.text, c->source.length, c->options, &c->diag) ||
        !(bounds = answer_of(c, hbltile_bound)))
        return source_blame(&c->source, &c->diag);

    const bool runs = !command_value(c, &no_run_flag);
    json_t *times = runs ? answer_of(c, hbltile_compare) : NULL, *entries = entries_of(c, bounds, times);
    for (size_t k = 0; !command_value(c, &json_flag) && k < json_array_size(entries); k++)
        print_entry(c->source.name, json_array_get(entries, k));
    if (command_value(c, &json_flag))
        command_print_json(json_pack("{sO}", "loops", entries));
    const bool has_failed = runs && !times;
    json_decref(entries);
    json_decref(times);
    json_decref(bounds);
    return has_failed ? source_blame(&c->source, &c->diag) : 0;
}

const verb survey_verb = {
    .name = "survey",
    .summary = "list each loop of a C file, with its bound and its gain",
    .examples = "hbltile survey examples/matmul.c m,n,k,lda,ldb,ldc=300 --cache 32KiB --no-run\n",
    .flags = (const flag *const[]){&cache_flag, &include_flag, &define_flag, &no_run_flag, &json_flag, NULL},
    .takes_program = true,
    .run = survey};
