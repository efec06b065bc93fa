#include "files/c_file.h"

#include "view/answer.h"

#include <string.h>

const flag function_flag = {.name = "--function",
                            .value = "NAME",
                            .help = "of a C file: the function whose loops to take\n"
                                    "(default: those between `#pragma scop` and `endscop`)",
                            .for_library = true};
const flag include_flag = {.name = "-I",
                           .value = "FOLDER",
                           .help = "of a C file: look for headers here too",
                           .for_library = true,
                           .list = "include"};
const flag define_flag = {.name = "-D",
                          .value = "MACRO[=TEXT]",
                          .help = "of a C file: define a macro",
                          .for_library = true,
                          .list = "define"};
const flag of_flag = {
    .name = "--of", .value = "NAMES", .help = "of a C file: take the adjoint of these results", .for_library = true};
const flag wrt_flag = {.name = "--wrt", .value = "NAMES", .help = "with --of: by these inputs", .for_library = true};

static bool names_c_file(const char *argument)
{
    const char *dot = strrchr(argument, '.');
    return dot && strcmp(dot, ".c") == 0;
}

int c_file_announce(command *c)
{
    if (c->source.is_file && names_c_file(c->source.name))
        return command_outcome(c, hbltile_options_set(c->options, "c-file", c->source.name, &c->diag));
    for (const flag *const *f = (const flag *const[]){C_FILE_FLAGS, NULL}; *f; f++)
        if (command_value(c, *f))
            return command_misused(c, "%s is for a .c file", (*f)->name);
    return 0;
}

bool c_file_is_subject(const command *c)
{
    return names_c_file(c->program_argument) && !strpbrk(c->program_argument, "#\n") && !command_value(c, &of_flag);
}

static void print_region(const json_t *region)
{
    printf("%s, lines %" JSON_INTEGER_FORMAT " to %" JSON_INTEGER_FORMAT, answer_string(region, "function"),
           json_integer_value(json_object_get(region, "line")),
           json_integer_value(json_object_get(region, "last_line")));
    const char *name, *joiner = ", with ";
    json_t *size;
    json_object_foreach (json_object_get(region, "sizes"), name, size) {
        printf("%s%s=%" JSON_INTEGER_FORMAT, joiner, name, json_integer_value(size));
        joiner = " ";
    }
    putchar('\n');
}

void c_file_print_bound(const json_t *level)
{
    const json_t *longest = json_object_get(level, "all_passes_lower_bound_bytes");
    printf("moves at least %s", answer_bytes(json_object_get(level, "lower_bound_bytes")).text);
    if (longest)
        printf(" (%s if it does not end early)", answer_bytes(longest).text);
}

void c_file_print_bounds(const json_t *answer)
{
    size_t r, l;
    json_t *region, *level;
    json_array_foreach (json_object_get(answer, "regions"), r, region) {
        putchar('\n');
        print_region(region);
        json_array_foreach (json_object_get(region, "levels"), l, level) {
            printf("  with M = %s, the whole ", answer_bytes(json_object_get(level, "capacity_bytes")).text);
            c_file_print_bound(level);
            putchar('\n');
        }
    }
}

static void print_comparison(const json_t *answer)
{
    size_t r;
    json_t *region;
    json_array_foreach (json_object_get(answer, "regions"), r, region) {
        const double original = json_number_value(json_object_get(region, "original_seconds"));
        const double tuned = json_number_value(json_object_get(region, "seconds"));
        print_region(region);
        if (json_is_false(json_object_get(region, "timed"))) {
            puts("  not run: its subscripts, limits or pointers are data, which seeded numbers cannot stand for");
            continue;
        }
        printf("  original at -O3  %.4g ms\n", 1e3 * original);
        if (!json_is_true(json_object_get(region, "replaced")))
            puts("  nothing is replaced");
        else if (json_object_get(region, "not_compared"))
            printf("  tuned            %.4g ms, %.3g times as fast\n"
                   "  '%s' differs, but cannot be compared: rounding alone changes all its digits in the original\n",
                   1e3 * tuned, original / tuned, json_string_value(json_object_get(region, "not_compared")));
        else
            printf("  tuned            %.4g ms, %.3g times as fast\n  the results agree, to a relative error of %.2g\n",
                   1e3 * tuned, original / tuned, json_number_value(json_object_get(region, "error")));
    }
}

static hbltile_status tune_and_compare(char **json, const hbltile_program *program, const hbltile_options *options,
                                       hbltile_diag *diag)
{
    const hbltile_status status = hbltile_tune(json, program, options, diag);
    if (status)
        return status;
    hbltile_free(*json);
    return hbltile_compare(json, program, options, diag);
}

int c_file_run(command *c)
{
    for (const char *const *name = (const char *const[]){"--in", "--out", "--mpi", "--dtype", NULL}; *name; name++)
        if (command_value(c, verb_flag(c->verb, *name)))
            return command_misused(c,
                                   "a C file runs beside its original on seeded numbers, so %s does not apply; "
                                   "`show` gives its loops as a program that takes it",
                                   *name);
    const char *repeat = command_value(c, verb_flag(c->verb, "--repeat"));
    if (repeat && hbltile_options_set(c->options, "repeat", repeat, &c->diag))
        return command_misused(c, "%s", c->diag.message);
    return command_analyse(c, command_value(c, verb_flag(c->verb, "--tune")) ? tune_and_compare : hbltile_compare,
                           print_comparison);
}
