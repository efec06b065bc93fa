/* `sweep`: bounds and traffic over a range of capacities, as CSV. */
#include "command.h"
#include "files/c_file.h"
#include "view/answer.h"

#include <stdio.h>

static const flag range_flag = {.name = "--cache",
                                .value = "SIZES",
                                .help = "capacities, each judged alone: a range that doubles, or\n"
                                        "a list such as 48K,96K (default: 16KiB..4MiB)",
                                .for_library = true};

/* A number that is not known leaves its field empty. */
static void print_field(const json_t *object, const char *key)
{
    const json_t *number = json_object_get(object, key);
    putchar(',');
    if (json_is_integer(number))
        printf("%" JSON_INTEGER_FORMAT, json_integer_value(number));
    else if (json_is_real(number))
        printf("%.0f", json_real_value(number));
}

/* Names are identifiers of the language, so none needs quotes, or starts as a spreadsheet's formula does. */
static void print_rows(const char *name, const json_t *nest, const json_t *levels)
{
    size_t l;
    json_t *level;
    json_array_foreach (levels, l, level) {
        fputs(name, stdout);
        print_field(nest, "line");
        print_field(nest, "count");
        print_field(level, "capacity_bytes");
        print_field(level, "lower_bound_bytes");
        print_field(level, "traffic_bytes");
        putchar('\n');
    }
}

static void show(const json_t *answer)
{
    puts("name,line,count,capacity_bytes,lower_bound_bytes,traffic_bytes");
    size_t n;
    json_t *nest;
    json_array_foreach (json_object_get(answer, "nests"), n, nest)
        print_rows(answer_string(nest, "name"), nest, json_object_get(nest, "levels"));
    print_rows("total (unfused)", NULL, json_object_get(answer, "unfused_totals"));
    if (answer_exceeds_one_nest(answer))
        print_rows("whole program", NULL, json_object_get(json_object_get(answer, "program"), "levels"));
}

static int sweep(command *c)
{
    return command_analyse(c, hbltile_sweep, show);
}

const verb sweep_verb = {
    .name = "sweep",
    .summary = "tabulate bound and traffic against the memory's size, as CSV",
    .examples = "hbltile sweep examples/resnet50.hbl --dtype i8 --cache 16KiB..4MiB > net.csv\n"
                "hbltile sweep examples/matmul.hbl --cache 48K,96K --double-buffer\n",
    .flags = (const flag *const[]){&range_flag, &dtype_flag, &accumulator_flag, &shapes_flag, &optimized_flag,
                                   &optimized_fast_math_flag, &optimized_winograd_flag, &optimized_memory_flag,
                                   &multiple_of_flag, &double_buffer_flag, C_FILE_FLAGS, &json_flag, NULL},
    .takes_program = true,
    .run = sweep};
