#include "files/operands.h"

#include "files/path.h"
#include "memory.h"
#include "view/table.h"
#include "view/terminal.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RANDOM_SEED = 1 };

const flag in_flag = {.name = "--in",
                      .value = "NAME=FILE",
                      .help = "read an input from a .npy, .npz, .tns, .mtx or .csv file,\n"
                              "gzipped or not; without --out, the inputs that have no\n"
                              "file are random",
                      .repeatable = true};
const flag out_flag = {
    .name = "--out", .value = "NAME=FILE", .help = "write any array to a .npy or .tns file", .repeatable = true};

static int require_inputs(const command *c)
{
    const hbltile_array *input;
    for (int i = 0; (input = hbltile_program_input(c->program, i)); i++)
        if (!input->optional && !command_setting(c, &in_flag, input->name))
            return terminal_error(EXIT_FAILURE,
                                  "the input '%s' has no file; add --in %s=FILE.npy, or leave out --out to time the "
                                  "program on random numbers",
                                  input->name, input->name);
    return 0;
}

/* An index often lacks its extent only because a file is missing, which is then the thing to say. */
static int blame_parse(command *c)
{
    const hbltile_diag first = c->diag;
    const bool only_extents = command_value(c, &out_flag) &&
                              !hbltile_options_set(c->options, "any-extents", "true", NULL) && !command_parse(c);
    const int status = only_extents ? require_inputs(c) : 0;
    return status ? status : source_blame(&c->source, &first);
}

static int settle_output(command *c, const setting *out)
{
    const char *path = path_to_write(out->value);
    for (const setting *s = c->settings; s != out; s++)
        if (s->flag == &out_flag && path_same_file(path, path_to_write(s->value)))
            return command_misused(c, "'%s' and '%s' would both be written to %s", s->name, out->name, out->value);
    int status = command_outcome(c, hbltile_save_arrays(1, &path, NULL, NULL, &c->diag)); /* tests the name */
    status = status ? status : command_probe_output(c, path);
    return status ? status : command_outcome(c, hbltile_options_set(c->options, "keep", out->name, &c->diag));
}

int operands_settle(command *c)
{
    int status = command_load(c);
    for (const setting *s = c->settings; !status && s != c->settings + c->setting_count; s++)
        if (s->flag == &out_flag)
            status = settle_output(c, s);
    if (status)
        return status;
    if (command_parse(c))
        return blame_parse(c);
    return command_value(c, &out_flag) ? require_inputs(c) : 0;
}

bool operands_take_stdout(const command *c)
{
    for (const setting *s = c->settings; s != c->settings + c->setting_count; s++)
        if (s->flag == &out_flag && path_same_file(path_to_write(s->value), path_to_write("-")))
            return true;
    return false;
}

static hbltile_status new_data(command *c, const hbltile_array *array, void **data)
{
    if (!array->sparse)
        return hbltile_buffer_new(data, array, &c->diag);
    hbltile_sparse *sparse;
    const hbltile_status status = hbltile_sparse_new(&sparse, array, &c->diag);
    *data = sparse;
    return status;
}

static void free_data(const hbltile_array *array, void *data)
{
    if (array->sparse)
        hbltile_sparse_free(data);
    else
        hbltile_free(data);
}

static hbltile_status load_input(command *c, const hbltile_array *input, void **data)
{
    const setting *given = command_setting(c, &in_flag, input->name);
    if (!given && input->optional)
        return HBLTILE_OK;
    if (new_data(c, input, data))
        return c->diag.status;
    return given ? hbltile_file_read(given->file, input, *data, &c->diag)
                 : hbltile_buffer_randomize(*data, input, RANDOM_SEED, &c->diag);
}

int operands_load(command *c, operands *o)
{
    o->program = c->program;
    while (hbltile_program_input(c->program, o->input_count))
        o->input_count++;
    while (hbltile_program_output(c->program, o->output_count))
        o->output_count++;
    o->inputs = memory_new((size_t)o->input_count, sizeof *o->inputs);
    o->outputs = memory_new((size_t)o->output_count, sizeof *o->outputs);
    for (int i = 0; i < o->input_count; i++)
        if (load_input(c, hbltile_program_input(c->program, i), &o->inputs[i]))
            return source_blame(&c->source, &c->diag);
    for (int i = 0; i < o->output_count; i++) {
        const hbltile_array *output = hbltile_program_output(c->program, i);
        if (new_data(c, output, &o->outputs[i]))
            return source_blame(&c->source, &c->diag);
        /* NaN, so that --check sees an element left unwritten. It also keeps page faults out of the time. */
        memset(o->outputs[i], 0xff, (size_t)output->bytes);
    }
    return 0;
}

int operands_save(command *c, const operands *o)
{
    const char **paths = memory_new((size_t)o->output_count, sizeof *paths);
    const hbltile_array **arrays = memory_new((size_t)o->output_count, sizeof *arrays);
    void **data = memory_new((size_t)o->output_count, sizeof *data);
    int count = 0;
    for (int i = 0; i < o->output_count; i++) {
        arrays[count] = hbltile_program_output(c->program, i);
        const setting *wanted = command_setting(c, &out_flag, arrays[count]->name);
        if (wanted) {
            paths[count] = path_to_write(wanted->value);
            data[count++] = o->outputs[i];
        }
    }
    const int status = command_outcome(c, hbltile_save_arrays(count, paths, arrays, data, &c->diag));
    free(paths);
    free(arrays);
    free(data);
    return status;
}

static void add_array_row(table *t, const char *role, const hbltile_array *array, const void *data)
{
    table_row(t);
    table_cell(t, "%s", role);
    table_cell(t, "%s", array->name);
    table_cell(t, "%s", array->dtype);
    for (int axis = 0; axis < array->rank; axis++)
        table_append(t, "%c%" PRId64 "%s", axis ? ',' : '[', array->shape[axis], axis + 1 == array->rank ? "]" : "");
    if (array->sparse && data)
        table_append(t, ", %" PRId64 " %s", hbltile_sparse_count(data),
                     hbltile_sparse_count(data) == 1 ? "entry" : "entries");
}

static long long integer_at(const void *data, int64_t bytes)
{
    if (bytes == sizeof(int64_t))
        return *(const int64_t *)data;
    if (bytes == sizeof(int32_t))
        return *(const int32_t *)data;
    return bytes == sizeof(int16_t) ? *(const int16_t *)data : (long long)*(const int8_t *)data;
}

/* A sign, then the exponent, then so many bits of fraction: 10 in f16 and 7 in bf16. */
static double half_at(const void *data, int fraction_bits)
{
    const unsigned bits = *(const uint16_t *)data, top = 0x7fffU >> fraction_bits, one = 1U << fraction_bits;
    const unsigned exponent = bits >> fraction_bits & top, fraction = bits % one;
    const double finite = ldexp(exponent ? one + fraction : 2 * fraction, (int)exponent - (int)top / 2 - fraction_bits);
    const double size = exponent < top ? finite : fraction ? NAN : HUGE_VAL;
    return bits >> 15 ? -size : size;
}

void operands_print(FILE *stream, const command *c, const operands *o)
{
    table t = {0};
    for (int i = 0; i < o->input_count; i++) {
        const hbltile_array *input = hbltile_program_input(c->program, i);
        const setting *given = command_setting(c, &in_flag, input->name);
        if (given && given->is_constant)
            continue;
        add_array_row(&t, "in", input, o->inputs ? o->inputs[i] : NULL);
        table_cell(&t, "%s", given ? given->value : input->optional ? "optional, and not given" : "random");
        if (given && hbltile_file_array(given->file)->sparse)
            table_append(&t, ", index base %d", hbltile_file_array(given->file)->index_base);
    }
    for (int i = 0; i < o->output_count; i++) {
        const hbltile_array *output = hbltile_program_output(c->program, i);
        const setting *wanted = command_setting(c, &out_flag, output->name);
        add_array_row(&t, "out", output, o->inputs ? o->outputs[i] : NULL);
        table_cell(&t, "%s", wanted ? wanted->value : "not saved");
        if (!o->outputs[i])
            continue;
        if (output->rank == 0 && strcmp(output->dtype, "c64") == 0)
            table_append(&t, "; it is %.7g%+.7gj", *(const float *)o->outputs[i], ((const float *)o->outputs[i])[1]);
        else if (output->rank == 0 && strcmp(output->dtype, "c128") == 0)
            table_append(&t, "; it is %.15g%+.15gj", *(const double *)o->outputs[i],
                         ((const double *)o->outputs[i])[1]);
        else if (output->rank == 0 && strcmp(output->dtype, "f32") == 0)
            table_append(&t, "; it is %.7g", *(const float *)o->outputs[i]);
        else if (output->rank == 0 && strcmp(output->dtype, "f64") == 0)
            table_append(&t, "; it is %.15g", *(const double *)o->outputs[i]);
        else if (output->rank == 0 && (*output->dtype == 'i' || strcmp(output->dtype, "bool") == 0))
            table_append(&t, "; it is %lld", integer_at(o->outputs[i], output->bytes));
        else if (output->rank == 0 && strstr(output->dtype, "f16"))
            table_append(&t, "; it is %.5g", half_at(o->outputs[i], *output->dtype == 'b' ? 7 : 10));
    }
    table_print(&t, stream, 0, TABLE_ALL_LEFT);
}

void operands_free(operands *o)
{
    for (int i = 0; i < o->input_count; i++)
        free_data(hbltile_program_input(o->program, i), o->inputs[i]);
    for (int i = 0; i < o->output_count; i++)
        free_data(hbltile_program_output(o->program, i), o->outputs[i]);
    free(o->inputs);
    free(o->outputs);
}
