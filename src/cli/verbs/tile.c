/* `tile`: the bounds, with schedules and their traffic. */
#include "command.h"
#include "files/c_file.h"
#include "view/answer.h"
#include "view/nest_view.h"
#include "view/table.h"
#include "view/terminal.h"

static const flag simulate_flag = {.name = "--simulate",
                                   .help = "also count the traffic by running every access through\n"
                                           "an ideal cache and an LRU one (for small nests)",
                                   .for_library = true};
static const flag line_flag = {
    .name = "--line-bytes", .value = "N", .help = "of the LRU cache (default: 64)", .for_library = true};
static const flag ways_flag = {
    .name = "--ways", .value = "N", .help = "of the LRU cache (default: 8)", .for_library = true};

static const flag kernels_flag = {.name = "--optimized",
                                  .help = "analyse the nests that run, not those written (default:\n"
                                          "on, unless you give caches, ranks, tiles or their rules)",
                                  .for_library = true};

/* The traffic table has a column for each level, or two if the user gave a schedule: ours, then theirs. */
typedef struct {
    const json_t *bounds, *levels[2];
    size_t schedules, count;
} columns;

static const json_t *column_level(const columns *c, size_t column)
{
    return json_array_get(c->levels[column % c->schedules], column / c->schedules);
}

static const json_t *column_bound(const columns *c, size_t column)
{
    return json_object_get(json_array_get(c->bounds, column / c->schedules), "lower_bound_bytes");
}

static const json_t *array_bytes(const columns *c, size_t column, const char *array, const char *key)
{
    return json_object_get(json_object_get(json_object_get(column_level(c, column), "arrays"), array), key);
}

/* Leaves out a row of zeros. */
static void add_array_row(table *t, const columns *c, const char *array, const char *key, const char *label)
{
    bool moves = false;
    for (size_t column = 0; column < c->count; column++) {
        const json_t *bytes = array_bytes(c, column, array, key);
        moves |= json_is_null(bytes) || json_integer_value(bytes) > 0;
    }
    if (!moves)
        return;
    table_row(t);
    table_cell(t, "%s %s", array, label);
    for (size_t column = 0; column < c->count; column++)
        table_cell(t, "%s", answer_bytes(array_bytes(c, column, array, key)).text);
}

static void add_heading_rows(table *t, const columns *c)
{
    table_row(t);
    table_cell(t, "Traffic");
    for (size_t column = 0; column < c->count; column++)
        table_cell(t, "%s", answer_text(column_level(c, column), "name"));
    if (c->schedules == 1)
        return;
    table_row(t);
    table_cell(t, "%s", "");
    for (size_t column = 0; column < c->count; column++)
        table_cell(t, "%s", column % 2 ? "yours" : "ours");
}

static void add_total_rows(table *t, const columns *c)
{
    table_row(t);
    table_cell(t, "total");
    for (size_t column = 0; column < c->count; column++)
        table_cell(t, "%s", answer_bytes(json_object_get(column_level(c, column), "traffic_bytes")).text);
    table_row(t);
    table_cell(t, "total / bound");
    for (size_t column = 0; column < c->count; column++)
        table_cell(
            t, "%s",
            answer_ratio(json_object_get(column_level(c, column), "traffic_bytes"), column_bound(c, column)).text);
}

static void add_simulated_cells(table *t, const columns *c, const char *key)
{
    for (size_t column = 0; column < c->count; column++)
        table_cell(t, "%s",
                   answer_bytes(json_object_get(json_object_get(column_level(c, column), "simulated"), key)).text);
}

static void add_simulated_rows(table *t, const columns *c)
{
    const json_t *simulated = json_object_get(column_level(c, 0), "simulated");
    if (!simulated)
        return;
    table_row(t);
    table_cell(t, "simulated, ideal");
    add_simulated_cells(t, c, "ideal_bytes");
    table_row(t);
    table_cell(t, "simulated, %s-way LRU", answer_count(json_object_get(simulated, "ways")).text);
    table_append(t, ", %s lines", answer_bytes(json_object_get(simulated, "line_bytes")).text);
    add_simulated_cells(t, c, "lru_bytes");
}

static void print_traffic(const json_t *nest, const json_t *given)
{
    const json_t *levels = json_object_get(nest, "levels");
    const size_t schedules = given ? 2 : 1;
    const columns c = {
        levels, {levels, json_object_get(given, "levels")}, schedules, schedules * json_array_size(levels)};
    table t = {0};
    add_heading_rows(&t, &c);
    const char *array;
    json_t *moved;
    json_object_foreach (json_object_get(column_level(&c, 0), "arrays"), array, moved) {
        add_array_row(&t, &c, array, "load_bytes", "loads");
        add_array_row(&t, &c, array, "store_bytes", "stores");
    }
    add_total_rows(&t, &c);
    add_simulated_rows(&t, &c);
    putchar('\n');
    table_print(&t, stdout, NEST_VIEW_INDENT, TABLE_COLUMNS_FROM(1));
}

static void print_loops(const char *title, const json_t *schedule)
{
    printf("\n  %s\n", title);
    terminal_lines(stdout, 2 * NEST_VIEW_INDENT, answer_text(schedule, "loops"));
}

static void add_sides_row(table *t, const json_t *tiles, const char *plan, const char *key, const char *label)
{
    table_row(t);
    table_cell(t, "%s", label);
    size_t l;
    json_t *side;
    json_array_foreach (json_object_get(json_object_get(tiles, plan), key), l, side)
        table_cell(t, "%s", answer_count(side).text);
}

static void print_tiles(const json_t *tiles)
{
    table t = {0};
    table_row(&t);
    table_cell(&t, "Tiles");
    size_t l, n;
    json_t *merged, *name;
    json_array_foreach (json_object_get(tiles, "along"), l, merged) {
        table_cell(&t, "%s", "");
        json_array_foreach (merged, n, name)
            table_append(&t, "%s%s", n ? "·" : "", json_string_value(name));
    }

    static const char *const rows[][3] = {{"dual", "cache_block", "cache block, from the LP"},
                                          {"refined", "cache_block", "cache block, refined"},
                                          {"dual", "register_tile", "register tile, from the LP"},
                                          {"refined", "register_tile", "register tile, refined"},
                                          {"device", "block_tile", "of a block, in one stage"},
                                          {"device", "register_tile", "of a thread, in one step"}};
    for (size_t r = 0; r < sizeof rows / sizeof *rows; r++)
        if (json_object_get(tiles, rows[r][0]))
            add_sides_row(&t, tiles, rows[r][0], rows[r][1], rows[r][2]);
    putchar('\n');
    table_print(&t, stdout, NEST_VIEW_INDENT, TABLE_COLUMNS_FROM(1));

    const json_t *device = json_object_get(tiles, "device");
    if (device)
        printf("  Blocks: %s, each with %s threads of up to %s registers, and %s of shared memory\n",
               answer_count(json_object_get(device, "blocks")).text,
               answer_count(json_object_get(device, "threads")).text,
               answer_count(json_object_get(device, "registers")).text,
               answer_bytes(json_object_get(device, "shared_bytes")).text);
}

static void print_schedules(const json_t *nest)
{
    const json_t *given = json_object_get(nest, "given"), *tiles = json_object_get(nest, "tiles");
    if (json_object_get(nest, "group")) {
        puts("\n  It runs in a group, whose loops are below.");
        return;
    }
    if (tiles)
        print_tiles(tiles);

    if (json_object_get(nest, "runs"))
        print_loops("Schedule that runs", nest);
    else
        print_loops(given ? "Our schedule" : "Schedule", nest);
    if (given)
        print_loops("Your schedule", given);
    print_traffic(nest, given);
}

static void show(const json_t *answer)
{
    nest_view_print(answer, print_schedules);
}

static int tile(command *c)
{
    return command_analyse(c, hbltile_tile, show);
}

const verb tile_verb = {.name = "tile",
                        .summary = "find tiles and a loop order whose traffic nears the bound",
                        .examples = "hbltile tile examples/matmul.hbl\n"
                                    "hbltile tile 'C[i,j] = A[i,k] * B[k,j]' i,j,k=1024 --cache 32KiB,1MiB\n"
                                    "hbltile tile examples/matmul.hbl --cache 64K --multiple-of j=8 --double-buffer\n"
                                    "hbltile tile examples/matmul.hbl --cache 32K --tile i=32,j=32 --order i,j,k\n"
                                    "hbltile tile examples/matmul.hbl i,j,k=100 --cache 4KiB --simulate\n",
                        .flags = (const flag *const[]){&cache_flag,
                                                       &dtype_flag,
                                                       &accumulator_flag,
                                                       &shapes_flag,
                                                       &index_base_flag,
                                                       &explain_flag,
                                                       &kernels_flag,
                                                       &optimized_fast_math_flag,
                                                       &optimized_winograd_flag,
                                                       &ranks_flag,
                                                       &grid_flag,
                                                       &rank_memory_flag,
                                                       &optimized_threads_flag,
                                                       &multiple_of_flag,
                                                       &double_buffer_flag,
                                                       &tile_flag,
                                                       &order_flag,
                                                       &simulate_flag,
                                                       &line_flag,
                                                       &ways_flag,
                                                       &device_flag,
                                                       &gpu_flag,
                                                       C_FILE_FLAGS,
                                                       &json_flag,
                                                       NULL},
                        .takes_program = true,
                        .run = tile};
