/* `calibrate`: fits the time model to this machine. */
#include "command.h"
#include "view/table.h"

enum { INDENT = 2 };

static const flag budget_flag = {
    .name = "--tune", .value = "SECONDS", .help = "time kernels for about so long (default: 30)", .for_library = true};

static const flag network_flag = {
    .name = "--mpi",
    .help = "fit the network's terms instead, on the ranks that\nmpirun starts; it takes seconds",
    .for_library = true};

static void show(json_t *answer)
{
    table t = {0};
    const char *name;
    json_t *seconds;
    json_object_foreach (json_object_get(answer, "seconds"), name, seconds) {
        table_row(&t);
        table_cell(&t, "%s", name);
        table_cell(&t, "%.3f ns", 1e9 * json_number_value(seconds));
    }
    puts("Time for one unit of each kind of work");
    table_print(&t, stdout, INDENT, TABLE_COLUMN(1));
    if (json_object_get(answer, "ranks")) {
        puts("\nIt is saved, and maps all runs with --mpi from now on.");
        return;
    }
    printf("\nOver %" JSON_INTEGER_FORMAT " kernels the model's error is %.0f%%, where the default's is %.0f%%.\n"
           "It is saved, and plans all kernels on this machine from now on.\n",
           json_integer_value(json_object_get(answer, "samples")),
           100 * json_number_value(json_object_get(answer, "error")),
           100 * json_number_value(json_object_get(answer, "default_error")));
}

static int calibrate(command *c)
{
    char *json;
    const int status = command_outcome(c, hbltile_calibrate(&json, c->options, &c->diag));
    if (status)
        return status;
    json_t *answer = json_loads(json, 0, NULL);
    if (command_value(c, &json_flag))
        puts(json);
    else
        show(answer);
    json_decref(answer);
    hbltile_free(json);
    return 0;
}

const verb calibrate_verb = {.name = "calibrate",
                             .summary = "fit the model that plans kernels to this machine",
                             .examples = "hbltile calibrate\n"
                                         "hbltile calibrate --tune 60 --threads 8\n"
                                         "mpirun -n 4 hbltile calibrate --mpi\n",
                             .flags =
                                 (const flag *const[]){&budget_flag, &threads_flag, &network_flag, &json_flag, NULL},
                             .run = calibrate};
